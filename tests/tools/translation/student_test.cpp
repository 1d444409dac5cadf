// What a student's training has: prefixes, sampled pieces, guided alignment and Marian's schedule.

#include <cmath>

#include "tests/tools/translation/translating.h"

namespace flowtrain::test {
namespace {

class Student : public Translating {
 protected:
  Student() {
    write_pairs("pairs.tsv", 600);
    write("job.toml",
          "data.pairs = { files = 'pairs.tsv', fields = [1, 2, 3] }\nvocab.size = 320\nbatch = { tokens = 128, pool = "
          "600 }\noptimizer.rate = 0.01\n"
          "train = { until = '20 steps', log_every = '1 step' }\nresources.threads = 1\n"
          "model = { preset = 'bergamot-tiny', layers = 1, decoder_layers = 1, dim = 32, heads = 2, ffn = 32 }\n");
  }

  std::string train(const std::string& output, Words settings) const {
    settings.push_back("output=" + output);
    succeed(with_settings({"run"}, settings));
    return read(output + "/checkpoints/last/model.safetensors");
  }

  /// The share of pairs for which the model gives the given target and the given links.
  double share_aligned(const std::string& model) const {
    write_pairs("test.tsv", 100, 2);
    const Words outputs = translate(model, known_lines(100, 2), {"--word-alignment"});
    const Words pairs = lines_of(read("test.tsv"));
    double same = 0;
    for (size_t line = 0; line < pairs.size(); ++line) {
      const Words fields = split_at(pairs[line], "\t");
      same += outputs.at(line) == fields[1] + " ||| " + fields[2] ? 0.01 : 0;
    }
    return same;
  }
};

TEST_F(Student, GuidedAlignmentTeachesTheGivenLinksThroughSampledPiecesAndPrefixes) {
  train("guided", {until(400), "train.guided_alignment=0.5", "vocab.alpha=0.9"});
  train("unguided", {until(400), "vocab.alpha=0.9"});
  const double guided = share_aligned("guided");
  EXPECT_GT(guided, 0.8);
  EXPECT_GT(guided, share_aligned("unguided") + 0.2);

  train("tagged", {until(400), "train.guided_alignment=0.5", "data.pairs.source_prefix='<2de> <formal>'",
                   "data.pairs.target_prefix='<de>'"});
  EXPECT_EQ(translate("tagged", {"red cat"},
                      {"--word-alignment", "--source-prefix", "<2de> <formal>", "--target-prefix", "<de>"}),
            Words{"CAT RED ||| 0-1 1-0"});
  EXPECT_TRUE(mentions(succeed({"translate", "tagged"}).err, {"was trained with data.pairs.source_prefix"}));
}

TEST_F(Student, ResumesToTheSameBytesOnOtherThreadsAndTrainsAlikeOnTwoDevices) {
  Words settings{"train.guided_alignment=0.5", "vocab.alpha=0.2", "data.pairs.source_prefix='>>de<<'", "batch.length=9",
                 "batch.too_long=keep_end"};
  const std::string whole = train("whole", settings);
  const auto with = [&](const Words& more) {
    Words all = settings;
    all.insert(all.end(), more.begin(), more.end());
    return all;
  };
  train("parts", with({until(7), "node.tokenize.workers=3"}));
  EXPECT_EQ(train("parts", with({"resources.memory=40 MiB"})), whole);
  train("two", with({"resources.devices=['cpu', 'cpu']", "batch.micro_tokens=40", "train.recompute=true"}));
  EXPECT_TRUE(trained_alike(*this, "whole", "two", 1e-3));
  train("likeliest", with({"vocab.alpha=0"}));
  EXPECT_NE(report("likeliest")["data_digest"], report("whole")["data_digest"]);
}

TEST_F(Student, GuidedAlignmentIsRefusedWithoutLinksAndCountsThoseThatDoNotFit) {
  const auto guided = [&](const Words& settings) {
    return run(with_settings({"run", "--restart", "--set", "train.guided_alignment=0.1"}, settings));
  };
  EXPECT_TRUE(
      fails_with(guided({"data.pairs.fields=[1, 2]"}), 2, {"train.guided_alignment", "no training data has links"}));
  EXPECT_TRUE(
      fails_with(guided({"modifier=[{ kind = 'tags', probability = 0.1 }]"}), 2, {"no training data has links"}));
  EXPECT_TRUE(fails_with(guided({"modifier=[{ kind = 'retokenize', src.tokenize = 'icu:en' }]"}), 2,
                         {"between words", "train.links"}));
  EXPECT_TRUE(fails_with(guided({"train.links=tokens", "vocab.alpha=0.5"}), 2, {"vocab.alpha"}));
  write("pairs.tsv", "red cat\tCAT RED\t0-9\n");
  EXPECT_TRUE(fails_with(guided({}), 1, {"no record of the first pool", "0-0 1-2"}));
  write("pairs.tsv", "red cat\tCAT RED\t0-9\nold\tOLD\t0-0\n");
  EXPECT_TRUE(fails_with(guided({}), 0, {"1 of 2 records with links so far train unguided"}));
}

TEST_F(Student, NoModifierTouchesAPrefixOrJoinsRecordsThatHaveDifferentOnes) {
  write_lines("a.tsv", Words(300, "aa aa\txx xx"));
  write_lines("b.tsv", Words(100, "bb bb\tyy yy"));
  write("feed.toml", R"(
data.a = { files = "a.tsv", source_prefix = ">>de<<", target_prefix = "<de>" }
data.b = { files = "b.tsv", source_prefix = ">>fr<<" }
stage = [{ mix = { a = 3, b = 1 }, until = "400 records" }]
modifier = [{ kind = "merge", probability = 0.5 }, { kind = "upper_case", probability = 0.5 }, { kind = "typos", probability = 0.5, random_space = 1 }]
)");
  const Words lines = lines_of(succeed({"feed", "feed.toml"}).out);
  EXPECT_THAT(lines, testing::Each(testing::MatchesRegex(">>de<< [aA ]+\t<de> [xX ]+|>>fr<< [bB ]+\t[yY ]+")));
  EXPECT_THAT(lines, testing::Contains(testing::HasSubstr("XX XX XX")));
}

TEST_F(Student, ALearnedVocabularyMakesAPrefixOneToken) {
  for (const char* kind : {"sentencepiece", "word"}) {
    const auto tokens = [&](const Words& settings) {
      const Json found = Json::parse(
          succeed(with_settings({"check", "--json", "--set", std::string("vocab.kind=") + kind}, settings)).out);
      return found["data"]["pairs"]["lengths"]["source"]["mean"].get<double>();
    };
    EXPECT_NEAR(tokens({"data.pairs.source_prefix='>>de<<'"}), tokens({}) + 1, 1e-6) << kind;
  }
}

TEST_F(Student, TheInverseSquareRootMayBeginToFallAfterItsWarmUp) {
  train("late", {"optimizer.schedule=inverse_sqrt", "optimizer.warmup=4 steps", "optimizer.decay_after=9 steps"});
  const std::vector<Json> steps = metrics("train", "late");
  ASSERT_EQ(steps.size(), 20);
  for (const Json& line : steps) {
    const double step = line["step"];
    EXPECT_NEAR(line["rate"].get<double>(), 0.01 * std::min(1.0, step / 4) * std::min(1.0, std::sqrt(9 / step)), 1e-7);
  }
}

}  // namespace
}  // namespace flowtrain::test
