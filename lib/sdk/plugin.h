// For a stage type in a shared object. The interface is C, so any compiler will do. No function may throw.
#pragma once

#include <stddef.h>

#include "packet.h"

#define WEIR_PLUGIN_VERSION 1

#ifdef __cplusplus
extern "C" {
#endif

// What a rule says under one key. It lasts only as long as the call.
struct weir_value {
  const char* text;  // UTF-8 with a zero byte behind it; null if the rule leaves the key out
  size_t size;
};

struct weir_finding {
  weir_u32 result;  // a weir_result
  weir_u32 rule;    // its place in the rules that the classifier was built from
};

struct weir_plugin {
  weir_u32 version;         // WEIR_PLUGIN_VERSION
  const char* type;         // the `type` of its stages
  const char* const* keys;  // those that a rule may have, ended by null. A rule is one value for each.

  // Null for a good rule. Otherwise what is wrong and what would be right, in text that lasts; `*key` may
  // then be set to the place in `keys` of the one to blame. Any thread may call it.
  const char* (*check)(const struct weir_value* rule, size_t* key);

  // Makes a classifier from checked rules, of which an earlier one wins over a later. It is called for each
  // change to the stage, while workers use earlier classifiers. Null refuses the change.
  void* (*build)(const struct weir_value* const* rules, size_t count);

  // Fills in a finding for each packet that matches; all start as WEIR_NO_MATCH. Any number of workers call
  // it at once. It must not block or allocate.
  void (*classify)(const void* classifier, const struct weir_packet* packets, size_t count,
                   struct weir_finding* findings);

  // No worker uses the classifier any more.
  void (*destroy)(void* classifier);
};

// The one symbol that a plug-in defines.
__attribute__((visibility("default"))) extern const struct weir_plugin weir_plugin_entry;

#ifdef __cplusplus
}
#endif
