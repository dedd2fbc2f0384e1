#include "weir/modules/balancer/saved_services.h"
#include "weir/config/yaml.h"
#include "weir/modules/balancer/service_text.h"

namespace weir::balance {
namespace {

constexpr uint8_t kServiceTag = 160;

}  // namespace

Bytes service_entry(std::string_view service, const BackendEdits& edits, bool aside) {
  state::EntryWriter entry;
  if (aside) entry.aside();
  entry.record(kServiceTag,
               {Bytes(1, static_cast<char>(service.size())), service, print_backend_edits(edits)});
  return entry.take();
}

bool SavedServices::read(uint8_t tag, ByteView body, state::EntryAge /*age*/) {
  if (tag != kServiceTag) return false;
  wire::Reader fields(body);
  const std::string_view name = fields.short_text();
  edits_[name] = fields.rest();
  return true;
}

void SavedServices::restore(Balancer& balancer, control::Restorer& restorer) const {
  for (const auto& [name, edits] : edits_) {
    if (edits.empty()) continue;
    try {
      balancer.restore(name, read_backend_edits(YamlDocument(edits).root()));
      restorer.count(1, "service", "changed again");
    } catch (const InputError&) {
      restorer.count_overruled(1);  // the service is gone, or can no longer reach such a backend
    }
  }
}

}  // namespace weir::balance
