#include <bit>

#include "weir/base/text.h"
#include "weir/import/tc/filter.h"

namespace weir::tc {
namespace {

unsigned parse_divisor(Arguments& arguments) {
  const unsigned divisor = arguments.number("a divisor", Base::AsInC, u32::kMaxBuckets);
  if (!std::has_single_bit(divisor)) arguments.fail("a divisor is a power of two from 1 to 256");
  return divisor;
}

void parse_offset(Arguments& arguments, u32::Link& link) {
  const auto offset = [&]() -> u32::Offset& { return link.offset ? *link.offset : link.offset.emplace(); };
  for (;;) {
    if (arguments.take("plus")) {
      offset().plus = arguments.number("an offset", Base::AsInC, UINT16_MAX);
    } else if (arguments.take("at")) {
      offset().at = static_cast<int16_t>(arguments.offset());
      if (offset().at % 2 != 0) arguments.fail("tc takes an offset only from an even place");
    } else if (arguments.take("mask")) {
      offset().mask = arguments.number("a mask", Base::Hex, UINT16_MAX);
    } else if (arguments.take("shift")) {
      offset().shift = arguments.number("a shift", Base::AsInC, 15);
    } else if (arguments.take("eat")) {
      link.eats = true;
    } else {
      return;
    }
  }
}

void parse_hash_key(Arguments& arguments, u32::HashKey& key) {
  for (;;) {
    if (arguments.take("mask")) {
      key.mask = arguments.number("a mask", Base::Hex, UINT32_MAX);
    } else if (arguments.take("at")) {
      key.place.at = static_cast<int16_t>(arguments.offset());
      if (key.place.at % 4 != 0) arguments.fail("tc takes a hash key only at a multiple of four");
    } else {
      return;
    }
  }
}

uint32_t parse_sample(Arguments& arguments) {
  std::vector<u32::Key> keys;
  parse_selector(arguments, keys);
  if (keys.size() != 1) arguments.fail("a sample must lie within one 32-bit word");
  const unsigned divisor = arguments.take_exact("divisor") ? parse_divisor(arguments) : u32::kMaxBuckets;
  return keys[0].mask == 0 ? 0 : (keys[0].value >> std::countr_zero(keys[0].mask)) % divisor;
}

}  // namespace

uint32_t parse_u32_handle(const Arguments& arguments, std::string_view text) {
  if (text.starts_with("0x") && text.find(':') == std::string_view::npos)
    return arguments.to_number(text, Base::Hex, ~0U);
  const auto [table, rest] = split_at(text, ':');
  if (!rest)
    arguments.fail(quote_for_message(text) +
                   " is not a u32 handle; write TABLE:BUCKET:NODE, as in 2: or 2:7b:");
  const auto [bucket, node] = split_at(*rest, ':');
  const auto part = [&](std::string_view digits, uint32_t most) {
    return digits.empty() ? 0 : arguments.to_number(digits, Base::Hex, most);
  };
  return part(table, 0xfff) << 20 | part(bucket, 0xff) << 12 | part(node.value_or(""), 0xfff);
}

void parse_u32(Arguments& arguments, Filter& filter) {
  U32Options& options = filter.u32;
  const bool has_options = !arguments.empty();
  std::optional<uint32_t> sampled;
  while (!arguments.empty()) {
    if (arguments.take("match")) {
      parse_selector(arguments, options.keys);
      options.has_selector = true;
    } else if (arguments.take("offset")) {
      parse_offset(arguments, options.link);
    } else if (arguments.take("hashkey")) {
      parse_hash_key(arguments,
                     options.link.hash_key ? *options.link.hash_key : options.link.hash_key.emplace());
    } else if (arguments.take("divisor")) {
      options.divisor = parse_divisor(arguments);
    } else if (arguments.take("order")) {
      const uint32_t order = arguments.number("an order", Base::AsInC, 0xfff);
      if (node_of(filter.handle) != 0 && node_of(filter.handle) != order)
        arguments.fail("the order contradicts the handle");
      filter.handle |= order;
    } else if (arguments.take_exact("link")) {
      const uint32_t handle = parse_u32_handle(arguments, arguments.next("a table"));
      if (handle != table_of(handle) << 20) arguments.fail("a link names a whole table, as in 2:");
      options.linked_table = table_of(handle);
    } else if (arguments.take_exact("ht")) {
      options.home = parse_u32_handle(arguments, arguments.next("a table")) & ~0xfffU;
    } else if (arguments.take_exact("sample")) {
      sampled = parse_sample(arguments);
    } else if (!parse_shared_option(arguments, filter)) {
      arguments.refuse_next("an option of u32");
    }
  }
  if (sampled) options.home = table_of(options.home) << 20 | *sampled << 12;
  if (has_options && !options.has_selector && options.divisor == 0)
    arguments.fail("a u32 filter needs a `match`; for every packet, write `match u32 0 0`");
}

}  // namespace weir::tc
