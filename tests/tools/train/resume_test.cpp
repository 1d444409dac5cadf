#include <csignal>
#include <thread>

#include "gpu/random.h"
#include "nodes/store/safetensors.h"
#include "tests/support/corpora.h"

namespace flowtrain::test {
namespace {

using testing::ElementsAre;

/// The steps that a log shows as trained.
std::vector<int> steps_in(const std::string& log) {
  std::vector<int> steps;
  for (const std::string& line : lines_of(log)) {
    int step = 0;
    int matched = 0;
    std::sscanf(line.c_str(), "%*s step %d loss%n", &step, &matched);
    if (matched > 0) steps.push_back(step);
  }
  return steps;
}

class Resume : public testing::Test, public Sandbox {
 protected:
  Resume() { write_translation_job(*this); }

  /// Every step is logged, which shows where a run began.
  Words command(Words settings) const {
    settings.insert(settings.begin(), common_.begin(), common_.end());
    return with_settings({"run", "--set", "train.log_every=1 step"}, settings);
  }
  void always_set(Words settings) { common_ = std::move(settings); }

  /// Runs on to that step, from the newest checkpoint and from nowhere else.
  void resume_until(int step) {
    const int newest = newest_step();
    const std::string log = succeed(command({until(step)})).err;
    EXPECT_TRUE(mentions(log, {"resuming from step " + std::to_string(newest) + "\n"}));
    ASSERT_EQ(std::ssize(steps_in(log)), step - newest);
  }

  void expect_same_as_unbroken(int step) {
    succeed(command({until(step), "output=unbroken"}));
    for (const std::string file : {"/checkpoints/last/model.safetensors", "/checkpoints/last/optimizer.safetensors"}) {
      EXPECT_TRUE(read("runs/job" + file) == read("unbroken" + file)) << file;
    }
    for (const char* key : {"steps", "tokens", "records", "data_digest", "data", "dropped_later"}) {
      EXPECT_EQ(report()[key], report("unbroken")[key]) << key;
    }
    EXPECT_EQ(timeless_metrics("train", "runs/job"), timeless_metrics("train", "unbroken"));
  }

  std::vector<Json> timeless_metrics(const std::string& event, const std::string& output) const {
    std::vector<Json> lines = metrics(event, output);
    for (Json& line : lines) {
      line.erase("seconds");
      line.erase("tokens_per_s");
    }
    return lines;
  }

  void survive_many_kills(Words settings) {
    settings.insert(settings.end(), {"checkpoint.every=3 steps", "validate.every=7 steps", "optimizer.schedule=cosine",
                                     "optimizer.warmup=0.5 epochs", "optimizer.decay_until=9 epochs"});
    always_set(settings);
    const Random random(1, "kills");
    const auto epochs_saved = [&] {
      return json("runs/job/checkpoints/step-" + std::to_string(newest_step()) + "/state.json")["cursor"]["epoch"];
    };
    for (int kill = 0; kill < 40 || newest_step() == 0 || epochs_saved() < 3; ++kill) {
      const int newest = newest_step();
      Process process = start(command({forever}));
      // One kill in five lands in the start-up. The others wait for some steps, and then for a moment more.
      const size_t steps = kill % 5 == 0 ? 0 : 1 + random.fork("steps").below(kill, 9);
      process.await([&] { return steps_in(process.log()).size() >= steps; });
      std::this_thread::sleep_for(
          std::chrono::microseconds(random.fork("delay").below(kill, steps == 0 ? 30000 : 3000)));
      process.signal(SIGKILL);
      const Outcome outcome = process.wait();
      ASSERT_EQ(outcome.status, -SIGKILL) << outcome.err;
      const std::vector<int> trained = steps_in(outcome.err);
      if (!trained.empty()) {
        ASSERT_EQ(trained[0], newest + 1) << outcome.err;
      }
      ASSERT_GE(newest_step(), newest);
    }

    const int end = newest_step() + 5;
    resume_until(end);
    expect_same_as_unbroken(end);
    EXPECT_EQ(timeless_metrics("valid", "runs/job"), timeless_metrics("valid", "unbroken"));
    EXPECT_EQ(list("runs/job/checkpoints"), list("unbroken/checkpoints"));
    EXPECT_EQ(report()["valid"], report("unbroken")["valid"]);
  }

 private:
  Words common_;
};

TEST_F(Resume, ATranslationRunKilledAtRandomInstantsEndsAsAnUnbrokenOne) {
  survive_many_kills({"batch.length=9", "valid.pairs.dedup=true", "data.pairs.dedup=true", "batch.micro_tokens=40"});
}

TEST_F(Resume, AStreamedLanguageModelKilledAtRandomInstantsEndsAsAnUnbrokenOne) {
  write_language_model_job(*this);
  survive_many_kills({"optimizer.kind=adamw", "optimizer.weight_decay=0.1"});
}

TEST_F(Resume, AnLstmsStreamKilledAtRandomInstantsEndsAsAnUnbrokenOne) {
  write_language_model_job(*this);
  survive_many_kills(lstm_settings);
}

TEST_F(Resume, AnElmoKilledAtRandomInstantsEndsAsAnUnbrokenOne) {
  write_language_model_job(*this);
  survive_many_kills(elmo_settings);
}

TEST_F(Resume, ALaterUntilContinuesFromEveryStepOfAnEpoch) {
  always_set(
      {"data.pairs.shuffle=none", "vocab={size=60}", "batch.tokens=256", "batch.pool=800", "optimizer.kind=sgd"});
  succeed(command({until(1)}));
  for (int step = 2; step <= 24; ++step) resume_until(step);
  EXPECT_GT(report()["epochs"], 1);
  expect_same_as_unbroken(24);
}

TEST_F(Resume, TwoVocabulariesAreKeptAndEachHasItsOwnEmbedding) {
  write("letters.txt", "a\ne\n \n");
  always_set({"vocab={source={size=40}, target={kind='char', file='letters.txt'}, max_unknown=1}", "batch.length=32",
              "batch.too_long=keep_start", "batch.sortagrad=1"});
  EXPECT_TRUE(mentions(succeed(command({until(3)})).err, {"source vocabulary of 40", "target vocabulary of 5\n"}));
  EXPECT_THAT(list("runs/job/checkpoints/last"), ElementsAre("model.safetensors", "optimizer.safetensors", "state.json",
                                                             "vocab.source.spm", "vocab.target.json"));
  std::map<std::string, int64_t> rows;
  for (const auto& tensor : parse_safetensors(read("runs/job/checkpoints/last/model.safetensors"))) {
    rows[tensor.name] = tensor.shape[0];
  }
  EXPECT_EQ(rows["source_embedding.weight"], 40);
  EXPECT_EQ(rows["embedding.weight"], 5);
  EXPECT_FALSE(rows.contains("output.weight"));
  resume_until(9);
  expect_same_as_unbroken(9);
  write("letters.txt", "e\na\n \n");
  EXPECT_TRUE(fails_with(run(command({})), 2, {"vocab.target.file was"}));
}

TEST_F(Resume, ASignalSavesAndExitsWith128PlusItsNumber) {
  for (const int signal : {SIGINT, SIGTERM}) {
    const int newest = newest_step();
    Process process = start(command({forever}));
    process.await([&] { return steps_in(process.log()).size() >= 3; });
    for (int repeat = 0; repeat < 3; ++repeat) process.signal(signal);
    const Outcome outcome = process.wait();
    ASSERT_EQ(outcome.status, 128 + signal) << outcome.err;
    EXPECT_EQ(steps_in(outcome.err).front(), newest + 1);
    EXPECT_EQ(steps_in(outcome.err).back(), newest_step());
    EXPECT_EQ(report()["status"], "interrupted");
    EXPECT_EQ(report()["steps"], newest_step());
  }

  // With nothing left to train, the run's end is still validated.
  const int step = newest_step();
  resume_until(step);
  EXPECT_EQ(metrics("valid").back()["step"], step);
  resume_until(step + 4);
  expect_same_as_unbroken(step + 4);
}

TEST_F(Resume, LinksThatAKillLeftBehindDoNotChooseTheCheckpointAndAreMended) {
  always_set({"checkpoint.every=5 steps"});
  succeed(command({}));
  const std::filesystem::path last = path("runs/job/checkpoints/last");
  const std::filesystem::path best = path("runs/job/checkpoints/best");
  const std::filesystem::path best_step = std::filesystem::read_symlink(best);
  std::filesystem::remove(path("runs/job/report.json"));
  for (const std::filesystem::path& link : {last, best}) {
    std::filesystem::remove(link);
    std::filesystem::create_directory_symlink("step-15", link);
  }
  resume_until(20);
  EXPECT_EQ(std::filesystem::read_symlink(last), "step-20");
  EXPECT_EQ(std::filesystem::read_symlink(best), best_step);
}

TEST_F(Resume, ASignalBeforeTrainingEndsTheRunAtOnce) {
  write("train.src", random_lines(40000, 1));
  write("train.tgt", random_lines(40000, 2));
  Process process = start(command({forever, "vocab={size=60}"}));
  process.await_log("vocab: learning");
  process.signal(SIGTERM);
  EXPECT_EQ(process.wait().status, 128 + SIGTERM);
  EXPECT_EQ(newest_step(), 0);
}

TEST_F(Resume, AFinishedJobSaysSoAndChangesNothing) {
  succeed(command({}));
  const std::string before = read("runs/job/report.json") + read("runs/job/metrics.jsonl");
  EXPECT_TRUE(mentions(succeed(command({})).out, {"already finished at step 20"}));
  EXPECT_TRUE(mentions(succeed({"run", "runs/job/job.toml"}).out, {"already finished at step 20"}));
  EXPECT_EQ(read("runs/job/report.json") + read("runs/job/metrics.jsonl"), before);
}

TEST_F(Resume, AReportDoesNotOutliveTheStartOfALaterRun) {
  succeed(command({}));
  Process process = start(command({forever}));
  process.await_log("step 21  loss");
  EXPECT_FALSE(exists("runs/job/report.json"));
}

TEST_F(Resume, RestartMovesTheOldRunAside) {
  succeed(command({}));
  write("runs/job/notes.txt", "mine");
  const std::string model = read("runs/job/checkpoints/last/model.safetensors");
  Words restart = command({until(3), "model.dim=8"});
  restart.emplace_back("--restart");
  EXPECT_THAT(steps_in(succeed(restart).err), ElementsAre(1, 2, 3));
  EXPECT_EQ(metrics("train").size(), 3);
  EXPECT_TRUE(read("runs/job/previous-1/checkpoints/last/model.safetensors") == model);
  EXPECT_EQ(read("runs/job/notes.txt"), "mine");
}

TEST_F(Resume, AChangeThatWouldBreakTheRunIsRefusedAndNamed) {
  succeed(command({}));
  const std::string before = read("runs/job/report.json") + read("runs/job/job.toml");
  EXPECT_TRUE(fails_with(run(command({"model.dim=32"})), 2, {"model.dim was 16, and is now 32", "--restart"}));
  for (const std::string setting :
       {"seed=2", "batch.sequences=4", "vocab.size=9", "optimizer.kind=sgd", "data.pairs.dedup=true"}) {
    EXPECT_TRUE(fails_with(run(command({setting})), 2, {setting.substr(0, setting.find('=')) + " was "}));
  }
  std::string target = read("train.tgt");
  target[0] = 'X';
  write("train.tgt", target);
  EXPECT_TRUE(fails_with(run(command({})), 2, {"data.pairs.target was", "train.tgt"}));
  EXPECT_EQ(read("runs/job/report.json") + read("runs/job/job.toml"), before);
}

TEST_F(Resume, TheFilesMayMoveAndTheRateAndResourcesMayChange) {
  succeed(command({}));
  write("moved/train.src", read("train.src"));
  always_set(
      {"data.pairs.source=moved/train.src", "optimizer.rate=0.5", "resources.threads=1", "batch.micro_tokens=32"});
  resume_until(22);
  EXPECT_EQ(metrics("train").back()["rate"], 0.5);
}

TEST_F(Resume, OtherHeldOutSetsAreScoredAnew) {
  succeed(command({}));
  const Json before = report()["valid"];
  always_set({"test.later={source='valid.src', target='valid.tgt'}"});
  resume_until(20);
  EXPECT_EQ(report()["test"]["later"], before["pairs"]);
  write("valid.src", "q q q q q q q q q\n");
  write("valid.tgt", "q q q q q q q q q\n");
  resume_until(20);
  EXPECT_GT(report()["valid"]["pairs"]["loss"], before["pairs"]["loss"]);
}

TEST_F(Resume, ADamagedCheckpointIsNamedAndKeptAndTheOneBeforeItServes) {
  always_set({"checkpoint.every=5 steps"});
  succeed(command({}));
  write("runs/job/checkpoints/step-20/model.safetensors", "cut");
  std::filesystem::remove(path("runs/job/checkpoints/step-15/vocab.json"));
  EXPECT_TRUE(fails_with(run(command({until(25)})), 0,
                         {"step-20/model.safetensors is damaged", "step-15/vocab.json is missing",
                          "FALLING BACK to step 10", "resuming from step 10"}));
  EXPECT_EQ(read("runs/job/checkpoints/damaged-step-20/model.safetensors"), "cut");
  expect_same_as_unbroken(25);

  for (const char* step : {"15", "20", "25"})
    write(std::string("runs/job/checkpoints/step-") + step + "/state.json", "{");
  EXPECT_TRUE(fails_with(run(command({until(30)})), 1, {"step-15/state.json is damaged", "--restart"}));
  EXPECT_TRUE(exists("runs/job/checkpoints/step-25"));
}

/// tests/fixtures holds runs as each version of the formats stored them. They are never rewritten.
TEST_F(Resume, RunsInEachStoredFormatGoOn) {
  for (const std::string folder :
       {"format-1", "format-1-two-vocabularies", "format-2", "format-2-fine-tune", "format-2-elmo"}) {
    std::filesystem::copy(source_path("tests/fixtures/" + folder), path(""),
                          std::filesystem::copy_options::recursive | std::filesystem::copy_options::overwrite_existing);
  }
  // The figures are of unbroken runs by the version that wrote the fixtures, so they pin the order of the data too.
  for (const auto& [name, digest, loss] :
       {std::tuple<std::string, std::string, double>("translation", "b9d975538d6158a5", 3.10834),
        {"language-model", "50a0ac06bba19c64", 5.17489},
        {"two", "c094a99cf706cb11", 3.20326},
        {"stages", "2a3a9423c97e7dfb", 2.57754},
        {"tuned", "08a7cf012fd1b62a", 3.95810},
        {"elmo", "9803cae5e577df13", 1.29337}}) {
    const std::string log = succeed(with_settings({"run", name + ".toml"}, {until(30)})).err;
    EXPECT_TRUE(mentions(log, {"resuming from step 3\n"}));
    EXPECT_EQ(metrics("train", name).size(), 30);
    EXPECT_EQ(report(name)["data_digest"], digest);
    EXPECT_NEAR(metrics("train", name)[3]["loss"], loss, 1e-4);
  }
}

/// Each of these jobs would now get other tokens, records or scores, or be refused. Its run began before that.
TEST_F(Resume, RunsOfEarlierDefaultsKeepThem) {
  std::filesystem::copy(source_path("tests/fixtures/revision-1"), path(""), std::filesystem::copy_options::recursive);
  for (const auto& [name, digest, steps, loss] :
       {std::tuple<std::string, std::string, int, double>("learned", "35c6a91dd01a11a0", 30, 4.10617),
        {"prompts", "7fcd1dd0acbf512b", 30, 5.52135},
        {"ends", "5cc1473971ebbc91", 30, 3.49237},
        {"imported", "a29951ebaf99983f", 30, 3.34962},
        {"table", "e39800c06790af77", 30, 3.34076},
        {"chinese", "70a6e1a39e76bf60", 18, 3.49916},
        {"flawed", "583093d9169fecc0", 30, 3.19306},
        {"unknown", "932a2fe7188d1f6c", 30, 1.43722}}) {
    EXPECT_TRUE(mentions(succeed(with_settings({"run", name + ".toml"}, {until(30)})).err, {"resuming from step 3\n"}));
    EXPECT_EQ(report(name)["steps"], steps) << name;
    EXPECT_EQ(report(name)["data_digest"], digest) << name;
    EXPECT_NEAR(metrics("train", name)[3]["loss"], loss, 1e-4) << name;
  }
  EXPECT_EQ(report("chinese")["best_step"], 2);
  // The defaults also outlast a save by this version.
  std::filesystem::copy(source_path("tests/fixtures/revision-1/flawed"), path("twice"),
                        std::filesystem::copy_options::recursive);
  for (const int steps : {10, 30}) succeed(with_settings({"run", "flawed.toml"}, {until(steps), "output=twice"}));
  EXPECT_EQ(report("twice")["data_digest"], report("flawed")["data_digest"]);
  EXPECT_EQ(succeed({"run", "piped.toml", "--set", "train.until=2 epochs"}).out, read("piped-rest.txt"));
}

/// Each of these fine-tunes would now read its origin's start token first, and its records as joined text or as chats.
TEST_F(Resume, FineTunesOfEarlierDefaultsKeepTheirTokens) {
  std::filesystem::copy(source_path("tests/fixtures/revision-2"), path(""), std::filesystem::copy_options::recursive);
  for (const auto& [name, digest, loss] :
       {std::tuple<std::string, std::string, double>("prompts", "a22dd14750303bbc", 3.40118),
        {"dialogues", "fdb0de7145b5f081", 3.58420}}) {
    for (const int steps : {10, 30}) succeed(with_settings({"run", name + ".toml"}, {until(steps)}));
    EXPECT_EQ(report(name)["data_digest"], digest) << name;
    EXPECT_NEAR(metrics("train", name)[3]["loss"], loss, 1e-4) << name;
    succeed(with_settings({"run", name + ".toml", "--restart"}, {until(30)}));
    EXPECT_NE(report(name)["data_digest"], digest) << name;
  }
}

TEST_F(Resume, AStoredRunOfAdaptersOnChatsGoesOn) {
  std::filesystem::copy(source_path("tests/fixtures/tokens-1"), path(""), std::filesystem::copy_options::recursive);
  const Outcome outcome = succeed(with_settings({"run", "lora.toml"}, {until(30)}), {{"HF_HUB_CACHE", path("hub")}});
  EXPECT_TRUE(mentions(outcome.err, {"resuming from step 3\n"}));
  EXPECT_EQ(report("lora")["data_digest"], "4f48a57d6a45b16b");
  EXPECT_NEAR(metrics("train", "lora")[3]["loss"], 2.99753, 1e-4);
}

}  // namespace
}  // namespace flowtrain::test
