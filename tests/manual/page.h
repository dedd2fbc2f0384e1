// Reads the manual's Markdown: its examples, links and anchors.
#pragma once

#include <set>
#include <string>
#include <vector>

namespace weir::test {

struct Example {
  enum class Form {
    Block,
    Span,        // between backticks
    CommandCell  // a span in a table's column that is headed Run, Do, Command or Commands
  };
  Form form = Form::Block;
  std::string place;     // FILE:LINE
  std::string language;  // `sh` for all but a fence that names another
  std::string text;
};

struct Page {
  std::vector<Example> examples;  // in order
  std::vector<std::string> links;
  std::set<std::string> anchors;
};

// README.md and every page under docs, relative to the checkout.
std::vector<std::string> page_names();

Page parse_page(const std::string& name, const std::string& markdown);
Page read_page(const std::string& name);

std::vector<std::string> lines_of(const std::string& text);
std::vector<std::string> words_of(const std::string& text);

}  // namespace weir::test
