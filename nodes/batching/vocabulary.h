#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "nodes/common/file.h"
#include "nodes/common/memory_budget.h"
#include "nodes/corpus/blocks.h"

namespace flowtrain {

/// The job's `[vocab]`.
struct VocabularyOptions {
  enum class Kind : std::uint8_t { sentencepiece, word, character };

  Kind kind = Kind::sentencepiece;
  Path file;         ///< Empty to learn it from the training data.
  int64_t size = 0;  ///< The most tokens to learn, the unknown and end tokens among them; 0 for all.
  int64_t min_count = 1;
  bool lossless = false;  ///< For SentencePiece: no normalisation, and bytes for the characters that it lacks.
};

/// Turns text into token ids. Thread-safe.
class Vocabulary {
 public:
  virtual ~Vocabulary() = default;

  virtual int32_t size() const = 0;
  /// It ends every record, and is what a model reads before the first. No text is encoded as it.
  virtual int32_t end_token() const = 0;
  /// Appends the ids of valid UTF-8.
  virtual void encode(std::string_view text, std::vector<int32_t>& ids) const = 0;

  /// What a checkpoint keeps, and `load_vocabulary` reads.
  virtual std::string file_name() const = 0;
  virtual std::string file_content() const = 0;
};

/// Learns a vocabulary from one pass over the training data. How the pass is cut into blocks does not matter.
class VocabularyLearner {
 public:
  virtual ~VocabularyLearner() = default;

  virtual void add(const RecordBlock& block) = 0;
  virtual std::unique_ptr<Vocabulary> finish() = 0;
};

std::unique_ptr<Vocabulary> load_vocabulary(VocabularyOptions::Kind kind, const Path& file);
std::unique_ptr<VocabularyLearner> make_vocabulary_learner(const VocabularyOptions& options, MemoryBudget& budget);

}  // namespace flowtrain
