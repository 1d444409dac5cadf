// Folders of tables are read as `datasets`, the Hugging Face Hub and Spark leave them.

#include "tests/support/packing.h"
#include "tests/tools/columnar/tables.h"

namespace flowtrain::test {
namespace {

class TableFolders : public testing::Test, public Sandbox {
 protected:
  Outcome feed(const std::string& files) const {
    write("job.toml", "[data.d]\nshuffle = 'none'\nfiles = '" + files + "'\n");
    return run({"feed"});
  }
};

TEST_F(TableFolders, ASavedFolderGivesItsRowsOnceThoughItHoldsACache) {
  std::filesystem::copy(table_fixture("saved"), path("saved"));
  write("saved/cache-0123456789abcdef.arrow", read("saved/data-00000-of-00002.arrow"));
  EXPECT_EQ(feed("saved").out, feed(table_fixture("rows.jsonl")).out);
  EXPECT_EQ(lines_of(feed("saved/cache-*").out).size(), 4);
}

TEST_F(TableFolders, NotesAreSkippedAndSeveralSplitsAreNotMixedUnasked) {
  for (const char* note : {"README.md", "data/_SUCCESS"}) write(std::string("hub/") + note, "About.\n");
  write_table(path("hub/data/train-00000-of-00001.parquet"), "{\"text\":\"a\"}\n");
  EXPECT_EQ(feed("hub").out, "a\n");
  write_table(path("hub/data/test-00000-of-00001.parquet"), "{\"text\":\"b\"}\n");
  EXPECT_TRUE(fails_with(feed("hub"), 2, {"the splits test, train", "hub/data/train*"}));
  EXPECT_EQ(feed("hub/data/train*").out, "a\n");
  EXPECT_EQ(feed("hub/*").out, "b\na\n");
}

TEST_F(TableFolders, AnArchiveIsReadAsItsFolderIs) {
  const std::string rows = read(table_fixture("saved/data-00000-of-00002.arrow"));
  write("one.zip",
        zip({{"s/README.md", "About."}, {"s/cache-01.arrow", rows}, {"s/data.arrow", rows}, {"s/state.json", "{}"}}));
  EXPECT_EQ(lines_of(feed("one.zip").out).size(), 4);
  EXPECT_EQ(lines_of(feed("one.zip/s/*.arrow").out).size(), 4);
  write("two.zip", zip({{"test/data.arrow", rows}, {"train/data.arrow", rows}}));
  EXPECT_TRUE(fails_with(feed("two.zip"), 2, {"the splits test, train", "two.zip/train"}));
  EXPECT_EQ(lines_of(feed("two.zip/*").out).size(), 8);
  write("cut.zip", read("one.zip").substr(0, 600));
  write("job.toml", "[data.d]\nfiles = 'cut.zip'\nfields = ['text']\n");
  EXPECT_TRUE(fails_with(run({"feed"}), 1, {"cut.zip"}));
}

TEST_F(TableFolders, NoRowIsReadTwiceOrLostToWhatToolsLeave) {
  write("spark/_temporary/0/_SUCCESS", "");
  write_table(path("spark/part-0.parquet"), "{\"text\":\"a\"}\n");
  write_table(path("spark/_temporary/0/part-0.parquet"), "{\"text\":\"b\"}\n");
  EXPECT_EQ(feed("spark").out, "a\n");
  write("joined.parquet", read("spark/part-0.parquet") + read("spark/_temporary/0/part-0.parquet"));
  EXPECT_TRUE(fails_with(feed("joined.parquet"), 1, {"several files joined"}));
  write("spark/_delta_log/00.json", "{}");
  EXPECT_TRUE(fails_with(feed("spark"), 2, {"Delta table"}));
}

}  // namespace
}  // namespace flowtrain::test
