#include <atomic>
#include <set>

#include "nodes/library/runner.h"
#include "tests/support/sandbox.h"

namespace flowtrain::test {
namespace {

class Library : public testing::Test, public Sandbox {
 protected:
  Library() {
    std::string pairs;
    for (int pair = 0; pair < 200; ++pair)
      pairs += "s" + std::to_string(pair) + " x\tt" + std::to_string(pair) + " y\n";
    write("pairs.tsv", pairs);
    write("job.toml", R"(data.pairs = {files = "pairs.tsv"}
      valid.pairs = {files = "pairs.tsv"}
      vocab.kind = "word"
      batch = {sequences = 16, pool = 200}
      model = {kind = "transformer", layers = 1, dim = 8, heads = 1}
      train.until = "2 epochs"
      resources = {devices = ["cpu"], threads = 2})");
  }

  /// The rest of them, each as its source and target.
  static Words pairs_from(BatchReader& reader) {
    Words pairs;
    while (const std::optional<TrainingBatch> batch = reader.next()) {
      for (size_t s = 0; s < batch->target.size(); ++s)
        pairs.push_back(reader.decode_source(batch->source[s]) + "|" + reader.decode_target(batch->target[s]));
    }
    return pairs;
  }

  static NodeDefinition even_only(int version = 1) {
    return {.kind = "even", .version = version, .keep = [](RecordFields& fields) {
              fields[1] += " z";
              return std::stoi(fields[0].substr(1)) % 2 == 0;
            }};
  }
};

TEST_F(Library, TheBatchesAreThoseOfARunAndGoOnFromAnyPosition) {
  succeed({"run"});
  const Runner runner(path("job.toml"), {});
  BatchReader whole = runner.batches();
  const Words all = pairs_from(whole);
  EXPECT_EQ(all.size(), 400);
  EXPECT_EQ(Json::parse(whole.position())["data_digest"], report()["data_digest"]);
  EXPECT_FALSE(whole.next());
  EXPECT_TRUE(mentions(whole.profile(), {"train:own", "shuffle:pairs"}));

  for (const int steps : {0, 1, 13, 20}) {
    std::string position;
    ptrdiff_t taken = 0;
    {
      BatchReader first = runner.batches();
      for (int step = 0; step < steps; ++step) taken += static_cast<ptrdiff_t>(first.next()->target.size());
      position = first.position();
    }
    BatchReader second = runner.batches(position);
    EXPECT_EQ(pairs_from(second), Words(all.begin() + taken, all.end())) << steps;
    EXPECT_EQ(Json::parse(second.position())["data_digest"], report()["data_digest"]);
  }
  EXPECT_TRUE(
      mentions(error_of([&] { Runner(path("job.toml"), {{"seed=2"}}).batches(whole.position()); }), {"seed was 1"}));
  EXPECT_TRUE(mentions(error_of([&] { runner.batches("{}"); }), {"the position is damaged"}));
}

TEST_F(Library, AnOwnNodeRewritesAndDropsAndIsAccountedFor) {
  Runner runner(path("job.toml"), {});
  runner.add(even_only());
  BatchReader reader = runner.batches();
  const Words pairs = pairs_from(reader);
  EXPECT_EQ(std::set(pairs.begin(), pairs.end()).size(), 100);
  EXPECT_THAT(pairs, testing::Each(testing::MatchesRegex("s[0-9]*[02468] x.t[0-9]+ y z")));

  ASSERT_TRUE(runner.run().finished);
  EXPECT_EQ(report()["data"]["pairs"]["dropped"], Json({{"own_node", 100}}));
  EXPECT_TRUE(mentions(runner.dot(), {R"("parse:pairs" -> "even:pairs")"}));
  EXPECT_FALSE(mentions(runner.dot(), {"even:valid"}));
  EXPECT_TRUE(mentions(read("runs/job/profile.json"), {"even:pairs"}));
  succeed({"eval", "runs/job"});

  Runner changed(path("job.toml"), {});
  changed.add(even_only(2));
  EXPECT_TRUE(mentions(error_of([&] { changed.run(); }), {"was the node even, version 1"}));
  EXPECT_TRUE(fails_with(run({"run"}), 2, {"the program's addition 1"}));
}

TEST_F(Library, AnOwnModifierDrawsTheSameOnAnyThreads) {
  std::vector<Words> results;
  for (const char* threads : {"resources.threads=1", "resources.threads=4"}) {
    Runner runner(path("job.toml"), {{threads, "node.mix.buffer=2 KiB"}});
    runner.add(ModifierDefinition{.kind = "swap", .probability = 0.5, .change = [](RecordFields& fields, Draws& draws) {
                                    fields[0] = draws.below(2) == 0 ? "x" : "y";
                                  }});
    BatchReader reader = runner.batches();
    results.push_back(pairs_from(reader));
  }
  EXPECT_EQ(results[0], results[1]);
  for (const char letter : {'x', 'y'})
    EXPECT_NEAR(std::ranges::count(results[0], letter, [](const std::string& pair) { return pair[0]; }), 100, 35);
}

TEST_F(Library, AStoppedRunSavesAndResumesToTheSameBytes) {
  Runner unbroken(path("job.toml"), {{"output=" + path("unbroken").string()}});
  Runner stopped(path("job.toml"), {});
  std::atomic<bool> armed = true;
  unbroken.add(ModifierDefinition{.kind = "none", .change = [](RecordFields&, Draws&) {}});
  stopped.add(ModifierDefinition{.kind = "none", .change = [&](RecordFields&, Draws&) {
                                   if (armed.exchange(false)) stopped.stop();
                                 }});
  EXPECT_FALSE(stopped.run().finished);
  EXPECT_EQ(report()["status"], "interrupted");
  EXPECT_TRUE(stopped.run().finished);
  EXPECT_TRUE(unbroken.run().finished);
  EXPECT_TRUE(read("unbroken/checkpoints/last/model.safetensors") ==
              read("runs/job/checkpoints/last/model.safetensors"));
}

TEST_F(Library, MistakesInOwnCodeAreNamed) {
  const auto refusal = [&](const NodeDefinition& node) {
    return error_of([&] {
      Runner runner(path("job.toml"), {});
      runner.add(node);
      runner.batches().next();
    });
  };
  const auto keep = [](RecordFields&) { return true; };
  EXPECT_TRUE(mentions(refusal({.kind = "a b", .keep = keep}), {"cannot name a kind"}));
  EXPECT_TRUE(mentions(refusal({.kind = "filter", .keep = keep}), {"already a node"}));
  EXPECT_TRUE(mentions(refusal({.kind = "own"}), {"own has no function"}));
  EXPECT_TRUE(mentions(refusal({.kind = "own", .datasets = {"news"}, .keep = keep}), {"no data.news", "pairs"}));
  EXPECT_TRUE(mentions(refusal({.kind = "own", .keep = [](RecordFields&) { return false; }}), {"own_node"}));
  EXPECT_TRUE(
      mentions(refusal({.kind = "own", .keep = [](RecordFields& fields) { return !(fields[0] = "\xff").empty(); }}),
               {"own:pairs", "not UTF-8"}));
  EXPECT_TRUE(
      mentions(refusal({.kind = "own", .keep = [](RecordFields& fields) { return fields.emplace_back().empty(); }}),
               {"left 3 fields"}));

  Runner runner(path("job.toml"), {});
  runner.add(
      ModifierDefinition{.kind = "own", .change = [](RecordFields&, Draws&) { throw std::runtime_error("boom"); }});
  BatchReader reader = runner.batches();
  for (int call = 0; call < 2; ++call) EXPECT_EQ(error_of([&] { reader.next(); }), "modify: boom");
}

}  // namespace
}  // namespace flowtrain::test
