#include "line_reader.h"

#include <fmt/core.h>

#include <cstring>

namespace weirctl {

std::optional<std::string_view> LineReader::next() {
  for (size_t searched = 0;; read_more()) {
    const std::string_view rest(buffer_.data() + start_, end_ - start_);
    const size_t newline = rest.find('\n', searched);
    if (std::min(newline, rest.size()) > kLongestLine) {
      throw PlacedError(fmt::format("{}:{}:1: the line is longer than {} MiB; expected one change a line",
                                    input_.name(), line_number_ + 1, kLongestLine >> 20));
    }
    if (newline != std::string_view::npos) return take(newline, 1);
    if (ended_) return rest.empty() ? std::nullopt : std::optional(take(rest.size(), 0));
    searched = rest.size();
  }
}

void LineReader::read_more() {
  std::memmove(buffer_.data(), buffer_.data() + start_, end_ - start_);
  end_ -= std::exchange(start_, 0);
  if (end_ + kPadding == buffer_.size()) buffer_.resize(2 * buffer_.size());
  const size_t got = input_.read(buffer_.data() + end_, buffer_.size() - kPadding - end_);
  end_ += got;
  ended_ = got == 0;
}

std::string_view LineReader::take(size_t size, size_t skipped) {
  std::string_view line(buffer_.data() + start_, size);
  start_ += size + skipped;
  if (++line_number_ == 1 && (line.starts_with("\xff\xfe") || line.starts_with("\xfe\xff"))) {
    throw PlacedError(input_.name() +
                      ":1:1: the file is in UTF-16; JSON lines are UTF-8 (iconv -f UTF-16 -t UTF-8)");
  }
  // On any line, since files that each begin with one get concatenated.
  if (line.starts_with("\xef\xbb\xbf")) line.remove_prefix(3);
  if (line.ends_with('\r')) line.remove_suffix(1);
  return line;
}

}  // namespace weirctl
