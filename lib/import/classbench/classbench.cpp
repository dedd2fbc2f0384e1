#include "weir/import/classbench/classbench.h"

#include <fmt/core.h>

#include <algorithm>

#include "weir/base/error.h"
#include "weir/base/text.h"
#include "weir/input/input_file.h"
#include "weir/input/unicode.h"
#include "weir/packet/address_text.h"
#include "weir/packet/satisfiable.h"

namespace weir {
namespace {

constexpr size_t kMaxClassBenchBytes = size_t{1} << 30;

bool is_column_gap(char c) { return c == ' ' || c == '\t'; }

class ClassBenchLine {
 public:
  ClassBenchLine(std::string_view text, uint32_t line) : text_(text.substr(0, text.find('#'))), line_(line) {}

  bool is_done() {
    while (at_ < text_.size() && is_column_gap(text_[at_])) ++at_;
    return at_ == text_.size();
  }

  ClassBenchRule rule() {
    ClassBenchRule rule{.line = line_};
    if (text_[at_] == '@') ++at_;
    prefix(rule.src, rule.src_length);
    prefix(rule.dst, rule.dst_length);
    port_range(rule.src_port_low, rule.src_port_high);
    port_range(rule.dst_port_low, rule.dst_port_high);
    rule.protocol = number(0xff, "a protocol such as 0x06/0xFF");
    punctuation('/');
    rule.protocol_mask = number(0xff, "a protocol's mask such as 0xFF");
    rule.protocol &= rule.protocol_mask;
    // What follows is flags, which classifiers leave out by custom.
    while (!is_done()) {
      number(UINT32_MAX, "flags such as 0x0000/0x0000, or the end of the line");
      if (at_ == text_.size() || text_[at_] != '/') continue;
      punctuation('/');
      number(UINT32_MAX, "the flags' mask");
    }
    return rule;
  }

 private:
  [[noreturn]] void fail(std::string_view expected) const {
    const std::string_view rest = text_.substr(start_);
    const std::string found =
        rest.empty() ? "the end of the line" : quote_for_message(rest.substr(0, rest.find_first_of(" \t")));
    throw InputError(fmt::format("found {}; expected {}", found, expected),
                     {line_, static_cast<uint32_t>(start_ + 1)});
  }

  std::string_view word() {
    is_done();
    start_ = at_;
    while (at_ < text_.size() && !is_column_gap(text_[at_]) && text_[at_] != '/' && text_[at_] != ':') ++at_;
    return text_.substr(start_, at_ - start_);
  }

  uint32_t number(uint32_t most, std::string_view expected) {
    const auto value = parse_number(word());
    if (!value || *value > most) fail(expected);
    return static_cast<uint32_t>(*value);
  }

  void punctuation(char mark) {
    const bool done = is_done();
    start_ = at_;
    if (done || text_[at_++] != mark) fail(fmt::format("'{}'", mark));
  }

  void prefix(uint32_t& address, uint8_t& length) {
    const auto parsed = parse_ipv4(word());
    if (!parsed) fail("an IPv4 prefix such as 192.0.2.0/24");
    punctuation('/');
    length = number(32, "a prefix length from 0 to 32");
    address = *parsed & static_cast<uint32_t>(prefix_mask(length, 32));
  }

  void port_range(uint16_t& low, uint16_t& high) {
    low = number(0xffff, "a range of ports such as 0 : 65535");
    punctuation(':');
    high = number(0xffff, "a port from 0 to 65535");
    if (high < low) fail(fmt::format("the range to end at {} or above", low));
  }

  const std::string_view text_;
  const uint32_t line_;
  size_t at_ = 0;
  size_t start_ = 0;  // of what was read last
};

std::vector<ClassBenchRule> parse_classbench(std::string_view text) {
  std::vector<ClassBenchRule> rules;
  for (uint32_t number = 1; !text.empty(); ++number) {
    const size_t end =
        std::find_if(text.begin(), text.end(), [](char c) { return c == '\n' || c == '\r'; }) - text.begin();
    ClassBenchLine line(text.substr(0, end), number);
    if (!line.is_done()) rules.push_back(line.rule());
    text.remove_prefix(end);
    text.remove_prefix(text.starts_with("\r\n") ? 2 : std::min<size_t>(text.size(), 1));
  }
  if (rules.empty()) throw InputError("the file holds no rules", {1, 1});
  return rules;
}

}  // namespace

std::vector<ClassBenchRule> read_classbench(const std::filesystem::path& file) {
  try {
    return parse_classbench(to_utf8(read_whole_file(file, kMaxClassBenchBytes)));
  } catch (const InputError& error) {
    throw error.in_file(file.string());
  }
}

void append_match(Bytes& match, const ClassBenchRule& rule) {
  const auto masked = [&](Field field, FieldValue value, FieldValue mask) {
    append_term(match, {.field = field, .form = Term::Form::Masked, .first = value, .second = mask});
  };
  const auto ports = [&](Field field, uint16_t low, uint16_t high) {
    if (low == 0 && high == 0xffff) return;
    append_term(match, {.field = field, .form = Term::Form::Range, .first = low, .second = high});
  };
  // One address is kept even as /0, because it says IPv4.
  if (rule.src_length > 0 || rule.dst_length == 0)
    masked(Field::SrcIp, rule.src, prefix_mask(rule.src_length, 32));
  if (rule.dst_length > 0) masked(Field::DstIp, rule.dst, prefix_mask(rule.dst_length, 32));
  if (rule.protocol_mask != 0) masked(Field::IpProto, rule.protocol, rule.protocol_mask);
  ports(Field::SrcPort, rule.src_port_low, rule.src_port_high);
  ports(Field::DstPort, rule.dst_port_low, rule.dst_port_high);
}

bool can_match(const ClassBenchRule& rule) {
  Bytes match;
  append_match(match, rule);
  return is_satisfiable(match);
}

}  // namespace weir
