#include <fstream>
#include <thread>

#include "nodes/common/io/gzip.h"
#include "tests/nodes/corpus/corpus_fixture.h"
#include "tests/support/properties.h"

namespace flowtrain::test {
namespace {

using namespace std::string_literals;
using testing::ElementsAre;
using testing::ElementsAreArray;

TEST_F(Corpus, OnlyLfEndsARecord) {
  const Gathered reading =
      read_all(dataset({{"\xef\xbb\xbfmark\r\na\rb\nc\u2028d\u0085e\nnul\0\ttab\nno end"s, gzip("\xef\xbb\xbfnext")}}));
  EXPECT_THAT(reading.records, ElementsAre("mark", "a\rb", "c\u2028d\u0085e", "nul\0\ttab"s, "no end", "next"));
}

TEST_F(Corpus, ABadFieldDropsBothSidesAndIsNamedByFileAndLine) {
  Dataset pairs = dataset({{"a\n\xe9t\xe9\nc\n", "d\n \u3000\t\nf\n"}, {"A\nB\nC\n", "\nE\nF\n"}});
  const Gathered reading = read_all(pairs);
  EXPECT_THAT(reading.records, ElementsAre("a|A", "c|C", "f|F"));
  EXPECT_THAT(reading.numbers, ElementsAre(0, 2, 5));
  EXPECT_THAT(reading.examples, ElementsAre(path("a0").string() + ":2 (bad_utf8)", path("b1").string() + ":1 (empty)",
                                            path("a1").string() + ":2 (empty)"));
  pairs.keep_empty = true;
  EXPECT_THAT(read_all(pairs).records, ElementsAre("a|A", "c|C", "d|", " \u3000\t|E", "f|F"));
}

TEST_F(Corpus, TsvGivesTheChosenColumns) {
  Dataset table = dataset({{"a\tb\tc\nd\te\nf\n\ng\t\xff\th\r\n"}});
  table.format = Dataset::Format::tsv;
  EXPECT_THAT(read_all(table).records, ElementsAre("a|b|c", "d|e", "f"));

  table.column_count = 2;
  const Gathered pairs = read_all(table);
  EXPECT_THAT(pairs.records, ElementsAre("d|e"));
  EXPECT_EQ(pairs.dropped(Drop::extra_field), 2);
  EXPECT_EQ(pairs.dropped(Drop::missing_field), 1);
  EXPECT_EQ(pairs.dropped(Drop::empty), 1);

  table.columns = {2, 0};
  EXPECT_THAT(read_all(table).records, ElementsAre("c|a", "h|g"));
}

TEST_F(Corpus, JsonlGivesTheStringsUnderDottedKeys) {
  Dataset lines = dataset({{R"({"t": {"en": "a\nb\u00e9"}, "m": [{"x": "c"}]}
{"t.en": "d", "m": [{"x": "e"}], "id": 123456789012345678901234567890, "score": NaN, "s": "\"NaN"}
{"t": {"en": "f"}, "m": []}
{"t": {"en": 1}, "m": [{"x": "g"}]}
{"t": {"en": " "}, "m": [{"x": "h"}]}

{"t": {"en": "i"}, "m": [{"x": "j"}]} and more
["k"]
{"t": {"en": "cut
)" + "{\"t.en\": \"\xe9\"}"s}});
  lines.format = Dataset::Format::jsonl;
  lines.keys = {"t.en", "m.0.x"};
  const Gathered reading = read_all(lines);
  EXPECT_THAT(reading.records, ElementsAre("a\nb\u00e9|c", "d|e"));
  EXPECT_EQ(reading.dropped(Drop::missing_field), 2);
  EXPECT_EQ(reading.dropped(Drop::empty), 2);
  EXPECT_EQ(reading.dropped(Drop::bad_json), 3);
  EXPECT_EQ(reading.dropped(Drop::bad_utf8), 1);
}

TEST_F(Corpus, FailStopsAtTheFirstBadRecordButNotAtABlankLine) {
  const std::string good = repeated("a\tb\n", 1000);
  Dataset table = dataset({{good + "\n \r\n", good + "\nc\t\n" + repeated("d\n", 5000), "e\n"}});
  table.format = Dataset::Format::tsv;
  table.column_count = 2;
  table.fail_on_bad_record = true;
  for (const int threads : {1, 2, 4, 8}) {
    EXPECT_TRUE(mentions(error_of([&] { read_all(table, {.threads = threads}); }),
                         {"a1:1002 has a field with no text", "on_bad_record"}));
  }
}

TEST_F(Corpus, SidesOfDifferentLengthsGiveBothCounts) {
  EXPECT_TRUE(mentions(refusal({{"1\n"}, {repeated("1\n", 5000)}}), {"a0 ends after 1 line", "b0 has more: 5,000"}));
  EXPECT_TRUE(mentions(refusal({{"1\n", "2\n"}, {"1\n2\n\n"}}),
                       {"a1 with the 1 file before it ends after 2 lines", "b0 has more: 3"}));
}

TEST_F(Corpus, EquallyManyShardsMustMatchOneByOne) {
  const auto never_slips = [](const Gathered& so_far) { return so_far.records.size() < 2; };
  EXPECT_TRUE(mentions(refusal({{"1\n2\n", "3\n"}, {"1\n", "2\n3\n"}}, {.go_on = never_slips}),
                       {"b0 ends after 1 line, but", "a0 has more: 2"}));
  EXPECT_THAT(read_all(dataset({{"1\n2\n", "", "3"}, {"1\n", "2\n3\n"}})).records, ElementsAre("1|1", "2|2", "3|3"));

  const Members members{{"1.en", "1\n2\n"}, {"2.en", "3\n"}, {"1.fr", "1\n"}, {"2.fr", "2\n3\n"}};
  // The second is not looked into ahead, so that its shards are counted only as they come.
  for (const std::string& archive : {zip(members), gzip(zip(members))}) {
    write("c", archive);
    EXPECT_TRUE(mentions(error_of([&] { read_all(named({"c/*.en", "c/*.fr"})); }),
                         {"c/1.fr ends after 1 line", "c/1.en has more: 2"}));
  }
}

TEST_F(Corpus, ALineMayReachTheLimitButNotPassIt) {
  const std::string longest(Chunk::longest_line, 'x');
  EXPECT_EQ(read_all(dataset({{"a\n" + longest}}), {.block_bytes = 1 << 20}).account.kept(), 2);
  EXPECT_TRUE(mentions(error_of([&] { read_all(dataset({{"a\n" + longest + "x\n"}}), {.block_bytes = 1 << 20}); }),
                       {"line 2 of", "a0 is longer than 64 MiB"}));
}

TEST_F(Corpus, AStreamsLinesFlowAtOnceAndItsSilenceHoldsNothingUp) {
  for (const char* format : {"txt", "gz", "zst"}) {
    const Path pipe = fifo(format);
    std::fstream writer(pipe, std::ios::in | std::ios::out);
    writer << packed(format, "one\ntw") << std::flush;
    const auto answer = [&](const Gathered& so_far) {
      if (so_far.records.size() == 1) writer << packed(format, "o\n") << std::flush;
      return so_far.records.size() < 2;
    };
    const Gathered reading = read_all(named({format}), {.block_bytes = 1 << 20, .threads = 1, .go_on = answer});
    EXPECT_THAT(reading.records, ElementsAre("one", "two"));
    EXPECT_EQ(reading.account.share, 0);
  }
  fifo("unopened");
  write("cut", gzip("a\n").substr(0, 15));
  EXPECT_TRUE(mentions(error_of([&] { read_all(named({"unopened", "cut"})); }), {"cut is cut short"}));
}

TEST_F(Corpus, TwoFifosMayBeFedInStepByOneWriter) {
  const std::array pipes{fifo("short"), fifo("long")};
  const std::jthread writer([&] {
    std::ofstream second(pipes[1]);
    std::ofstream first(pipes[0]);
    for (int line = 0; line < 20000; ++line) {
      first << line << std::endl;  // NOLINT(performance-avoid-endl)
      second << std::string(300, 'x') << line << '\n';
    }
  });
  const Gathered reading = read_all(named({"short", "long"}), {.block_bytes = 1 << 16, .threads = 1});
  ASSERT_EQ(reading.records.size(), 20000);
  EXPECT_EQ(reading.records.back(), "19999|" + std::string(300, 'x') + "19999");
}

TEST_F(Corpus, PairsStayTogetherThroughEveryFormatAndEveryRecordIsAccountedFor) {
  check_property([&] {
    const Words oddities{"", " ", "a\tb", "a\rb", "é\u2028\u0085", "\0"s, "é\xff", std::string(1500, 'y')};
    std::vector<Words> sides(2, Words{"é\n"});
    Words expected{"é|é"};
    std::vector<uint64_t> numbers{0};
    const int count = pick(1, 120);
    for (int record = 1; record < count; ++record) {
      Words fields;
      for (Words& files : sides) {
        const std::string& oddity = oddities[pick(0, 7)];
        // Bad lines alone would be a file in another encoding.
        const bool allowed = !oddity.ends_with('\xff') || std::ranges::count(files.back(), '\xff') < 2;
        fields.push_back(!allowed                               ? ""
                         : oddity.size() < 2 && pick(0, 1) == 0 ? oddity
                                                                : std::to_string(record) + oddity);
        files.back() += fields.back() + (pick(0, 4) == 0 ? "\r\n" : "\n");
      }
      if (pick(0, 20) == 0) sides[0].emplace_back("\xef\xbb\xbf");
      const auto bad = [](const std::string& field) {
        return field.empty() || field == " " || field.ends_with('\xff');
      };
      if (std::ranges::any_of(fields, bad)) continue;
      expected.push_back(fields[0] + "|" + fields[1]);
      numbers.push_back(record);
    }
    for (Words& files : sides) {
      for (std::string& file : files) file = packed(packings[pick(0, static_cast<int>(packings.size()) - 1)], file);
    }

    const Gathered reading = read_all(dataset(sides), {.block_bytes = size_t{1024} << pick(0, 3),
                                                       .threads = pick(1, 3),
                                                       .passes = std::make_shared<PassGate>(Epochs{3, 5})});
    const auto twice = [](const auto& once) {
      auto both = once;
      both.insert(both.end(), once.begin(), once.end());
      return both;
    };
    RC_ASSERT(reading.records == twice(expected));
    RC_ASSERT(reading.numbers == twice(numbers));
    RC_ASSERT(reading.account.read == static_cast<uint64_t>(2 * count));
    RC_ASSERT(reading.account.kept() == reading.records.size());
  });
}

}  // namespace
}  // namespace flowtrain::test
