// Folders of tables are read as `datasets`, the Hugging Face Hub and Spark leave them.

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

}  // namespace
}  // namespace flowtrain::test
