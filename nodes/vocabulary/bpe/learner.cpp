#include "nodes/vocabulary/bpe/learner.h"

#include <fmt/format.h>
#include <tbb/parallel_for.h>

#include <algorithm>
#include <mutex>
#include <set>

#include "graph/drawing.h"
#include "nodes/common/json.h"
#include "nodes/common/log.h"
#include "nodes/common/text/wording.h"
#include "nodes/vocabulary/bpe/merging.h"
#include "nodes/vocabulary/bpe/tokenizer_json.h"
#include "nodes/vocabulary/bpe/vocabulary.h"
#include "nodes/vocabulary/text_sample.h"

namespace flowtrain {
namespace {

class BpeLearner final : public VocabularyLearner {
 public:
  BpeLearner(VocabularyOptions options, MemoryBudget& budget)
      : options_(std::move(options)),
        lease_(budget, "learning the vocabulary",
               fmt::format("lower {0}.sample, or name a tokenizer.json in {0}.file", options_.key())),
        sample_(std::make_unique<TextSample>(options_.sample, options_.side)) {
    if (options_.end_token.empty()) options_.end_token = "<|endoftext|>";
    std::erase(options_.symbols, options_.end_token);
  }

  void add(const RecordBlock& block) override {
    sample_->add(block);
    lease_.resize(sample_->most_bytes_held());
  }

  void add_symbols(const std::vector<std::string>& symbols) override {
    for (const std::string& symbol : symbols) {
      if (symbol != options_.end_token && std::ranges::count(options_.symbols, symbol) == 0)
        options_.symbols.push_back(symbol);
    }
  }

  std::unique_ptr<Vocabulary> finish() override {
    log::info(fmt::format("{}: learning a byte-level BPE of {} from {} of text", options_.key(),
                          counted(options_.size, "token"), graph::format_bytes(sample_->bytes())));
    const std::vector<bpe::WordCounts> parts = count_words();
    sample_.reset();
    const bpe::LearnedMerges learned = bpe::learn_merges(parts, options_.size - 1 - std::ssize(options_.symbols),
                                                         [&](size_t bytes) { lease_.resize(bytes_of(parts) + bytes); });
    return learned_bpe(tokenizer_of(learned), options_.symbols);
  }

 private:
  static size_t bytes_of(const std::vector<bpe::WordCounts>& parts) {
    size_t bytes = 0;
    for (const bpe::WordCounts& part : parts) bytes += part.bytes();
    return bytes;
  }

  /// Counts stretches of the sample in parallel. A word's hash chooses its part, so threads seldom wait for each other.
  std::vector<bpe::WordCounts> count_words() {
    constexpr size_t part_count = 32;
    constexpr size_t stretch_bytes = 1 << 20;
    std::vector<AddedToken> added{{.text = options_.end_token, .special = true}};
    for (const std::string& symbol : options_.symbols) added.push_back({static_cast<int32_t>(added.size()), symbol});
    const AddedTokens symbols(std::move(added), 0);
    std::vector<bpe::CutStep> cuts{{bpe::Cut::gpt2}};
    if (options_.split_digits) cuts.insert(cuts.begin(), {bpe::Cut::each_digit});

    std::vector<bpe::WordCounts> parts(part_count);
    std::vector<std::mutex> locks(part_count);
    std::mutex leasing;
    const size_t stretches = sample_->bytes() / stretch_bytes + 1;
    tbb::parallel_for(size_t{0}, stretches, [&](size_t stretch) {
      bpe::WordCounts own;
      std::vector<std::string_view> words;
      std::vector<int32_t> ids;
      for (size_t passage = sample_->size() * stretch / stretches;
           passage < sample_->size() * (stretch + 1) / stretches; ++passage) {
        symbols.split((*sample_)[passage], Specials::tokens, ids,
                      [&](std::string_view text, bool /*first*/) { bpe::cut_words(text, cuts, words); });
        for (const std::string_view word : words) own.add(word, 1);
        words.clear();
      }
      size_t grown = 0;
      for (int32_t word = 0; word < own.words.size(); ++word) {
        const size_t part = (hash_word(own.words[word]) >> 32) % part_count;
        const std::lock_guard lock(locks[part]);
        const size_t before = parts[part].bytes();
        parts[part].add(own.words[word], own.counts[word]);
        grown += parts[part].bytes() - before;
      }
      const std::lock_guard lock(leasing);
      lease_.grow(grown);
    });
    return parts;
  }

  /// The end token has the id 0, and the learned tokens follow.
  nlohmann::json tokenizer_of(const bpe::LearnedMerges& learned) const {
    using Json = nlohmann::json;
    Json tokens{{options_.end_token, 0}};
    for (int32_t id = 0; id < learned.tokens.size(); ++id) tokens[bpe::printable(learned.tokens[id])] = id + 1;
    Json merges = Json::array();
    std::set<std::pair<int32_t, int32_t>> listed;
    for (const auto& [left, right, result] : learned.merges) {
      if (listed.emplace(left, right).second)
        merges.push_back(bpe::printable(learned.tokens[left]) + " " + bpe::printable(learned.tokens[right]));
    }
    const Json bytes{{"type", "ByteLevel"}, {"add_prefix_space", false}, {"trim_offsets", true}, {"use_regex", true}};
    const Json digits{{"type", "Digits"}, {"individual_digits", true}};
    const Json both{{"type", "Sequence"}, {"pretokenizers", Json::array({digits, bytes})}};
    return {{"version", "1.0"},
            {"added_tokens", Json::array({bpe::added_token_json(0, options_.end_token)})},
            {"normalizer", nullptr},
            {"pre_tokenizer", options_.split_digits ? both : bytes},
            {"post_processor", nullptr},
            {"decoder", bytes},
            {"model", {{"type", "BPE"}, {"vocab", std::move(tokens)}, {"merges", std::move(merges)}}}};
  }

  VocabularyOptions options_;
  MemoryLease lease_;
  std::unique_ptr<TextSample> sample_;
};

}  // namespace

std::unique_ptr<VocabularyLearner> make_bpe_learner(const VocabularyOptions& options, MemoryBudget& budget) {
  return std::make_unique<BpeLearner>(options, budget);
}

LearningMemory bpe_learner_memory(const VocabularyOptions& options) {
  // Text without spaces, in which few words come twice, takes this much. English takes a tenth of it.
  constexpr uint64_t bytes_a_byte = 30;
  return {options.sample, bytes_a_byte * options.sample};
}

}  // namespace flowtrain
