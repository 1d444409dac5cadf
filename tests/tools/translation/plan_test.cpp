// Plans: their order, their resume, and what makes a finished step stale.

#include <csignal>
#include <random>
#include <thread>

#include "tests/tools/translation/translating.h"

namespace flowtrain::test {
namespace {

constexpr const char* small_plan = R"(
[[step]]
name = "teacher"
job = "train.toml"
set = { output = "runs/teacher" }

[[step]]
name = "translate"
job = "translate.toml"

[[step]]
name = "filter"
job = "filter.toml"

[[step]]
name = "cut"
command = ["sh", "-c", "echo ran >> cuts; cut -f 1-3 filtered.tsv > distilled.tsv"]
inputs = ["filtered.tsv"]
outputs = ["distilled.tsv"]

[[step]]
name = "student"
job = "train.toml"
set = { output = "runs/student", "data.pairs.files" = "distilled.tsv", model.decoder_cell = "ssru", vocab.alpha = 0.5 }

[[step]]
name = "publish"
export = { from = "runs/student", to = "marian", path = "model", shortlist = "distilled.tsv" }
)";

class Plans : public Translating {
 protected:
  Plans() { write_plan("a"); }

  void write_plan(const std::string& folder) const {
    write(folder + "/plan.toml", small_plan);
    write_pairs(folder + "/pairs.tsv", 600);
    write(
        folder + "/train.toml",
        "data.pairs = { files = 'pairs.tsv', fields = [1, 2, 3] }\nvocab.size = 320\nbatch.tokens = "
        "128\noptimizer.rate = 0.01\n"
        "train = { until = '80 steps', guided_alignment = 0.1 }\ncheckpoint.every = '10 steps'\nresources.threads = 1\n"
        "model = { preset = 'transformer-base', layers = 1, decoder_layers = 1, dim = 16, heads = 2, ffn = 32 }\n");
    write(folder + "/translate.toml",
          "data.d = { files = 'pairs.tsv', fields = [1] }\ntranslate = { from = 'runs/teacher', alignment = true "
          "}\nwrite.path = 'translated.tsv.zst'\n");
    write(folder + "/filter.toml",
          "data.d = { files = 'transl*.zst', fields = [1, 2, 3] }\nscore = { from = 'runs/teacher', keep = 0.9 "
          "}\nwrite.path = 'filtered.tsv'\n");
  }

  void edit(const std::string& name, const std::string& from, const std::string& to) const {
    std::string text = read(name);
    write(name, text.replace(text.find(from), from.size(), to));
  }

  const Words run_{"run", "a/plan.toml"};
};

TEST_F(Plans, KilledAtRandomInstantsItEndsWithTheUnbrokenPlansBytes) {
  EXPECT_TRUE(mentions(succeed(run_).out, {"the plan is finished", "\n  publish  "}));
  write_plan("b");
  std::mt19937 random(1);  // NOLINT(cert-msc51-cpp): the test must repeat.
  int kills = 0;
  for (int tries = 0; tries < 60; ++tries) {
    Process process = start({"run", "b/plan.toml"});
    std::this_thread::sleep_for(std::chrono::milliseconds(20 + random() % (60 + 15 * tries)));
    process.signal(SIGKILL);
    if (process.wait().status == 0) break;
    ++kills;
    shell("for run in b/runs/*/; do flock $run true; done");  // The killed step must be gone.
  }
  succeed({"run", "b/plan.toml"});
  EXPECT_GE(kills, 3);
  for (const std::string name :
       {"translated.tsv.zst", "distilled.tsv", "model/model.npz", "model/vocab.spm", "model/lex.s2t"})
    EXPECT_EQ(read("b/" + name), read("a/" + name)) << name;
}

TEST_F(Plans, PassesOverFinishedStepsEvenInACopyAndRedoesThoseThatAreStale) {
  succeed(run_);
  shell(
      "cp -r a copy && sed -i 's/threads = 1/threads = 2/' copy/train.toml && echo '# a comment' >> copy/filter.toml");
  EXPECT_TRUE(
      mentions(succeed({"run", "copy/plan.toml"}).err, {"teacher is already finished", "publish is already finished"}));
  EXPECT_EQ(read("copy/cuts"), "ran\n");

  edit("a/filter.toml", "0.9", "0.5");
  for (const char* command : {"run", "check"})
    EXPECT_TRUE(fails_with(run({command, "a/plan.toml"}), 2,
                           {"step filter is finished, but its job has changed", "are: filter, cut, student, publish.",
                            "flowtrain run a/plan.toml --redo filter"}));
  const std::string before = read("a/model/model.npz");
  EXPECT_TRUE(mentions(succeed({"run", "a/plan.toml", "--redo", "filter"}).err, {"translate is already finished"}));
  EXPECT_EQ(read("a/cuts"), "ran\nran\n");
  EXPECT_NE(read("a/model/model.npz"), before);
  EXPECT_EQ(read("a/.model.previous-1/model.npz"), before);

  edit("a/plan.toml", "vocab.alpha", "train.until = '90 steps', vocab.alpha");
  EXPECT_TRUE(fails_with(run(run_), 2, {"train.until has changed", "--redo student"}));
  EXPECT_TRUE(mentions(succeed({"run", "a/plan.toml", "--redo", "student"}).err, {"resuming from step 80"}));

  edit("a/pairs.tsv", "cat", "dog");
  EXPECT_TRUE(fails_with(run(run_), 2, {"step teacher is finished, but its input pairs.tsv has changed"}));
}

TEST_F(Plans, AFailedStepEndsItWithItsNameAndStatusAndAStoppedOneRunsAgain) {
  write("plan.toml", R"(
step = [{ name = "first", command = ["sh", "-c", "echo 1 >> ones"] },
        { name = "second", command = ["sh", "-c", "echo > begun; . ./second.sh"], outputs = ["made"] },
        { name = "third", command = ["touch", "last"] }]
)");
  write("second.sh", "exit 7");
  EXPECT_TRUE(fails_with(run({"run", "plan.toml"}), 7, {"step second exited with status 7"}));
  write("second.sh", "true");
  EXPECT_TRUE(fails_with(run({"run", "plan.toml"}), 1, {"step second", "has not written made"}));
  write("second.sh", "trap 'touch made; exit 0' TERM; touch waiting; sleep 100 & wait");
  Process process = start({"run", "plan.toml"});
  process.await([&] { return exists("waiting"); });
  EXPECT_TRUE(fails_with(run({"run", "plan.toml"}), 1, {"another process is running plan.toml"}));
  process.signal(SIGTERM);
  EXPECT_EQ(process.wait().status, 128 + SIGTERM);
  EXPECT_FALSE(exists("last"));
  write("second.sh", "echo whole > made");
  succeed({"run", "plan.toml"});
  EXPECT_EQ(read("ones") + read("made") + read("last"), "1\nwhole\n");
}

TEST_F(Plans, EveryStepIsCheckedBeforeTheFirstRuns) {
  EXPECT_TRUE(mentions(
      succeed({"check", "a/plan.toml"}).out,
      {"step teacher (train.toml): ready", "data.pairs: read 600", "step publish (export to marian): waiting"}));
  for (const Words& each : std::vector<Words>{
           {"vocab.alpha", "vocab.alpah", "step.student", "Did you mean alpha?"},
           {"to = \"marian\"", "to = \"ctranslate2\"", "step publish", "no SSRU"},
           {"to = \"marian\"", "to = \"marain\"", "step publish", "Did you mean marian?"},
           {"[\"sh\"", "[\"no-such-program\"", "step cut", "no-such-program"},
           {"= \"distilled.tsv\", model", "= \"distiled.tsv\", model", "step student", "distiled.tsv"},
           {"\"runs/student\", \"data", "\"runs/teacher\", \"data", "step teacher has the output folder", "set ="},
           {"outputs = [", "outputs = [\"pairs.tsv\", ", "step.cut", "earlier step teacher reads"},
           {"name = \"cut\"", "name = \"filter\"", "plan.toml:", "an earlier step has this name"}}) {
    write("a/plan.toml", small_plan);
    edit("a/plan.toml", each[0], each[1]);
    for (const char* command : {"check", "run"})
      EXPECT_TRUE(fails_with(run({command, "a/plan.toml"}), 2, {each[2], each[3]}));
    EXPECT_FALSE(exists("a/runs/teacher"));
  }
  write("a/plan.toml", small_plan);
  EXPECT_TRUE(fails_with(run({"run", "a/plan.toml", "--redo", "techer"}), 2, {"Did you mean teacher?"}));
  EXPECT_TRUE(fails_with(run({"run", "a/plan.toml", "--set", "seed=2"}), 2, {"only `resources`"}));
  EXPECT_TRUE(fails_with(run({"feed", "a/plan.toml"}), 2, {"is a plan"}));
}

TEST_F(Plans, ItsGraphHasTheStepsAndTheFilesBetweenThem) {
  EXPECT_TRUE(mentions(succeed({"graph", "a/plan.toml", "--dot"}).out,
                       {R"("step translate" -> "translated.tsv.zst")", R"("translated.tsv.zst" -> "step filter")",
                        R"("runs/teacher" -> "step filter")"}));
}

TEST_F(Plans, ACommandThatLeavesAFailedStartsOutputGetsAWarning) {
  write("once.toml", R"([[step]]
name = "half"
command = ["sh", "-c", "test -e part || { echo half >part; exit 3; }"]
outputs = ["part"])");
  EXPECT_EQ(run({"run", "once.toml"}).status, 3);
  EXPECT_TRUE(fails_with(run({"run", "once.toml"}), 0, {"has left part as it found it", "--redo half"}));
}

TEST_F(Plans, AStateOfFormatOneIsTakenUp) {
  std::filesystem::copy(source_path("tests/fixtures/plan-1"), path("old"), std::filesystem::copy_options::recursive);
  write("old/go", "");
  EXPECT_TRUE(mentions(succeed({"run", "old/plan.toml"}).err, {"clean is already finished"}));
  EXPECT_EQ(read("old/sorted.txt"), "a\nb\n");
}

TEST_F(Plans, TheSampleForDistillationRunsToAStudentForMarian) {
  succeed({"init", "--for", "distillation", "sample"});
  shell("sed -i -E 's/^until = .*/until = \"150 steps\"/; s/^beam = 4/beam = 1/' sample/*.toml");
  succeed({"run", "sample/plan.toml"});
  EXPECT_EQ(list("sample/model"), (Words{"decoder.yml", "lex.s2t", "model.npz", "vocab.spm"}));
  EXPECT_THAT(translate("sample/model", {"the third of May, nineteen eighty-four"})[0],
              testing::MatchesRegex("[0-9]+ [0-9]+ [0-9]+"));
}

}  // namespace
}  // namespace flowtrain::test
