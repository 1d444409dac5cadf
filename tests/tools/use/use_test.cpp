#include <set>

#include "nodes/store/safetensors.h"
#include "tests/support/corpora.h"

namespace flowtrain::test {
namespace {

class Translation : public testing::Test, public Sandbox {
 protected:
  Translation() {
    write_translation_job(*this);
    succeed(with_settings({"run"}, {"train.until=90 steps", "checkpoint.every=30 steps", "validate.metric=bleu",
                                    "model.positions=learned"}));
  }

  Outcome translate(const std::string& input, const std::string& flags = "") const {
    write("input", input);
    return shell("$FLOWTRAIN translate runs/job " + flags + " <input");
  }
  Json eval(Words arguments) const {
    arguments.insert(arguments.begin(), {"eval", "--json"});
    return Json::parse(succeed(arguments).out);
  }
};

TEST_F(Translation, EachLineGetsItsOwnOutputWhateverItsCompany) {
  for (const std::string beam : {"--beam 1", "--beam 3"}) {
    Words lines = lines_of(read("valid.src"));
    Words outputs = lines_of(translate(read("valid.src"), beam).out);
    ASSERT_EQ(outputs.size(), 20);
    EXPECT_GT(std::set(outputs.begin(), outputs.end()).size(), 5);
    const std::string odd = "\xef\xbb\xbf" + lines[7] + "\r\n\n \t\n" + lines[2];
    EXPECT_EQ(translate(odd, beam).out, outputs[7] + "\n\n\n" + outputs[2] + "\n");
  }
  EXPECT_EQ(translate("").out, "");
}

TEST_F(Translation, AnOverlongOrBrokenLineGetsAWarningAndAnOutput) {
  std::string words;
  for (int word = 0; word < 5000; ++word) words += "oak ";
  const Outcome outcome = translate("elm\n" + words + "\nfir \xff\n");
  EXPECT_TRUE(fails_with(outcome, 0, {"line 2 is too long", "last 4,969 tokens", "line 3 is not UTF-8"}));
  EXPECT_EQ(lines_of(outcome.out).size(), 3);
}

TEST_F(Translation, EmptyTranslationsOfLinesWithTextAreCounted) {
  succeed(with_settings({"run"}, {"train.until=6 steps", "output=barely"}));
  const Outcome outcome = shell(R"(printf 'oak elm\n\nfir yew\n' | $FLOWTRAIN translate barely --beam 1)");
  ASSERT_EQ(outcome.out, "\n\n\n");
  EXPECT_TRUE(fails_with(outcome, 0, {"empty translation for 2 lines"}));
  EXPECT_THAT(translate("oak elm\n\n").err, testing::Not(testing::HasSubstr("empty translation")));
}

TEST_F(Translation, ALineIsAnsweredBeforeTheNextIsWritten) {
  const Outcome outcome = shell(
      "coproc $FLOWTRAIN translate runs/job; for line in 'oak elm' 'fir yew'; do echo $line >&${COPROC[1]}; "
      "read -r -u ${COPROC[0]} answer; echo $answer; done");
  EXPECT_EQ(outcome.out, translate("oak elm\nfir yew\n").out);
}

TEST_F(Translation, EvalGivesTheReportsScoresAndTranslatesOutputs) {
  std::filesystem::remove(path("train.src"));
  const Json scores = eval({"runs/job", "--outputs", "outputs"})["valid"]["pairs"];
  const Json reported = report()["valid"]["pairs"];
  for (const auto& [figure, value] : reported.items()) EXPECT_NEAR(scores[figure], value, 1e-4) << figure;
  EXPECT_EQ(read("outputs"), translate(read("valid.src"), "--beam 1").out);

  EXPECT_TRUE(fails_with(run({"eval", "runs/job", "--no-decode", "--outputs", "out"}), 2, {"nothing is decoded"}));
  shell("paste valid.src outputs >own.tsv; cp -rL runs/job/checkpoints/best moved");
  const Json own = eval({"moved", "--files", "own.tsv"})["test"]["given"];
  EXPECT_EQ(own["exact_match"], 1);
  EXPECT_NEAR(own["chrf"], 100, 1e-9);
  EXPECT_FALSE(
      eval({"moved", "--source", "valid.src", "--target", "valid.tgt", "--no-decode"})["test"]["given"].contains(
          "bleu"));
  EXPECT_TRUE(mentions(succeed({"eval", "runs/job", "--only", "valid.pairs"}).out, {"valid.pairs: loss ", ", bleu "}));
}

TEST_F(Translation, AverageGivesTheMeanOfTheWeightsAsAModelToUse) {
  EXPECT_TRUE(
      mentions(succeed({"average", "runs/job", "--last", "2", "--output", "mean"}).out, {"step-60", "step-90"}));
  const auto tensors = [&](const std::string& folder) {
    return parse_safetensors(read(folder + "/model.safetensors"));
  };
  const auto first = tensors("runs/job/checkpoints/step-60");
  const auto second = tensors("runs/job/checkpoints/step-90");
  const auto mean = tensors("mean");
  ASSERT_EQ(mean.size(), first.size());
  for (size_t tensor = 0; tensor < mean.size(); ++tensor) {
    for (size_t index = 0; index < mean[tensor].values.size(); ++index) {
      ASSERT_FLOAT_EQ(mean[tensor].values[index], (first[tensor].values[index] + second[tensor].values[index]) / 2);
    }
  }
  EXPECT_NEAR(eval({"mean"})["valid"]["pairs"]["loss"], report()["valid"]["pairs"]["loss"], 0.5);
  succeed({"average", "runs/job/checkpoints/step-60", "runs/job/checkpoints/step-90", "--output", "same/"});
  EXPECT_TRUE(read("same/model.safetensors") == read("mean/model.safetensors"));
}

TEST_F(Translation, MistakesAreExit2WithTheWayOut) {
  succeed(with_settings({"run"}, {"output=other", "model.heads=1", "model.positions=learned", "train.until=1 step"}));
  const std::vector<std::pair<Words, std::string>> cases{
      {{"average", "runs/job", "other", "--output", "mean"}, "differ in model.heads"},
      {{"average", "runs/job", "--output", "other"}, "is not an empty folder"},
      {{"average", "runs/job", "--last", "9", "--output", "mean"}, "has 3 checkpoints"},
      {{"generate", "runs/job"}, "Use `flowtrain translate`"},
      {{"translate", "nowhere"}, "nowhere"},
      {{"translate", "runs/job", "--beam", "0"}, "--beam"},
      {{"translate", "runs/job", "--set", "batch.length=33"}, "at most 32"},
      {{"eval", "runs/job", "--only", "test.pairs"}, "It has valid.pairs"},
      {{"eval", "runs/job", "--source", "valid.src"}, "target"}};
  for (const auto& [command, message] : cases) EXPECT_TRUE(fails_with(run(command), 2, {message}));
  EXPECT_FALSE(exists("mean"));
}

class Generation : public testing::Test, public Sandbox {
 protected:
  Generation() {
    write_language_model_job(*this);
    succeed({"run", "--set", "train.until=60 steps"});
  }

  std::string generate(Words flags) const {
    flags.insert(flags.begin(), {"generate", "runs/job", "--prompt", "oak ma"});
    return succeed(flags).out;
  }
};

TEST_F(Generation, IsGreedyUnlessAskedToDrawAndThenGoesByTheSeed) {
  const std::string greedy = generate({});
  EXPECT_GT(greedy.size(), 1);
  EXPECT_EQ(generate({"--seed", "5"}), greedy);
  EXPECT_EQ(generate({"--top-p", "1e-6"}), greedy);
  EXPECT_EQ(generate({"--echo"}), "oak ma" + greedy);
  EXPECT_EQ(shell("echo oak ma | $FLOWTRAIN generate runs/job").out, greedy);

  const Words hot{"--temperature", "2", "--keep-going", "--max-tokens", "9", "--json"};
  const std::string drawn = generate(hot);
  EXPECT_GE(
      std::ranges::count_if(Json::parse(drawn).get<std::string>(), [](char byte) { return (byte & 0xc0) != 0x80; }), 9);
  EXPECT_EQ(generate(hot), drawn);
  Words other = hot;
  other.insert(other.end(), {"--seed", "2"});
  EXPECT_NE(generate(other), drawn);
  EXPECT_TRUE(fails_with(run({"translate", "runs/job"}), 2, {"Use `flowtrain generate`"}));
}

TEST_F(Generation, ALongPromptLosesItsStartAndEvalNeedsNoTargets) {
  EXPECT_TRUE(
      fails_with(run({"generate", "runs/job", "--prompt", std::string(999, 'a')}), 0, {"goes without its first"}));
  const Json scores = Json::parse(succeed({"eval", "runs/job", "--json", "--files", "valid.txt"}).out)["test"]["given"];
  EXPECT_NEAR(scores["loss"], report()["valid"]["text"]["loss"], 1e-4);
  EXPECT_TRUE(
      fails_with(run({"eval", "runs/job", "--outputs", "out"}), 1, {"record 1 has 34 tokens", "only 16 positions"}));
}

}  // namespace
}  // namespace flowtrain::test
