#include "nodes/commands/use/shortlist_file.h"

#include <fmt/core.h>

#include <charconv>
#include <set>
#include <unordered_map>

#include "nodes/commands/use/given_files.h"
#include "nodes/common/errors.h"
#include "nodes/common/text/wording.h"
#include "nodes/formats/hugging_face/tokenizer_export.h"
#include "nodes/formats/shortlist.h"

namespace flowtrain {
namespace {

/// Finds a vocabulary's tokens by their names, and counts the names that it lacks.
class TokenIndex {
 public:
  TokenIndex(const Vocabulary& vocabulary, const VocabularyOptions& options) {
    for (std::string& name : token_names(vocabulary, options)) ids_.emplace(std::move(name), size_++);
    ids_.emplace("</s>", vocabulary.end_token());
  }

  /// Returns -1 for a name that is no token.
  int32_t find(std::string_view name) {
    const auto found = ids_.find(std::string(name));
    ++(found != ids_.end() ? known : unknown);
    return found != ids_.end() ? found->second : -1;
  }

  uint64_t known = 0;
  uint64_t unknown = 0;

 private:
  std::unordered_map<std::string, int32_t> ids_;
  int32_t size_ = 0;
};

class ShortlistReader {
 public:
  ShortlistReader(const Vocabularies& vocabularies, std::span<const VocabularyOptions> options)
      : sources_(vocabularies.source(), options.front()),
        targets_(vocabularies.target(), options.back()),
        shared_(vocabularies.shared()),
        table_{.by_source = std::vector<std::vector<int32_t>>(vocabularies.source().size())},
        ranked_(table_.by_source.size()) {}

  /// Returns false for a line of neither form.
  bool add(std::string_view line) {
    std::vector<std::string_view> words;
    const size_t tab = line.find('\t');
    for_each_part(line.substr(tab + 1), ' ', [&](std::string_view word) { words.push_back(word); });
    std::erase(words, "");
    if (tab == std::string_view::npos) return words.empty() || add_probability(words);
    const int32_t source = tab == 0 ? -1 : sources_.find(line.substr(0, tab));
    for (const std::string_view word : words) {
      if (const int32_t target = targets_.find(word); target >= 0 && (tab == 0 || source >= 0))
        (tab == 0 ? table_.common : table_.by_source[source]).push_back(target);
    }
    return true;
  }

  /// As Marian does, it gives a table of probabilities the vocabulary's first tokens, and each source token itself
  /// where the vocabulary is shared.
  ShortlistTable finish(const std::string& file) && {
    const uint64_t known = sources_.known + targets_.known;
    if (known <= 10 * (sources_.unknown + targets_.unknown))
      throw UsageError(
          fmt::format("the shortlist {} has {} that the model's vocabulary lacks, and {} that it has.\n  Give the one "
                      "that was made for this model.",
                      file, counted(sources_.unknown + targets_.unknown, "token"), grouped(known)));
    std::set<int32_t> used;
    for (size_t source = 0; source < ranked_.size(); ++source) {
      std::ranges::sort(ranked_[source]);
      ranked_[source].resize(std::min(ranked_[source].size(), Shortlist::best_for_each));
      for (const auto& [minus_probability, target] : ranked_[source])
        used.insert(table_.by_source[source].emplace_back(target));
    }
    if (used.empty()) return std::move(table_);
    const int32_t last =
        *std::next(used.begin(), static_cast<ptrdiff_t>(std::min(used.size(), Shortlist::commonest)) - 1);
    for (int32_t token = 0; token <= last; ++token) table_.common.push_back(token);
    for (int32_t token = 0; shared_ && token < std::ssize(ranked_); ++token) table_.by_source[token].push_back(token);
    return std::move(table_);
  }

 private:
  bool add_probability(std::span<const std::string_view> words) {
    float probability = 0;
    if (words.size() != 3 || std::from_chars(words[2].begin(), words[2].end(), probability).ptr != words[2].end() ||
        !(probability >= 0))
      return false;
    if (words[0] == "NULL" || words[1] == "NULL") return true;
    const int32_t target = targets_.find(words[0]);
    if (const int32_t source = sources_.find(words[1]); source >= 0 && target >= 0)
      ranked_[source].emplace_back(-probability, target);
    return true;
  }

  TokenIndex sources_;
  TokenIndex targets_;
  bool shared_;
  ShortlistTable table_;
  std::vector<std::vector<std::pair<float, int32_t>>>
      ranked_;  // By source: minus each target's probability, and its id.
};

}  // namespace

std::shared_ptr<const ShortlistTable> read_shortlist(const std::string& file, const Vocabularies& vocabularies,
                                                     std::span<const VocabularyOptions> options) {
  if (Path(file).extension() == ".bin")
    throw UsageError(
        fmt::format("the shortlist {} is in Marian's binary form.\n  Give the lex.s2t that it was made from.", file));
  ShortlistReader reader(vocabularies, options);
  uint64_t lines = 0;
  uint64_t bad_line = 0;
  read_given_files(load_job_of_files({.sets = {"data.input.format=text"}}, {file}, GivenRecords::every_line),
                   [&](const RecordBlock& block) {
                     for (size_t index = 0; index < block.size() && bad_line == 0; ++index, ++lines)
                       bad_line = reader.add(block[index]) ? 0 : lines + 1;
                   });
  if (bad_line > 0)
    throw UsageError(
        fmt::format("{}:{}: a shortlist's line is `target source probability`, or a source, a tab and its targets.\n  "
                    "`flowtrain export --shortlist` writes either.",
                    file, bad_line));
  return std::make_shared<const ShortlistTable>(std::move(reader).finish(file));
}

}  // namespace flowtrain
