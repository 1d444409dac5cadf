#include <sys/stat.h>

#include "nodes/corpus/decompress.h"
#include "nodes/corpus/files.h"
#include "nodes/corpus/lines.h"
#include "nodes/corpus/read.h"
#include "nodes/job/pipeline.h"
#include "tests/support/corpora.h"
#include "tests/support/properties.h"

namespace flowtrain::test {
namespace {

using namespace std::string_literals;
using testing::ElementsAre;

/// What the corpus nodes make of some files.
struct Reading {
  Words records;  ///< With "|" between fields.
  std::vector<uint64_t> numbers;
  Account account;
  Words examples;

  uint64_t dropped(Drop reason) const { return account.dropped.at(static_cast<size_t>(reason)); }
};

struct Conditions {
  size_t block_bytes = 1024;
  int threads = 2;
  Epochs epochs;
  uint64_t seed = 1;
  uint64_t memory = 1 << 30;
};

Reading read_all(const Dataset& dataset, const Conditions& setup = {}) {
  const Job job{.seed = setup.seed, .threads = setup.threads, .memory = setup.memory, .nodes = {{"parse", {}}}};
  Pipeline pipeline(job, setup.block_bytes);
  Reading reading;
  const auto records = pipeline.ordered_records(dataset, setup.epochs);
  graph::sink(pipeline.graph(), {"collect"}, records, [&](const graph::Inlet<RecordBlock>& blocks) {
    while (const std::optional<RecordBlock> block = blocks.next()) {
      for (size_t record = 0; record < block->size(); ++record) {
        std::ranges::replace(reading.records.emplace_back((*block)[record]), field_separator, '|');
      }
      reading.numbers.insert(reading.numbers.end(), block->numbers.begin(), block->numbers.end());
      reading.examples.insert(reading.examples.end(), block->examples.begin(), block->examples.end());
      reading.account += block->account;
      EXPECT_LE(block->text.capacity(), 2 * block->text.size() + 32) << "the block holds memory that it does not count";
    }
  });
  pipeline.graph().run();
  return reading;
}

/// Of a file that arrives in pieces of this size.
std::string decompressed(const std::string& content, size_t piece, const std::string& name = "file") {
  const Side side{.files = {name}};
  Decompressor decompressor(side, 1024);
  std::string text;
  for (size_t start = 0; start <= content.size(); start += piece) {
    decompressor.push({.data = content.substr(start, piece), .ends_file = start + piece > content.size()});
    while (const std::optional<Chunk> chunk = decompressor.pull()) text += chunk->data;
  }
  return text;
}

/// With every optional field that has a length: extra bytes, a name and a comment.
std::string with_long_header(std::string member) {
  member[3] = 4 | 8 | 16;
  return member.insert(10, "\x05\0extraname.txt\0a comment\0"s);
}

class Corpus : public testing::Test, public Sandbox {
 protected:
  /// One side for each list of files' contents.
  Dataset dataset(const std::vector<Words>& sides) {
    Dataset result{.name = "d"};
    for (const Words& contents : sides) {
      Side& side = result.sides.emplace_back(Side{std::string(1, static_cast<char>('a' + result.sides.size()))});
      for (const std::string& content : contents) {
        side.files.push_back(write(side.name + std::to_string(side.files.size()), content));
      }
    }
    return result;
  }

  Words found(const std::string& pattern) {
    Words names;
    for (const Path& file : find_files(anchor_pattern(path(""), pattern)))
      names.push_back(file.lexically_relative(path("")));
    return names;
  }
};

TEST_F(Corpus, FoldersAndGlobsGiveVisibleFilesInNaturalOrder) {
  for (const char* name : {"d/part10", "d/part2", "d/part02", "d/.hidden", "d/sub/part1", "d/__MACOSX/x", "d/[x]"}) {
    write(name, "");
  }
  EXPECT_THAT(found("d"), ElementsAre("d/[x]", "d/part02", "d/part2", "d/part10", "d/sub/part1"));
  EXPECT_THAT(found("d/p*"), ElementsAre("d/part02", "d/part2", "d/part10"));
  EXPECT_THAT(found("d/[x]"), ElementsAre("d/[x]"));
  EXPECT_THAT(found("d/sub/../part{10,2}"), ElementsAre("d/part2", "d/part10"));
}

TEST_F(Corpus, AGlobWorksInAFolderWhoseNameLooksLikeOne) {
  const Path file = write("run [1]/a.txt", "");
  EXPECT_THAT(find_files(anchor_pattern(file.parent_path(), "*.txt")), ElementsAre(file));
}

TEST_F(Corpus, PipesBrokenLinksAndPathsInsideFilesAreRefused) {
  ASSERT_EQ(mkfifo(path("pipe").c_str(), 0600), 0);
  write("shards/a", "");
  std::filesystem::create_symlink("gone", path("shards/b"));
  EXPECT_TRUE(mentions(error_of([&] { found("pipe"); }), {"not a regular file"}));
  EXPECT_TRUE(mentions(error_of([&] { found("shards"); }), {"cannot read", "shards/b"}));
  EXPECT_TRUE(mentions(error_of([&] { found("shards/a/*.en"); }), {"does not read inside archives"}));
}

TEST_F(Corpus, AFileThatChangesSizeBetweenEpochsIsAnError) {
  const Side side = dataset({{"one\n"}}).sides[0];
  const auto grow = [&](const Chunk&) { return !write("a0", "one\ntwo\n").empty(); };
  EXPECT_TRUE(mentions(error_of([&] { read_side(side, {0, 2}, 1024, grow); }), {"a0 changed size"}));
}

TEST(Gzip, ManyMembersAreReadWhereverThePiecesEnd) {
  const std::string first = random_lines(150, 1);
  const std::string second(5000, 'x');
  const std::string file = with_long_header(gzip(first)) + gzip("") + with_long_header(gzip(second)) + gzip("end");
  for (size_t piece = 2; piece < 70; ++piece) ASSERT_EQ(decompressed(file, piece), first + second + "end") << piece;
  EXPECT_EQ(decompressed(file, file.size()), first + second + "end");
}

TEST(Gzip, AFileCutAnywhereIsAnError) {
  const std::string file = with_long_header(gzip(random_lines(60, 1)));
  for (size_t length = 0; length < file.size(); ++length) {
    ASSERT_TRUE(
        mentions(error_of([&] { decompressed(file.substr(0, length), 512, "cut.gz"); }), {"cut.gz is cut short"}))
        << length;
  }
}

TEST(Gzip, AChangedBitGivesTheRightTextOrAnError) {
  const std::string text = random_lines(60, 1);
  const std::string file = gzip(text);
  size_t errors = 0;
  for (size_t bit = 0; bit < 8 * file.size(); ++bit) {
    std::string changed = file;
    changed[bit / 8] = static_cast<char>(changed[bit / 8] ^ (1 << bit % 8));
    const std::string error = error_of([&] { ASSERT_EQ(decompressed(changed, 512, "bad.gz"), text) << bit; });
    errors += error.starts_with("bad.gz is ") ? 1 : 0;
  }
  EXPECT_GT(errors, 7 * file.size());
}

TEST(Gzip, AnythingElseAfterAMemberIsAnError) {
  for (const std::string& garbage : {"x"s, "some text after it\n"s, std::string(600, '\0'), "junk" + gzip("b\n")}) {
    EXPECT_TRUE(mentions(error_of([&] { decompressed(gzip("a\n") + garbage, 512); }), {"is not gzip data"}));
  }
}

TEST(Decompress, OtherKindsOfFileAreRefusedByName) {
  const std::string tar = "name" + std::string(253, '\0') + "ustar\0"s + std::string(300, '\0');
  const std::vector<std::pair<std::string, std::string>> cases{{"\x28\xb5\x2f\xfd....", "zstd"},
                                                               {"\xfd\x37zXZ\0.."s, "xz"},
                                                               {"BZh91AY&SY..", "bzip2"},
                                                               {"\x04\x22\x4d\x18..", "lz4"},
                                                               {"PK\x03\x04..", "zip"},
                                                               {tar, "tar"},
                                                               {gzip(tar), "tar"},
                                                               {"\xff\xfeh\0i\0"s, "UTF-16"},
                                                               {gzip("\xfe\xff\0h"s), "UTF-16"},
                                                               {"n\0o\0 \0m\0a\0r\0k\0s\0\n\0"s, "UTF-16"},
                                                               {gzip(gzip("a")), "twice"}};
  for (const auto& [content, kind] : cases) {
    EXPECT_TRUE(mentions(error_of([&, &file = content] { decompressed(file, 1024); }), {"file is", kind}));
  }
  EXPECT_EQ(decompressed("BZh is text\nPK too\n", 1024, "plain.gz"), "BZh is text\nPK too\n");
}

TEST_F(Corpus, OnlyLfEndsARecord) {
  const Reading reading =
      read_all(dataset({{"\xef\xbb\xbfmark\r\na\rb\nc\u2028d\u0085e\nnul\0\ttab\nno end"s, gzip("\xef\xbb\xbfnext")}}));
  EXPECT_THAT(reading.records, ElementsAre("mark", "a\rb", "c\u2028d\u0085e", "nul\0\ttab"s, "no end", "next"));
}

TEST_F(Corpus, ABadFieldDropsBothSidesAndIsNamedByFileAndLine) {
  Dataset pairs = dataset({{"a\n\xe9t\xe9\nc\n", "d\n \u3000\t\nf\n"}, {"A\nB\nC\n", "\nE\nF\n"}});
  const Reading reading = read_all(pairs);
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
  const Reading pairs = read_all(table);
  EXPECT_THAT(pairs.records, ElementsAre("d|e"));
  EXPECT_EQ(pairs.dropped(Drop::extra_field), 2);
  EXPECT_EQ(pairs.dropped(Drop::missing_field), 1);
  EXPECT_EQ(pairs.dropped(Drop::empty), 1);

  table.columns = {2, 0};
  EXPECT_THAT(read_all(table).records, ElementsAre("c|a", "h|g"));
}

TEST_F(Corpus, EquallyManyShardsMustMatchOneByOne) {
  EXPECT_TRUE(mentions(error_of([&] { read_all(dataset({{"1\n2\n", "3\n"}, {"1\n", "2\n3\n"}})); }),
                       {"b0 ends after 1 line, but", "a0 has more"}));
  EXPECT_THAT(read_all(dataset({{"1\n2\n", "", "3"}, {"1\n", "2\n3\n"}})).records, ElementsAre("1|1", "2|2", "3|3"));
  EXPECT_TRUE(
      mentions(error_of([&] { read_all(dataset({{"1\n", "2\n"}, {"1\n2\n\n"}})); }), {"a1 ends", "b0 has more"}));
}

TEST_F(Corpus, ALineMayReachTheLimitButNotPassIt) {
  const std::string longest(LineCutter::longest_line, 'x');
  EXPECT_EQ(read_all(dataset({{"a\n" + longest}}), {.block_bytes = 1 << 20}).account.kept(), 2);
  EXPECT_TRUE(mentions(error_of([&] { read_all(dataset({{"a\n" + longest + "x\n"}}), {.block_bytes = 1 << 20}); }),
                       {"line 2 of", "a0 is longer than 64 MiB"}));
}

TEST_F(Corpus, PairsStayTogetherAndEveryRecordIsAccountedFor) {
  check_property([&] {
    const Words oddities{"", " ", "\xff", "a\tb", "é\u2028", "\0"s, "same", std::string(1500, 'y')};
    std::vector<Words> sides{Words(1), Words(1)};
    Words expected;
    const int count = pick(1, 120);
    for (int record = 0; record < count; ++record) {
      Words fields;
      for (Words& files : sides) {
        fields.push_back(pick(0, 2) == 0 ? std::to_string(record) : oddities[pick(0, 7)]);
        files.back() += fields.back() + (pick(0, 4) == 0 ? "\r\n" : "\n");
      }
      if (pick(0, 20) == 0) sides[0].emplace_back();
      const bool bad = std::ranges::any_of(
          fields, [](const auto& field) { return field.empty() || field == " " || field == "\xff"; });
      const std::string pair = fields[0] + "|" + fields[1];
      if (!bad && std::ranges::count(expected, pair) == 0) expected.push_back(pair);
    }
    if (pick(0, 1) == 0) sides[1][0] = gzip(sides[1][0]);
    Dataset pairs = dataset(sides);
    pairs.dedup = true;

    const Reading reading =
        read_all(pairs, {.block_bytes = size_t{1024} << pick(0, 3), .threads = pick(1, 3), .epochs = {3, 5}});
    Words twice = expected;
    twice.insert(twice.end(), expected.begin(), expected.end());
    RC_ASSERT(reading.records == twice);
    RC_ASSERT(reading.account.read == static_cast<uint64_t>(2 * count));
    RC_ASSERT(reading.account.kept() == twice.size());
  });
}

}  // namespace
}  // namespace flowtrain::test
