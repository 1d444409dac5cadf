#pragma once

// The tokenize node turns blocks of records into blocks of token ids. Its serial half makes tasks in order, and its
// parallel half encodes them.

#include "gpu/token_batch.h"
#include "graph/stages.h"
#include "nodes/batching/census.h"
#include "nodes/batching/held_out_texts.h"
#include "nodes/batching/spellings.h"
#include "nodes/curriculum/seeker.h"
#include "nodes/vocabulary/vocabularies.h"

namespace flowtrain {

/// Consecutive records of one epoch as tokens. Each field ends with the end token.
struct TokenBlock {
  /// What a language model's record has beside its target.
  struct Frame {
    int32_t start = -1;    ///< What the model reads before the target, or -1 for the end token.
    int32_t unscored = 0;  ///< The target's first tokens that are a prompt, or a chat's that have `token_mark`.
    int32_t lost = 0;      ///< The tokens of the turns that were cut from a chat.
    bool is_chat = false;
    bool starts_itself = false;  ///< The model reads nothing before the record's own first token.
    bool shares_token = false;   ///< As in Fit.
  };

  gpu::PackedTokens source;  ///< Has no sequences for a language model.
  gpu::PackedTokens target;
  std::vector<Frame> frames;         ///< One for each record, or none where all are as by default.
  std::array<Coverage, 2> coverage;  ///< The coverage of the sources or the prompts, and of the targets.
  std::vector<uint64_t> numbers;     ///< Each record's entry of `RecordBlock::numbers`.
  bool ends_epoch = false;
  Trail trail;                    ///< The trail of the mixed block that the records came from.
  size_t first = 0;               ///< How many records of the mixed block lie before these.
  std::vector<Account> accounts;  ///< Each dataset's account so far.
  RareWords rare;                 ///< The words that the vocabulary lacks, for a model that reads spellings.
  Permits permits;
  gpu::PackedTokens links;  ///< For guided alignment: each record's, as a batch has them, but for the end tokens' link.
  std::vector<bool> bad_links;  ///< For guided alignment: whether each record's links were left out as unfit.
  std::vector<uint32_t>
      text_bytes;  ///< If they are asked for: the bytes of text that each record's scored tokens spell.

  /// What the rule makes of one of its records.
  Fit fit(const LengthRule& rule, size_t record) const {
    const auto index = static_cast<int64_t>(record);
    const Frame own = frame(record);
    if (own.is_chat) return rule.fit_chat(target.length(index), own.unscored, own.lost);
    Fit fit = rule.fit(source.count() > 0 ? source.length(index) : 0, target.length(index), own.unscored);
    fit.shares_token = own.shares_token;
    return fit;
  }
  Frame frame(size_t record) const { return frames.empty() ? Frame() : frames[record]; }
  /// How many of a record's first tokens are its prompt.
  int32_t prompt(size_t record) const { return frame(record).is_chat ? 0 : frame(record).unscored; }

  size_t bytes() const {
    return sizeof(*this) + source.bytes() + target.bytes() + links.bytes() + rare.bytes() +
           numbers.size() * sizeof(uint64_t) + frames.size() * sizeof(Frame) + text_bytes.size() * sizeof(uint32_t);
  }
};

/// A block, less the records that a resumed run has already trained on.
struct TokenizeTask {
  MixedBlock block;
  size_t first = 0;

  size_t bytes() const { return block.bytes(); }
};

/// The serial half of the training data's tokenize node.
class TrainingTasks : public graph::OneToOne<TokenizeTask> {
 public:
  explicit TrainingTasks(const Bookmark& start) : seeker_(start) {}

  void push(MixedBlock block) {
    const size_t first = seeker_.add(block);
    emit({std::move(block), first});
  }

 private:
  Seeker seeker_;
};

/// The serial half of a held-out set's tokenize node. A held-out set is not mixed.
class HeldOutTasks : public graph::OneToOne<TokenizeTask> {
 public:
  struct Options {
    uint64_t most_records = UINT64_MAX;  ///< The most records to pass on. The rest are only counted.
    /// Receives the text of the first `most_texts` records.
    std::shared_ptr<HeldOutTexts> texts;
    uint64_t most_texts = 0;
  };

  /// The dataset must outlive it.
  HeldOutTasks(const Dataset& dataset, Options options)
      : dataset_(dataset), tally_(dataset, true), options_(std::move(options)) {}

  void push(RecordBlock block);

 private:
  const Dataset& dataset_;
  Tally tally_;
  Options options_;
  uint64_t records_ = 0;
};

/// How a model reads a record. Further fields are left out.
enum class Reading : std::uint8_t {
  pairs,     ///< A source and a target.
  text,      ///< A text, a chat, or a prompt and its completion, which make one target.
  spelling,  ///< A text, as in spellings.h.
};

struct TokenizeOptions {
  Reading reading = Reading::pairs;
  uint64_t marks = 0;  ///< The `RecordMarks` that all the records have.
  /// Says whether records are joined, and what a chat is cut to.
  LengthRule rule{.too_long = LengthRule::TooLong::keep};
  LinkUnit links = LinkUnit::none;
  float alpha = 0;           ///< Above 0, a pair's pieces are sampled.
  Random random;             ///< What sampling draws from, by a record's place in the run.
  uint64_t first_place = 0;  ///< That place, for a block's first record.
  bool counts_bytes = false;
};

/// Appends one record's tokens. `number` may have further marks.
void tokenize_record(const Vocabularies& vocabularies, const TokenizeOptions& options, std::string_view record,
                     TokenBlock& tokens, uint64_t number = 0);
/// Appends the tokens of the block's records from `first` on.
void tokenize_records(const Vocabularies& vocabularies, const TokenizeOptions& options, const RecordBlock& block,
                      size_t first, TokenBlock& tokens);
/// What each of the block's records would take of a batch.
std::vector<RecordSize> sizes_of(const Vocabularies& vocabularies, const TokenizeOptions& options,
                                 const RecordBlock& block);
/// The parallel half of a tokenize node.
TokenBlock tokenize(const Vocabularies& vocabularies, const TokenizeOptions& options, const TokenizeTask& task);
/// The records as one batch, in their order, each a sequence.
gpu::TokenBatch batch_of(const Vocabularies& vocabularies, const TokenizeOptions& options,
                         std::span<const std::string> records);

}  // namespace flowtrain
