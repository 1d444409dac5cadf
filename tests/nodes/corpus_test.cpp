#include <sys/stat.h>

#include <fstream>
#include <thread>

#include "nodes/corpus/files.h"
#include "nodes/corpus/files/chunker.h"
#include "nodes/corpus/files/survey.h"
#include "nodes/corpus/files/unpack.h"
#include "nodes/corpus/gzip.h"
#include "nodes/job/file_wiring.h"
#include "tests/support/corpora.h"
#include "tests/support/packing.h"
#include "tests/support/properties.h"

namespace flowtrain::test {
namespace {

using namespace std::string_literals;
using testing::ElementsAre;
using testing::ElementsAreArray;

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
  uint64_t memory = 1 << 30;
  std::shared_ptr<Passes> passes = std::make_shared<Passes>(Epochs{});
  std::function<bool(const Reading&)> go_on = [](const Reading&) { return true; };  ///< Called after each block.
};

Reading read_all(const Dataset& dataset, const Conditions& setup = {}) {
  const Job job{.threads = setup.threads, .memory = setup.memory, .nodes = {{"decompress", {}}, {"parse", {}}}};
  Pipeline pipeline(job, setup.block_bytes);
  Reading reading;
  const Workspace workspace = temporary_workspace(job);
  const auto records = wire_files(pipeline, workspace, dataset, setup.passes);
  graph::sink(pipeline.graph(), {"collect"}, records, [&](const graph::Inlet<RecordBlock>& blocks) {
    while (const std::optional<RecordBlock> block = blocks.next()) {
      for (size_t record = 0; record < block->size(); ++record) {
        std::ranges::replace(reading.records.emplace_back((*block)[record]), field_separator, '|');
      }
      reading.numbers.insert(reading.numbers.end(), block->numbers.begin(), block->numbers.end());
      reading.examples.insert(reading.examples.end(), block->examples.begin(), block->examples.end());
      reading.account += block->account;
      EXPECT_LE(block->text.capacity(), 2 * block->text.size() + 32) << "the block holds memory that it does not count";
      if (!setup.go_on(reading)) return;
    }
  });
  pipeline.graph().run();
  return reading;
}

/// Reads files as a decompress worker does, with no graph.
class Texts final : Unpacker, ByteSource {
 public:
  static std::string of_file(const Path& path) {
    Texts texts;
    texts.unpack_file(path, "");
    return texts.text_;
  }

  /// Of a file that arrives in pieces of this size.
  static std::string of(const std::string& content, size_t piece = 4096, const std::string& name = "file") {
    Texts texts;
    texts.unread_ = content;
    texts.piece_ = piece;
    Layers layers(texts, name, 0, texts);
    texts.unpack_stream(layers, "");
    return texts.text_;
  }

 private:
  Texts() : Unpacker(recollection_, scratch_) {}

  size_t read(std::span<char> out) override {
    const size_t count = unread_.copy(out.data(), std::min(out.size(), piece_));
    unread_.remove_prefix(count);
    return count;
  }
  void text(Layers& layers, bool /*in_archive*/) override {
    const BytesPool pool(1024);
    Chunker chunker(pool, [&](const Chunk& chunk) { text_ += chunk.text; });
    chunker.add(layers);
    chunker.finish();
  }
  void empty_archive(const std::string& name) override { throw std::runtime_error(name + " is empty"); }
  void listed(const std::string& /*archive*/, const Listing& /*listing*/) override {}
  void advanced(double /*share*/) override {}
  void hold(uint64_t /*bytes*/, const std::string& /*name*/) override {}
  void release(uint64_t /*bytes*/) noexcept override {}
  void worked(size_t /*bytes*/) override {}

  Recollection recollection_;
  Path scratch_ = std::filesystem::temp_directory_path();
  std::string_view unread_;
  size_t piece_ = 0;
  std::string text_;
};

std::string repeated(const std::string& text, int times) {
  std::string result;
  while (times-- > 0) result += text;
  return result;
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
        side.files.emplace_back(write(side.name + std::to_string(side.files.size()), content));
      }
    }
    return result;
  }

  /// One side for each pattern, found as a job does.
  Dataset named(const Words& patterns) {
    Dataset result{.name = "d"};
    for (const std::string& pattern : patterns) {
      Side side{std::to_string(result.sides.size()), find_inputs(anchor_pattern(path(""), pattern)).inputs};
      FileSurvey().look_into(side.files);
      result.sides.push_back(std::move(side));
    }
    return result;
  }

  Words records(const std::string& pattern) { return read_all(named({pattern})).records; }

  std::string refusal(const std::vector<Words>& sides, const Conditions& setup = {}) {
    return error_of([&] { read_all(dataset(sides), setup); });
  }

  Path fifo(const std::string& name) {
    EXPECT_EQ(mkfifo(path(name).c_str(), 0600), 0);
    return path(name);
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

TEST_F(Corpus, ABrokenLinkAStrayFifoAndAPathInsideTextAreRefused) {
  write("shards/a", "text\n");
  std::filesystem::create_symlink("gone", path("shards/b"));
  write("others/a", "");
  fifo("others/pipe");
  EXPECT_TRUE(mentions(error_of([&] { records("others"); }), {"pipe is not a regular file"}));
  EXPECT_TRUE(mentions(error_of([&] { records("shards"); }), {"cannot read", "shards/b"}));
  EXPECT_TRUE(mentions(error_of([&] { records("shards/a/*.en"); }), {"shards/a is not a tar or zip archive"}));
}

TEST_F(Corpus, NothingIsOpenedUntilAPassIsAskedForAndEachComesOutWhole) {
  const Dataset gone{.name = "d", .sides = {{.files = {path("gone")}}}};
  EXPECT_EQ(read_all(gone, {.passes = std::make_shared<Passes>(Epochs{0, 0})}).account.read, 0);

  const auto passes = std::make_shared<Passes>();
  passes->ask();
  const auto ask_again = [&](const Reading& so_far) {
    if (so_far.account.share > 0.999 && so_far.account.whole && so_far.records.size() == 2) passes->ask();
    return so_far.records.size() < 4;
  };
  EXPECT_THAT(read_all(dataset({{"a\n", gzip("b")}}), {.passes = passes, .go_on = ask_again}).records,
              ElementsAre("a", "b", "a", "b"));
}

TEST_F(Corpus, AFileThatChangesSizeBetweenPassesIsAnError) {
  const Dataset growing = dataset({{"one\n"}});
  read_all(growing);
  write("a0", "one\ntwo\n");
  EXPECT_TRUE(mentions(error_of([&] { read_all(growing); }), {"a0 changed size"}));
}

TEST(Compressions, ManyMembersAreReadWhereverThePiecesEnd) {
  const Words parts{random_lines(60, 1), std::string(5000, 'x'), "end\n"};
  const std::string skippable = "\x5e\x2a\x4d\x18\x03\0\0\0abc"s;
  for (const std::string& format : compression_suffixes) {
    const std::string between = format == "zst" || format == "lz4" ? skippable
                                : format == "xz"                   ? std::string(8, '\0')
                                : format == "gz"                   ? with_long_header(gzip(""))
                                                                   : packed(format, "");
    std::string file = format == "zst" ? skippable : "";
    for (const std::string& part : parts) file += packed(format, part) + between;
    for (const size_t piece : {1, 2, 3, 5, 7, 11, 19, 64, 4096}) {
      ASSERT_EQ(Texts::of(file, piece), parts[0] + parts[1] + parts[2]) << format << " in pieces of " << piece;
    }
  }
}

TEST(Compressions, AnythingElseAfterAMemberIsAnErrorWithItsOffset) {
  for (const std::string& format : compression_suffixes) {
    const std::string member = packed(format, "a\n");
    for (const std::string& garbage : {"x"s, "some text after it\n"s, "\0\0\0"s, "junk" + member}) {
      EXPECT_TRUE(mentions(error_of([&] { Texts::of(member + garbage); }),
                           {"file is corrupt: what follows byte " + std::to_string(member.size())}));
    }
  }
  EXPECT_TRUE(mentions(error_of([] { Texts::of(gzip("a\n") + std::string(600, '\0')); }), {"is not gzip data"}));
}

class EachFormat : public Corpus, public testing::WithParamInterface<std::string> {
 protected:
  /// The error, or "" after checking the text.
  std::string outcome(const std::string& file) {
    return error_of([&] { EXPECT_EQ(Texts::of_file(write("bad." + GetParam(), file)), text); });
  }

  const std::string text = random_lines(12, 1);
};

INSTANTIATE_TEST_SUITE_P(, EachFormat, testing::Values("gz", "zst", "xz", "bz2", "lz4", "zip", "tar.gz", "tar.zst"));

TEST_P(EachFormat, AFileCutAnywhereIsAnError) {
  const std::string file = packed(GetParam(), text);
  for (size_t length = 0; length < file.size(); ++length) {
    ASSERT_TRUE(mentions(outcome(file.substr(0, length)), {"bad." + GetParam() + " is cut short", "byte"})) << length;
  }
}

TEST_P(EachFormat, AChangedBitPastTheSignatureGivesTheRightTextOrAnError) {
  const std::string file = packed(GetParam(), text);
  const size_t signature = GetParam() == "xz" ? 6 : GetParam().ends_with("gz") ? 2 : 4;
  size_t errors = 0;
  for (size_t bit = 8 * signature; bit < 8 * file.size() && !HasFailure(); ++bit) {
    SCOPED_TRACE(bit);
    std::string changed = file;
    changed[bit / 8] = static_cast<char>(changed[bit / 8] ^ (1 << bit % 8));
    errors += mentions(outcome(changed), {"bad." + GetParam()}) ? 1 : 0;
  }
  EXPECT_GT(errors, 4 * file.size());
}

TEST_F(Corpus, ATarThatIsCutOrFollowedByGarbageIsAnError) {
  const std::string file = tar({{"a", "one\n"}, {"b", "two\n"}});
  for (const size_t length : {300, 512, 514, 1000, 1024, 1500, 2048, 2100}) {
    for (const std::string& cut : {file.substr(0, length), gzip(file.substr(0, length))}) {
      EXPECT_TRUE(mentions(refusal({{cut}}), {"a0 is cut short or corrupt", "byte"})) << length;
    }
  }
  EXPECT_TRUE(mentions(refusal({{file + "junk"}}), {"a0 is cut short or corrupt"}));
  EXPECT_TRUE(mentions(refusal({{file + std::string(512, 'j') + file}}), {"a0 is cut short or corrupt"}));
  EXPECT_TRUE(mentions(refusal({{tar({{"in.gz", gzip("a\n") + "x"}})}}), {"a0/in.gz is corrupt"}));
  EXPECT_THAT(read_all(dataset({{file + tar({{"ab", "between\n"}})}})).records, ElementsAre("one", "between", "two"));
}

TEST_F(Corpus, APathGoesOnInsideArchives) {
  const Members members{{"./c/part10.en", "ten\n"},        {"c/part2.en", packed("xz", "two\n")},
                        {"c/._part2.en", "\0\5\26\7"s},    {"__MACOSX/c/part2.en", "companion\n"},
                        {"c/.DS_Store", "finder\n"},       {"c/part2.fr", "deux\n"},
                        {"c.\u00e9 [1]", "odd name\n"},    {"in.tgz", gzip(tar({{"y.fr", "y\n"}, {"x.en", "x\n"}}))},
                        {"in.zip", zip({{"z.en", "z\n"}})}};
  for (const std::string& archive : {tar(members), packed("zst", tar(members)), zip(members), zip(members, "zip64"),
                                     gzip(zip(members, "compression=store"))}) {
    write("corpus", archive);
    EXPECT_THAT(records("corpus"), ElementsAre("two", "deux", "ten", "odd name", "x", "y", "z"));
    EXPECT_THAT(records("corpus/c"), ElementsAre("two", "deux", "ten"));
    EXPECT_THAT(records("corpus/*/*.en"), ElementsAre("two", "ten", "x", "z"));
    EXPECT_THAT(records("corp*/c/part{10,2}.en"), ElementsAre("two", "ten"));
    EXPECT_THAT(records("corpus/c.\u00e9 [1]"), ElementsAre("odd name"));
    EXPECT_THAT(records("corpus/in.tgz/y.fr"), ElementsAre("y"));
    EXPECT_THAT(records("corpus/c/.DS_Store"), ElementsAre("finder"));
    EXPECT_TRUE(mentions(error_of([&] { records("corpus/*.de"); }), {"corpus/*.de", "holds c/part10.en, c/part2.en"}));
    EXPECT_TRUE(mentions(error_of([&] { records("corpus/in.zip/*.de"); }), {"corpus/in.zip holds z.en"}));
  }
}

TEST_F(Corpus, MembersComeInNaturalOrderHoweverTheyAreStored) {
  check_property([&] {
    Members members;
    Words expected;
    for (int member = 0, count = pick(1, 12); member < count; ++member) {
      // A large one is read again, where a small one waits.
      const std::string text =
          pick(0, 5) == 0 ? "" : std::to_string(member) + std::string(pick(0, 1) * size_t{30000}, 'x');
      members.insert(members.begin() + pick(0, member), {"part" + std::to_string(member), text});
      if (!text.empty()) expected.push_back(text);
    }
    const Words forms{zip(members), tar(members), gzip(tar(members)), zip({{"inner", tar(members)}})};
    write("corpus", forms[pick(0, 3)]);
    const Dataset archive = named({"corpus"});
    RC_ASSERT(read_all(archive).records == expected);
    RC_ASSERT(read_all(archive).records == expected);
  });
}

TEST_F(Corpus, NestingMayReachTheLimitButNotPassIt) {
  const std::string deepest = packed("gz.zip.xz.tar.gz.zip.tar.zst", "deep\n");
  EXPECT_THAT(read_all(dataset({{deepest}})).records, ElementsAre("deep"));
  EXPECT_TRUE(mentions(refusal({{gzip(deepest)}}), {"a0/text/text/text/text lies under more than 8 layers"}));
}

TEST_F(Corpus, ManySmallShardsShareBlocksAndKeepTheirNames) {
  Members members;
  Words expected;
  for (int shard = 0; shard < 2000; ++shard) {
    const std::string line = shard == 1234 ? "" : expected.emplace_back(std::to_string(shard));
    const auto& [name, content] = members.emplace_back("d/" + std::to_string(shard), gzip(line + "\n"));
    write(name, content);
  }
  write("all", gzip(tar({members.rbegin(), members.rend()})));
  for (const std::string pattern : {"d", "all/d"}) {
    int blocks = 0;
    const auto count = [&](const Reading&) { return ++blocks > 0; };
    const Reading reading = read_all(named({pattern}), {.block_bytes = 1 << 16, .threads = 3, .go_on = count});
    EXPECT_THAT(reading.records, ElementsAreArray(expected));
    EXPECT_THAT(reading.examples, ElementsAre(path(pattern).string() + "/1234:1 (empty)"));
    EXPECT_LT(blocks, 100);
  }
}

TEST_F(Corpus, TheSharesOfBlocksFollowTheirRecords) {
  for (const char* format : {"txt", "gz", "zip", "tar.zst"}) {
    write("file", packed(format, random_lines(40000, 1)));
    const auto check = [&](const Reading& so_far) {
      EXPECT_NEAR(so_far.account.share, so_far.account.read / 40000.0, 0.1) << format;
      return true;
    };
    EXPECT_NEAR(read_all(named({"file"}), {.block_bytes = 1 << 15, .go_on = check}).account.share, 1, 1e-6);
  }
}

TEST_F(Corpus, AWindowPastTheBudgetIsAnErrorWhereverItsFrameIs) {
  const std::string file = packed("zst", "a\n") + zstd_with_window("b\n", 28);
  EXPECT_THAT(read_all(dataset({{file}})).records, ElementsAre("a", "b"));
  EXPECT_TRUE(mentions(refusal({{file}}, {.memory = 64 << 20}), {"a0 (256 MiB)", "resources.memory"}));
}

TEST(Encodings, AFileThatIsNotUtf8TextIsNamedAsSuch) {
  std::string noise;
  for (uint32_t state = 1; noise.size() < 3000;)
    noise += static_cast<char>((state = state * 1664525 + 1013904223) >> 24);
  const std::string ascii = repeated("a line of plain words\n", 30);
  const Members cases{{"7z\xbc\xaf\x27\x1c..", "7z"},
                      {gzip("PAR1\x15.."), "Parquet"},
                      {noise, "binary"},
                      {ascii + repeated(noise, 3), "binary"},
                      {std::string(2000, '\0'), "binary"},
                      {"n\0o\0 \0m\0a\0r\0k\0s\0\n\0"s, "UTF-16LE text with no byte-order mark"},
                      {utf16(u"cut", false) + "x", "cut short"},
                      {"caf\xe9\nth\xe9\nna\xefve\n", "another encoding"},
                      {repeated(ascii + "it\x92s\n", 25), "another encoding"},
                      {repeated("\xc4\xe3\xba\xc3\xca\xc0\xbd\xe7\n", 3000), "another encoding"}};
  for (const auto& [content, kind] : cases) {
    const auto error = [&file = content](size_t piece) { return error_of([&] { Texts::of(file, piece); }); };
    EXPECT_TRUE(mentions(error(4096), {"file is", kind}));
    EXPECT_EQ(error(7), error(4096));
  }
}

TEST(Encodings, AFewBadLinesOrNulsLeaveAFileText) {
  const std::string ascii = repeated("a line of plain words\n", 300);
  for (const std::string& text : {"BZh9 is text\nPK too\n"s, repeated(ascii + "caf\xe9\n", 30),
                                  repeated("caf\u00e9\ncaf\xe9\n", 600), repeated("a\0b\n"s + "words\n", 100)}) {
    EXPECT_EQ(Texts::of(text, 4096, "plain.gz"), text);
  }
}

TEST_F(Corpus, Utf16WithAMarkIsRead) {
  const std::u16string text = u"\u00e9\u0a0a\U0001f600\r\nlone " + std::u16string(1, 0xd800) + u"\nend";
  for (const bool big_endian : {false, true}) {
    const std::string file = utf16(text, big_endian);
    const Reading reading = read_all(dataset({{file, packed("bz2.zip", file)}}));
    EXPECT_THAT(reading.records, ElementsAre("\u00e9\u0a0a\U0001f600", "end", "\u00e9\u0a0a\U0001f600", "end"));
    EXPECT_EQ(reading.dropped(Drop::bad_utf8), 2);
    std::u16string faces;
    while (faces.size() < 3000) faces += u"x\U0001f600";
    EXPECT_EQ(Texts::of(utf16(faces, big_endian), 3), repeated("x\U0001f600", 1000) + "\n");
  }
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
  const Reading reading = read_all(lines);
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
  const auto never_slips = [](const Reading& so_far) { return so_far.records.size() < 2; };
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
    const auto answer = [&](const Reading& so_far) {
      if (so_far.records.size() == 1) writer << packed(format, "o\n") << std::flush;
      return so_far.records.size() < 2;
    };
    const Reading reading = read_all(named({format}), {.block_bytes = 1 << 20, .threads = 1, .go_on = answer});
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
  const Reading reading = read_all(named({"short", "long"}), {.block_bytes = 1 << 16, .threads = 1});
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

    const Reading reading = read_all(dataset(sides), {.block_bytes = size_t{1024} << pick(0, 3),
                                                      .threads = pick(1, 3),
                                                      .passes = std::make_shared<Passes>(Epochs{3, 5})});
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
