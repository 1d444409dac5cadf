// Decoding in int8, and with a shortlist.

#include "tests/support/corpora.h"
#include "tests/tools/translation/translating.h"

namespace flowtrain::test {
namespace {

using FastDecoding = Translating;

size_t same_lines(const Words& one, const Words& other) {
  size_t same = 0;
  for (size_t line = 0; line < std::min(one.size(), other.size()); ++line) same += one[line] == other[line] ? 1 : 0;
  return same;
}

TEST_F(FastDecoding, Int8GivesNearlyTheLinesOfFp32InCommandsAndJobs) {
  const Words lines = known_lines(300);
  for (const std::string model : {"opus-mt", "marian-ssru/model.npz"}) {
    const Words rounded = translate(model, lines, {"--precision", "int8"});
    EXPECT_GE(same_lines(rounded, translate(model, lines)), 270) << model;
    write("job.toml",
          "data.d.files = 'input.txt'\ntranslate = { from = '" + model + R"(', precision = "int8", too_long = "cut" }
write = { path = "out.txt", fields = ["output"] }
)");
    EXPECT_TRUE(mentions(succeed({"run", "--restart"}).err, {"int8 products"}));
    EXPECT_EQ(lines_of(read("out.txt")), rounded);
  }
}

TEST_F(FastDecoding, Int8IsRefusedWhereItCannotRun) {
  write_language_model_job(*this);
  EXPECT_TRUE(fails_with(run({"run", "--set", "train.precision=int8"}), 2, {"train.precision", "cannot train"}));
  succeed(with_settings({"run", "--set", "train.until=1 step"}, lstm_settings));
  EXPECT_TRUE(
      fails_with(run({"generate", "runs/job", "--prompt", "a", "--precision", "int8"}), 2, {"int8", "recurrent"}));
  EXPECT_TRUE(fails_with(run({"translate", "opus-mt", "--precision", "int8", "--set", "resources.devices=cuda:0"}), 2,
                         {"int8", "for the CPU"}));
}

TEST_F(FastDecoding, AnExportedShortlistOfEitherFormKeepsTheTranslations) {
  const std::string model = "marian-attention/model.npz";
  write_pairs("pairs.tsv", 300);
  succeed({"export", model, "--to", "marian", "marian", "--shortlist", "pairs.tsv"});
  succeed({"export", "opus-mt", "--to", "ctranslate2", "ct2", "--shortlist", "pairs.tsv"});
  const Words lines = known_lines(100, 2);
  ASSERT_EQ(shell("gzip marian/lex.s2t").status, 0);
  EXPECT_GE(same_lines(translate(model, lines, {"--shortlist", "marian/lex.s2t.gz"}), translate(model, lines)), 90);
  // This model also writes words that the pairs lack, so only its other lines stay as they are.
  const Words free = translate("opus-mt", lines, {"--beam", "1"});
  const Words listed = translate("opus-mt", lines, {"--beam", "1", "--shortlist", "ct2/vmap.txt"});
  const auto is_listed = testing::MatchesRegex("( ?(RED|GREEN|BLUE|SMALL|OLD|CAT|DOG|BIRD|TREE|RIVER|STONE))*");
  EXPECT_THAT(listed, testing::Each(is_listed));
  EXPECT_EQ(same_lines(listed, free), std::ranges::count_if(free, testing::Matches(is_listed)));
  EXPECT_GE(same_lines(listed, free), 50);
}

TEST_F(FastDecoding, AShortlistLimitsTheTokensAndAWrongOneIsRefused) {
  write("vmap.txt", "\t▁CAT\r\n▁dog\t▁DOG\r\n");
  const Words lines = known_lines(100);
  const Words found = translate("opus-mt", lines, {"--shortlist", "vmap.txt"});
  ASSERT_EQ(found.size(), lines.size());
  for (size_t line = 0; line < lines.size(); ++line) {
    const bool has_dog = lines[line].find("dog") != std::string::npos;
    EXPECT_THAT(found[line], testing::MatchesRegex(has_dog ? "( ?(CAT|DOG))*" : "( ?CAT)*")) << lines[line];
  }
  EXPECT_THAT(found, testing::Contains(testing::HasSubstr("DOG")));
  write("job.toml", R"(data.d.files = "input.txt"
translate = { from = "opus-mt", shortlist = "vmap.txt", too_long = "cut" }
write = { path = "out.txt", fields = ["output"] }
)");
  succeed({"run"});
  EXPECT_EQ(lines_of(read("out.txt")), found);
  write("vmap.txt", "\tchat chien\n");
  EXPECT_TRUE(fails_with(run({"run"}), 2, {"translate.shortlist"}));
  EXPECT_TRUE(fails_with(run({"translate", "opus-mt", "--shortlist", "vmap.txt"}), 2,
                         {"2 tokens that the model's vocabulary lacks"}));
  EXPECT_TRUE(fails_with(run({"translate", "opus-mt", "--shortlist", "input.txt"}), 2,
                         {"input.txt:1", "target source probability"}));
}

}  // namespace
}  // namespace flowtrain::test
