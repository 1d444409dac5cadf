// Parquet and Arrow files give the records that the same rows give as JSONL.

#include <fmt/core.h>

#include <atomic>

#include "gpu/random.h"
#include "tests/support/packing.h"
#include "tests/tools/columnar/tables.h"

namespace flowtrain::test {
namespace {

using testing::ElementsAre;

class Tables : public testing::Test, public Sandbox {
 protected:
  Tables() { write("job.toml", "[data.d]\nshuffle = 'none'\n"); }

  Outcome feed(const Path& files, Words settings = {}) const {
    settings.push_back("data.d.files='" + files.string() + "'");
    return run(with_settings({"feed"}, settings));
  }

  static std::string bytes(const std::string& fixture) { return read_file(table_fixture(fixture)); }
  std::string clean() const { return feed(table_fixture("rows.jsonl")).out; }

  /// Writes a table of several row groups, of which the column `other` is by far the larger, and its JSONL.
  void write_large() const {
    std::string lines;
    const Random random(1, "table");
    for (uint64_t row = 0; row < 20000; ++row) {
      lines += fmt::format(R"({{"text":"{}","other":")", row % 97 == 0 ? "" : fmt::format("row {}", row));
      for (uint64_t word = 0; word < 64; ++word) lines += fmt::format("{:016x}", random.bits(row * 64 + word));
      lines += "\"}\n";
    }
    write("large.jsonl", lines);
    write_table(path("large.parquet"), lines);
  }
};

void expect_same_rows(const ReadRows& found, const ReadRows& expected) {
  EXPECT_EQ(found.records, expected.records);
  EXPECT_EQ(found.numbers, expected.numbers);
  EXPECT_EQ(found.account.read, expected.account.read);
  EXPECT_EQ(list_drops(found.account), list_drops(expected.account));
  EXPECT_EQ(found.account.digest, expected.account.digest);
  EXPECT_NEAR(found.account.share, 1, 1e-6);
}

TEST_F(Tables, EachToolsFilesGiveTheRecordsNumbersDropsAndDigestOfTheJsonl) {
  std::vector<std::vector<Path>> saved{
      {table_fixture("saved/data-00000-of-00002.arrow"), table_fixture("saved/data-00001-of-00002.arrow")},
      {table_fixture("pandas.feather")}};
  for (const std::string name : {"none", "snappy", "gzip", "brotli", "lz4", "zstd", "pandas"})
    saved.push_back({table_fixture(name + ".parquet")});
  using Change = std::function<void(Dataset&)>;
  const Change as_it_is = [](Dataset&) {};
  const std::vector<std::pair<Words, Change>> cases{
      {{"text"}, as_it_is},
      {{"text", "kind"}, [](Dataset& set) { set.keep_empty = true; }},
      {{"pair.en", "pair.fr", "text"}, [](Dataset& set) { set.references = 1; }},
      {{"messages.1.content", "text"}, as_it_is},
      {{"{id} {kind}: {pair.en} {score}", "text"}, as_it_is},
      {{"system", "messages"}, as_it_is},
      {{"messages"},
       [](Dataset& set) { set.accepts_chat = [](std::string_view chat) { return chat.find("say 3") == chat.npos; }; }},
      {{"text"}, [](Dataset& set) { set.all_ride = true; }},
      {{"messages"}, [](Dataset& set) { set.all_ride = true; }},
      {{"text"}, [](Dataset& set) { set.riders = {"pair.fr", "absent"}; }},
  };
  for (const auto& [keys, change] : cases) {
    Dataset lines = dataset_of({table_fixture("rows.jsonl")}, keys);
    change(lines);
    const ReadRows expected = read_rows(lines);
    ASSERT_GE(expected.records.size(), 5);
    for (const std::vector<Path>& files : saved) {
      SCOPED_TRACE(files[0].string() + " " + keys[0]);
      Dataset table = dataset_of(files, keys);
      change(table);
      expect_same_rows(read_rows(table), expected);
    }
  }
}

TEST_F(Tables, AColumnOfAnyTypeRidesAsJson) {
  for (const char* name : {"types.parquet", "types.arrow"}) {
    Dataset dataset = dataset_of({table_fixture(name)}, {"text"});
    dataset.all_ride = true;
    const Words records = read_rows(dataset).records;
    ASSERT_EQ(records.size(), 2);
    EXPECT_EQ(records[0],
              R"(a+{"flag":true,"small":-8,"large":18446744073709551615,"half":1.5,"single":0.65,"whole":3.0,)"
              R"("nan":null,"price":12.50,"day":"2024-02-29","instant":"2024-02-29T12:30:05.000Z",)"
              R"("time":"12:30:05.000","span":90,"bytes":"/wBh","view":"longer than twelve bytes","numbers":[1,null],)"
              R"("names":{"en":"oak","a.b":null},"a.b":"dotted","json":{"deep":[1,2.50]},"nothing":null})");
    const Json nulls = Json::parse(records[1].substr(2));
    EXPECT_EQ(std::count(nulls.begin(), nulls.end(), nullptr), 19);
    EXPECT_THAT(read_rows(dataset_of({table_fixture(name)}, {"names.en", "a.b", "{json.deep.0} {day}"})).records,
                ElementsAre("oak|dotted|1 2024-02-29"));
  }
}

TEST_F(Tables, ABadRowIsCountedAndNamedByItsFileAndRow) {
  Dataset dataset = dataset_of({table_fixture("none.parquet"), table_fixture("binary.parquet")}, {"text"});
  dataset.keeps_rejects = true;
  const ReadRows rows = read_rows(dataset);
  EXPECT_THAT(rows.rejects, ElementsAre("none.parquet:3 missing_field", "none.parquet:6 empty", "none.parquet:8 empty",
                                        "binary.parquet:2 bad_utf8", "binary.parquet:3 bad_utf8"));
  EXPECT_EQ(rows.records.back(), "fine");
  EXPECT_EQ(rows.numbers.back(), 15);
  EXPECT_TRUE(fails_with(feed(table_fixture("zstd.parquet"), {"data.d.on_bad_record=fail"}), 1,
                         {"zstd.parquet:3 has a null", "missing_field"}));
}

TEST_F(Tables, NeitherBlocksNorThreadsChangeTheRecordsOfManyRowGroups) {
  write_large();
  for (const Words& keys : {Words{"other", "text"}, Words{"{text}", "other"}}) {
    const ReadRows expected = read_rows(dataset_of({path("large.jsonl")}, keys), 1 << 20);
    for (const auto& [block, threads] : {std::pair(8 << 10, 1), {1 << 20, 4}}) {
      const ReadRows found = read_rows(dataset_of({path("large.parquet")}, keys), block, threads);
      EXPECT_TRUE(found.records == expected.records);
      EXPECT_EQ(found.account.digest, expected.account.digest);
    }
  }
}

/// This machine's files, with a count of what is read of them.
class CountingSource final : public Source {
 public:
  Status stat(const std::string& path) const override { return local_files().stat(path); }
  Words list(const std::string& folder) const override { return local_files().list(folder); }
  Words glob(const std::string& pattern, bool dots) const override { return local_files().glob(pattern, dots); }
  std::unique_ptr<StreamedFile> open_stream(const std::string& /*path*/) const override { return nullptr; }
  std::unique_ptr<StoredFile> open(const std::string& path) const override {
    return std::make_unique<Counted>(*this, local_files().open(path));
  }

  mutable std::atomic<uint64_t> reads = 0;
  mutable std::atomic<uint64_t> bytes = 0;
  uint64_t fails_after = UINT64_MAX;

 private:
  struct Counted final : StoredFile {
    Counted(const CountingSource& owner, std::unique_ptr<StoredFile> opened) : source(owner), file(std::move(opened)) {}
    uint64_t size() const override { return file->size(); }
    size_t read_at(uint64_t offset, std::span<char> out) const override {
      if (++source.reads > source.fails_after) throw std::runtime_error("the disk is gone");
      source.bytes += out.size();
      return file->read_at(offset, out);
    }

    const CountingSource& source;
    std::unique_ptr<StoredFile> file;
  };
};

TEST_F(Tables, OnlyTheColumnsUsedAreReadAndInFewReads) {
  write_large();
  const uint64_t size = std::filesystem::file_size(path("large.parquet"));
  for (const std::string key : {"text", "other"}) {
    CountingSource source;
    Dataset dataset = dataset_of({path("large.parquet")}, {key});
    dataset.sides[0].files[0].source = &source;
    read_rows(dataset, 1 << 20);
    // A pass reads the first bytes, the footer, and each of three row groups.
    EXPECT_LE(source.reads, 2 * 5);
    EXPECT_LT(source.bytes / 2, key == "text" ? size / 20 : size + size / 20);

    source.fails_after = source.reads + 3;
    const std::string error = error_of([&] { read_rows(dataset); });
    EXPECT_THAT(error, testing::AllOf(testing::HasSubstr("the disk is gone"), Not(testing::HasSubstr("damaged"))));
  }
}

TEST_F(Tables, AMissingOrUnfitColumnListsThoseThatExist) {
  for (const char* name : {"zstd.parquet", "pandas.feather"}) {
    const auto with = [&](const std::string& field) {
      return feed(table_fixture(name), {"data.d.fields=['" + field + "']"});
    };
    EXPECT_TRUE(fails_with(with("txet"), 2, {name, "no column \"txet\"", "id (int64)", "pair.fr", "messages (list)"}));
    EXPECT_TRUE(fails_with(with("{text} {pair.de}"), 2, {"no column \"pair.de\"", "pair.en"}));
    EXPECT_TRUE(fails_with(with("id"), 2, {"int64, which is no text", "\"{id}\""}));
    EXPECT_TRUE(fails_with(with("pair"), 2, {"struct, which is no text", "pair.en"}));
  }
}

TEST_F(Tables, ACutFileIsAnErrorWhereverItEnds) {
  for (const char* name : {"zstd.parquet", "pandas.feather", "saved/data-00000-of-00002.arrow"}) {
    const std::string whole = bytes(name);
    // Eight bytes from its end, a stream lacks only its last mark.
    for (const size_t length : {size_t{0}, size_t{7}, whole.size() / 2, whole.size() - 8, whole.size() - 1})
      EXPECT_TRUE(fails_with(feed(write("cut.arrow", whole.substr(0, length))), 1, {"cut.arrow is "})) << length;
  }
  EXPECT_TRUE(fails_with(feed(write("cut.parquet", bytes("zstd.parquet").substr(0, 900))), 1, {"after 900 bytes"}));
  const std::string stream = bytes("saved/data-00000-of-00002.arrow");
  EXPECT_TRUE(fails_with(feed(write("twice.arrow", stream + stream)), 1, {"twice.arrow", "the file goes on"}));
}

TEST_F(Tables, DamageIsNamedByItsPlaceUnlessItsColumnIsNotRead) {
  std::string content = bytes("none.parquet");
  content[content.find("tree 7")] = 'T';
  write("bad.parquet", content);
  EXPECT_TRUE(fails_with(feed("bad.parquet", {"data.d.fields=['pair.en']"}), 1, {"bad.parquet", "row group 2 of 3"}));
  EXPECT_EQ(feed("bad.parquet").out, clean());

  content.replace(content.size() - 8, 4, "\xff\xff\xff\x7f");
  EXPECT_TRUE(fails_with(feed(write("bad.parquet", content)), 1, {"bad.parquet is damaged in its footer"}));
  content = bytes("types.arrow");
  content[content.find("dotted")] = '\xff';
  EXPECT_TRUE(fails_with(feed(write("bad.arrow", content), {"data.d.fields=['a.b']"}), 1, {"record batch 1"}));
}

TEST_F(Tables, AFileThatIsNoTableSaysWhatItIs) {
  EXPECT_TRUE(fails_with(feed(write("a.parquet", "version https://git-lfs.example/spec/v1\n")), 1, {"Git LFS"}));
  EXPECT_TRUE(fails_with(feed(write("a.parquet", "one\ntwo\n")), 1, {"a.parquet is not a Parquet or an Arrow file"}));
}

TEST_F(Tables, OneThatIsCompressedInAnArchiveOrInAStreamIsReadToo) {
  const std::string table = bytes("snappy.parquet");
  EXPECT_EQ(feed(write("a.parquet.gz", packed("gz", table))).out, clean());
  write("a.zip", zip({{"data/2.parquet", table}, {"README.md", "About.\n"}, {"data/1.parquet", table}}));
  EXPECT_EQ(feed("a.zip/data").out, clean() + clean());
  EXPECT_EQ(feed("a.zip", {"data.d.format=parquet"}).out, clean() + clean());
  write("a.parquet", table);
  EXPECT_EQ(shell("cat a.parquet | $FLOWTRAIN feed --set data.d.files=- --set data.d.format=parquet").out, clean());
  EXPECT_EQ(feed(table_fixture("saved"), {"data.d.format=arrow"}).out, clean());
}

TEST_F(Tables, APageMustFitInTheBudget) {
  EXPECT_EQ(lines_of(feed(table_fixture("page.parquet"), {"resources.memory=256 MiB"}).out).size(), 1000);
  EXPECT_TRUE(fails_with(feed(table_fixture("page.parquet"), {"resources.memory=32 MiB"}), 1,
                         {"a page of", "page.parquet does not fit in resources.memory", "fewer rows"}));
}

TEST_F(Tables, AHugeRowPassesAndOnePastTheLimitIsRefused) {
  const std::string huge(5 << 20, 'a');
  write_table(path("a.parquet"), fmt::format("{{\"text\":\"{0}\"}}\n{{\"text\":\"b\"}}\n{{\"text\":\"{0}\"}}\n", huge));
  EXPECT_TRUE(feed("a.parquet", {"resources.memory=128 MiB"}).out == huge + "\nb\n" + huge + "\n");
  write_table(path("a.parquet"), R"({"text":")" + std::string(65 << 20, 'a') + "\"}\n");
  EXPECT_TRUE(fails_with(feed("a.parquet", {"resources.memory=1 GiB"}), 1, {"row group 1", "longer than 64 MiB"}));
}

TEST_F(Tables, WithoutThePluginTheMessageSaysHowToGetIt) {
  write("job.toml", "[data.d]\nfiles = '" + table_fixture("zstd.parquet").string() + "'\n");
  EXPECT_TRUE(fails_with(shell("mkdir bin && cp $FLOWTRAIN bin/ && bin/flowtrain feed"), 2,
                         {"data.d: reading Parquet takes the Arrow plugin", "tools/build"}));
}

}  // namespace
}  // namespace flowtrain::test
