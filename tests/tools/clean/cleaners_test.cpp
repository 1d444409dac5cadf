// Each kind of cleaner, on both sides of its thresholds and in several scripts.

#include <fmt/core.h>
#include "gpu/random.h"
#include "tests/tools/clean/cleaning_job.h"

namespace flowtrain::test {
namespace {

using testing::ElementsAre;

class Cleaners : public CleaningJob {};

TEST_F(Cleaners, EditsChangeOnlyWhatTheyShould) {
  expect_fates("[{ kind = 'whitespace' }]",
               {{" a  b\u00a0c\u3000d ", "a b c d"}, {"a \n b\r\n\n\nc", "a\nb\n\nc"}, {"é 你", ""}});
  expect_fates("[{ kind = 'whitespace', keep_newlines = false }]", {{"a\n\nb", "a b"}});
  expect_fates("[{ kind = 'whitespace', collapse = false, side = 'target' }]", {{" a\t b  c ", " a\tb  c"}});
  expect_fates(
      "[{ kind = 'unescape' }]",
      {{"&lt;&eacute;&#x4F60;&#233;&amp;amp;", "<é你é&amp;"}, {"R&D; &#0; &#xD800; &", ""}, {"a&#10;b", "a b"}});
  expect_fates("[{ kind = 'unescape', entities = 'moses' }]", {{"&#91;&quot;&eacute;", "[\"&eacute;"}});
  expect_fates(R"([{ kind = 'replace', pattern = '(\d+)-(\d+)', with = '\2/\1' }])",
               {{"1-22 and 3-4", "22/1 and 4/3"}});
  expect_fates("[{ kind = 'replace', pattern = 'É.', literal = true, ignore_case = true }]",
               {{"é.ét", "ét"}, {"é.", "!replace.empty"}});
  expect_fates("[{ kind = 'markup' }]", {{"• one\teins", "one\teins"},
                                         {"• one\t• eins", ""},
                                         {"a[1] b\tc d", "a b\tc d"},
                                         {"a [[Rome|city]]\teine Stadt", "a city\teine Stadt"},
                                         {"a .mw-parser-output\tb", "!markup.code"}});
  expect_fates("[{ kind = 'sentences' }]",
               {{"Mr. Lee left. Why?\nNo idea", "Mr. Lee left.|Why?|No idea"},
                {"你好。再见。", "你好。|再见。"},
                {"Dr. J. Lee was 30. So was I. Fine.", "Dr. J. Lee was 30.|So was I.|Fine."}});
  expect_fates("[{ kind = 'sentences', language = 'de' }]",
               {{"Am 3. Mai kam Prof. Weber. Gut.", "Am 3. Mai kam Prof. Weber.|Gut."}});
}

TEST_F(Cleaners, LengthsAndRatiosCountWordsInAnyScriptOrCharacters) {
  expect_fates("[{ kind = 'length', min = 2, max = 5, max_word = 4 }]", {{"one", "!length.min"},
                                                                         {"éééé b", ""},
                                                                         {"ééééé b", "!length.max_word"},
                                                                         {"a b c d e", ""},
                                                                         {"a b c d e f", "!length.max"},
                                                                         {"我们喜欢学习中文", ""}});
  expect_fates("[{ kind = 'length', max = 3, unit = 'characters' }]", {{"你好吗", ""}, {"a bc", "!length.max"}});
  expect_fates(
      "[{ kind = 'ratio' }]",
      {{"a b\tc d e f", ""}, {"a b c d e\tf g", "!ratio"}, {"We like to study Chinese\t我们喜欢学习中文", ""}});
  expect_fates("[{ kind = 'ratio', max = 1.5, unit = 'characters' }]", {{"ab\t你好吗", ""}, {"ab\tcdef", "!ratio"}});
}

TEST_F(Cleaners, LettersScriptsAndLanguagesAreJudgedForEachSide) {
  expect_fates("[{ kind = 'letters' }]", {{"ab 12", ""},
                                          {"ab 123", "!letters.min"},
                                          {"abcdefgh 1 2", "!letters.min_words"},
                                          {"नमस्ते दुनिया", ""},
                                          {"你好，世界。", ""}});
  expect_fates("[{ kind = 'letters', language = ['en', 'ru'] }]",
               {{"yes\tда", ""}, {"yes\tyes", "!letters.min_words"}});
  expect_fates("[{ kind = 'script', is = ['Latin', 'ja'] }]",
               {{"Tokyo\t東京です", ""}, {"Москва\t東京", "!script"}, {"12\t12", ""}});
  const std::string english = "The weather was cold this morning, so the children stayed inside the house.";
  const std::string german = "Das Wetter war heute Morgen kalt, deshalb blieben die Kinder im Haus.";
  expect_fates("[{ kind = 'language', is = ['en', 'de'] }]", {{english + "\t" + german, ""},
                                                              {german + "\t" + english, "!language"},
                                                              {english + "\t" + english, "!language"},
                                                              {"OK\t2024", ""}});
}

TEST_F(Cleaners, PairsMustAgreeInTheirNumbersAndAddresses) {
  expect_fates("[{ kind = 'numbers' }]", {{"1,000.5 and 07\t1.000,5 und 7", ""},
                                          {"in 2024\t在2024年", ""},
                                          {"page 12\tصفحة ١٢", ""},
                                          {"page 12\tSeite 13", "!numbers"},
                                          {"B2 bus\tBus", ""}});
  expect_fates("[{ kind = 'urls' }]", {{"see https://example.org/a\tsiehe https://example.org/a", ""},
                                       {"see example.org\t请看example.org网站", ""},
                                       {"see example.org\tsiehe example.com", "!urls"},
                                       {"He left.Then\tEr ging. Dann", ""}});
}

TEST_F(Cleaners, APatternKeepsOrDropsAndCannotTakeForEver) {
  expect_fates(R"([{ kind = 'regex', pattern = '^\w+$' }])", {{"été", "!regex"}, {"a b", ""}});
  expect_fates("[{ kind = 'regex', pattern = 'b', keep = true, side = 'source' }]", {{"b\ta", ""}, {"a\tb", "!regex"}});
  write("d.tsv", repeated("a", 80) + "!\tb\n");
  EXPECT_TRUE(fails_with(attempt({"data.d.clean=[{ kind = 'regex', pattern = '^(a|aa)+$' }]"}), 1, {"data.d.clean.1"}));
  // No single attempt passes the limit on backtracking here.
  write("d.tsv", repeated(repeated("a", 27) + "!", 40000) + "\tb\n");
  EXPECT_TRUE(fails_with(attempt({"data.d.clean=[{ kind = 'regex', pattern = '(a|aa)+$' }]"}), 1, {"time limit"}));
  EXPECT_TRUE(fails_with(attempt({"data.d.clean=[{ kind = 'regex', pattern = '(' }]"}), 2, {"literal = true"}));
}

TEST_F(Cleaners, APatternIsFoundAtEveryPlaceOfALongText) {
  std::vector<std::pair<std::string, std::string>> words;
  std::vector<std::pair<std::string, std::string>> lines;
  for (int place = 0; place < 540; ++place) {
    const std::string before = repeated("é", place / 2) + repeated("a", place % 2);
    const std::string after = repeated("你", 100);
    words.emplace_back(fmt::format("{}xy{}xy", before, after), fmt::format("{}-{}-", before, after));
    lines.emplace_back(fmt::format("{}\n{}xy\n{}", before, after, after), fmt::format("{}\n-\n{}", before, after));
  }
  expect_fates("[{ kind = 'replace', pattern = 'xy', with = '-' }]", words);
  expect_fates("[{ kind = 'replace', pattern = '.*xy', with = '-' }]", lines);
}

TEST_F(Cleaners, AThresholdReadsAColumnOrAKeyThatIsNoField) {
  write("d.tsv", "a\tb\t0.5\nc\td\t0.49\ne\tf\tnone\ng\th\t1e1\n");
  const Outcome outcome =
      finish({"data.d.fields=[1, 2]", "data.d.clean=[{ kind = 'threshold', field = 3, min = 0.5, max = 9 }]",
              "write.path=out.tsv"});
  EXPECT_TRUE(mentions(outcome.err, {"no number", "but \"none\""}));
  EXPECT_EQ(read("out.tsv"), "a\tb\n");
  write("d.jsonl", R"({"text":"a","m":{"score":3}})"
                   "\n"
                   R"({"text":"b","m":{"score":2}})"
                   "\n");
  const Words settings{"data.d.files=d.jsonl", "data.d.clean=[{ kind = 'threshold', field = 'm.score', min = 3 }]"};
  finish(settings);
  EXPECT_THAT(rows(), ElementsAre(Json{{"text", "a"}, {"m", {{"score", 3}}}}));
  EXPECT_EQ(succeed(with_settings({"feed", "--unset", "write"}, settings)).out, "a\n");
}

TEST_F(Cleaners, AFastTextModelClassifiesAndTellsLanguages) {
  const std::string model = "model = '" + source_path("tests/tools/clean/two-languages.bin").string() + "'";
  expect_fates("[{ kind = 'classifier', label = 'de', " + model + " }]",
               {{"der hund", ""}, {"the dog", "!classifier.min"}});
  expect_fates("[{ kind = 'language', is = 'en', " + model + " }]", {{"der hund", "!language"}, {"the dog", ""}});
  EXPECT_TRUE(fails_with(
      attempt({"data.d.files=d.jsonl", "data.d.clean=[{ kind = 'classifier', label = 'fr', " + model + " }]"}), 2,
      {"no label \"fr\"", "de"}));
  write("cut.bin", read(source_path("tests/tools/clean/two-languages.bin")).substr(0, 120));
  EXPECT_TRUE(fails_with(
      attempt({"data.d.files=d.jsonl", "data.d.clean=[{ kind = 'language', is = 'en', model = 'cut.bin' }]"}), 2,
      {"cut.bin", "ends too soon"}));
}

/// Lines of ten words that end in a full stop, with two stop words in each.
std::string prose(int lines, uint64_t first = 0) {
  std::string text;
  for (int line = 0; line < lines; ++line)
    text += "the " + word_run(first + 10 * static_cast<uint64_t>(line), 7) + " and " + word_number(first + 500 + line) +
            ".\n";
  text.pop_back();
  return text;
}

TEST_F(Cleaners, TheRulesForDocumentsNameTheLimitThatIsPassed) {
  const std::string fine = prose(8);
  expect_fates("[{ kind = 'gopher_repetition' }]",
               {{fine, ""},
                {prose(6) + "\na\na\na\na", ""},
                {prose(5) + "\na\na\na\na\na", "!gopher_repetition.lines"},
                {fine + repeated(" buy now", 20), "!gopher_repetition.top_2"},
                {prose(12) + " " + word_run(900, 40) + " " + word_run(900, 40), "!gopher_repetition.repeated_5"}});
  expect_fates("[{ kind = 'gopher_quality' }]", {{prose(5), ""},
                                                 {prose(5).substr(4), "!gopher_quality.min_words"},
                                                 {fine + repeated(" #", 9), ""},
                                                 {fine + repeated(" #", 10), "!gopher_quality.max_symbols"},
                                                 {fine + repeated(" 123", 12), ""},
                                                 {fine + repeated(" 123", 13), "!gopher_quality.min_letter_words"},
                                                 {word_run(0, 60), "!gopher_quality.min_stop_words"},
                                                 {repeated("我们今天在学校学习中文。", 15), ""}});
  expect_fates("[{ kind = 'c4' }]",
               {{prose(5), ""},
                {prose(4), "!c4.min_sentences"},
                {"Home page\n" + fine + "[12]\nTurn on JavaScript now.\nWe use cookies here.", fine},
                {fine + "\nLorem Ipsum dolor", "!c4.lorem_ipsum"},
                {fine + "\nif (a) { b }", "!c4.braces"}});
  expect_fates("[{ kind = 'fineweb' }]", {{fine, ""},
                                          {word_run(0, 60), "!fineweb.min_punctuated_lines"},
                                          {prose(1) + "\nOne.\nTwo.", ""},
                                          {prose(1) + "\nOne.\nTwo.\nSix.", "!fineweb.max_short_lines"},
                                          {fine + "\n" + prose(1), "!fineweb.max_repeated"}});
  expect_fates("fineweb", {{fine, ""}, {prose(4), "!gopher_quality.min_words"}});
}

TEST_F(Cleaners, AnOpusCleanerFileRunsAsItIs) {
  write("a.filters.json", R"({"version": 1, "files": ["a.en.gz", "a.de.gz"], "filters": [
    {"filter": "normalize_whitespace", "parameters": {"COLLAPSE": true}, "language": "de"},
    {"filter": "max_length", "parameters": {"MAXLENGTH": "4", "MINLENGTH": 1}, "language": null},
    {"filter": "src_trg_ratio", "parameters": {"RATIO": 0.6, "LOG": false}, "language": null}]})");
  expect_fates("a.filters.json",
               {{"a  b\tc  d", "a  b\tc d"}, {"a b c d e\ta b c d", "!length.max"}, {"a\tb c", "!ratio"}});
  write("b.filters.json",
        R"({"files": ["a.en.gz", "a.de.gz"], "filters": [{"filter": "fix_quotes", "parameters": {}}]})");
  write("d.tsv", "a\tb\n");
  EXPECT_TRUE(fails_with(run({"run", "--restart", "--set", "data.d.clean=b.filters.json"}, {{"PATH", "/nowhere"}}), 2,
                         {"fix_quotes", "pip install opuscleaner"}));
}

TEST_F(Cleaners, TheJobsListServesEachDatasetThatHasNone) {
  write("d.tsv", "a\ta\nb\tc\n");
  write("job.toml", read("job.toml") + "[data.e]\nfiles = 'd.tsv'\nclean = []\n[[clean]]\nkind = 'identical'\n");
  finish({});
  EXPECT_EQ(report()["data"]["d"]["kept"], 1);
  EXPECT_EQ(report()["data"]["e"]["kept"], 2);
  EXPECT_TRUE(fails_with(attempt({"clean=[{ kind = 'ratio', min = 1 }]"}), 2, {"min", "max, unit"}));
}

TEST_F(Cleaners, AnEditNeverLeavesAnAlignmentThatNoLongerFits) {
  write("d.tsv", "a b\tc d\t0-0 1-1\nx a\tc\t1-0\n");
  finish({"data.d.clean=[{ kind = 'replace', pattern = 'x ' }]", "write.path=out.tsv"});
  EXPECT_EQ(read("out.tsv"), "a b\tc d\t0-0 1-1\n");
}

TEST_F(Cleaners, AChatIsEditedTurnByTurn) {
  write("d.jsonl", R"({"messages":[{"role":"user","content":" a  b"},{"role":"assistant","content":"c &amp; d"}]})"
                   "\n");
  finish({"data.d.files=d.jsonl", "data.d.fields=['messages']",
          "data.d.clean=[{ kind = 'whitespace' }, { kind = 'unescape' }, { kind = 'length', min = 5 }]"});
  EXPECT_EQ(read("out.jsonl"),
            R"({"messages":[{"role":"user","content":"a b"},{"role":"assistant","content":"c & d"}]})"
            "\n");
}

TEST_F(Cleaners, AnyTextComesOutAsValidTextWhateverTheThreads) {
  const Words parts{" ",  " ",      "\n",     "\r", "a",   "The", "é",     "e\u0301", "你好", "ก",
                    "😀", "\u2028", "\u00a0", ".",  "...", "'s",  "-",     "[1]",     "[[",   "]]",
                    "==", "•",      "&#x",    "1",  ";",   "://", "a.org", "\u0085",  "\\"};
  const Random random(1, "texts");
  std::string text;
  for (uint64_t record = 0; record < 3000; ++record) {
    std::array<std::string, 2> sides;
    for (uint64_t part = 0; part < record % 40; ++part)
      sides[part % 2] += parts[random.fork(record).below(part, parts.size())];
    text += Json{{"a", sides[0]}, {"b", sides[1]}}.dump() + "\n";
  }
  write("d.jsonl", text);
  for (const std::string kind : {"whitespace", "unescape", "markup", "sentences", "letters", "ratio", "numbers", "urls",
                                 "gopher_repetition", "gopher_quality", "c4", "fineweb"}) {
    std::map<std::string, std::string> lenient{{"c4", ", min_sentences = 1"},
                                               {"gopher_quality", ", min_words = 1, min_stop_words = 0"},
                                               {"fineweb", ", max_short_lines = 1"}};
    const Words settings{
        "data.d.files=d.jsonl", kind == "sentences" ? "data.d.fields=['a']" : "data.d.fields=['a', 'b']",
        "data.d.keep_empty=true", fmt::format("data.d.clean=[{{ kind = '{}'{} }}]", kind, lenient[kind]),
        "write.dropped=no.jsonl"};
    Words narrow = settings;
    narrow.insert(narrow.end(), {"resources.threads=1", "resources.memory=16 MiB"});
    finish(settings);
    EXPECT_GE(rows().size() + rows("no.jsonl").size(), 3000) << kind;
    const std::string bytes = read("out.jsonl") + read("no.jsonl");
    finish(narrow);
    EXPECT_EQ(read("out.jsonl") + read("no.jsonl"), bytes) << kind;
  }
}

TEST_F(Cleaners, CheckAndThePageShowAFunnelWhoseExamplesStayText) {
  write("d.tsv", "<script>\x1b[2J\t<script>\x1b[2J\na\tb c d\n" + repeated("a\tb\n", 8));
  const Words settings{"data.d.clean=[{ kind = 'ratio' }, { kind = 'identical' }]"};
  const std::string text = succeed(with_settings({"check"}, settings)).out;
  EXPECT_TRUE(mentions(text, {"  ratio drops 1 (10.0%), and leaves 9\n    \"a\", \"b c d\"\n"
                              "  identical drops 1 (10.0%), and leaves 8\n    \"<script>\\u001B[2J\""}));
  EXPECT_EQ(Json::parse(succeed(with_settings({"check", "--json"}, settings)).out)["clean"]["d"]["ratio"][0]["text"],
            "a\tb c d");
  finish(settings);
  EXPECT_TRUE(mentions(read("runs/job/profile.html"), {"What d loses", "&#60;script&#62;"}));
  EXPECT_EQ(read("runs/job/profile.html").find("<script>\x1b"), std::string::npos);
}

class FilterPrograms : public CleaningJob {
 protected:
  FilterPrograms() { write("d.tsv", repeated("a\tb\nspam\tc\n", 50000)); }

  static std::string script(const std::string& line, const std::string& more = "") {
    return "data.d.clean=[{ kind = 'command', command = ['sh', '-c', '''" + line + "''']" + more + " }]";
  }
};

TEST_F(FilterPrograms, DropAndEditRecords) {
  finish({script("grep -v spam | tr a x"), "write.path=out.tsv"});
  EXPECT_EQ(read("out.tsv"), repeated("x\tb\n", 50000));
  EXPECT_EQ(report()["data"]["d"]["dropped"], (Json{{"command", 50000}}));
  write("d.jsonl", R"({"text":"a\nb","id":7})"
                   "\n");
  finish({"data.d.files=d.jsonl", script("tr b c", ", format = \"jsonl\"")});
  EXPECT_THAT(rows(), ElementsAre(Json{{"text", "a\nc"}, {"id", 7}}));
  EXPECT_TRUE(fails_with(attempt({"data.d.files=d.jsonl", script("cat")}), 1, {"format = \"jsonl\""}));
}

TEST_F(FilterPrograms, AScriptThatHasChangedIsRefusedAtAResume) {
  std::filesystem::permissions(write("filter.sh", "#!/bin/sh\ngrep -v spam\n"), std::filesystem::perms::owner_all);
  const Words settings{"data.d.clean=[{ kind = 'command', command = ['./filter.sh'] }]"};
  finish(settings);
  write("filter.sh", "#!/bin/sh\ngrep -v eggs\n");
  EXPECT_TRUE(fails_with(run(with_settings({"run"}, settings)), 2, {"data.d.clean.1.command was", "filter.sh"}));
}

TEST_F(FilterPrograms, OneThatDiesHangsOrChangesTheColumnsStopsTheJobWithItsName) {
  const auto expect_stop = [&](const std::string& setting, const std::string& cause) {
    EXPECT_TRUE(fails_with(attempt({setting}), 1, {"data.d.clean.1", "the filter \"sh\"", cause}));
    EXPECT_FALSE(exists("out.jsonl"));
  };
  expect_stop(script("cat; exit 3"), "status 3");
  expect_stop(script("head -n 1"), "before the end of its input");
  expect_stop(script("cut -f 1"), "has 1 column, where its input has 2");
  expect_stop(script("exec sleep 600", ", timeout = \"1 s\""), "neither read nor written");
  EXPECT_TRUE(fails_with(attempt({"data.d.clean=[{ kind = 'command', command = ['no-such-filter'] }]"}), 2,
                         {"no-such-filter"}));
}

}  // namespace
}  // namespace flowtrain::test
