// Which commands the importer finds in a script. bash itself is the judge, with a tc that only prints.
#include "weir/import/tc/script.h"

#include <gmock/gmock.h>

#include <random>

#include "tests/support/process.h"
#include "weir/import/tc/import_tc.h"

namespace weir::test {
namespace {

using testing::HasSubstr;

struct Transcript final : tc::ScriptListener {
  explicit Transcript(std::string_view script, const std::vector<std::string>& arguments = {}) {
    tc::read_script(script, *this, arguments);
  }
  void command(const tc::Command& command) override {
    for (const tc::Word& word : command.words) text += (word.known ? "<" : "<?") + word.text + ">";
    text += command.certain ? "\n" : " perhaps\n";
  }
  void error(const InputError& error) override { text += std::string(error.in_file("error").what()) + "\n"; }
  void warning(Position /*at*/, const std::string& /*message*/) override { text += "warning\n"; }
  std::string text;
};

constexpr std::string_view kBusyScript = R"script(#!/bin/bash
set -e
DEV=${1:-eth0}; export TC="tc"   # it's a comment
U32="$TC filter add dev $DEV ingress \
     u32"
PORTS='22 80'
PORTS+=" 443"
$TC qdisc add dev "$DEV" ingress 2>&1 && tc filter add 'one word' two\ words "a \"b\" $DEV's" ''
$U32 match ip \
   src 10.0.0.0/8   # trailing
for port in $PORTS; do $U32 dport ${port} $((port * 2 + (1 << 4) % 5 - -1)); done
for i in $(seq 14 2 18) {1..2}
do
  hex=`printf '%02x' $i`
  tc filter add ht 2:$hex: "$(printf "%x:%d" $((i + 0x10)) $i)"
done
block() {
  local source=$1
  $U32 src $source ${2:-none} "$@"
}
function twice { block 1.1.1.1; block 2.2.2.2 x; return; tc filter add never; }
twice
( tc filter add subshell ); { tc filter add group; }
cat >/dev/null <<-'END'
	it's not tc
	END
exit 0
)script";

TEST(TcScript, FindsTheCommandsThatBashRuns) {
  if (!is_installed("bash")) GTEST_SKIP() << "bash is not installed";
  const Outcome bash =
      run({"bash", "-c", "tc() { printf '<%s>' \"$@\"; echo; }\n" + std::string(kBusyScript)});
  ASSERT_EQ(bash.status, 0) << bash.err;
  EXPECT_EQ(std::count(bash.out.begin(), bash.out.end(), '\n'), 15);
  EXPECT_EQ(Transcript(kBusyScript).text, bash.out);
}

TEST(TcScript, VariablesHaveTheScopeAndValueThatBashGivesThem) {
  if (!is_installed("bash")) GTEST_SKIP() << "bash is not installed";
  for (const char* middle : {
           "f() { local P=$1 Q=$P; tc filter add $P $Q; }; f 2",
           "f() { local P; tc filter add ${P:-unset}; for P in 2 3; do g; done; }; g() { tc filter add $P; "
           "P=4; }; f",
           "f() { declare P=2; typeset -r Q=3; }; f",
           "f() { export P=2; }; f",
           "f() { declare -g P=2; }; f",
           "f() ( P=2 ); f",
           "( P=2; tc filter add $P )",
           "{ P=2; } | cat",
           "true | for P in 2 3; do tc filter add $P; done",
           "P=2 | cat",
           "P=2 & wait",
           "{ P=2; } 2>/dev/null",
           "P=2 true",
           "P=2 tc filter add $P",
           "f() { tc filter add $P; }; P=2 f",
           "printf -v P %02x 17",
           "T=tap12/24; tc filter add ${T:3:2} ${T:5} x${T:9} ${T#tap} ${T%%/24} ${T%x}",
           "( exit 0 )",
           "f() { ( return ); P=2; }; f",
           ": ${P:=2} \"${Q:=3}\"; tc filter add $Q",
           "f() { P=$1; shift 2; tc filter add $# \"$@\" $1; }; f 2 3 'a b' ''",
           "set -eo pipefail -- 2 3; shift; P=$1",
           "run() { \"$@\"; }; run run tc filter add '1,6 0 0 1'",
           "for P in 10.{1..2}.{3,4}/8 {3..1} '{1,2}'; do tc filter add $P; done",
           "usage() { cat <<E\ntc filter add dev a u32\nE\n}",
       }) {
    const std::string script = std::string("P=1\n") + middle + "\ntc filter add $P";
    const Outcome bash = run({"bash", "-c", "tc() { printf '<%s>' \"$@\"; echo; }\n" + script});
    ASSERT_EQ(bash.status, 0) << bash.err;
    EXPECT_EQ(Transcript(script).text, bash.out) << middle;
  }
}

TEST(TcScript, WarnsOfFiltersBehindAnExit) {
  for (const char* script :
       {"exit\ntc filter add x", "f() { tc f a x; }; g() { exit 1; }; g; f", "( exit; tc filter add x )"})
    EXPECT_EQ(Transcript(script).text, "warning\n") << script;
  EXPECT_EQ(Transcript("for i in 1 2; do tc filter add $i; exit; done").text, "<filter><add><1>\nwarning\n");
  EXPECT_EQ(Transcript("exit\ntc filter show").text, "");
}

TEST(TcScript, ReadsBatchFilesAndTheWaysOfCallingTc) {
  for (const char* script : {"filter add x", "\xef\xbb\xbftc filter add x", "filter add \\\r\n x\r\n",
                             "sudo -E /sbin/tc -s filter add x", "ip netns exec lab tc filter add x",
                             "TC=$(which tc)\n$TC filter add x", "$TC filter add x",
                             "tc -n lab -force -b - <<EOF\n# note\nfilter add x\nEOF\necho done"}) {
    EXPECT_EQ(Transcript(script).text, "<filter><add><x>\n") << script;
  }
}

TEST(TcScript, MarksWhatHangsOnACondition) {
  for (const char* script :
       {"if true; then tc filter add x; fi", "test -e f && tc filter add x",
        "true || { :; tc filter add x; }", "while read a; do tc filter add x; done < f",
        "case $1 in start|go) tc filter add x;; esac", "for a in $(cat f); do tc filter add x; done",
        "never() { tc filter add x; }", "f() { [ -z $A ] && return; tc filter add x; }; f",
        "for a in 1 2; do [ $a = 1 ] && continue; tc filter add x; done"}) {
    EXPECT_EQ(Transcript(script + std::string("\ntc filter add y")).text.size(), 42U) << script;
    EXPECT_THAT(Transcript(script).text, HasSubstr("<x> perhaps")) << script;
  }
}

TEST(TcScript, TakesTheBranchesThatBashTakesForItsArguments) {
  if (!is_installed("bash")) GTEST_SKIP() << "bash is not installed";
  const std::string script = R"(
start() { tc filter add start "$1"; }
stop() { helper; }
helper() { tc filter add stop; }
if [ $# -lt 1 ] || ! test "$1" != help; then tc filter add usage
elif [[ $# -ge 2 ]] && [ -n "$2" ]; then DEV=$2
else DEV=lo
fi
case "$1" in
  start|'go on') start "$DEV" ;;
  (re*)
    stop
    case $DEV in eth[0-9]) start real;; *) start other; esac;;
  stop) stop
esac
tc filter add last)";
  for (const std::vector<std::string>& arguments : std::vector<std::vector<std::string>>{{"start"},
                                                                                         {"go on", "eth0"},
                                                                                         {"restart", "eth1"},
                                                                                         {"reload", ""},
                                                                                         {"stop"},
                                                                                         {"help"},
                                                                                         {"other"}}) {
    std::vector<std::string> command = {"bash", "-c", "tc() { printf '<%s>' \"$@\"; echo; }\n" + script,
                                        "script"};
    command.insert(command.end(), arguments.begin(), arguments.end());
    EXPECT_EQ(Transcript(script, arguments).text, run(command).out) << arguments[0];
  }
}

TEST(TcScript, DecidesNoConditionOnWhatTheEnvironmentMayChange) {
  for (const char* start :
       {"if [ -n \"${BAN:-}\" ]; then", "A=${A:-0}; if [ $A = 1 ]; then",
        "A=0; . ./more; if [ $A = 1 ]; then", "A=0; if [ $1 = 1 ]; then", "if [ -z \"$(which x)\" ]; then",
        "if [ -e /x ]; then", "if [[ ab == a* ]]; then"})
    EXPECT_THAT(Transcript(start + std::string(" tc filter add x; fi")).text, HasSubstr("<x> perhaps"))
        << start;
  for (const char* branches : {"a) : ;& b)", "@(b|c)) :;; *)", "$X)"}) {
    EXPECT_THAT(Transcript(std::string("case a in ") + branches + " tc filter add x;; esac").text,
                HasSubstr("<x> perhaps"))
        << branches;
  }
}

TEST(TcScript, DoesNotGuessValues) {
  for (const char* setting :
       {"", "A=$1", "A=$(hostname)", "A=1; read A", "A=1; if x; then A=2; fi", "A=1; ((A++))", "A=(1 2)",
        "A=$((1/0))", "A=1; getopts a A", "A=1; mapfile -t A", "A=1; readarray A", "A=1; printf -v A %q x",
        "A=1; echo $((A++))", "A=1; A[0]=2", "declare -i A; A=1+1", "A=1; declare -n B=A; B=2",
        "A=1; read $B", "IFS=,; A=1,2", "A=1; for ((A=0;;)); do :; done"})
    EXPECT_EQ(Transcript(setting + std::string("\ntc filter $A")).text, "<filter><?$A>\n") << setting;
}

TEST(TcScript, NoFilterHidesInAnotherCommand) {
  for (const char* script : {"eval 'tc filter add dev a u32'", "retry tc filter add dev a u32",
                             "tc -batch rules.txt", "echo filter add dev a u32 >> rules.txt",
                             "cat > f <<E\nfilter add dev a u32\nE", "out=$(tc filter add dev a u32)"}) {
    EXPECT_THAT(Transcript(script).text, testing::StartsWith("error:1:1: cannot")) << script;
  }
  for (const char* script : {
           "F=\"$TC filter add\"; $F x",
           "if x; then F='tc filter add dev a u32'; fi; $F x",
           "F=(tc filter add); \"${F[@]}\" x",
           "$F dev a u32",
           "$TC -batch f",
           "sudo -u root tc -b f",
           "sudo -u root tc f a dev a",
           "sh -c 'tc filter del dev a'",
           "alias t='tc filter'; t add x",
           "tc -b - <<E\n$(cat f)\nE",
           "qdisc add x\nfitler add x",
           "sh <<< 'tc filter add dev a'",
           "for i in 1; do echo filter add dev a; done | sh",
           "{ if x; then echo filter add dev a; fi } > f",
           "g() { echo filter add dev a; }; g | sh",
           "g() { echo filter add dev a; }; eval \"$(g)\"",
           "g() { echo filter add dev a; }; sh <(g)",
           "exec > f; echo filter add dev a",
           "echo filter add dev a >&3",
           "run() { sh -c \"$*\"; }; run tc filter add $X",
       }) {
    EXPECT_THAT(Transcript(script).text, HasSubstr(": cannot")) << script;
  }
  for (const char* script :
       {"f() { tc filter add $1; shift; [ $1 ] && f \"$@\"; }; f y x",
        "f() { tc filter add $1; }; f y; A=$(f x)",
        "if a; then f() { tc filter add x; }; else f() { :; }; fi; f", "a && b | tc filter add x"})
    EXPECT_THAT(Transcript(script).text, HasSubstr("> perhaps")) << script;
  EXPECT_EQ(Transcript("echo running tc filter add dev a u32").text, "");
  EXPECT_EQ(Transcript(". ./more.sh").text, "warning\n");
}

TEST(TcScript, RefusesWhatIsEndlessOrTooDeep) {
  EXPECT_THROW(Transcript("echo 'open"), InputError);
  EXPECT_THROW(Transcript(std::string(100000, '{').replace(0, 0, "echo $")), InputError);
  std::string nested;
  for (int i = 0; i < 100; ++i) nested += "{ ";
  EXPECT_THROW(Transcript{nested}, InputError);
  EXPECT_EQ(Transcript("f() { f; }; f").text, "");
  EXPECT_EQ(Transcript("A=x; for i in {1..40}; do A=$A$A; done; tc filter $A").text, "<filter><?$A>\n");
}

TEST(TcScript, DamagedScriptsGiveRulesOrAnError) {
  const std::string whole = std::string(kBusyScript.substr(0, kBusyScript.find("U32="))) + R"(
tc filter add dev a ingress handle 2: u32 divisor 16
tc filter add dev a ingress prio 2 protocol ip u32 match u8 6 ff at 9 link 2: hashkey mask 0xf at 12 offset at 0 mask 0f00 shift 6 eat
for i in 1 2; do tc filter add dev a ingress u32 ht 2:$i: match tcp dst $((i + 1)) ffff action drop; done
f() { tc filter add dev a ingress protocol ipv6 flower src_ip "$1" ip_proto tcp dst_port 1-2 action goto chain 3; }; f ::1/64
tc filter add dev a ingress chain 3 bpf da bytecode '1,6 0 0 2')";
  std::mt19937 random(1);
  int imported = 0;
  for (int round = 0; round < 1500; ++round) {
    std::string script = round % 3 == 0 ? std::string(kBusyScript) : whole;
    for (int edits = 0; edits < 2; ++edits)
      script.replace(random() % script.size(), random() % 3, 1, "$(){}'\"`\\\n :/0-<|"[random() % 17]);
    try {
      imported += import_tc_text(script, "script").yaml.empty() ? 0 : 1;
    } catch (const InputError& error) {
      ASSERT_THAT(error.what(), testing::StartsWith("script:"));
    }
  }
  EXPECT_GT(imported, 10);
}

}  // namespace
}  // namespace weir::test
