#pragma once

// A job has one vocabulary for every field, or the source's and then the target's. This hides which.

#include <map>
#include <span>

#include "nodes/vocabulary/vocabulary.h"

namespace flowtrain {

class ChatFormat;
class ChatTemplate;
class TokenWords;

/// A value that shares its vocabularies with its copies. Thread-safe.
class Vocabularies {
 public:
  Vocabularies() = default;
  /// `each` has one vocabulary for each of the job's options, and null where that is yet to be learned.
  explicit Vocabularies(std::vector<std::shared_ptr<const Vocabulary>> each, Conventions conventions = {});

  /// Whether no vocabulary is yet to be learned. The functions below require that.
  bool complete() const { return !each_.empty() && std::ranges::count(each_, nullptr) == 0; }
  bool shared() const { return each_.size() == 1; }
  const Vocabulary& source() const { return each_.front()->for_sources(); }
  /// The target's vocabulary, which is also the one that a language model uses.
  const Vocabulary& target() const { return *each_.back(); }
  const Conventions& conventions() const;
  /// What the model reads before a text or a target, or -1 for nothing.
  int32_t start_token() const { return conventions().start.value_or(target().end_token()); }
  /// The tokens that stop an output. The end token is the first.
  std::vector<int32_t> stop_tokens() const;
  /// The format of the model's chats. Throws UsageError if its template cannot be used.
  const ChatFormat& chat() const;

  /// If the model needs languages and the text begins with a special token, appends that token, and returns the rest of
  /// the text. Otherwise returns all of it.
  std::string_view take_language(std::string_view text, std::vector<int32_t>& ids) const;
  /// Where the tokens of a source, or of a target, lie among its words.
  const TokenWords& words(VocabularySide side) const;

  /// What a checkpoint keeps: each file's content, by its name.
  std::map<std::string, std::string> files() const;

 private:
  friend class VocabulariesLearner;
  friend Vocabularies load_vocabularies(std::span<const VocabularyOptions> options);
  struct Shared;

  /// Completes the conventions with what only the finished vocabulary can say.
  void settle(const VocabularyOptions& options);

  std::vector<std::shared_ptr<const Vocabulary>> each_;
  std::shared_ptr<Shared> shared_;
};

/// Loads the vocabularies that the job gives as files.
Vocabularies load_vocabularies(std::span<const VocabularyOptions> options);

/// Loads the vocabularies of a checkpoint's folder, which has the files called `names`. Of `options`, only the kinds
/// and the sides count.
Vocabularies load_stored_vocabularies(std::span<const VocabularyOptions> options, const Path& folder,
                                      const std::vector<std::string>& names);

/// Learns the vocabularies that the job does not give as files, from one pass over the training data. The result
/// depends on the records and their numbers, and not on their order, their blocks or the budget.
class VocabulariesLearner {
 public:
  /// `given` is from `load_vocabularies`. It leases what it uses from `budget`, which must outlive it, and throws with
  /// the figure if there is no room.
  VocabulariesLearner(std::span<const VocabularyOptions> options, Vocabularies given, MemoryBudget& budget);

  void add(const RecordBlock& block);
  /// Returns all the vocabularies, and warns of one that is smaller than the job asks. Gives its memory back to the
  /// budget, and to the system.
  Vocabularies finish();

 private:
  /// Returns the block with each chat as its text.
  RecordBlock with_chats_rendered(const RecordBlock& block);

  std::shared_ptr<const ChatTemplate> template_;  ///< Null before the first chat.
  std::vector<VocabularyOptions> options_;
  Vocabularies vocabularies_;
  std::vector<std::unique_ptr<VocabularyLearner>> learners_;  ///< Null where the job gives the vocabulary as a file.
};

/// The most that a VocabulariesLearner leases, at any corpus size. A corpus below `vocab.sample` needs less.
LearningMemory learning_memory(std::span<const VocabularyOptions> options);

}  // namespace flowtrain
