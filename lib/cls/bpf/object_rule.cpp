#include "weir/cls/bpf/object_rule.h"

#include <fmt/core.h>

#include <map>

#include "weir/base/parts.h"
#include "weir/base/regular_file.h"
#include "weir/base/text.h"
#include "weir/cls/bpf/object_program.h"

namespace weir::bpf {
namespace {

// Completes an error of `step` that says only what is wrong with the file.
template <class Step>
auto about_object(std::string_view file, Position place, Step step) {
  try {
    return step();
  } catch (const InputError& error) {
    throw InputError(fmt::format("the object {} {}", yaml_quoted(file), error.what()), place);
  }
}

template <class Parse>
Bytes parse_datum_at(const Node& node, Parse parse) {
  try {
    return parse(node.text());
  } catch (const InputError& error) {
    node.fail(error.what());
  }
}

// A rule's entries in one map. They are sorted, so that the order in which they are written is no change.
std::map<Bytes, Bytes> parse_entries(const weir_map& shape, const Node& entries) {
  std::map<Bytes, Bytes> parsed;
  const auto add = [&](const Node& key, const Node* value) {
    const Bytes key_bytes = parse_datum_at(key, [&](auto text) { return parse_map_key(shape, text); });
    Bytes value_bytes(shape.value_size, '\0');
    if (value != nullptr)
      value_bytes = parse_datum_at(*value, [&](auto text) { return DatumType::value_of(shape).parse(text); });
    if (!parsed.emplace(key_bytes, value_bytes).second)
      key.fail("the key " + quote_for_message(key.text()) + " is repeated");
    if (parsed.size() > shape.capacity)
      key.fail(fmt::format("the map has room for only {} entries", shape.capacity));
  };
  if (entries.kind() == Node::Kind::List) {
    for (const Node& key : entries.items()) add(key, nullptr);
  } else {
    for (const Member& entry : entries.members()) add(entry.key, &entry.value);
  }
  return parsed;
}

// For each of the object's maps, a list of keys and values.
Bytes parse_maps(const ObjectFile& object, const Node& maps) {
  std::vector<std::string_view> names;
  names.reserve(object.maps.size());
  for (const MapDefinition& map : object.maps) names.push_back(map.name);
  for (const Member& member : maps.members()) {
    const std::string_view name = member.key.text();
    if (std::find(names.begin(), names.end(), name) == names.end())
      member.key.fail("the object has no map " + quote_for_message(name) + suggest(name, names));
  }
  Bytes encoded;
  bool has_entries = false;
  for (const MapDefinition& map : object.maps) {
    Bytes list;
    if (const Node* entries = maps.find(map.name)) {
      for (const auto& [key, value] : parse_entries(map.shape, *entries)) list.append(key).append(value);
    }
    has_entries |= !list.empty();
    append_part(encoded, list);
  }
  return has_entries ? encoded : Bytes();
}

template <class Visit>
void for_each_entry(const ObjectFile& object, ByteView encoded, Visit visit) {
  for (size_t index = 0; index < object.maps.size() && !encoded.empty(); ++index) {
    const weir_map& shape = object.maps[index].shape;
    const size_t size = shape.key_size + shape.value_size;
    for (ByteView list = take_part(encoded); list.size() >= size; list.remove_prefix(size))
      visit(index, list.substr(0, shape.key_size), list.substr(shape.key_size, shape.value_size));
  }
}

}  // namespace

void parse_object_rule(const Node& rule, const RuleContext& context, Bytes& match) {
  const Node& name = *rule.find("object");
  // Absolute, so that the rule can be printed and read again anywhere.
  const std::string file = absolute_file_name(context.directory, name);
  const Node* const program = rule.find("program");
  const std::string_view function = program != nullptr ? program->text() : "";
  const Bytes content =
      about_object(file, name.position(), [&] { return read_regular_file(file, kMaxObjectBytes); });
  const ObjectFile object =
      about_object(file, name.position(), [&] { return ObjectFile::read(content, function); });
  const Node* const maps = rule.find("maps");
  Source{Source::Kind::Object, file, content, function, maps != nullptr ? parse_maps(object, *maps) : Bytes()}
      .encode(match);
}

std::string print_object_rule(const Source& source) {
  std::string text = "object: " + yaml_quoted(source.text);
  if (!source.function.empty()) text += ", program: " + yaml_scalar(source.function);
  if (source.entries.empty()) return text;

  const ObjectFile object = ObjectFile::read(source.code, source.function);
  const MapDefinition* open = nullptr;
  for_each_entry(object, source.entries, [&](size_t index, ByteView key, ByteView value) {
    const MapDefinition& map = object.maps[index];
    text += open == &map ? ", " : (open == nullptr ? ", maps: {" : "}, ") + yaml_scalar(map.name) + ": {";
    open = &map;
    text += yaml_value(DatumType::key_of(map.shape).print(key)) + ": " +
            yaml_value(DatumType::value_of(map.shape).print(value));
  });
  return open != nullptr ? text + "}}" : text;
}

std::unique_ptr<ObjectProgram> load_object_rule(const Source& source) {
  return about_object(source.text, {}, [&] {
    const ObjectFile object = ObjectFile::read(source.code, source.function);
    auto program = std::make_unique<ObjectProgram>(object);
    for_each_entry(object, source.entries, [&](size_t index, ByteView key, ByteView value) {
      program->maps()[index].map().update(key.data(), value.data(), WEIR_ANY);
    });
    return program;
  });
}

}  // namespace weir::bpf
