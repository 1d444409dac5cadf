#include <fstream>

#include "nodes/common/io/gzip.h"
#include "tests/nodes/corpus/corpus_fixture.h"
#include "tests/support/properties.h"

namespace flowtrain::test {
namespace {

using namespace std::string_literals;
using testing::ElementsAre;
using testing::ElementsAreArray;

/// With every optional field that has a length: extra bytes, a name and a comment.
std::string with_long_header(std::string member) {
  member[3] = 4 | 8 | 16;
  return member.insert(10, "\x05\0extraname.txt\0a comment\0"s);
}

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
  EXPECT_EQ(read_all(gone, {.passes = std::make_shared<PassGate>(Epochs{0, 0})}).account.read, 0);

  const auto passes = std::make_shared<PassGate>();
  passes->ask();
  const auto ask_again = [&](const Gathered& so_far) {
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
      ASSERT_EQ(Unpacked::of(file, piece), parts[0] + parts[1] + parts[2]) << format << " in pieces of " << piece;
    }
  }
}

TEST(Compressions, AnythingElseAfterAMemberIsAnErrorWithItsOffset) {
  for (const std::string& format : compression_suffixes) {
    const std::string member = packed(format, "a\n");
    for (const std::string& garbage : {"x"s, "some text after it\n"s, "\0\0\0x"s, "junk" + member}) {
      EXPECT_TRUE(mentions(error_of([&] { Unpacked::of(member + garbage); }),
                           {"file is corrupt: what follows byte " + std::to_string(member.size())}));
    }
  }
}

TEST(Compressions, ZerosMayPadTheEndWhereTheFormatsOwnToolAllowsIt) {
  for (const std::string& format : compression_suffixes) {
    const std::string member = packed(format, "a\n");
    if (format == "gz" || format == "bz2") {
      for (const size_t zeros : {1, 3, 600, 70000}) {
        EXPECT_EQ(Unpacked::of(member + std::string(zeros, '\0'), 512), "a\n");
        EXPECT_TRUE(mentions(error_of([&] { Unpacked::of(member + std::string(zeros, '\0') + "x"); }), {"is corrupt"}));
      }
    } else {
      EXPECT_TRUE(mentions(error_of([&] { Unpacked::of(member + "\0\0\0"s); }), {"is corrupt"})) << format;
    }
  }
}

class EachFormat : public Corpus, public testing::WithParamInterface<std::string> {
 protected:
  /// The error, or "" after checking the text.
  std::string outcome(const std::string& file) {
    return error_of([&] { EXPECT_EQ(Unpacked::of_file(write("bad." + GetParam(), file)), text); });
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
    const auto count = [&](const Gathered&) { return ++blocks > 0; };
    const Gathered reading = read_all(named({pattern}), {.block_bytes = 1 << 16, .threads = 3, .go_on = count});
    EXPECT_THAT(reading.records, ElementsAreArray(expected));
    EXPECT_THAT(reading.examples, ElementsAre(path(pattern).string() + "/1234:1 (empty)"));
    EXPECT_LT(blocks, 100);
  }
}

TEST_F(Corpus, TheSharesOfBlocksFollowTheirRecords) {
  for (const char* format : {"txt", "gz", "zip", "tar.zst"}) {
    write("file", packed(format, random_lines(40000, 1)));
    const auto check = [&](const Gathered& so_far) {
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
    const auto error = [&file = content](size_t piece) { return error_of([&] { Unpacked::of(file, piece); }); };
    EXPECT_TRUE(mentions(error(4096), {"file is", kind}));
    EXPECT_EQ(error(7), error(4096));
  }
}

TEST(Encodings, AFewBadLinesOrNulsLeaveAFileText) {
  const std::string ascii = repeated("a line of plain words\n", 300);
  for (const std::string& text : {"BZh9 is text\nPK too\n"s, repeated(ascii + "caf\xe9\n", 30),
                                  repeated("caf\u00e9\ncaf\xe9\n", 600), repeated("a\0b\n"s + "words\n", 100)}) {
    EXPECT_EQ(Unpacked::of(text, 4096, "plain.gz"), text);
  }
}

TEST_F(Corpus, Utf16WithAMarkIsRead) {
  const std::u16string text = u"\u00e9\u0a0a\U0001f600\r\nlone " + std::u16string(1, 0xd800) + u"\nend";
  for (const bool big_endian : {false, true}) {
    const std::string file = utf16(text, big_endian);
    const Gathered reading = read_all(dataset({{file, packed("bz2.zip", file)}}));
    EXPECT_THAT(reading.records, ElementsAre("\u00e9\u0a0a\U0001f600", "end", "\u00e9\u0a0a\U0001f600", "end"));
    EXPECT_EQ(reading.dropped(Drop::bad_utf8), 2);
    std::u16string faces;
    while (faces.size() < 3000) faces += u"x\U0001f600";
    EXPECT_EQ(Unpacked::of(utf16(faces, big_endian), 3), repeated("x\U0001f600", 1000) + "\n");
  }
}

}  // namespace
}  // namespace flowtrain::test
