#pragma once

// A survey measures a dataset's records without training on them: their lengths, the vocabulary's coverage, what each
// stage makes of them, and their overlap with the held-out sets.

#include <span>

#include "nodes/batching/batch.h"
#include "nodes/batching/tokenize.h"
#include "nodes/corpus/clean/held_out.h"
#include "nodes/curriculum/stage.h"
#include "nodes/vocabulary/vocabularies.h"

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
    Coverage coverage;
  };

  /// What a stage makes of the surveyed records.
  struct InStage {
    Census census;         ///< The census after the stage's modifiers. Empty in a job with no model.
    uint64_t records = 0;  ///< How many records the stage's modifiers give.
    uint64_t bad_alignments = 0;
  };

  RecordBlock accounts;  ///< Carries the blocks' accounts, and holds no records.
  uint64_t text_bytes = 0;
  std::array<Field, 2> sides;  ///< The sources or the prompts, which there may be none of, and the targets.
  Census census;               ///< The census of the lengths under the job's `[batch]`, before any modifier.
  std::vector<InStage> stages;
  std::vector<uint64_t> overlap;  ///< For each held-out set, how many records share a field with it.

  std::string first_chat;  ///< The record of the first chat, if there is one.

  /// The fields that the records have: a single one, or the source and the target.
  std::span<const Field> fields() const { return std::span(sides).subspan(sides[0].lengths.count() == 0 ? 1 : 0); }
  Survey& operator+=(const Survey& other);
  size_t bytes() const;
};

struct SurveyOptions {
  const Vocabularies* vocabularies = nullptr;  ///< None to count words.
  BatchOptions batch;
  Reading reading = Reading::pairs;
  uint64_t marks = 0;             ///< The dataset's `RecordMarks`.
  std::span<const Stage> stages;  ///< None for a held-out set.
  size_t dataset = 0;             ///< The dataset's index in each stage's `shares`.
  uint64_t seed = 0;
  std::span<const FieldSet> held_out;
  Prefixes prefixes;
};

Survey survey_block(const SurveyOptions& options, const RecordBlock& block);

}  // namespace flowtrain
