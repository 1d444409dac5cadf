// Tables, JSON arrays, TMX and SGML, from a job's keys to its records.

#include <rapidcheck.h>

#include "nodes/common/errors.h"
#include "nodes/common/io/gzip.h"
#include "nodes/corpus/chat.h"
#include "nodes/corpus/riders.h"
#include "tests/nodes/corpus/corpus_fixture.h"

namespace flowtrain::test {
namespace {

const std::string translator = "[model]\nkind = 'transformer'\n";
const std::string language_model = "[model]\nkind = 'transformer-lm'\n";

std::string tmx_of(const std::string& units, const std::string& prolog = "") {
  return prolog + "<tmx version='1.4'>\n<header srclang='en'/>\n<body>\n" + units + "</body>\n</tmx>\n";
}

std::string tmx_unit(const Members& segments) {
  std::string unit = "<tu>";
  for (const auto& [code, text] : segments)
    unit.append("<tuv xml:lang='").append(code).append("'><seg>").append(text).append("</seg></tuv>");
  return unit + "</tu>\n";
}

class Formats : public Corpus {
 protected:
  /// `rest` follows the dataset's `files` in the job.
  Dataset job_on(const std::string& files, const std::string& rest) {
    return load_job({write("job.toml", "[data.d]\nfiles = '" + files + "'\n" + rest)}).data[0];
  }

  Gathered reading(const std::string& name, const std::string& content, const std::string& rest = "") {
    write(name, content);
    return read_all(job_on(name, rest));
  }

  Words rows(const std::string& name, const std::string& content, const std::string& rest = "") {
    return reading(name, content, rest).records;
  }

  std::string fault(const std::string& name, const std::string& content, const std::string& rest = "") {
    return error_of([&] { reading(name, content, rest); });
  }

  /// The riders of each record. With no `keys`, all ride.
  Words riders(const std::string& name, const std::string& content, const std::string& rest, const Words& keys = {}) {
    write(name, content);
    Dataset dataset = job_on(name, rest);
    dataset.all_ride = keys.empty();
    dataset.riders = keys;
    Words found;
    for (const std::string& record : read_all(dataset).records) found.emplace_back(riders_of(record));
    return found;
  }
};

TEST_F(Formats, ATableGivesTheSameRecordsHoweverItWasSaved) {
  const Words expected{"One, two.|Eins; \"zwei\".", "a\\b|Zeile\nzwei"};
  const std::string plain = "en,de\n\"One, two.\",\"Eins; \"\"zwei\"\".\"\na\\b,\"Zeile\nzwei\"\n";
  const std::string semicolons = "en;de\r\nOne, two.;\"Eins; \"\"zwei\"\".\"\r\na\\b;\"Zeile\nzwei\"";
  for (const std::string& saved : {
           plain,
           "\xef\xbb\xbf" + plain,
           "\n,\n" + plain + "\n\n",
           gzip(plain),
           semicolons,
           "sep=;\r\n" + semicolons,
           utf16(u"en\tde\r\nOne, two.\t\"Eins; \"\"zwei\"\".\"\r\na\\b\t\"Zeile\nzwei\"\r\n", false),
           std::string(",en,de\n0,\"One, two.\",\"Eins; \"\"zwei\"\".\"\n1,a\\b,\"Zeile\nzwei\"\n"),
           std::string("en,de,,\r\r\n\"One, two.\",\"Eins; \"\"zwei\"\".\",,\r\r\n,,,\r\r\na\\b,\"Zeile\nzwei\"\r\r\n"),
           std::string("\"en\",\"de\"\r\"One, two.\",\"Eins; \"\"zwei\"\".\"\r\"a\\b\",\"Zeile\nzwei\"\r"),
           std::string("EN, DE\n\"One, two.\" , \"Eins; \"\"zwei\"\".\"\na\\b, \"Zeile\nzwei\"\n"),
           plain + "en,de\n",
       }) {
    EXPECT_EQ(rows("a.csv", saved, "on_bad_record = 'fail'\n" + translator), expected) << saved;
    EXPECT_EQ(rows("a.csv", saved, "fields = ['en', 'de']"), expected) << saved;
  }
  EXPECT_EQ(rows("a.csv", semicolons.substr(7), "header = false"), expected);
  EXPECT_EQ(rows("a.csv", "a;b,c\nd,e\n", "header = false"), (Words{"a;b|c", "d|e"}));
  EXPECT_EQ(rows("a.csv", "x:y\na,b:c\n", "delimiter = ':'"), Words{"a,b|c"});
}

TEST_F(Formats, AnyCellsSurviveQuotingAndAnySizeOfBlock) {
  const Words pieces{"a", "b c", "\"", ",", ";", "\t", "\n", "\r\n", "\r", "\\", "é", "\x1f", std::string(700, 'x')};
  EXPECT_TRUE(rc::check([&] {
    std::string saved = "source,note,target\r\n";
    Words expected;
    for (int row = *rc::gen::inRange(1, 30); row > 0; --row) {
      Words cells(3, "z");
      for (size_t column = 0; column < cells.size(); ++column) {
        for (const std::string& piece :
             *rc::gen::container<Words>(*rc::gen::inRange<size_t>(0, 5), rc::gen::elementOf(pieces)))
          cells[column].insert(0, piece);
        const std::string_view quote = cells[column].find_first_of("\",\r\n") == std::string::npos ? "" : "\"";
        saved += quote;
        for (const char letter : cells[column]) saved.append(letter == '"' ? 2 : 1, letter);
        saved.append(quote).append(column == 2 ? "\r\n" : ",");
      }
      expected.push_back(cells[0] + "|" + cells[2]);
    }
    write("a.csv", saved);
    RC_ASSERT(read_all(job_on("a.csv", ""), {.block_bytes = *rc::gen::element<size_t>(256, 4096)}).records == expected);
  }));
}

TEST_F(Formats, ATsvTakesAHeaderAndQuotingOnlyWhenTheJobSaysSo) {
  const std::string saved = "en\tde\n\"a \"\"b\"\"\"\t\"c\td\"\n\"Hi,\" I said.\tx\n";
  EXPECT_EQ(rows("a.tsv", saved, "fields = [1]"), (Words{"en", "\"a \"\"b\"\"\"", "\"Hi,\" I said."}));
  EXPECT_EQ(rows("a.tsv", saved, "header = true\nfields = ['de', 1]"), Words{"x|\"Hi,\" I said."});
  const std::string quoted = saved.substr(0, saved.find("\"Hi"));
  EXPECT_EQ(rows("a.tsv", quoted, "header = true\nquoted = true"), Words{"a \"b\"|c\td"});
  EXPECT_EQ(rows("a.tsv", quoted + "1\t2\t3\n", "quoted = true\n" + translator), (Words{"en|de", "a \"b\"|c\td"}));
  EXPECT_TRUE(mentions(fault("a.tsv", saved, "fields = ['en']"), {"data.d.fields", "header = true"}));
  EXPECT_TRUE(mentions(fault("a.txt", saved, "header = true"), {"data.d.header", "read as text"}));
  EXPECT_TRUE(mentions(fault("a.csv", saved, "delimiter = '::'"), {"data.d.delimiter", "one ASCII character"}));
}

TEST_F(Formats, WithoutFieldsTheColumnsNamesAndTheModelChoose) {
  EXPECT_EQ(rows("a.csv", "id,Text\n1,a\n", language_model), Words{"a"});
  EXPECT_EQ(rows("a.csv", ",line\n0,a\n", language_model), Words{"a"});
  EXPECT_EQ(rows("a.csv", "id,completion,prompt\n1,b,a\n", language_model), Words{"a|b"});
  EXPECT_EQ(rows("a.csv", "target,score,source\nb,1,a\n", translator), Words{"a|b"});
  EXPECT_TRUE(
      mentions(fault("a.csv", "review,stars\na,1\n", language_model), {R"("review", "stars")", "data.d.fields"}));
  EXPECT_TRUE(mentions(fault("a.csv", "en,de,fr\na,b,c\n", translator), {R"("en", "de", "fr")", "two columns"}));
  EXPECT_TRUE(mentions(fault("a.csv", "a,b,c\n", "header = false\n" + translator), {"has 3 columns", "reads 2"}));

  EXPECT_TRUE(mentions(fault("a.csv", "Report\nof May\nen,de\na,b\n", language_model), {"line 3", "title"}));

  write("parts/1.csv", "en,de\na,b\n");
  write("parts/2.csv", "de,en\nd,c\n");
  EXPECT_TRUE(mentions(error_of([&] { read_all(job_on("parts", "")); }), {"1.csv", "2.csv", "another place"}));
  EXPECT_EQ(read_all(job_on("parts", "fields = ['en', 'de']")).records, (Words{"a|b", "c|d"}));
}

TEST_F(Formats, FieldsNameColumnsOrNumberThemOrFillATemplate) {
  const std::string saved = "2,1,a.b\nx,y,z\n";
  EXPECT_EQ(rows("a.csv", saved, "fields = [1, '1', 'a.b']"), Words{"x|y|z"});
  EXPECT_EQ(rows("a.csv", saved, "fields = ['{a.b}: {2}', 1]"), Words{"z: x|x"});
  EXPECT_EQ(rows("a.csv", "x,y\n", "header = false\nfields = ['{2} {1}']"), Words{"y x"});
  EXPECT_THROW(reading("a.csv", "en,de\na,b\n", "fields = ['en', 'fr']"), UsageError);
  EXPECT_TRUE(mentions(fault("a.csv", "en,de\na,b\n", "fields = ['fr']"), {R"(no column "fr")", R"("en", "de")"}));
  EXPECT_TRUE(mentions(fault("a.csv", "en,de\na,b\n", "fields = [3]"), {"no column 3", R"("en", "de")"}));
  EXPECT_TRUE(mentions(fault("a.csv", "en,en\na,b\n", "fields = ['en']"), {R"(several columns named "en")"}));
  const std::string chat = R"(messages
"[{""role"":""user"",""content"":""a""},{""role"":""assistant"",""content"":""b""}]")";
  EXPECT_EQ(rows("a.csv", chat, "fields = ['messages']"), Words{chat_record({{"user", "a"}, {"assistant", "b"}})});
}

TEST_F(Formats, ABadRowIsCountedAndNamedByItsLineInTheFile) {
  const std::string saved = "sep=,\nen,de\n\"a\n\nb\",c\n\nshort\none,too,many\n,empty\nbad\xff,byte\nlast,row\n";
  const Gathered read = reading("a.csv", saved);
  EXPECT_EQ(read.records, (Words{"a\n\nb|c", "last|row"}));
  EXPECT_EQ(read.numbers, (std::vector<uint64_t>{0, 5}));
  const std::string name = path("a.csv");
  EXPECT_EQ(read.examples, (Words{name + ":7 (missing_field)", name + ":8 (extra_field)", name + ":9 (empty)",
                                  name + ":10 (bad_utf8)"}));
  EXPECT_TRUE(mentions(fault("a.csv", saved, "on_bad_record = 'fail'"), {"a.csv:7 has too few columns"}));
}

TEST_F(Formats, ACutOrCorruptTableIsAnErrorWithItsLine) {
  EXPECT_TRUE(mentions(fault("a.csv", "en,de\na,b\nc,\"d\ne"), {"a.csv:3:", "never closed"}));
  EXPECT_TRUE(mentions(fault("a.csv", "en,de\na,\"b\nc,\"d\"\n"), {"a.csv:2:", "on line 3"}));
  EXPECT_TRUE(mentions(fault("a.csv", "en,de\na,b\nc"), {"a.csv:3:", "after 1 of 2 columns"}));
  EXPECT_TRUE(mentions(fault("a.csv", "en,de\n" + std::string(30000, ',')), {"a.csv:2:", "20,000 columns"}));
  EXPECT_TRUE(mentions(fault("a.csv", "\"" + repeated("en,de\n", 200000)), {"a.csv:1:", "header is longer"}));
}

TEST_F(Formats, OtherColumnsRideUnderTheirNamesOrNumbers) {
  const std::string saved = ",id,text,id,\"a \"\"b\"\"\"\n0,7,x,8,y\n";
  const Words all{R"({"id":"7","4":"8","a \"b\"":"y"})"};
  EXPECT_EQ(riders("a.csv", saved, ""), all);
  EXPECT_EQ(riders("a.csv", saved, "fields = [3]"), all);
  EXPECT_EQ(riders("a.csv", saved, "fields = ['text']"), all);
  EXPECT_EQ(riders("a.csv", saved, "", {"text", "2"}), Words{R"({"text":"x","2":"7"})"});
  EXPECT_EQ(riders("a.csv", "a,b,0.5\n", "header = false\nfields = [1, 2]"), Words{R"({"3":"0.5"})"});
  EXPECT_EQ(riders("a.csv", "a,b,0.5\n", "header = false", {"3"}), Words{R"({"3":"0.5"})"});
  EXPECT_EQ(riders("a.json", "[{\"text\": \"a\",\n \"n\": [1, 2.50]}]", ""), Words{R"({"n":[1,2.50]})"});
  const std::string unit =
      "<tu tuid='4'><prop type='score'>0.9</prop><tuv xml:lang='en'><prop type='url'>u</prop><seg>a</seg></tuv>"
      "<tuv xml:lang='de'><seg>b</seg></tuv></tu>";
  EXPECT_EQ(riders("a.tmx", tmx_of(unit), ""), Words{R"({"tuid":"4","score":"0.9","en.url":"u"})"});
  EXPECT_EQ(riders("a.tmx", tmx_of(unit), "fields = ['en']", {"de", "score"}), Words{R"({"de":"b","score":"0.9"})"});
}

TEST_F(Formats, AJsonFileMayBeAnArrayOrLinesOrIndentedObjects) {
  const Words expected{"a ]\n", "b\"},"};
  for (const std::string& saved : {
           std::string(R"([{"text":"a ]\n","n":[NaN,{},-1.5e3]},{"text":"b\"},"}])"),
           std::string(
               "\xef\xbb\xbf\r\n[\r\n {\r\n  \"text\": \"a ]\\n\"\r\n },\r\n {\"text\" : \"b\\\"},\"}\r\n]\r\n"),
           utf16(uR"(["a ]\n", "b\"},"])", true),
           std::string("{\"text\":\"a ]\\n\"}\n{\"text\":\"b\\\"},\"}\n"),
           std::string("{\n \"text\": \"a ]\\n\"\n}\n{\n \"text\": \"b\\\"},\"\n}\n"),
       }) {
    EXPECT_EQ(rows("a.json", saved), expected) << saved;
    EXPECT_EQ(rows("a.data", saved, "format = 'json'"), expected) << saved;
  }
  const Gathered read = reading("a.json", R"([{"text":"a"}, 5, {"id":1,"body":"c"}])");
  const std::string name = path("a.json");
  EXPECT_EQ(read.examples, (Words{"record 2 of " + name + " (bad_json)",
                                  "record 3 of " + name + R"( (missing_field). Its keys are "id", "body".)"}));
  EXPECT_TRUE(mentions(reading("a.json", R"({"text":{"0":"a","1":"b"}})").examples.at(0), {"orient=\"records\""}));
}

TEST_F(Formats, AnArrayThatIsCutAnywhereOrCorruptIsAnErrorWithItsPlace) {
  const std::string saved = "[\n{\"text\": \"a\\u00e9\", \"n\": [1, true]},\n{\"text\": \"b\"}\n]";
  for (size_t size = 1; size < saved.size(); ++size)
    EXPECT_TRUE(mentions(fault("a.json", saved.substr(0, size)), {"a.json:", "at byte " + std::to_string(size)}));
  for (const auto& [flawed, cause] : Members{{R"({"text": "b"} {"text": "c"}])", "needs a comma"},
                                             {R"({"text": "b"},])", "needs a value"},
                                             {R"({'text': 'b'}])", "double quotes"},
                                             {R"({"text": "b", "n": None}])", R"("None" is no value)"},
                                             {R"({"text": "b\x"}])", "unknown escape"},
                                             {"{\"text\": \"b\n\"}]", "not closed on its line"},
                                             {R"({"text": "b"]])", "needs a comma"},
                                             {R"("b"] [])", "after its array has ended"},
                                             {std::string(5000, '['), "1,024 levels"}})
    EXPECT_TRUE(mentions(fault("a.json", "[{\"text\": \"a\"},\n" + flawed), {"a.json:2:", cause}));
}

TEST_F(Formats, ATmxGivesEachUnitsLanguagesWithoutTheirCodes) {
  const std::string units = tmx_unit({{"de-DE", "eins &amp; <![CDATA[<b>]]>"},
                                      {"EN-us", "<bpt i='1'>{\\b<sub>x</sub></bpt><hi>one</hi><ph/>!"}}) +
                            tmx_unit({{"en-US", "alone"}}) +
                            tmx_unit({{"en_US", "two"}, {"de-DE", "zw&#233;i"}, {"fr", "deux"}});
  const Gathered read = reading("a.tmx", tmx_of(units, "<!DOCTYPE tmx SYSTEM 'tmx14.dtd'>\n"), translator);
  EXPECT_EQ(read.records, (Words{"one!|eins & <b>", "two|zwéi"}));
  EXPECT_EQ(read.examples, Words{path("a.tmx").string() + ":6 (missing_field)"});
  EXPECT_EQ(rows("a.tmx", tmx_of(units), "fields = ['fr', 'en']"), Words{"deux|two"});
  EXPECT_TRUE(mentions(fault("a.tmx", tmx_of(units), "fields = ['es']"), {R"("es")", R"("de-DE", "EN-us", "fr")"}));
  const std::string three = tmx_of(tmx_unit({{"en", "a"}, {"zh-CN", "b"}, {"zh-TW", "c"}}));
  EXPECT_TRUE(mentions(fault("a.tmx", three), {R"("en", "zh-CN", "zh-TW")", "data.d.fields"}));
  EXPECT_TRUE(mentions(fault("a.tmx", three, "fields = ['en', 'zh']"), {R"("zh-CN", "zh-TW")", "line 4"}));

  const std::u16string wide =
      u"<?xml version='1.0' encoding='utf-16'?><tmx><tu><tuv lang='fr'><seg>é</seg></tuv></tu></tmx>";
  EXPECT_EQ(rows("a.tmx", utf16(wide, false), "fields = ['fr']"), Words{"é"});
  EXPECT_EQ(rows("a.tmx", tmx_of(tmx_unit({{"fr", "\xe9"}}), "<?xml version='1.0' encoding='ISO-8859-1'?>"),
                 "fields = ['fr']"),
            Words{"é"});
}

TEST_F(Formats, ATmxThatIsCutOrCorruptOrHasOtherThanPlainEntitiesIsRefused) {
  const std::string saved = tmx_of(tmx_unit({{"en", "a"}, {"de", "b"}}));
  for (size_t size = 1; size + 1 < saved.size(); ++size)
    EXPECT_TRUE(mentions(fault("a.tmx", saved.substr(0, size)), {"a.tmx:", "cut short"})) << size;
  const auto with = [&](const std::string& text, const std::string& entities) {
    return tmx_of(tmx_unit({{"en", text}, {"de", "b"}}), "<!DOCTYPE tmx SYSTEM 'own.dtd' [" + entities + "]>");
  };
  write("own.dtd", "<!ENTITY e 'declared beside it'>");
  write("own.txt", "text beside it");
  EXPECT_EQ(rows("a.tmx", with("&e;", "<!ENTITY e 'plain'>")), Words{"plain|b"});
  for (const auto& [flawed, cause] :
       Members{{with("R & D", ""), "a.tmx:4: the file is cut short or corrupt: it has a bare &"},
               {with("&e;", ""), R"(a.tmx:4: the entity "e" is not declared)"},
               {with("&e;", "<!ENTITY e SYSTEM 'own.txt'>"), "lies in another file"},
               {with("&e;", "<!ENTITY d 'ha'><!ENTITY e '&d;&d;'>"), "holds markup or entities"},
               {with(repeated("<hi>", 100), ""), "64 levels"},
               {with("<!--" + std::string(2 << 20, 'x') + "-->", ""), "longer than 1 MiB"},
               {with(std::string(5 << 20, 'x'), ""), "4 MiB"},
               {"<xliff/>", R"(its root is "xliff")"}})
    EXPECT_TRUE(mentions(fault("a.tmx", flawed), {cause}));
}

TEST_F(Formats, SgmlGivesALineForEachSegment) {
  const std::string saved =
      "<srcset setid=\"t\">\r\n<doc docid=\"1\">\r\n<p>\r\n<seg id=\"1\"> R & D &amp;\u00a0 3 < 4 <b>x</b> </seg>\r\n"
      "<SEG id=2>two\r\nlines</SEG><seg id=\"3\"/>\r\n</p>\r\n</doc>\r\n</srcset>\r\n";
  const Gathered read = reading("a.sgm", saved);
  EXPECT_EQ(read.records, (Words{"R & D &amp; 3 < 4 <b>x</b>", "two lines"}));
  EXPECT_EQ(read.examples, Words{"segment 3 of " + path("a.sgm").string() + " (empty)"});
  for (size_t size = 1; size <= saved.rfind('>'); ++size) EXPECT_NE(fault("a.sgm", saved.substr(0, size)), "") << size;
  EXPECT_TRUE(mentions(fault("a.sgm", "<seg>a</seg>\n<seg>b\n<seg>c</seg>\n"), {"a.sgm:2:", "not closed"}));
  EXPECT_TRUE(mentions(fault("a.sgm", "plain\n"), {"has no <seg>", "format = \"text\""}));

  write("set.tgz", gzip(tar({{"a.sgm", "<seg>a</seg><seg>b</seg>"}, {"b.txt", "c\nd\n"}})));
  const std::string sides = "[data.d]\nsource = 'set.tgz/a.sgm'\ntarget = 'set.tgz/b.txt'\n";
  EXPECT_EQ(read_all(load_job({write("job.toml", sides)}).data[0]).records, (Words{"a|c", "b|d"}));
}

TEST_F(Formats, WhatWindowsLeavesInFoldersAndZipsIsSkippedUnlessItIsNamed) {
  const Members files{{"c/Thumbs.db", "\xd0\xcf\x11\xe0"},
                      {"c/a.CSV", "text\r\none\r\n"},
                      {"c/a.CSV:Zone.Identifier", "[ZoneTransfer]\r\n"},
                      {"c/~$a.csv", "lock"},
                      {"c/$RECYCLE.BIN/old.csv", "text\r\ngone\r\n"},
                      {"c/d/Desktop.ini", utf16(u"[.ShellClassInfo]\r\n", false)},
                      {"c/d/b.csv", "text\r\ntwo\r\n"}};
  Members with_backslashes = files;
  for (auto& [name, content] : with_backslashes) {
    write(name, content);
    std::ranges::replace(name, '/', '\\');
  }
  write("a.zip", zip(files));
  write("b.zip", zip(with_backslashes));
  for (const std::string folder : {"c", "a.zip/c", "b.zip/c"}) {
    EXPECT_EQ(read_all(job_on(folder, "")).records, (Words{"one", "two"})) << folder;
    EXPECT_EQ(read_all(job_on(folder + "/d/*", "")).records, Words{"two"}) << folder;
    EXPECT_EQ(read_all(job_on(folder + "/d/Desktop.ini", "")).records, Words{"[.ShellClassInfo]"}) << folder;
  }
  EXPECT_TRUE(mentions(error_of([&] { job_on("c/*.db", ""); }), {"no file matches", "Thumbs.db"}));
}

TEST_F(Formats, NamesChooseTheFormatAndMustAgree) {
  for (const char* name :
       {"saved/data-0.arrow", "saved/state.json", "saved/dataset_info.json", "hub/a/0.parquet", "hub/README.md"})
    write(name, "x");
  EXPECT_EQ(job_on("saved", "").container, Dataset::Container::arrow);
  EXPECT_EQ(job_on("saved", "").sides[0].files.size(), 1);
  EXPECT_EQ(job_on("hub", "").container, Dataset::Container::parquet);
  EXPECT_TRUE(mentions(fault("a.bin", "PAR1\x15.."), {"format = \"parquet\""}));
  EXPECT_TRUE(mentions(fault("a.xlsx", zip({{"[Content_Types].xml", "<Types/>"}})), {"Office document", "as CSV"}));
  write("mixed/a.csv", "text\na\n");
  write("mixed/b.txt", "b\n");
  EXPECT_TRUE(mentions(error_of([&] { read_all(job_on("mixed", "")); }), {"a.csv is csv but", "b.txt is text"}));
}

}  // namespace
}  // namespace flowtrain::test
