// The manual against the program.

#include <set>

#include "nodes/common/io/file.h"
#include "nodes/corpus/clean/cleaner_kind.h"
#include "tests/support/packing.h"
#include "tests/support/sandbox.h"

namespace flowtrain::test {
namespace {

namespace fs = std::filesystem;

/// Each text that lies between these two.
Words between(const std::string& text, const std::string& open, const std::string& close) {
  Words found;
  for (size_t at = text.find(open); at != std::string::npos; at = text.find(open, at)) {
    const size_t start = at + open.size();
    const size_t end = std::min(text.find(close, start), text.size());
    found.push_back(text.substr(start, end - start));
    at = open == close ? end + close.size() : end;
  }
  return found;
}

std::set<std::string> words_in(std::string text) {
  std::ranges::replace_if(
      text, [](unsigned char letter) { return std::isalnum(letter) == 0 && letter != '_' && letter != '-'; }, '\n');
  const Words lines = lines_of(text);
  std::set<std::string> words(lines.begin(), lines.end());
  words.erase("");
  return words;
}

std::string page(const std::string& name) { return read_file(source_path(name)); }

std::vector<fs::path> pages() {
  std::vector<fs::path> all{source_path("README.md")};
  for (const auto& file : fs::recursive_directory_iterator(source_path("docs"))) {
    if (file.path().extension() == ".md") all.push_back(file.path());
  }
  return all;
}

class Manual : public testing::Test, public Sandbox {
 protected:
  /// As the program lists them when it meets one that it does not know.
  std::set<std::string> keys_of(const std::string& table) {
    write("a.tsv", "a\tb\n");
    const std::string rest = table.starts_with("[model")                    ? ""
                             : table == "[translate]" || table == "[score]" ? "[write]\npath = 'b.tsv'\n"
                             : table == "[pipe]" || table == "[write]"      ? ""
                                                                            : "[model]\nkind = 'transformer'\n";
    write("job.toml",
          table + "\nunheard_of = 1\n" + rest + (table.starts_with("[data") ? "" : "[data.a]\nfiles = 'a.tsv'\n"));
    const Outcome outcome = run({"graph"});
    const Words lists = between(outcome.err, "The keys here are ", ".");
    EXPECT_EQ(lists.size(), 1) << table << outcome.err;
    return lists.empty() ? std::set<std::string>() : words_in(lists[0]);
  }
};

TEST_F(Manual, TheJobReferenceHasTheParsersKeysAndNoOthers) {
  std::set<std::string> top;
  std::set<std::string> tables;
  for (const std::string& heading : between(page("docs/reference/jobs.md"), "\n## ", "\n")) {
    std::string section = between(page("docs/reference/jobs.md"), "\n## " + heading, "\n## ")[0];
    std::set<std::string> rows;
    for (const std::string& cell : between(section, "\n| `", " |")) rows.merge(words_in(cell));
    if (heading == "Top level") top = rows;
    for (std::string table : between(heading, "`", "`")) {
      tables.insert(*words_in(table.substr(0, table.find('.'))).begin());
      if (table == "[node.KIND]") table = "[node.parse]";
      if (table == "[[clean]]") continue;  // Each kind has its own keys, which the next test compares.
      if (table == "[[modifier]]") section += page("docs/reference/modifiers.md");
      const std::set<std::string> known = keys_of(table);
      std::set<std::string> mentioned;
      for (const std::string& code : between(section, "`", "`")) mentioned.merge(words_in(code));
      EXPECT_THAT(rows, testing::IsSubsetOf(known)) << table;
      for (const std::string& key : known) {
        const bool has_row = rows.contains(key) || ((rows.empty() || table == "[vocab]") && mentioned.contains(key));
        EXPECT_TRUE(has_row) << "docs/reference/jobs.md lacks " << key << " of " << table;
      }
    }
  }
  top.merge(tables);
  EXPECT_EQ(top, keys_of(""));
}

TEST_F(Manual, EveryCleanerHasARowWithItsKeys) {
  const std::string text = page("docs/reference/cleaners.md");
  for (const CleanerKind& kind : cleaner_kinds()) {
    Words parts = between(text, "\n### `" + kind.name + "`", "\n#");
    if (parts.empty()) parts = between(text, "\n| `" + kind.name + "` |", "\n");
    ASSERT_EQ(parts.size(), 1) << kind.name;
    for (const std::string& key : kind.keys)
      EXPECT_TRUE(key == "side" || words_in(parts[0]).contains(key)) << kind.name << " " << key;
  }
}

TEST_F(Manual, EveryJobInItLoads) {
  write("en-fr.txt.zip", zip({{"a.en", "a\n"}, {"a.fr", "b\n"}}));
  fs::copy(source_path("tests/fixtures/format-1/language-model/checkpoints/step-3"), path("distilgpt2"));
  fs::copy(path("distilgpt2/vocab.spm"), path("english.model"));
  const std::string cached = "hub/models--HuggingFaceTB--SmolLM2-135M-Instruct/snapshots/main";
  fs::create_directories(path(cached));
  fs::copy(source_path("tests/references/llama"), path(cached));
  for (const char* model :
       {"hub/models--Helsinki-NLP--opus-mt-tc-big-en-fr/snapshots/main", "runs/teacher", "runs/backward"}) {
    fs::create_directories(path(model));
    fs::copy(source_path("tests/references/translation/opus-mt"), path(model));
  }
  write("teacher.toml", "data.d.files = 'd.tsv'\nmodel.kind = 'transformer'\n");
  int jobs = 0;
  for (const fs::path& file : pages()) {
    for (std::string job : between(read_file(file), "```toml\n", "```")) {
      if (job.starts_with("[[step]]")) {
        write("plan.toml", job);
        EXPECT_EQ(run({"graph", "plan.toml"}).err, "") << file;
        continue;
      }
      // An excerpt gets what it lacks.
      const bool aligned = job.find("\"tags\"") != std::string::npos;
      const bool plain = job.find("\nfrom = ") != std::string::npos;
      if (job.find("[data.") == std::string::npos)
        job += plain ? "[data.d]\nfiles = \"d.txt\"\n" : "[data.d]\nfiles = \"d.tsv\"\n";
      const auto has = [&](const char* table) { return job.find(table) != std::string::npos; };
      if (!has("[model]") && !has("[pipe]") && !has("[write]") && !aligned) job += "[model]\nkind = 'transformer'\n";
      for (const char* key : {"\nfiles = \"", "\nsource = \"", "\ntarget = \""}) {
        for (std::string name : between(job, key, "\"")) {
          std::ranges::replace(name, '*', '1');
          if (name.find(".zip/") == std::string::npos) write(name, "a\tb\t0-0\n");
        }
      }
      write("job.toml", job);
      const Outcome outcome = run({"graph"}, {{"HF_HUB_CACHE", path("hub")}});
      EXPECT_EQ(outcome.status, 0) << file << '\n' << job << outcome.err;
      ++jobs;
    }
  }
  EXPECT_GE(jobs, 8);
}

TEST_F(Manual, EveryCommandAndFlagIsInIt) {
  std::string text;
  for (const fs::path& file : pages()) text += read_file(file);
  const std::set<std::string> words = words_in(text);
  const std::string script = succeed({"completion", "bash"}).out;
  for (const std::string& line : between(script, "\n      ", ";;")) {
    for (const std::string& word : words_in(line))
      EXPECT_TRUE(words.contains(word) || word == "-h" || word == "choices") << word << " of " << line;
  }
  EXPECT_TRUE(mentions(script, {"run) choices="}));
}

TEST_F(Manual, EveryLinkLeadsToAFileAndAHeading) {
  for (const fs::path& file : pages()) {
    for (const std::string& link : between(read_file(file), "](", ")")) {
      if (link.starts_with("https:")) continue;
      const size_t mark = link.find('#');
      const fs::path target = mark == 0 ? file : file.parent_path() / link.substr(0, mark);
      EXPECT_TRUE(fs::exists(target)) << file << ": " << link;
      if (mark == std::string::npos || !fs::exists(target)) continue;
      Words anchors = between(read_file(target), "# ", "\n");
      for (std::string& anchor : anchors) {
        std::erase_if(anchor, [](unsigned char letter) {
          return std::isalnum(letter) == 0 && letter != ' ' && letter != '-' && letter != '_';
        });
        for (char& letter : anchor) letter = letter == ' ' ? '-' : static_cast<char>(std::tolower(letter));
      }
      EXPECT_THAT(anchors, testing::Contains(link.substr(mark + 1))) << file << ": " << link;
    }
  }
}

}  // namespace
}  // namespace flowtrain::test
