#pragma once

// This header turns dialogues into chats, or into pairs of a history and a reply.

#include "nodes/corpus/chat.h"
#include "nodes/corpus/parse/parse.h"

namespace flowtrain {

/// The parse node for ParlAI's text format. Each line becomes a pair: the episode's turns up to the line's `text`,
/// joined by LF, and the first of its `labels`. An episode ends with `episode_done`, or with its shard.
/// With `Dataset::episodes_are_chats`, each episode becomes one chat, and counts as one record read.
class DialogueParser {
 public:
  /// A line's history has the latest of the turns before it that fit in so many bytes. Without a bound, the records of
  /// a file that never ends an episode would grow with the square of its length. A chat that has passed so many bytes
  /// ends at its next reply.
  static constexpr size_t longest_history = 16 << 10;

  /// `dataset` must outlive it.
  DialogueParser(const Dataset& dataset, size_t block_bytes);

  std::optional<size_t> wanted() const { return cutter_.wanted(); }
  void push(size_t side, Chunk chunk) { cutter_.push(side, std::move(chunk)); }
  void finish(size_t side) { cutter_.finish(side); }
  /// Gives the next block, if one is ready. Records repeat their history, so one chunk may make many blocks.
  std::optional<RecordBlock> pull();

 private:
  struct Example;

  void parse_row(RecordBlock& block);
  std::optional<Drop> add_pair(const Example& example, RecordBlock& block);
  /// Adds the line's turns to the episode's chat.
  std::optional<Drop> add_exchange(const Example& example);
  /// Adds the episode's chat to the block, or counts why not. `row` stands for it in a message.
  void end_chat(size_t row, RecordBlock& block);
  void add_turn(std::string_view escaped);
  void forget_old_turns(size_t bytes_to_keep);

  const Dataset& dataset_;
  size_t block_bytes_;
  LineCutter cutter_;
  std::optional<Lines> lines_;
  size_t row_ = 0;
  std::string history_;            ///< The episode's latest turns, each ended by LF.
  std::deque<size_t> turn_bytes_;  ///< The size of each turn in `history_`, since a turn may hold an LF of its own.
  std::vector<ChatTurn> chat_;
  size_t chat_bytes_ = 0;
  uint64_t records_read_ = 0;  ///< The chats and the bad lines of the epoch so far.
  bool warned_of_false_ = false;
};

}  // namespace flowtrain
