#pragma once

// The tests of cleaners and of `[write]` share this fixture.

#include "tests/support/sandbox.h"

namespace flowtrain::test {

inline std::string text_of_lines(const Words& lines) {
  std::string text;
  for (const std::string& line : lines) text += line + "\n";
  return text;
}

inline std::string repeated(const std::string& text, int times) {
  std::string all;
  for (int time = 0; time < times; ++time) all += text;
  return all;
}

/// A word of five letters that no other number gives.
inline std::string word_number(uint64_t number) {
  std::string word;
  for (int letter = 0; letter < 5; ++letter, number /= 26) word += static_cast<char>('a' + number % 26);
  return word;
}

/// So many different words, from that of `first` on, with spaces between them.
inline std::string word_run(uint64_t first, int count) {
  std::string text = word_number(first);
  for (int word = 1; word < count; ++word) text += " " + word_number(first + word);
  return text;
}

/// The job writes data.d to out.jsonl.
class CleaningJob : public testing::Test, public Sandbox {
 protected:
  CleaningJob() { write("job.toml", "[data.d]\nfiles = 'd.tsv'\n[write]\npath = 'out.jsonl'\n"); }

  Outcome attempt(const Words& settings) const { return run(with_settings({"run", "--restart"}, settings)); }

  /// Runs the job anew, and checks that its report accounts for every record.
  Outcome finish(const Words& settings) const {
    Outcome outcome = succeed(with_settings({"run", "--restart"}, settings));
    for (const Json& account : report()["data"]) {
      int64_t total = account["kept"];
      for (const Json& count : account["dropped"]) total += count.get<int64_t>();
      EXPECT_EQ(account["read"], total);
    }
    return outcome;
  }

  std::vector<Json> rows(const std::string& name = "out.jsonl") const {
    std::vector<Json> all;
    for (const std::string& line : lines_of(read(name))) all.push_back(Json::parse(line));
    return all;
  }

  /// What becomes of each line of TSV: its fields with tabs between them, or "!", its reason, and "." and its rule.
  Words fates(const std::string& clean, const Words& lines) const {
    std::vector<Json> records;
    for (const std::string& line : lines) {
      const size_t tab = line.find('\t');
      records.push_back(tab == std::string::npos
                            ? Json{{"text", line}}
                            : Json{{"source", line.substr(0, tab)}, {"target", line.substr(tab + 1)}});
    }
    std::string text;
    for (size_t index = 0; index < records.size(); ++index) {
      records[index]["id"] = index;
      text += records[index].dump() + "\n";
    }
    write("d.jsonl", text);
    const bool pairs = records[0].contains("source");
    finish({"data.d.files=d.jsonl", pairs ? "data.d.fields=['source', 'target']" : "data.d.fields=['text']",
            "data.d.clean=" + clean, "write.dropped=dropped.jsonl"});
    Words found(lines.size());
    for (const Json& row : rows()) {
      std::string& fate = found[row["id"]];
      fate += fate.empty() ? "" : "|";
      fate += pairs ? row["source"].get<std::string>() + "\t" + row["target"].get<std::string>()
                    : row["text"].get<std::string>();
    }
    for (const Json& row : rows("dropped.jsonl")) {
      const std::string rule = row["rule"];
      found[row["id"]] = "!" + row["reason"].get<std::string>() + (rule.empty() ? "" : "." + rule);
    }
    return found;
  }

  /// Each case is a line and its fate, which is "" for a line that stays as it is.
  void expect_fates(const std::string& clean, const std::vector<std::pair<std::string, std::string>>& cases) const {
    Words lines;
    for (const auto& each : cases) lines.push_back(each.first);
    const Words found = fates(clean, lines);
    for (size_t index = 0; index < cases.size(); ++index) {
      const auto& [line, fate] = cases[index];
      EXPECT_EQ(found[index], fate.empty() ? line : fate) << clean << " on " << line;
    }
  }
};

}  // namespace flowtrain::test
