#pragma once

// What the tests of translation share.

#include "nodes/common/text/utf8.h"
#include "tests/support/corpora.h"

namespace flowtrain::test {

inline Words split_at(std::string text, const std::string& separator) {
  Words parts;
  for (size_t end = 0; (end = text.find(separator)) != std::string::npos; text.erase(0, end + separator.size()))
    parts.push_back(text.substr(0, end));
  parts.push_back(text);
  return parts;
}

/// A sandbox that has the tiny models of tests/references/translation, each under its name.
class Translating : public testing::Test, public Sandbox {
 protected:
  Translating() {
    std::filesystem::copy(source_path("tests/references/translation"), path(""),
                          std::filesystem::copy_options::recursive);
  }

  void write_lines(const std::string& name, const Words& lines) const {
    std::string text;
    for (const std::string& line : lines) text += line + "\n";
    write(name, text);
  }

  Words translate(const std::string& model, const Words& lines, Words flags = {}) const {
    write_lines("input.txt", lines);
    flags.insert(flags.begin(), {"translate", model, "--input", "input.txt"});
    return lines_of(succeed(flags).out);
  }

  /// Lines of words that the reference models know. The same seed gives the same lines.
  static Words known_lines(int count, uint64_t seed = 1) {
    const Words words{"red", "green", "blue", "small", "old", "cat", "dog", "bird", "tree", "river", "stone"};
    Words lines(count);
    for (std::string& line : lines) {
      for (int word = 0; word < 4; ++word) {
        seed = seed * 6364136223846793005 + 1442695040888963407;
        if (word == 0 || (seed >> 60) > 3) line += (word > 0 ? " " : "") + words[(seed >> 33) % words.size()];
      }
    }
    return lines;
  }

  /// Writes pairs of those lines and their words in reverse and in capitals, with their links.
  void write_pairs(const std::string& name, int count, uint64_t seed = 1) const {
    Words lines;
    for (const std::string& source : known_lines(count, seed)) {
      const Words words = split_at(source, " ");
      std::string target;
      std::string links;
      for (size_t word = 0; word < words.size(); ++word) {
        target += (word > 0 ? " " : "") + words[words.size() - 1 - word];
        links += (word > 0 ? " " : "") + std::to_string(word) + "-" + std::to_string(words.size() - 1 - word);
      }
      for (char& letter : target) letter = static_cast<char>(std::toupper(letter));
      lines.push_back(std::string(source).append("\t").append(target).append("\t").append(links));
    }
    write_lines(name, lines);
  }
};

}  // namespace flowtrain::test
