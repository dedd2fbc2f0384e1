// Stages of other types than flower take their rules as text.
#include "tests/control/daemon.h"
#include "weir/base/text.h"

namespace weir::test {
namespace {

// Its rules name a `file`, and match nothing.
class FileStageType : public StageType {
 public:
  std::string_view name() const override { return "files"; }
  std::span<const std::string_view> keys() const override { return kKeys; }
  std::string print(ByteView match) const override { return "file: " + yaml_quoted(match); }
  std::unique_ptr<Stage> create(std::span<const std::string>) const override {
    return std::make_unique<Idle>();
  }

  void parse(const Node& rule, const RuleContext& context, Bytes& match) const override {
    const Node& file = *rule.find("file");
    if (file.text().empty()) file.fail("the file has no name");
    match += (context.directory / file.text()).native();
  }

 private:
  static constexpr std::string_view kKeys[] = {"file"};

  struct Idle : Stage, Classifier {
    void admit(RuleId, ByteView) override {}
    std::unique_ptr<Classifier> prepare(const StageUpdate&) override { return std::make_unique<Idle>(); }
    void classify(const Burst&, PacketMask, Matches& found) const noexcept override {
      std::fill_n(found.rule, kMaxBurst, kNoRule);
    }
  };
};

class TextStage : public testing::Test {
 protected:
  const FileStageType type_;
  Daemon daemon_{usual_rules(), {.amend = [this](Config& config) { config.layout.stages[1].type = &type_; }}};
};

TEST_F(TextStage, RefusesBinaryMatches) {
  client::Batch batch;
  batch.add("inner", client::Rule{.name = "a"});
  const client::Result result = daemon_.connect().commit(batch);
  ASSERT_EQ(result.errors.size(), 1U);
  EXPECT_THAT(result.errors[0].message, HasSubstr("of type files, and takes its rules as text"));
}

TEST_F(TextStage, FindsFilesFromTheClientsDirectory) {
  client::Batch batch;
  batch.add("inner", client::TextRule{"{file: a.o, verdict: drop}", "/one"});
  batch.add("inner", client::TextRule{"{file: a.o, verdict: drop}", "/two"});
  ASSERT_TRUE(daemon_.connect().commit(batch).ok());
  ASSERT_EQ(daemon_.weirctl({"add", "inner", "{file: b.o, verdict: drop}"}).status, 0);
  const std::string line =
      R"({"op":"add","stage":"inner","rule":{"file":"\ud83d\ude00\/c\t.o","priority":7,"actions":["swap_mac"],"verdict":"tx"}})";
  ASSERT_EQ(daemon_.weirctl({"batch", "-"}, line).status, 0);
  const std::string here = std::filesystem::current_path();
  EXPECT_THAT(daemon_.ask("rules"),
              testing::AllOf(HasSubstr("/one/a.o"), HasSubstr("/two/a.o"), HasSubstr(here + "/b.o"),
                             HasSubstr("priority: 7, file: " + yaml_quoted(here + "/😀/c\t.o"))));
}

TEST_F(TextStage, BatchErrorsPointIntoTheLine) {
  const std::string line =
      R"({"op":"add", "stage":"inner", "rule": { "name" : "雪", "priority": 7, "file":  "", "verdict":"tx"}})";
  EXPECT_THAT(daemon_.weirctl({"batch", "-"}, line).err,
              testing::StartsWith("<stdin>:1:79: the file has no name"));
}

TEST_F(TextStage, AChangeOfTypeOrphansItsRunTimeRules) {
  daemon_.put("inner", "{name: mine, file: /a.o, verdict: drop}");
  EXPECT_THAT(failure_of([&] { daemon_.apply(usual_rules()); }), HasSubstr("--drop-orphans"));
  daemon_.apply(usual_rules(), {{"drop_orphans", "1"}, {"confirm_within_ms", "3600000"}});
  daemon_.put("inner", "{name: meanwhile, verdict: drop}");
  daemon_.ask("rollback");
  EXPECT_THAT(daemon_.rule_names(), ElementsAre("edge/dns", "edge/web", "inner/mine"));
}

}  // namespace
}  // namespace weir::test
