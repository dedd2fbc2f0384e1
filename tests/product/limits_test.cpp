// Input past each limit of the manual is refused within a cap on memory and one on CPU time. The sanitizers
// cannot run under such caps. tests/live/limits_test.cpp has the limits of a running daemon.
#include <gmock/gmock.h>

#include "tests/support/compilers.h"
#include "tests/support/paths.h"

namespace weir::test {
namespace {

// `many N TEXT` prints TEXT N times, and `count N TEXT` also puts 1 to N in place of each @.
constexpr std::string_view kLimitHelpers = R"(
many() { yes -- "$2" | head -n "$1"; }
count() { seq "$1" | sed "s|.*|${2//@/\&}|"; }
weir() { prlimit --data=$((cap << 20)) --cpu=$seconds "$0" "$@"; }
file() { { echo 'ports: [{name: a, iface: a}]'; cat; } >r; weir check r; }
stage() { { echo "stages: [{name: s, type: ${1:-flower}, rules: ["; cat; echo ']}]'; } | file; }
rule() { { echo "{verdict: drop, $1"; cat; echo "$2}"; } | stage "$3"; }
list() { cat >list; echo 'sets: {a: {file: list}}' | file; }
huge() { truncate -s "$1" huge; }
bomb() { head -c 16M /dev/zero | gzip -1 >part; cat $(many $(($1 / 16 + 1)) part); }
)";

#ifdef NDEBUG
constexpr unsigned kLimitSeconds = 20;
#else
constexpr unsigned kLimitSeconds = 200;
#endif

struct Limit {
  const char* name;
  const char* script;
  const char* message;
  unsigned megabytes = 64;
};

void PrintTo(const Limit& limit, std::ostream* out) { *out << limit.name; }

constexpr Limit kLimits[] = {
    {"file", "huge 1025M; weir check huge", "limit of 1024 MiB"},
    {"unpacked_file", "bomb 1024 >r; weir check r", "limit of 1024 MiB", 1600},
    {"nesting", "{ echo -n 'x-a: '; many 1000000 ' ['; } | file", "more than 32 deep"},
    {"aliases", R"({ echo 'x-0: &a [1]'; count 99 'x-@: \&a [*a, *a, *a, *a]'; } | file)", "limit of 64 MiB"},
    {"ports", "{ echo ports:; count 257 '- {name: p@, iface: p@}'; } >r; weir check r", "at most 256 ports"},
    {"queues", "echo 'stages: [{name: s, queues: 0-4000000000}]' | file", "from 0 to 255"},
    {"host",
     R"sh(l=[$(seq -s, 255)]; file <<<"host: {src_port: $l, dst_port: $l, ip_ttl: $l, vlan_id: $l}")sh",
     "more than 256 entries"},
    {"stages", "{ echo stages:; count 1025 '- {name: s@}'; } | file", "at most 1024 stages"},
    {"rules", "many 16000001 ' 0,' | stage", "at most 16000000 rules", 1600},
    {"match", "many 130000 '\"2001:db8::/48\",' | rule 'match: {src_ip: [' ']}'", "larger than 4 MiB"},
    {"actions", "many 33 swap_mac, | rule 'actions: [' ']'", "at most 32 actions"},
    {"name", "many 256 a | tr -d '\\n' | rule name:", "255 bytes"},
    {"sources", "rule 'actions: [{police: {pps: 1, per: source, sources: 4G}}]'", "to 16777216"},
    {"connections", "file <<<'conntrack: {size: 4G}'", "to 16777216"},
    {"nat_addresses", "rule 'actions: [{snat: 10.0.0.0-10.255.255.255}]'", "65536"},
    {"services", "{ echo services:; count 4097 ' s@: {}'; } | file", "at most 4096 services"},
    {"backends", "{ echo 'services: {a: {encap: mac, backends: ['; many 4097 ' 0,'; echo ']}}'; } | file",
     "at most 4096 backends"},
    {"backends_in_all",
     R"({ echo 'x-b: &b ['; count 4000 ' "2001:db8::@",'; printf ' ]\nservices:\n'
          count 33 ' s@: {encap: mac, backends: *b}'; } | file)",
     "131072"},
    {"slots",
     "{ echo services:; count 999 ' s@: {source: 10.0.0.1, backends: 10.0.0.2, table_size: 1048583}'; } | "
     "file",
     "of all services together"},
    {"balanced_flows", "file <<<'balancer: {flows: 4G}'", "to 134217728"},
    {"sets", "{ echo sets:; count 1025 ' s@: {}'; } | file", "at most 1024 sets"},
    {"sets_of_a_stage",
     R"({ echo sets:; count 25 ' s@: {}'; printf 'stages:\n- name: s\n  rules:\n'
          count 25 '  - {match: {src_ip: {set: s@}}, verdict: drop}'; } | file)",
     "at most 24 sets"},
    {"list", "huge 513M; file <<<'sets: {a: {file: huge}}'", "limit of 512 MiB"},
    {"unpacked_list", "bomb 512 | list", "limit of 512 MiB", 850},
    {"list_entries", "many 32000001 10.0.10.1 | list", "at most 32000000 entries", 800},
    {"list_line", "{ echo 1.1.1.1; many 5000000 1 | tr -d '\\n'; } | list", "limit of 4 MiB"},
    {"list_nesting", "many 1000000 '{\"a\":' | list", "deeper than 64"},
    {"u32_keys", "many 129 '{at: 0, value: 0},' | rule 'match: [' ']' u32", "at most 128 keys"},
    {"filter", "many 3000 'ip or' | rule filter: '' bpf", "longer than 8192 bytes"},
    {"bytecode", "many 16385 ,6\\ 0\\ 0\\ 0 | rule 'bytecode: \"16385' '\"' bpf", "1 to 16384"},
    {"object", "huge 5M; rule 'object: huge' '' bpf", "4 MiB"},
    {"tc_script", "huge 257M; weir import tc huge", "limit of 256 MiB"},
    {"tc_nesting", "many 100000 { | weir import tc -", "32"},
    {"tc_steps", "echo 'for a in {1..9999}; do for b in {1..9999}; do tc; done; done' | weir import tc -",
     "more than 8000000 steps"},
};

void expect_refusal_under_cap(const ScratchDirectory& scratch, const Limit& limit) {
  const std::string script = std::string(kLimitHelpers) + "cd \"$1\"; cap=$2 seconds=$3; " + limit.script;
  const Outcome outcome = run({"bash", "-c", script, build_path("bin/weir"), scratch.path(""),
                               std::to_string(limit.megabytes), std::to_string(kLimitSeconds)});
  EXPECT_EQ(outcome.status, 2);
  EXPECT_THAT(outcome.err, testing::HasSubstr(limit.message));
}

using Limits = testing::TestWithParam<Limit>;
TEST_P(Limits, RefuseUnderACap) { expect_refusal_under_cap(ScratchDirectory(), GetParam()); }
INSTANTIATE_TEST_SUITE_P(Each, Limits, testing::ValuesIn(kLimits), testing::PrintToStringParamName());

TEST(MapLimits, RefuseUnderACap) {
  std::string many_maps;
  for (int i = 0; i < 17; ++i) many_maps += "WEIR_ARRAY_MAP(m" + std::to_string(i) + ", int, 1);";
  const std::pair<std::string, const char*> cases[] = {
      {many_maps, "more than 16 maps"},
      {"WEIR_HASH_MAP(a, long, long, 5000000); WEIR_ARRAY_MAP(b, long, 30000000);", "256 MiB"},
      {"WEIR_HASH_MAP(m, char[257], int, 1);", "keys are not of 1 to 256"},
      {"WEIR_ARRAY_MAP(m, char[257], 1);", "values are not of 1 to 256"}};
  for (const auto& [maps, message] : cases) {
    const ScratchDirectory scratch;
    compile_bpf(scratch, "o",
                "#include <weir/sdk/bpf.h>\n" + maps + "WEIR_PROGRAM int p(void* at) { return 0; }");
    expect_refusal_under_cap(scratch, {"", "rule 'object: o' '' bpf", message});
  }
}

}  // namespace
}  // namespace weir::test
