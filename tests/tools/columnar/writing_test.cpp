// Lines of JSON become a Parquet file that gives them back.

#include <fmt/core.h>

#include "nodes/corpus/columnar/loader.h"
#include "tests/tools/columnar/tables.h"

namespace flowtrain::test {
namespace {

class ParquetWriting : public testing::Test, public Sandbox {
 protected:
  std::unique_ptr<columnar::Table> footer() const {
    return arrow_plugin("a test").open(*local_files().open(path("a.parquet")), columnar::Layout::parquet);
  }

  /// Writes a row with each value under one key, and gives that column's type and then the values that are read back.
  Words round_trip(const Words& values) const {
    std::string lines;
    for (const std::string& value : values) lines += R"({"text":"a","v":)" + value + "}\n";
    write_table(path("a.parquet"), lines);
    Dataset dataset = dataset_of({path("a.parquet")}, {"text"});
    dataset.all_ride = true;
    Words found{footer()->find("v").type};
    const size_t start = std::string_view(R"(a+{"v":)").size();
    for (const std::string& record : read_rows(dataset).records)
      found.push_back(record.substr(start, record.size() - start - 1));
    return found;
  }
};

TEST_F(ParquetWriting, AColumnTakesTheTypeThatHoldsAllOfItsValuesExactly) {
  std::string wide = R"({"k":0)";
  for (int key = 0; key < 1000; ++key) wide += fmt::format(R"(,"k{}":0)", key);
  const std::vector<Words> unchanged{
      {"string", R"("2024-02-29")", "null", R"("2024-02-29T12:30:05")", R"("12")", R"("a \"b\"\n\\")"},
      {"int64", "null", "-9223372036854775808", "7"},
      {"double", "0.1", "1e+22"},
      {"bool", "true", "false", "null"},
      {"null", "null"},
      {"list", "[]", R"([["a,]\\"],null,[]])", "null"},
      {"struct", R"({"a":[{"b":1}],"c":"d"})", "null"},
      {"JSON", "1", R"("1")", "[1]", "null", R"({"a":1.50})"},
      {"JSON", "9007199254740993", "0.5"},
      {"JSON", "123456789012345678901234567890"},
      {"JSON", "{}"},
      {"JSON", wide + "}"},
      {"list", R"([{"content":"a"},{"content":[{"text":"b"}]}])"},
      {"list", std::string(200, '[') + std::string(200, ']')},
  };
  for (const Words& row : unchanged) EXPECT_EQ(round_trip({row.begin() + 1, row.end()}), row);
  EXPECT_EQ(round_trip({"1", "2.5"}), Words({"double", "1.0", "2.5"}));
  EXPECT_EQ(round_trip({R"("\u00e9\ud83c\udf32")", R"("\ud800")"}), Words({"string", "\"é🌲\"", R"("\\ud800")"}));
  EXPECT_EQ(round_trip({R"({ "a" : [ 1 , 2 ] , "a": [3] })", R"({"b":true})"}),
            Words({"struct", R"({"a":[1,2],"b":null})", R"({"a":null,"b":true})"}));
}

TEST_F(ParquetWriting, RowGroupsAreBoundedAndALateKeyIsAColumnAndRunsDoNotChangeTheBytes) {
  Words lines(3000, R"({"text":")" + std::string(10000, 'a') + "\"}\n");
  lines.emplace_back("{\"late\":1,\"text\":\"b\"}\n");
  std::string whole;
  for (const std::string& line : lines) whole += line;
  write_table(path("a.parquet"), whole);
  write_parquet([&](const auto& visit) { std::ranges::for_each(lines, visit); }, path("b.parquet"));
  EXPECT_TRUE(read("a.parquet") == read("b.parquet"));
  EXPECT_EQ(footer()->names(), Words({"text", "late"}));
  EXPECT_EQ(footer()->slices({.texts = {"text"}}, 1).size(), 4);
  EXPECT_EQ(read_rows(dataset_of({path("a.parquet")}, {"{late}"})).numbers, std::vector<uint64_t>{3000});
}

TEST_F(ParquetWriting, NoLinesMakeAFileThatReadsAsEmpty) {
  write_table(path("a.parquet"), "");
  write_table(path("b.parquet"), "{\"text\":\"b\"}\n");
  EXPECT_EQ(read_rows(dataset_of({path("a.parquet"), path("b.parquet")}, {"text"})).records, Words{"b"});
}

TEST_F(ParquetWriting, AFullDiskIsAnError) {
  EXPECT_THROW(write_table("/dev/full", "{\"text\":\"b\"}\n"), std::system_error);
}

}  // namespace
}  // namespace flowtrain::test
