#include <cstring>

#include "nodes/store/checkpoints.h"
#include "tests/support/corpora.h"

namespace flowtrain::test {
namespace {

using testing::ElementsAre;

class Loop : public testing::Test, public Sandbox {
 protected:
  Loop() { write_translation_job(*this); }

  Outcome train(Words settings, const Words& more = {}) const {
    settings.insert(settings.end(), more.begin(), more.end());
    return succeed(with_settings({"run"}, settings));
  }
  std::string weights(const std::string& output = "runs/job") const {
    return read(output + "/checkpoints/last/model.safetensors");
  }

  /// The step of each event in TensorBoard's file that has this tag.
  std::vector<int> steps_with(const std::string& tag) const {
    const Words files = list("runs/job/tensorboard");
    EXPECT_EQ(files.size(), 1);
    const std::string file = read("runs/job/tensorboard/" + files.at(0));
    std::vector<int> steps;
    // A record is a length, its checksum, an event and its checksum. An event's step follows its time.
    for (uint64_t at = 0, length = 0; at < file.size(); at += length + 16) {
      std::memcpy(&length, &file.at(at), sizeof(length));
      const std::string event = file.substr(at + 12, length);
      if (event.find(tag) != std::string::npos) steps.push_back(event.at(10));
    }
    return steps;
  }

  /// Makes the rarest source word's vector overflow, in the checkpoint of step 1.
  void poison_last_word() const {
    FileSystem file_system;
    Checkpoints checkpoints(file_system, path("runs/job/checkpoints"), 1);
    const Checkpoint checkpoint(checkpoints.path_of(1));
    gpu::Snapshot snapshot = checkpoint.snapshot().load();
    const Vocabularies vocabularies = checkpoint.vocabularies({{{.kind = VocabularyOptions::Kind::word}}});
    std::ranges::find(snapshot.weights, "source_embedding.weight", &gpu::HostTensor::name)->values.back() = 3e38F;
    std::filesystem::remove_all(checkpoints.path_of(1));
    checkpoints.save(checkpoint.state().run, gpu::lazy(snapshot), vocabularies);
  }

  /// It soon learns the training pairs by heart, and then does worse on the others.
  const Words overfitting{"train.until=1e6 steps", "validate.every=10 steps", "optimizer.rate=0.03", "model.dropout=0"};
};

TEST_F(Loop, ARunKilledWithItsPatiencePartlyUsedStopsWhereAnUnbrokenOneDoes) {
  const Words patient{"validate.patience=6",        "checkpoint.every=10 steps", "checkpoint.keep=99",
                      "optimizer.schedule=plateau", "optimizer.decay=0.9",       "optimizer.ema=0.5"};
  Words settings = overfitting;
  settings.insert(settings.end(), patient.begin(), patient.end());
  EXPECT_TRUE(mentions(train(settings, {"output=unbroken"}).err, {"stopped, after 6 validations with no new best"}));
  const int end = report("unbroken")["steps"];
  EXPECT_EQ(report("unbroken")["reason"], "patience");
  EXPECT_EQ(report("unbroken")["best_step"], end - 60);

  // What a kill leaves when three of the six are used.
  std::filesystem::create_directories(path("runs"));
  std::filesystem::copy(path("unbroken"), path("runs/job"),
                        std::filesystem::copy_options::recursive | std::filesystem::copy_options::copy_symlinks);
  std::filesystem::remove(path("runs/job/report.json"));
  for (const int step : {end, end - 10, end - 20})
    std::filesystem::remove_all(path("runs/job/checkpoints/step-" + std::to_string(step)));
  EXPECT_TRUE(mentions(train(settings).err, {"resuming from step " + std::to_string(end - 30)}));
  EXPECT_EQ(report()["steps"], end);
  EXPECT_TRUE(weights() == weights("unbroken"));
  EXPECT_EQ(metrics("valid"), metrics("valid", "unbroken"));

  EXPECT_TRUE(mentions(train(settings).out, {"already finished", "Another validate.patience continues it"}));
  train(settings, {"validate.patience=7"});
  EXPECT_GT(report()["steps"], end);
}

TEST_F(Loop, TheValidationAtARunsEndChangesNeitherPatienceNorRate) {
  const Words patient{"validate.patience=3", "optimizer.schedule=plateau"};
  Words settings = overfitting;
  settings.insert(settings.end(), patient.begin(), patient.end());
  train(settings, {"output=unbroken"});
  const int end = report("unbroken")["steps"];
  for (int step = end - 37; step < end; step += 6) train(settings, {"train.until=" + std::to_string(step) + " steps"});
  train(settings);
  EXPECT_EQ(report()["steps"], end);
  EXPECT_TRUE(weights() == weights("unbroken"));
}

TEST_F(Loop, ATargetStopsTheRunButOnlyInTheLastStage) {
  train(overfitting, {"validate.target=2.9", "output=plain"});
  const std::vector<Json> scores = metrics("valid", "plain");
  EXPECT_EQ(report("plain")["reason"], "target");
  EXPECT_LE(scores.back()["loss"], 2.9);
  for (const Json& score : std::span(scores).first(scores.size() - 1)) EXPECT_GT(score["loss"], 2.9);

  train(overfitting, {"validate.target=99", "validate.patience=1", "stage=[{until='2 epochs'}, {until='9 epochs'}]"});
  const int first_of_last = metrics("stage").back()["step"];
  EXPECT_GT(first_of_last, 30);
  EXPECT_EQ(report()["steps"], (first_of_last + 9) / 10 * 10);
  EXPECT_TRUE(
      fails_with(run(with_settings({"run"}, {"validate.metric=accuracy", "validate.target=95"})), 2, {"at most 1"}));
}

TEST_F(Loop, TextIsDecodedOnlyForAMetricThatNeedsIt) {
  const Words test_set{"test.same.source=valid.src", "test.same.target=valid.tgt"};
  const Outcome plain = train(test_set, {"output=plain"});
  EXPECT_FALSE(report("plain")["valid"]["pairs"].contains("bleu"));
  EXPECT_TRUE(
      mentions(plain.err, {"samples of valid.pairs:\n  input:  " + lines_of(read("valid.src"))[0] + "\n  output: ",
                           "target tokens (0.00% unknown) in 20 records"}));

  train(test_set, {"validate.metric=chrf", "validate.every=5 steps", "validate.beam=2"});
  const std::vector<Json> scores = metrics("valid");
  const auto best = std::ranges::max_element(scores, {}, [](const Json& score) { return score["chrf"].get<double>(); });
  EXPECT_GT((*best)["chrf"], 0);
  EXPECT_EQ(report()["best_step"], (*best)["step"]);
  for (const char* figure : {"exact_match", "bleu", "chrf"})
    EXPECT_EQ(report()["test"]["same"][figure], (*best)[figure]);
  EXPECT_TRUE(weights() == weights("plain"));
}

TEST_F(Loop, MaxRecordsTakesTheStartOfEachValidationSet) {
  shell("head -n 7 valid.src >few.src; head -n 7 valid.tgt >few.tgt");
  train({"validate.max_records=7", "node.parse.buffer=2 KiB"});
  train({"valid.pairs.source=few.src", "valid.pairs.target=few.tgt", "output=few"});
  EXPECT_EQ(report()["valid"], report("few")["valid"]);
}

TEST_F(Loop, EachOptimizerSettingChangesTheModelAndSurvivesAResume) {
  train({"output=plain"});
  for (const std::string setting : {"optimizer.kind=adagrad", "optimizer.ema=0.9", "train.normalize=sequences"}) {
    train({setting, "output=unbroken-" + setting});
    train({setting, "output=" + setting, "train.until=7 steps"});
    train({setting, "output=" + setting});
    EXPECT_TRUE(weights(setting) == weights("unbroken-" + setting)) << setting;
    EXPECT_TRUE(weights(setting) != weights("plain")) << setting;
  }
  // The average is what is saved and validated, and takes no part in training.
  EXPECT_EQ(metrics("train", "optimizer.ema=0.9").back()["loss"], metrics("train", "plain").back()["loss"]);
  EXPECT_NE(report("optimizer.ema=0.9")["valid"], report("plain")["valid"]);
}

TEST_F(Loop, TensorBoardHasEachStepOnceAfterAResume) {
  const Words settings{"checkpoint.every=10 steps", "validate.every=10 steps"};
  train(settings);
  const Words before = list("runs/job/tensorboard");
  std::filesystem::remove_all(path("runs/job/checkpoints/step-20"));
  train(settings, {"train.until=30 steps"});
  EXPECT_THAT(steps_with("train/loss"), ElementsAre(5, 10, 15, 20, 25, 30));
  EXPECT_THAT(steps_with("valid/pairs/accuracy"), ElementsAre(10, 20, 30));
  EXPECT_GT(list("runs/job/tensorboard"), before);
}

TEST_F(Loop, AStepWhoseGradientIsNotFiniteIsSkippedAndNamed) {
  // Nothing but the one pair that has it ever reads this word's vector.
  write("train.src", read("train.src") + "poison\n");
  write("train.tgt", read("train.tgt") + "oak\n");
  const Words settings{"model.tie_embeddings=false", "data.pairs.shuffle=none", "vocab.kind=word",
                       "train.log_every=1 step"};
  train(settings, {"train.until=1 step"});
  poison_last_word();
  const Outcome outcome = train(settings, {"train.until=1 epoch"});
  ASSERT_EQ(metrics("skipped").size(), 1);
  EXPECT_TRUE(mentions(outcome.err, {"skipped step " + metrics("skipped")[0]["step"].dump(), "Its batch ",
                                     "its first target begins \"oak\""}));
  EXPECT_EQ(report()["skipped_steps"], 1);
  EXPECT_EQ(metrics("train").size() + 1, report()["steps"]);
}

TEST_F(Loop, ALanguageModelScoresOnlyTheCompletions) {
  write_language_model_job(*this);
  std::string pairs;
  for (const std::string& line : lines_of(random_lines(100, 5))) pairs += line.substr(0, line.find(' ')) + "=\tyes\n";
  write("pairs.tsv", pairs);
  const Words settings{"data.text.files=pairs.tsv", "valid.text.files=pairs.tsv", "train.until=8 epochs",
                       "validate.metric=exact_match"};
  train(settings);
  EXPECT_EQ(report()["tokens"], 8 * 100 * 4);
  // The prompts are random, and would keep the loss high.
  EXPECT_LT(report()["valid"]["text"]["loss"], 0.2);
  EXPECT_EQ(report()["valid"]["text"]["exact_match"], 1);
  EXPECT_EQ(succeed({"generate", "runs/job", "--prompt", "oak="}).out, "yes\n");

  const Words tight{"data.text.files=pairs.tsv", "batch.length=9", "train.until=1 epoch", "output=tight"};
  train(tight, {"model.positions=sinusoidal"});
  const Json findings =
      Json::parse(succeed(with_settings({"check", "--json", "--set", "model.positions=sinusoidal"}, tight)).out);
  EXPECT_EQ(findings["data"]["text"]["too_long"], report("tight")["dropped_later"]["too_long"]);

  train(settings, {"output=cut", "batch.length=6", "batch.too_long=keep_end", "train.until=1 epoch"});
  EXPECT_EQ(report("cut")["tokens"], 100 * 4);
  EXPECT_TRUE(fails_with(
      run(with_settings({"run"}, {"data.text.files=pairs.tsv", "data.text.fields=[1, 2]", "batch.layout=blocks"})), 2,
      {"would join one pair"}));
  EXPECT_TRUE(fails_with(run({"run", "--set", "validate.metric=bleu"}), 2, {"valid.text is text alone"}));
}

}  // namespace
}  // namespace flowtrain::test
