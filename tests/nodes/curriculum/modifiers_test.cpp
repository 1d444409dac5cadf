#include <set>

#include "nodes/common/errors.h"
#include "nodes/common/text/utf8.h"
#include "nodes/curriculum/modifiers/kinds.h"
#include "nodes/curriculum/modifiers/words.h"
#include "nodes/job/tables/modifiers.h"
#include "tests/nodes/curriculum/modifier_fixture.h"
#include "tests/support/corpora.h"

namespace flowtrain::test::modifying {
namespace {

using testing::Each;
using testing::ElementsAre;
using testing::IsEmpty;
using testing::UnorderedElementsAreArray;

class Modifying : public testing::Test, public Sandbox {
 protected:
  Modifiers load(const std::string& job) {
    resolved.clear();
    Section top(read_settings({write("jobs/job.toml", job)}), "", {{"modifier", "stage"}}, resolved);
    Modifiers result = read_modifiers(top, "modifier", job_);
    for (Section& stage : top.list("stage", {{"name", "modifiers"}})) result = read_modifiers(stage, "modifiers", job_);
    return result;
  }

  /// `options` are the keys of an inline table.
  static std::string job_of(const std::string& kind, const std::string& options = "", const std::string& chance = "1") {
    return "modifier = [{kind = '" + kind + "', probability = " + chance + (options.empty() ? "" : ", ") + options +
           "}]";
  }

  Words output(const std::string& job, const Words& lines) {
    return lines_in(modify(load(job), seed, 0, block_of(lines)).block);
  }

  /// All that becomes of the line in many tries.
  std::set<std::string> outcomes(const std::string& job, const std::string& line) {
    const Words lines = output(job, Words(400, line));
    return {lines.begin(), lines.end()};
  }

  /// Each case is a line and what it must become.
  void expect_changes(const std::string& job, const std::vector<std::array<std::string, 2>>& cases) {
    for (const auto& [line, changed] : cases) EXPECT_THAT(output(job, {line}), ElementsAre(changed));
  }

  /// Any other exception fails the test.
  std::string refusal(const std::string& job) {
    try {
      load(job);
    } catch (const UsageError& error) {
      return error.what();
    }
    return "it was accepted";
  }

  /// A vocabulary beside the job, in which each letter and each space is a piece.
  void write_letter_pieces() { write("jobs/letters.spm", train_pieces("--model_type=char")); }

  std::vector<ResolvedKey> resolved;
  Job job_;
};

TEST_F(Modifying, UpperCaseUsesTheFullMappingInEveryField) {
  expect_changes(job_of("upper_case"),
                 {{"straße ﬁx\tǆ ΐ ς 𐐨 猫\t0-0\tid", "STRASSE FIX\tǄ \u0399\u0308\u0301 Σ 𐐀 猫\t0-0\tID"},
                  {"`az{ @AZ[", "`AZ{ @AZ["}});
  std::string small;
  std::string capital;
  for (int letter = 0; letter < 40000; ++letter) {
    small += "ａ";
    capital += "Ａ";
  }
  EXPECT_EQ(output(job_of("upper_case"), {small}), Words{capital});
}

TEST_F(Modifying, TitleCaseRaisesFirstLettersAndEvensSpacesButKeepsLineBreaks) {
  expect_changes(job_of("title_case"), {{" heLLo  wörld\u00a0(x \tßa\u3000élan\x1cz", "HeLLo Wörld (x\tSSa Élan Z"},
                                        {"one\n\n  two three\n", "One\n\n  Two Three\n"},
                                        {"\x1c\t", "\x1c\t"}});
}

TEST_F(Modifying, EndMarksGoOnlyWhenBothSidesEndInOneOfAClass) {
  const std::string job = job_of("remove_end_punct");
  expect_changes(job, {{"Hello .\t你好。", "Hello\t你好"},
                       {"Why?\tΓιατί;", "Why\tΓιατί"},
                       {"a b .\tx y .\t1-1 0-0 2-2 2-1\tid", "a b\tx y\t1-1 0-0\tid"},
                       {"a b.\tx y .\t0-0 1-1 1-2", "a b\tx y\t0-0 1-1"}});
  const Words kept{"a.\tb!", "a..\tb.", "a.\tb ! .", ".\tb.", "a.\t .", "a. \tb. ", "\t"};
  EXPECT_EQ(output(job, kept), kept);
}

TEST_F(Modifying, EachKindOfTypoMakesItsOneMistakeInTheSource) {
  const std::vector<std::pair<Words, Words>> cases{
      {{"char_swap", "Abc, é\tx"}, {"Bac, é\tx", "Acb, é\tx"}},
      {{"missing_char", "aé."}, {"é.", "a."}},
      {{"missing_char", "a."}, {"a."}},
      {{"extra_char", "Q-я"}, {"WQ-я", "AQ-я", "Q-яя"}},
      {{"nearby_char", "P 0"}, {"O 0", "L 0", "P 1", "P 2", "P 9"}},
      {{"similar_char", "1 o a"}, {"7 o a", "I o a", "1 0 a", "1 o a"}},
      {{"skipped_space", "a b c"}, {"ab c", "a bc"}},
      {{"random_space", "ab"}, {" ab", "a b"}},
      {{"repeated_char", "a-猫"}, {"aa-猫", "a-猫猫"}},
      {{"unichar", "aab!!"}, {"ab!!", "aab!"}},
      {{"missing_char", "a bc\tx y\t0-1 1-0"}, {" bc\tx y\t0-0", "a c\tx y\t0-1 1-0", "a b\tx y\t0-1 1-0"}},
      {{"skipped_space", "a b c\tx y\t0-1 1-1 2-0"}, {"ab c\tx y\t0-1 1-0", "a bc\tx y\t0-1 1-0 1-1"}},
      {{"random_space", "ab c\tx y\t0-1 1-0\tid"}, {"a b c\tx y\t0-1 1-1 2-0\tid", "ab  c\tx y\t0-1 1-0\tid"}},
  };
  for (const auto& [given, expected] : cases) {
    EXPECT_THAT(outcomes(job_of("typos", given[0] + " = 1"), given[1]), UnorderedElementsAreArray(expected));
  }
}

TEST_F(Modifying, NoiseComesBeforeItsRecordWithAsManyFields) {
  const Words lines{"text", "a\tb", "a\tb\t0-0\tid"};
  const RecordBlock block =
      modify(load(job_of("noise", "min_word_length = 3, max_word_length = 3, max_words = 1")), seed, 0, block_of(lines))
          .block;
  EXPECT_THAT(block.numbers, ElementsAre(0, 0, 1, 1, 2, 2));
  const Words noisy = lines_in(block);
  for (size_t line = 0; line < lines.size(); ++line) {
    const std::string noise = parts_of(noisy[2 * line], '\t')[0];
    EXPECT_EQ(noise.size() - std::ranges::count_if(noise, continues_character), 3);
    const std::vector<Words> fields{{noise}, {noise, noise}, {noise, noise, "0-0", "id"}};
    EXPECT_EQ(parts_of(noisy[2 * line], '\t'), fields[line]);
    EXPECT_EQ(noisy[2 * line + 1], lines[line]);
  }
}

TEST_F(Modifying, NoiseAlwaysHasOneLinkForEachWord) {
  for (const std::string& line : output(job_of("noise"), Words(5000, "a\ta\t0-0"))) {
    const Words fields = parts_of(line, '\t');
    ASSERT_TRUE(is_utf8(line));
    ASSERT_EQ(count_words(fields[0]), count_words(fields[2])) << line;
  }
}

TEST_F(Modifying, MergeJoinsRecordsOfOneGroupAndMovesTheirLinks) {
  const std::string job = job_of("merge", "min_lines = 3, max_lines = 3");
  EXPECT_THAT(output(job, {"a  b\tx\t1-0\tid", "c\ty z\t0-1\tother", "d\tw\t0-0\tlast", "e\tv\t0-0", "f\tu"}),
              ElementsAre("a b c d\tx y z w\t1-0 2-2 3-3\tid", "e f\tv u"));
  EXPECT_THAT(output(job, {"one", "two", "a\tb"}), ElementsAre("one two", "a\tb"));
  const RecordBlock block = modify(load(job), seed, 0, block_of(Words(modifier_group + 2, "a"))).block;
  EXPECT_THAT(block.numbers, ElementsAre(0, 3, 6, 9, 12, 15, 16));
}

TEST_F(Modifying, APrefixIsAStretchOfTheTargetAndMovesTheLinks) {
  EXPECT_THAT(outcomes(job_of("prefix", "max_words = 4"), "a b\tx y z\t0-2 1-0"),
              ElementsAre("__start__ x y __end__ a b\tx y z\t4-2 5-0", "__start__ x y z __end__ a b\tx y z\t5-2 6-0",
                          "__start__ y z __end__ a b\tx y z\t4-2 5-0", "a b\tx y z\t0-2 1-0"));
  expect_changes(job_of("prefix", "max_words = 2, template = '{{{trg}}}'"),
                 {{"a b\tx y\t1-0\tid", "{x y}a b\tx y\t2-0\tid"}, {"a\tx y", "{x y}a\tx y"}});
}

TEST_F(Modifying, TagsHintAtWordsThatDifferAndHaveOneLink) {
  expect_changes(job_of("tags"),
                 {{"a 7 b c\tx 7 y z w\t0-0 1-1 2-2 2-3 3-4\tid",
                   "__source__ a __target__ x __done__ 7 b __source__ c __target__ w __done__\tx 7 y z w"},
                  {"a  b\tx\t0-0 1-0", "a b\tx"}});
  expect_changes(job_of("tags", "template = '<{src}|{trg}>', custom_detok_src = 'icu:zh'"),
                 {{"猫 和 ▁ 狗 。\tcat and dog\t0-0 3-2", "<猫|cat> 和 <狗|dog> 。\tcat and dog"}});
}

TEST_F(Modifying, TagsDetokenizeEvenAtProbabilityZeroAndNumberLinksByPieces) {
  write_letter_pieces();
  const std::string icu = "custom_detok_src = 'icu:en', custom_detok_trg = 'icu:de'";
  expect_changes(job_of("tags", icu, "0"), {{"a ▁ oak .\tel , ▁▁ m\t0-0", "a oak.\tel,  m"}, {"▁\ta\t0-0", "▁\ta"}});
  expect_changes(job_of("tags", icu + ", spm_vocab_src = 'letters.spm', spm_vocab_trg = 'letters.spm'", "0"),
                 {{"a▁ o\tel ▁ m\t0-2 1-0 1-1", "a o\tel m\t1-4 3-1 3-2"}});
}

/// The words of each link in a line.
std::vector<Words> linked_words(const std::string& line) {
  const RecordBlock block = block_of({line});
  AlignedPair pair;
  if (!pair.read(Fields(block[0]))) throw std::runtime_error("a bad alignment: " + line);
  std::vector<Words> words;
  words.reserve(pair.links.size());
  for (const Link& link : pair.links) {
    words.push_back({std::string(pair.source[link.source]), std::string(pair.target[link.target])});
  }
  return words;
}

TEST(Tags, NoiseFollowsItsOwnWordOnBothSidesWhenLinksCross) {
  const Modifiers augment{tags(1, {.keeps_alignment = true, .text = Template("{src} {trg}"), .augment = 1, .tag = 0})};
  for (const std::string& line :
       lines_in(modify(augment, seed, 0, block_of(Words(50, "a b c\tx y z\t0-2 1-1 2-0"))).block)) {
    const Words fields = parts_of(line, '\t');
    const Words source = parts_of(fields[0], ' ');
    const auto b = std::ranges::find(source, "b");
    const auto c = std::ranges::find(source, "c");
    Words target{"x"};
    target.insert(target.end(), c + 1, source.end());
    target.insert(target.insert(target.end(), b + 1, c), "y");
    target.insert(target.insert(target.end(), source.begin() + 1, b), "z");
    EXPECT_EQ(parts_of(fields[1], ' '), target);

    const std::map<std::string, std::string> translations{{"a", "z"}, {"b", "y"}, {"c", "x"}};
    std::vector<Words> links;
    links.reserve(source.size());
    for (const std::string& word : source) links.push_back({word, word.size() == 1 ? translations.at(word) : word});
    EXPECT_EQ(linked_words(line), links);
  }
}

TEST_F(Modifying, TagModesShareTheChosenWordsByWeightAndLoseNoRecord) {
  const auto shares = [&](const std::string& weights) {
    std::map<std::string, double> counts;
    for (const std::string& line : output(job_of("tags", weights), Words(4000, "a\tx\t0-0"))) {
      counts[line.starts_with("a ") ? "augment" : line.ends_with("\tx") ? "tag" : "replace"] += 1.0 / 4000;
    }
    return std::vector{counts["augment"], counts["replace"], counts["tag"]};
  };
  const auto near = [](const std::vector<double>& expected) {
    return testing::Pointwise(testing::DoubleNear(0.03), expected);
  };
  EXPECT_THAT(shares("augment = 0.2, replace = 0.3"), near({0.2, 0.3, 0.5}));
  EXPECT_THAT(shares("augment = 0.1, replace = 0.3, tag = 0"), near({0.25, 0.75, 0}));
  EXPECT_THAT(output(job_of("tags", "replace = 1, template = '{src}={trg}'"), Words(20, "a\tx\t0-0")),
              Each(testing::Truly([](const std::string& line) {
                const Words fields = parts_of(line, '\t');
                return fields[0] == "a=" + fields[1];
              })));
}

TEST_F(Modifying, RetokenizeLinksEveryTokenThatOverlapsAWord) {
  write_letter_pieces();
  expect_changes(job_of("retokenize", "src.tokenize = 'icu:en', trg.tokenize = 'spm:letters.spm'", "0"),
                 {{"😀  it's, ok\tel m\t2-0 1-1 1-1\tid", "😀 it's, ok\tel m\t2-4 3-4 5-1 5-2\tid"}});
  expect_changes(job_of("retokenize", "src.detokenize = 'icu:en'"),
                 {{"CC - 177 ▁ flies\ta b c d\t0-0 1-1 2-2 3-0 4-3", "CC-177 flies\ta b c d\t0-0 0-1 0-2 1-3"}});
}

TEST_F(Modifying, ABadAlignmentDropsItsRecordAndSaysWhere) {
  for (const char* kind : {"typos", "prefix", "tags", "retokenize", "remove_end_punct"}) {
    for (const std::string bad : {"2-0", "0-1", "0", "0-", "-0", "0-0-0", "0-0x", "a-b", "0 -0", "4294967296-0"}) {
      const Modified result =
          modify(load(job_of(kind)), seed, 0,
                 block_of({"a b.\tx.\t" + bad, "a b.\tx.\t", "a b.\tx.\t" + bad, "a b.\tx.\t 1-0 "}));
      EXPECT_THAT(result.dropped, ElementsAre(0, 1)) << kind << " " << bad;
      EXPECT_THAT(result.block.numbers, ElementsAre(1, 3));
    }
  }
  const Modified merged = modify(load(job_of("merge", "max_lines = 2")), seed, 0,
                                 block_of({"a\tx\t5-5", "b\ty\t0-0", "c\tz\tbad", "d\tw\t0-0"}));
  EXPECT_THAT(lines_in(merged.block), ElementsAre("b d\ty w\t0-0 1-1"));
  EXPECT_THAT(merged.dropped, ElementsAre(0, 1));
}

TEST_F(Modifying, TagsOnPairsWithoutAlignmentsIsAnErrorAndNotAnEmptyOutput) {
  EXPECT_TRUE(mentions(error_of([&] { output(job_of("tags", "", "0"), {"a\tx\t0-0", "a\tx"}); }),
                       {"tags needs word alignments in a third field, and a record has 2 fields", "`alignment`"}));
  EXPECT_EQ(unmet_need(load(job_of("tags")), 2),
            "tags needs word alignments in a third field, and the records have 2 fields");
}

TEST_F(Modifying, WhatAModifierWouldLackIsKnownAhead) {
  write_letter_pieces();
  for (const char* kind : {"upper_case", "title_case", "typos", "noise", "merge"}) {
    EXPECT_THAT(unmet_need(load(job_of(kind)), 1), IsEmpty());
  }
  for (const std::string kind : {"prefix", "remove_end_punct"}) {
    EXPECT_EQ(unmet_need(load(job_of(kind)), 1),
              kind + " needs a target in a second field, and the records have 1 field");
    EXPECT_THAT(unmet_need(load(job_of(kind)), 2), IsEmpty());
    EXPECT_TRUE(mentions(error_of([&] { output(job_of(kind, "", "0"), {"text"}); }), {kind + " needs a target"}));
  }
  const std::string tags = "[[modifier]]\nkind = 'tags'\nprobability = 0\n";
  const std::string then = "[[modifier]]\nkind = 'retokenize'\n";
  EXPECT_TRUE(mentions(unmet_need(load(tags + then), 3), {"retokenize needs", "the tags modifier before it removes"}));
  EXPECT_THAT(unmet_need(load(tags + "spm_vocab_trg = 'letters.spm'\n" + then), 4), IsEmpty());
}

TEST_F(Modifying, ModifiersChooseRecordsAtTheirRatesAndIndependently) {
  const Words lines =
      output("modifier = [{kind = 'upper_case', probability = 0.3}, {kind = 'remove_end_punct', probability = 0.2}]",
             Words(10000, "a.\tb."));
  EXPECT_NEAR(std::ranges::count(lines, "A\tB"), 600, 100);
  EXPECT_NEAR(std::ranges::count(lines, "A.\tB."), 2400, 170);
  EXPECT_NEAR(std::ranges::count(lines, "a\tb"), 1400, 140);
}

TEST_F(Modifying, ABlocksOtherMembersPassThrough) {
  RecordBlock block = block_of({"a"});
  block.epoch = 3;
  block.ends_epoch = true;
  block.account.read = 7;
  block = modify(load(job_of("noise")), seed, 0, block).block;
  EXPECT_TRUE(block.epoch == 3 && block.ends_epoch && block.account.read == 7);
  EXPECT_EQ(modify(load(job_of("noise")), seed, 0, {}).block.size(), 0);
}

TEST_F(Modifying, MistakesAreRefusedWithTheirPlace) {
  write("jobs/text", "not a model");
  const std::vector<Words> cases{
      {job_of("uppercase"), "job.toml:1: modifier.1.kind: unknown value \"uppercase\". Did you mean \"upper_case\"?"},
      {"modifier = [{probability = 1}]", "modifier.1.kind: this key is missing"},
      {"modifier = [{kind = 'noise'}]", "modifier.1.probability: this key is missing"},
      {job_of("typos", "", "1.5"), "probability: it must be at most 1"},
      {job_of("typos", "char_swop = 1"), "char_swop: unknown key. Did you mean char_swap?"},
      {job_of("typos", "unichar = -1"), "unichar: it must be at least 0"},
      {job_of("upper_case", "min_lines = 2"), "min_lines: it does not apply to upper_case"},
      {job_of("noise", "min_words = 2"), "min_words: it does not apply to noise"},
      {job_of("noise", "min_word_length = 0"), "min_word_length: it must be at least 1"},
      {job_of("merge", "min_lines = 5"), "min_lines (5) is above max_lines (4)"},
      {job_of("prefix", "template = '{src}'"), "a prefix has no {src}"},
      {job_of("prefix", "template = '{target}'"), "template: a brace is part of neither"},
      {job_of("tags", "template = '{src}'"), "it needs both {src} and {trg}"},
      {job_of("tags", "augment = 0.6, replace = 0.6"), "add up to more than 1"},
      {job_of("tags", "tag = 0"), "are all 0"},
      {job_of("tags", "custom_detok_src = 'moses'"), "custom_detok_src: unknown value \"moses\""},
      {job_of("tags", "spm_vocab_trg = 'absent'"), "spm_vocab_trg: there is no file"},
      {job_of("tags", "spm_vocab_src = 'text'"), "is not a SentencePiece model"},
      {job_of("retokenize", "src.tokenize = 'moses:en'"), "modifier.1.src.tokenize: \"moses:en\" asks for Moses"},
      {job_of("retokenize", "trg.detokenize = 'spm:text'"), "unknown value \"spm:text\""},
      {job_of("retokenize", "trg.tokenize = 'icu'"), "\"icu:LANGUAGE\""},
      {job_of("retokenize", "src.tokenise = 'spaces'"), "Did you mean tokenize?"},
  };
  for (const Words& mistake : cases) EXPECT_TRUE(mentions(refusal(mistake[0]), {mistake[1]}));
}

TEST_F(Modifying, TheResolvedJobHasEveryDefaultAndMeansTheSame) {
  write_letter_pieces();
  const std::string job =
      "[[stage]]\nname = 'warm'\nmodifiers = [{kind = 'typos', probability = 0.5, unichar = 1},"
      "{kind = 'noise', probability = 0.5}, {kind = 'merge', probability = 0.5}, {kind = 'prefix', probability = 0.5},"
      "{kind = 'retokenize', src.detokenize = 'icu:en'}, {kind = 'tags', probability = 0.5, spm_vocab_trg = "
      "'letters.spm'}]\n";
  const Words lines(40, "aa ▁ b\tx y z\t0-0 2-1");
  const Words before = output(job, lines);
  const std::string written = "[[stage]]\nname = 'warm'\n" + to_toml(resolved);
  EXPECT_TRUE(mentions(written, {"char_swap = 0\n", "max_word_length = 5", "max_lines = 4", "tokenize = \"spaces\""}));
  EXPECT_EQ(output(written, lines), before);

  load(job_of("retokenize", "trg.tokenize = 'spm:letters.spm'"));
  EXPECT_TRUE(mentions(to_toml(resolved), {"\"spm:" + path("jobs/letters.spm").string()}));
  EXPECT_THAT(job_.modifier_files, ElementsAre(testing::Key("modifier.1.trg.tokenize"),
                                               testing::Key("stage.warm.modifiers.6.spm_vocab_trg")));
}

}  // namespace
}  // namespace flowtrain::test::modifying
