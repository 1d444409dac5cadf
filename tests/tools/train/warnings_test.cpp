// A run that is going wrong says so, and its advice leads somewhere.

#include "nodes/store/checkpoints.h"
#include "tests/support/corpora.h"

namespace flowtrain::test {
namespace {

class Warnings : public testing::Test, public Sandbox {
 protected:
  Warnings() { write_translation_job(*this); }

  /// `check` and then `run` both succeed, and both say all of this.
  void expect_from_both(const Words& settings, const Words& parts) const {
    for (const char* command : {"check", "run"})
      EXPECT_TRUE(fails_with(run(with_settings({command}, settings)), 0, parts)) << command;
  }
};

TEST_F(Warnings, ASoundJobHasNone) {
  for (const char* command : {"check", "run"}) EXPECT_FALSE(mentions(succeed({command}).err, {"warning"}));
}

TEST_F(Warnings, AResumeWithALowerRateFallsBackToSoundWeights) {
  const Words steady{"optimizer={kind='sgd', rate=0.1}", "checkpoint.every=1 step", "train.until=3 steps"};
  succeed(with_settings({"run"}, steady));
  EXPECT_TRUE(
      fails_with(run(with_settings({"run"}, {"optimizer={kind='sgd', rate=1e30}", steady[1], "train.until=4 steps"})),
                 1, {"not finite at step 4"}));
  EXPECT_EQ(newest_step(), 3);
  EXPECT_TRUE(
      mentions(succeed(with_settings({"run"}, {steady[0], "train.until=6 steps"})).err, {"resuming from step 3"}));
  EXPECT_LT(report()["valid"]["pairs"]["loss"], 4);
}

TEST_F(Warnings, ALowerRateGoesBackPastCheckpointsThatWereRuinedButFinite) {
  const Words common{"checkpoint={every='1 step', keep=100}", "optimizer={kind='sgd', rate=0.1}"};
  succeed(with_settings({"run", "--set", "train.until=2 steps"}, common));
  EXPECT_EQ(run(with_settings({"run"}, {common[0], "optimizer={kind='sgd', rate=300}"})).status, 1);
  EXPECT_GT(newest_step(), 2);
  EXPECT_TRUE(mentions(succeed(with_settings({"run"}, common)).err, {"diverged-step-3", "resuming from step 2"}));
  EXPECT_LT(report()["valid"]["pairs"]["loss"], 4);
}

TEST_F(Warnings, ACheckpointThatCannotTrainIsSetAsideForAnEarlierOne) {
  succeed(with_settings({"run"}, {"checkpoint.every=10 steps"}));
  // Earlier releases could save such weights, which are finite where their loss is not.
  const Path folder = path("runs/job/checkpoints/step-20");
  const Checkpoint sound(folder);
  gpu::Snapshot ruined = sound.snapshot().load();
  for (gpu::HostTensor& tensor : ruined.weights) std::ranges::fill(tensor.values, 1e30F);
  const std::string vocabulary = read_file(folder / "vocab.json");
  FileSystem file_system;
  file_system.remove(folder);
  write_checkpoint(file_system, folder, sound.state().run, gpu::lazy(ruined), {{"vocab.json", vocabulary}});

  const std::string log = succeed({"run", "--set", "train.until=30 steps"}).err;
  EXPECT_TRUE(mentions(log, {"diverged-step-20", "resuming from step 10"}));
  succeed(with_settings({"run"}, {"train.until=30 steps", "output=unbroken"}));
  EXPECT_EQ(report()["valid"], report("unbroken")["valid"]);
}

TEST_F(Warnings, AModelThatEndsFarWorseThanItBeganIsNamed) {
  EXPECT_TRUE(fails_with(run({"run", "--set", "optimizer.rate=5"}), 0, {"the model has got worse", "--restart"}));
}

TEST_F(Warnings, AScheduleThatCancelsTheWorkIsNamed) {
  succeed({"run", "--set", "optimizer.schedule=cosine"});
  expect_from_both({"optimizer.schedule=cosine", "train.until=30 steps"}, {"a rate of 0", "optimizer.decay_until"});
  expect_from_both({"optimizer.schedule=cosine", "optimizer.decay_until=10 steps", "output=early"},
                   {"rate to 0 at 10 steps"});
  expect_from_both({"optimizer.warmup=4000 steps", "output=cold"}, {"Shorten optimizer.warmup"});
  expect_from_both({"optimizer.schedule=inverse_sqrt", "train.until=1 epoch", "output=epoch"},
                   {"Shorten optimizer.warmup"});
}

TEST_F(Warnings, AStageThatTheRunNeverReachesIsNamed) {
  const std::string stages =
      "stage=[{name='first', mix={pairs=1}, until='3 epochs of pairs'}, {name='second', mix={pairs=1}, until='1 epochs "
      "of pairs'}]";
  expect_from_both({stages}, {"before it reaches the stage second"});
  expect_from_both({stages, "train.until=2 epochs", "output=epochs"}, {"before it reaches the stage second"});
}

TEST_F(Warnings, AStagesEndDoesNotChangeHowOftenStepsAreLogged) {
  const Words settings{
      "stage=[{name='first', mix={pairs=1}, until='1 epochs of pairs'}, {name='second', mix={pairs=1}, until='2 epochs "
      "of pairs'}]",
      "train.log_every=20 steps"};
  const std::string log = succeed(with_settings({"run", "--unset", "train.until"}, settings)).err;
  const int steps = report()["steps"];
  EXPECT_GT(steps, 60);
  EXPECT_LE(std::ranges::count_if(
                lines_of(log), [](const std::string& line) { return static_cast<bool>(mentions(line, {" rate "})); }),
            steps / 20 + 2);
}

TEST_F(Warnings, ACutThatLeavesNoCompletionIsNamed) {
  write_language_model_job(*this);
  write("train.txt", shell(R"(sed 's/$/\tyes/' train.txt)").out);
  expect_from_both({"data.text={files='train.txt', format='tsv'}",
                    "batch={layout='sentences', sequences=4, length=16, too_long='keep_start'}"},
                   {"nothing of the completion"});
}

TEST_F(Warnings, AFewLongDocumentsThatHoldMostTokensLeadToBlocks) {
  write_language_model_job(*this);
  write("train.txt", shell("yes oak | head -n 50; tr '\\n' ' ' <train.txt; echo").out);
  write("valid.txt", "oak\n");
  expect_from_both({"batch.layout=sentences", "train.until=1 epoch"},
                   {"dropped 1 of 51", "% of the tokens", "batch.layout = \"blocks\""});
  EXPECT_EQ(
      report()["too_long_tokens"],
      Json::parse(
          succeed({"check", "--json", "--set", "batch.layout=sentences"}).out)["data"]["text"]["too_long_tokens"]);
  EXPECT_GT(report()["too_long_tokens"], 1000);
}

TEST_F(Warnings, AFineTuneThatEndsWorseThanItsOriginIsNamed) {
  succeed(with_settings({"run"}, {"train.until=90 steps", "output=origin"}));
  write("train.tgt", shell("sed 's/.*/oak/' train.tgt").out);
  EXPECT_TRUE(fails_with(run({"run", "--unset", "vocab", "--set", "model={from='origin'}"}), 0,
                         {"worse than the model that it began from"}));
}

TEST_F(Warnings, AnOutputThatIsCutIsNamed) {
  succeed({"run", "--set", "train.until=90 steps"});
  const Outcome cut = shell("echo oak elm ash fir yew lime | $FLOWTRAIN translate runs/job --max-tokens 2");
  EXPECT_TRUE(fails_with(cut, 0, {"line 1 is cut", "--max-tokens"}));
}

TEST_F(Warnings, CheckRefusesWhatRunDoes) {
  write_language_model_job(*this);
  for (const auto& [setting, words] :
       {std::pair<std::string, std::string>("batch={layout='sentences', sequences=4, length=2}", "too_long"),
        {"batch={layout='sentences', sequences=4, length=16}", "the model learns only 16 positions"},
        {"validate.metric=bleu", "bleu"}}) {
    const Outcome checked = run({"check", "--set", setting});
    EXPECT_NE(checked.status, 0) << setting;
    EXPECT_TRUE(fails_with(run({"run", "--restart", "--set", setting}), checked.status, {"error: "})) << setting;
    EXPECT_TRUE(mentions(checked.err, {words}));
  }
}

TEST_F(Warnings, ACorpusThatChangesInPlaceEndsTheJob) {
  write("job.toml", "[data.d]\nfiles = 'd.txt'\nshuffle = 'none'\n[train]\nuntil = '1e6 epochs'\n");
  const std::string text = random_lines(2000, 1);
  for (const std::string change :
       {"truncate -s 9000 d.txt", "printf X | dd of=d.txt bs=1 seek=9001 conv=notrunc status=none"}) {
    write("d.txt", text);
    const Outcome outcome =
        shell("set -o pipefail; $FLOWTRAIN feed | { head -n 4000; " + change + "; cat; } >/dev/null");
    EXPECT_TRUE(fails_with(outcome, 1, {"d.txt", "changed"}));
  }
}

TEST_F(Warnings, WhatAFailedDownloadLeavesIsNamed) {
  const auto feed = [&](const std::string& name, const std::string& content, const std::string& keys = "") {
    std::filesystem::remove_all(path("c"));
    write("c/a.txt", "text\n");
    write("c/" + name, content);
    write("job.toml", "[data.d]\nfiles = 'c'\nformat = 'text'\n" + keys);
    return run({"feed"});
  };
  const std::string pointer = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n";
  EXPECT_TRUE(fails_with(feed("b.txt", pointer), 1, {"b.txt is a Git LFS pointer", "on_bad_file"}));
  EXPECT_TRUE(fails_with(feed("b.txt", pointer, "on_bad_file = 'read'"), 0, {"warning", "Git LFS"}));
  EXPECT_TRUE(fails_with(feed("b.gz", "<!DOCTYPE html>\n<title>Sign in</title>\n"), 1, {"b.gz is a web page"}));
  EXPECT_TRUE(fails_with(feed("b.txt", "Entry not found"), 0, {"b.txt is a server's error message"}));
  EXPECT_TRUE(fails_with(feed("b.txt.part", "text\nte"), 0, {"b.txt.part", "unfinished download"}));
  EXPECT_TRUE(fails_with(feed("README.md", "About it\n"), 0, {"README.md", "narrower pattern"}));
  EXPECT_TRUE(
      mentions(feed("b.txt", random_lines(900, 1) + std::string(9000, '\0')).err, {"b.txt ends in zero bytes"}));
  EXPECT_FALSE(mentions(feed("b.txt", "404 pages were read\nand more\n").err, {"warning"}));
}

TEST_F(Warnings, AFlawInAKeyThatTheJobDoesNotReadCostsNoRecord) {
  write("job.toml", "[data.d]\nfiles = 'd.jsonl'\nshuffle = 'none'\n");
  write("d.jsonl",
        "{\"text\": \"a\", \"id\": \"\\ud83d\"}\n{\"score\": NaN, \"text\": \"b\"}\n{\"id\": 1e999, \"text\": \"c\"}\n"
        "{\"url\": \"\xff\", \"text\": \"d\"}\n{\"id\": 123456789012345678901234567890, \"text\": \"e\"}\n"
        "{\"text\": \"\\ud83d\"}\n{\"text\": \"cut\", \"id\"\n");
  EXPECT_EQ(succeed({"feed"}).out, "a\nb\nc\nd\ne\n");
}

TEST_F(Warnings, OnlyANearMissIsSuggested) {
  EXPECT_TRUE(fails_with(run({"check", "--set", "optimizer.schedule=cosin"}), 2, {"Did you mean \"cosine\"?"}));
  for (const char* setting : {"optimizer.rat=1", "optimizer.max_rate=1", "optimizer.learning_rate=1"})
    EXPECT_TRUE(fails_with(run({"check", "--set", setting}), 2, {"Did you mean rate?"}));
  EXPECT_TRUE(fails_with(run({"check", "--set", "validation.every=1"}), 2, {"Did you mean validate?"}));
  succeed({"run"});
  for (const Words& command : {Words{"check", "--set", "optimizer.schedule=one_cycle"},
                               {"export", "runs/job", "--to", "onnx", "out"},
                               {"quantize"}}) {
    const Outcome outcome = run(command);
    EXPECT_TRUE(fails_with(outcome, 2, {" are "}));
    EXPECT_FALSE(mentions(outcome.err, {"Did you mean"})) << outcome.err;
  }
}

TEST_F(Warnings, TheAdviceFitsTheFormat) {
  write("job.toml", "[data.d]\nfiles = 'd.jsonl'\n");
  write("d.jsonl", "{\"content\": \"a\"}\n");
  const Outcome outcome = run({"feed"});
  EXPECT_TRUE(fails_with(outcome, 1, {"Set `fields` to keys"}));
  EXPECT_FALSE(mentions(outcome.err, {"tab"}));
}

}  // namespace
}  // namespace flowtrain::test
