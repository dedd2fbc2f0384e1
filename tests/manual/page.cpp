#include "tests/manual/page.h"

#include <algorithm>
#include <iterator>
#include <regex>
#include <sstream>

#include "tests/support/paths.h"
#include "tests/support/process.h"

namespace weir::test {
namespace {

// As GitHub makes it.
std::string anchor_of(const std::string& heading) {
  std::string anchor;
  for (const char letter : heading.substr(heading.find(' ') + 1)) {
    if (letter == ' ') anchor += '-';
    if (std::isalnum(static_cast<unsigned char>(letter)) != 0 || letter == '-' || letter == '_')
      anchor += static_cast<char>(std::tolower(letter));
  }
  return anchor;
}

// A table's row as its cells, and any other text as one.
std::vector<std::string> cells_of(const std::string& text) {
  if (!text.starts_with('|')) return {text};
  std::vector<std::string> cells;
  for (size_t at = 0; at < text.size(); ++at) {
    if (text[at] == '|') {
      cells.emplace_back();
      continue;
    }
    if (text.compare(at, 2, "\\|") == 0) ++at;
    cells.back() += text[at];
  }
  return cells;
}

class PageParser {
 public:
  PageParser(std::string name, const std::string& markdown)
      : name_(std::move(name)), lines_(lines_of(markdown)) {}

  Page parse() {
    while (next_ < lines_.size()) {
      const std::string& line = lines_[next_];
      place_ = name_ + ':' + std::to_string(next_ + 1);
      if (!line.starts_with('|')) headings_.clear();
      if (line.empty()) {
        ++next_;
      } else if (is_fence(line)) {
        read_fenced();
      } else if (line.starts_with("    ")) {
        read_indented();
      } else {
        read_prose();
      }
    }
    return std::move(page_);
  }

 private:
  static bool is_fence(const std::string& line) { return line.find("```") != std::string::npos; }

  void read_fenced() {
    const std::string& fence = lines_[next_];
    const std::string language = fence.substr(fence.rfind('`') + 1);
    std::string text;
    while (!is_fence(lines_.at(++next_))) text += lines_[next_] + '\n';
    ++next_;
    page_.examples.push_back({Example::Form::Block, place_, language.empty() ? "sh" : language, text});
  }

  void read_indented() {
    std::string text;
    for (; next_ < lines_.size() && lines_[next_].starts_with("    "); ++next_)
      text += lines_[next_].substr(4) + '\n';
    page_.examples.push_back({Example::Form::Block, place_, "sh", text});
  }

  // A heading, a row, or a paragraph, in which a span or a link may run over the end of a line.
  void read_prose() {
    std::string text = lines_[next_++];
    if (text.starts_with('#')) {
      page_.anchors.insert(anchor_of(text));
    } else if (!text.starts_with('|')) {
      while (next_ < lines_.size() && !lines_[next_].empty() && !is_fence(lines_[next_]) &&
             !lines_[next_].starts_with('#') && !lines_[next_].starts_with('|'))
        text += ' ' + lines_[next_++];
    }
    const std::vector<std::string> cells = cells_of(text);
    if (headings_.empty()) headings_ = cells;
    for (size_t column = 0; column < cells.size(); ++column) {
      static const std::set<std::string> kOfCommands = {" Run ", " Do ", " Command ", " Commands "};
      const bool of_commands = column < headings_.size() && kOfCommands.contains(headings_[column]) &&
                               !cells[column].starts_with(" [");  // a link leads to the examples
      read_inline(cells[column], of_commands ? Example::Form::CommandCell : Example::Form::Span);
    }
  }

  void read_inline(const std::string& text, Example::Form form) {
    static const std::regex kSpanOrLink(R"(`([^`]+)`|\]\(([^)]+)\))");
    for (std::sregex_iterator found(text.begin(), text.end(), kSpanOrLink), end; found != end; ++found) {
      if ((*found)[1].matched) page_.examples.push_back({form, place_, "sh", (*found)[1]});
      if ((*found)[2].matched) page_.links.push_back((*found)[2]);
    }
  }

  const std::string name_;
  const std::vector<std::string> lines_;
  size_t next_ = 0;
  std::string place_;
  std::vector<std::string> headings_;  // of the table that is being read
  Page page_;
};

}  // namespace

std::vector<std::string> page_names() {
  std::vector<std::string> names = {"README.md"};
  for (const auto& entry : std::filesystem::recursive_directory_iterator(source_path("docs"))) {
    if (entry.path().extension() == ".md")
      names.push_back("docs/" + entry.path().lexically_relative(source_path("docs")).string());
  }
  std::sort(names.begin(), names.end());
  return names;
}

Page parse_page(const std::string& name, const std::string& markdown) {
  return PageParser(name, markdown).parse();
}

Page read_page(const std::string& name) { return parse_page(name, read_file(source_path(name))); }

std::vector<std::string> lines_of(const std::string& text) {
  std::vector<std::string> lines;
  std::istringstream stream(text);
  for (std::string line; std::getline(stream, line);) lines.push_back(line);
  return lines;
}

std::vector<std::string> words_of(const std::string& text) {
  std::istringstream stream(text);
  return {std::istream_iterator<std::string>(stream), {}};
}

}  // namespace weir::test
