#pragma once

#include <yaml.h>

#include <string>
#include <string_view>

#include "weir/base/error.h"

namespace weir {

// libyaml's events, from text as people save it and with errors that they can act on. Belongs to one thread.
class YamlEvents {
 public:
  explicit YamlEvents(std::string_view text);
  ~YamlEvents();
  YamlEvents(const YamlEvents&) = delete;
  YamlEvents& operator=(const YamlEvents&) = delete;

  // Throws InputError on bad syntax.
  void advance();

  // These describe the current event, and last until the next.
  const yaml_event_t& event() const { return event_; }
  Position position() const;
  std::string_view scalar();

 private:
  [[noreturn]] void fail_syntax() const;
  std::string_view line_text(size_t index) const;

  std::string text_;
  std::string scalar_;
  yaml_parser_t parser_{};
  yaml_event_t event_{};
};

}  // namespace weir
