#include "weir/modules/detect/baseline_file.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>

#include <cerrno>

#include "weir/base/regular_file.h"
#include "weir/base/unique_fd.h"
#include "weir/client/wire.h"

namespace weir::detect {
namespace {

constexpr std::string_view kBaselineMagic = "WEIRBASE";
constexpr uint32_t kBaselineVersion = 1;
constexpr size_t kMostBaselineBytes = size_t{96} << 20;  // mostly for the longest lists of `protect`
constexpr Time kOldestSample = std::chrono::hours(2);
constexpr Time kOldestFile = std::chrono::hours(24);

template <class Number>
void append_number(Bytes& out, Number value) {
  out.append(reinterpret_cast<const char*>(&value), sizeof value);
}

void append_age(Bytes& out, Time age) {
  append_number(out, static_cast<uint32_t>(std::clamp(age, Time(0), kOldestSample).count()));
}

void append_prefixes(Bytes& out, std::span<const Prefix> prefixes) {
  append_number<uint32_t>(out, prefixes.size());
  for (const Prefix& prefix : prefixes) {
    append_number(out, prefix.first);
    append_number(out, prefix.length);
  }
}

void require_intact(bool holds) {
  if (!holds) throw InputError("it is damaged");
}

Time read_age(wire::Reader& in, Time most) {
  const Time age(in.number<uint32_t>());
  require_intact(age <= most);
  return age;
}

std::vector<Prefix> read_prefixes(wire::Reader& in) {
  std::vector<Prefix> prefixes;
  for (auto left = in.number<uint32_t>(); left != 0; --left) {
    const auto first = in.number<Address>();
    const auto length = in.number<uint8_t>();
    require_intact(length <= 128);
    prefixes.push_back(Prefix::around(first, length));
  }
  return prefixes;
}

Baseline::Saved read_saved_sample(wire::Reader& in, Time oldest) {
  Baseline::Saved sample{.destination = in.number<Address>()};
  for (unsigned feature = 0; feature < kFeatures; ++feature) {
    sample.header.values[feature] = in.number<uint16_t>();
    require_intact(sample.header.values[feature] <= highest_value(Feature(feature)));
  }
  sample.header.kind = in.number<Kind>();
  sample.header.has_payload = in.number<uint8_t>() != 0;
  sample.packets = in.number<float>();
  sample.age = read_age(in, oldest);
  require_intact(sample.header.kind <= Kind::Malformed && sample.packets >= 1 && sample.packets < 1e15F);
  return sample;
}

}  // namespace

Bytes encode_baselines(std::span<const SavedDetector> detectors, state::WallTime now) {
  Bytes body;
  append_number(body, now.count());
  for (const SavedDetector& detector : detectors) {
    append_number<uint8_t>(body, detector.name.size());
    body += detector.name;
    append_prefixes(body, detector.protect);
    append_prefixes(body, detector.never_calm);
    append_age(body, detector.watched_for);
    append_number<uint32_t>(body, detector.baseline.size());
    for (const Baseline::Saved& sample : detector.baseline) {
      append_number(body, sample.destination);
      for (const uint16_t value : sample.header.values) append_number(body, value);
      append_number(body, sample.header.kind);
      append_number<uint8_t>(body, sample.header.has_payload ? 1 : 0);
      append_number(body, sample.packets);
      append_age(body, sample.age);
    }
  }
  Bytes out(kBaselineMagic);
  append_number(out, kBaselineVersion);
  append_number(out, state::checksum(body));
  return out + body;
}

std::vector<SavedDetector> decode_baselines(ByteView bytes, state::WallTime now) {
  require_intact(bytes.starts_with(kBaselineMagic) && bytes.size() >= kBaselineMagic.size() + 12);
  wire::Reader in(bytes.substr(kBaselineMagic.size()));
  if (const auto version = in.number<uint32_t>(); version != kBaselineVersion)
    throw InputError(
        fmt::format("it has format {}, and this weir knows format {}", version, kBaselineVersion));
  const auto checksum = in.number<uint64_t>();
  require_intact(checksum == state::checksum(in.rest()));
  if (state::WallTime(in.number<int64_t>()) < now - kOldestFile) throw InputError("it is over a day old");

  std::vector<SavedDetector> detectors;
  while (!in.empty()) {
    SavedDetector& detector = detectors.emplace_back();
    detector.name = in.short_text();
    detector.protect = read_prefixes(in);
    detector.never_calm = read_prefixes(in);
    detector.watched_for = read_age(in, kOldestSample);
    Time oldest = kOldestSample;
    for (auto left = in.number<uint32_t>(); left != 0; --left)
      oldest = detector.baseline.emplace_back(read_saved_sample(in, oldest)).age;
  }
  return detectors;
}

// The control socket, which it may lie beside, can be in a folder where anybody can put a file or a link.
std::vector<SavedDetector> read_baselines(const std::filesystem::path& file) {
  struct stat found {};
  if (lstat(file.c_str(), &found) != 0) return {};
  if (!S_ISREG(found.st_mode) || found.st_uid != geteuid()) throw Error("it is a link, or another user's");
  return decode_baselines(read_regular_file(file, kMostBaselineBytes), state::wall_time());
}

// It is not synced: a power cut at worst damages it, and the detectors then learn afresh.
void write_baselines(const std::filesystem::path& file, std::span<const SavedDetector> detectors) {
  const Bytes bytes = encode_baselines(detectors, state::wall_time());
  const std::string draft = file.native() + ".new";
  unlink(draft.c_str());
  const UniqueFd out(open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  if (!out) throw_errno("cannot make it");
  errno = ENOSPC;  // a short write sets none
  if (write(out.get(), bytes.data(), bytes.size()) == static_cast<ssize_t>(bytes.size()) &&
      rename(draft.c_str(), file.c_str()) == 0)
    return;
  const int error = errno;
  unlink(draft.c_str());
  errno = error;
  throw_errno("cannot write it");
}

}  // namespace weir::detect
