#include "weir/replay/probe.h"

#include <fmt/core.h>

#include <charconv>
#include <vector>

#include "weir/base/text.h"
#include "weir/config/yaml.h"
#include "weir/packet/match_text.h"
#include "weir/packet/port_spec.h"
#include "weir/replay/capture.h"
#include "weir/replay/frame_maker.h"

namespace weir {
namespace {

void require_single_values(ByteView match) {
  std::optional<Field> previous;
  Term term;
  for (TermReader reader(match); reader.next(term); previous = term.field) {
    if (is_note(term.field)) {
      throw InputError(fmt::format("{}: the stages work this out, so describe the packet as it arrives",
                                   field_info(term.field).name));
    }
    if (term.negated) {
      throw InputError(fmt::format("{}: a packet has one value here, so `not` cannot describe it",
                                   field_info(term.field).name));
    }
    // The names of flags and classes come as masks.
    const Syntax syntax = field_info(term.field).syntax;
    const bool named_bits =
        syntax == Syntax::TcpFlags || syntax == Syntax::FragmentFlags || syntax == Syntax::Tos;
    if (term.field == previous || term.form == Term::Form::Range ||
        (term.form == Term::Form::Masked && !named_bits)) {
      throw InputError(fmt::format("{}: a packet has one value here, not a list, a range or a prefix",
                                   field_info(term.field).name));
    }
  }
}

Probe probe_from_mapping(const Node& mapping) {
  Probe probe;
  std::vector<Member> fields;
  for (const Member& member : mapping.members()) {
    if (member.key.text() == "in_port") {
      probe.in_port = member.value.text();
    } else if (member.key.text() == "queue") {
      probe.queue = parse_queue(member.value.text());
    } else {
      fields.push_back(member);
    }
  }
  Bytes match;
  parse_match(Node(std::span<const Member>(fields), mapping.position()), {}, match);
  require_single_values(match);
  probe.frame = make_frame(match);
  return probe;
}

std::vector<std::string_view> split_words(std::string_view text, std::string_view separators) {
  std::vector<std::string_view> words;
  for (size_t start = text.find_first_not_of(separators); start != std::string_view::npos;) {
    const size_t end = text.find_first_of(separators, start);
    words.push_back(text.substr(start, end - start));
    start = text.find_first_not_of(separators, end);
  }
  return words;
}

}  // namespace

uint16_t parse_queue(std::string_view text) {
  const auto queue = parse_number(text);
  if (!queue || *queue >= kMaxQueues) {
    throw InputError(fmt::format("{} is not a queue from 0 to {}", quote_for_message(text), kMaxQueues - 1));
  }
  return static_cast<uint16_t>(*queue);
}

Probe probe_from_fields(std::span<const std::string> words) {
  if (!words.empty() && words[0].starts_with('{')) {
    std::string text;
    for (const std::string& word : words) text.append(word).append(" ");
    return probe_from_mapping(YamlDocument(text).root());
  }
  std::vector<Member> members;
  for (const std::string& word : words) {
    // One word may hold several fields, as Open vSwitch writes them.
    const bool several = word.find('=') != word.rfind('=');
    for (const std::string_view field : split_words(word, several ? ", " : "")) {
      const size_t equals = field.find('=');
      if (equals == std::string_view::npos) {
        throw InputError(
            fmt::format("found {}; expected FIELD=VALUE, such as dst_port=80", quote_for_message(field)));
      }
      members.push_back(
          {Node(field.substr(0, equals), Position()), Node(field.substr(equals + 1), Position())});
    }
  }
  if (members.empty())
    throw InputError("no packet is given; name some fields, as in ip_proto=tcp dst_port=80");
  return probe_from_mapping(Node(std::span<const Member>(members), Position()));
}

Probe probe_from_hex(std::string_view hex) {
  Probe probe;
  for (std::string_view word : split_words(hex, " \t\r\n:,-")) {
    if (word.starts_with("0x") || word.starts_with("0X")) word.remove_prefix(2);
    for (size_t at = 0; at < word.size(); at += 2) {
      const std::string_view digits = word.substr(at, 2);
      uint8_t byte = 0;
      if (std::from_chars(digits.data(), digits.data() + digits.size(), byte, 16).ptr - digits.data() != 2) {
        throw InputError(fmt::format("byte {} of the frame is {}; expected two hex digits",
                                     probe.frame.size() + 1, quote_for_message(digits)));
      }
      probe.frame += static_cast<char>(byte);
    }
  }
  if (probe.frame.empty())
    throw InputError("the frame is empty; give its bytes in hex, from the destination MAC address on");
  return probe;
}

Probe probe_from_capture(const std::filesystem::path& capture, uint64_t number) {
  if (number == 0) throw InputError("there is no frame 0; frames count from 1");
  CaptureReader reader(capture);
  CapturedFrame frame;
  for (uint64_t seen = 0; seen < number; ++seen) {
    if (!reader.next(frame))
      throw InputError(
          fmt::format("{}: there is no frame {}; the capture has {}", capture.string(), number, seen));
  }
  return {.frame = std::move(frame.bytes), .wire_length = frame.wire_length};
}

}  // namespace weir
