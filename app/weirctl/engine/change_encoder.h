#pragma once

#include <map>
#include <unordered_map>

#include "json_line.h"
#include "plain_change.h"
#include "weir/client/client.h"
#include "weir/config/rule_text.h"

namespace weirctl {

struct BatchDefaults {
  bool if_exists = false;
  std::chrono::milliseconds ttl{0};
};

// Turns JSON lines into changes. Flower rules are parsed here, so that the daemon is not held up by them.
class ChangeEncoder {
 public:
  // Asks the daemon for its ports and stages.
  ChangeEncoder(weir::client::Client& client, BatchDefaults defaults);

  // Adds one change to the batch, and returns the place of its rule or name. Throws InputError at the place
  // of a mistake. Columns count characters.
  weir::Position encode(std::string_view line, uint32_t line_number, weir::client::Batch& batch);

 private:
  bool encode_plain(const PlainChange& change, weir::client::Batch& batch) const;
  weir::Position encode_object(const weir::Node& change, std::string_view line, weir::client::Batch& batch);
  bool is_flower(const weir::Node& stage) const;
  weir::client::Rule read_flower_rule(const weir::Node& rule, std::chrono::milliseconds ttl);

  BatchDefaults defaults_;
  std::vector<std::string> ports_;
  std::map<std::string, bool, std::less<>> stage_is_flower_;
  weir::RuleContext context_;
  const weir::StageType& flower_;
  JsonLineParser parser_;
  weir::RuleReader reader_;
  weir::Bytes plain_match_;
  std::unordered_map<const weir::Treatment*, std::string> actions_text_;
};

}  // namespace weirctl
