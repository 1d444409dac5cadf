#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>

namespace flowtrain {

/// Token sequences end to end. Sequence s is ids[offsets[s]] up to ids[offsets[s + 1]], with its end token.
struct TokenSequences {
  std::span<const int32_t> ids;
  std::span<const int32_t> offsets;

  size_t size() const { return offsets.size() - 1; }
  std::span<const int32_t> operator[](size_t s) const { return ids.subspan(offsets[s], offsets[s + 1] - offsets[s]); }
};

/// What one optimizer step trains on. It is a view, which stays valid while a copy of it, or of its `owner`, lives.
struct TrainingBatch {
  TokenSequences source;  ///< Holds a sequence for each target sequence, or none for a language model.
  TokenSequences target;
  /// The token before each target sequence. A model reads it, and then the targets but the last.
  std::span<const int32_t> starts;
  /// Gives for each sequence how many of its first targets are a prompt, and so are not scored. It may be empty.
  std::span<const int32_t> unscored;
  bool continues = false;  ///< This is true in the `stream` layout, where each sequence continues its lane's last one.
  int64_t step = 0;        ///< Steps are numbered from 1.
  double rate = 0;         ///< Holds the learning rate that the job's schedule gives for this step.
  /// In a batch that has chats, this takes the place of `unscored`: 1 for each target that is scored, and 0 for the
  /// rest.
  std::span<const uint8_t> scored;
  int64_t scored_tokens = 0;          ///< Counts the targets that are scored.
  std::shared_ptr<const void> owner;  ///< Keeps the memory of the views above.
};

/// Gives the batches that `flowtrain run` would train on, while the input nodes work ahead. For one thread at a time.
class BatchReader {
 public:
  struct State;
  /// Users get a reader from `Runner::batches`.
  explicit BatchReader(std::unique_ptr<State> state);
  BatchReader(BatchReader&& other) noexcept;
  BatchReader& operator=(BatchReader&& other) noexcept;
  /// Stops the nodes.
  ~BatchReader();

  /// Returns the next batch, or nullopt once the job has ended. Throws if a node fails, and then again at each call.
  std::optional<TrainingBatch> next();
  /// Begins the next batch, waits at most so long, and returns whether `next` would now return or throw at once. Until
  /// that `next`, call nothing else but this and the vocabulary's functions.
  bool wait_for(std::chrono::milliseconds time);
  /// Gives the first and one past the last of the last batch's sequences that this rank takes, as a device of `run`
  /// would. The shares are about even in tokens, and one may be empty. Throws std::out_of_range for no such rank.
  std::pair<size_t, size_t> share(int rank, int ranks) const;
  /// The place after the last batch, as text to store with your own checkpoint. `Runner::batches` goes on from it.
  std::string position() const;

  int32_t source_vocabulary_size() const;
  int32_t target_vocabulary_size() const;
  /// Throws std::out_of_range for an id that the vocabulary lacks.
  std::string decode_source(std::span<const int32_t> ids) const;
  std::string decode_target(std::span<const int32_t> ids) const;

  /// Returns the table of nodes and the verdict for the run so far. Your time between calls of `next` counts as that of
  /// the node `train:own`.
  std::string profile() const;

 private:
  std::unique_ptr<State> state_;
};

}  // namespace flowtrain
