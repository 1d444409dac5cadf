#pragma once

#include <span>

#include "nodes/batching/batch.h"
#include "nodes/batching/vocabularies.h"
#include "nodes/corpus/held_out.h"

namespace flowtrain {

/// The lengths of one side's texts, in tokens with the end token, or else in words.
class Lengths {
 public:
  void add(uint64_t length);
  Lengths& operator+=(const Lengths& other);

  uint64_t count() const { return count_; }
  uint64_t total() const { return total_; }
  uint64_t longest() const { return longest_; }
  double mean() const { return count_ == 0 ? 0 : static_cast<double>(total_) / static_cast<double>(count_); }
  /// The least length that this share of the texts do not pass. Above 256 it is up to 1% too high.
  uint64_t percentile(double share) const;
  size_t bytes() const { return counts_.size() * sizeof(uint64_t); }

 private:
  std::vector<uint64_t> counts_;
  uint64_t count_ = 0;
  uint64_t total_ = 0;
  uint64_t longest_ = 0;
};

/// What some of a dataset's records are like.
struct Survey {
  struct Field {
    Lengths lengths;
    uint64_t unknown = 0;  ///< Tokens that the vocabulary lacks.
  };

  RecordBlock accounts;  ///< Holds no records.
  uint64_t text_bytes = 0;
  std::vector<Field> fields;  ///< The only one, or the source and the target.
  uint64_t too_long = 0;
  uint64_t trained_tokens = 0;    ///< Target tokens, once `too_long` has had its way.
  std::vector<uint64_t> overlap;  ///< For each held-out set, how many records share a field with it.

  Survey& operator+=(const Survey& other);
  size_t bytes() const;
};

struct SurveyOptions {
  const Vocabularies* vocabularies = nullptr;  ///< None to count words.
  BatchOptions batch;
  bool joins_fields = false;  ///< Two are a prompt and its completion.
  std::span<const FieldSet> held_out;
};

Survey survey_block(const SurveyOptions& options, const RecordBlock& block);

}  // namespace flowtrain
