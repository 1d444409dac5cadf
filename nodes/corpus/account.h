#pragma once

// An account says what became of a dataset's records: how many were read, and how many were dropped for each reason.

#include <cstdint>

#include <span>

#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace flowtrain {

/// A reason to drop a record. Any node may define its own, from strings that last as long as the program.
struct Drop {
  std::string_view name;     ///< How reports and checkpoints spell the reason.
  std::string_view way_out;  ///< What to tell a user who loses most of a dataset for this reason.

  std::string_view rule;  ///< Which of the reason's rules applied, if it has several.

  bool operator==(const Drop& other) const { return name == other.name; }
  Drop by(std::string_view broken_rule) const { return {name, way_out, broken_rule}; }

  /// A reason that was read from a file. The program keeps one copy of its strings. Thread-safe.
  static Drop stored(std::string_view name, std::string_view way_out = "");

  // These are the reasons of the nodes that any dataset may have.
  static const Drop bad_utf8, bad_json, empty, missing_field, extra_field, too_few_words, too_many_words, word_ratio,
      held_out, overlap, duplicate, near_duplicate, own_node;
};

/// What became of the records that were read.
struct Account {
  /// The start of a record that was dropped, as valid UTF-8 with a tab between its fields.
  struct Example {
    std::string rule;  ///< Which of the reason's rules the record broke. Empty if the reason has only one.
    std::string text;
  };
  struct Dropped {
    Drop reason;
    uint64_t records = 0;
    /// The first few, or null. Checkpoints do not store them.
    std::shared_ptr<const std::vector<Example>> examples;

    std::span<const Example> first_examples() const { return examples ? *examples : std::span<const Example>(); }
    bool operator==(const Dropped& other) const { return reason == other.reason && records == other.records; }
  };
  static constexpr size_t most_examples = 3;

  uint64_t read = 0;
  /// The reasons that have occurred. Those of `Drop` come first, in its order, and then the others by name.
  std::vector<Dropped> dropped;
  bool whole = false;   ///< The account covers a pass over the files to the end.
  double share = 0;     ///< About how much of a pass the account covers, by the files' sizes. 0 for a stream.
  uint64_t digest = 0;  ///< A sum of hashes of the records and their numbers. 0 where nothing asked for it.

  void drop(const Drop& reason, uint64_t records = 1);
  /// Counts one record, and keeps its start if the reason has few examples.
  void drop_with_example(const Drop& reason, std::string_view record);
  uint64_t dropped_as(const Drop& reason) const;
  uint64_t kept() const;
  Account& operator+=(const Account& other);
};

/// Lists an account's drops, such as "2 empty, 1 duplicate". The list is empty if there are none.
std::string list_drops(const Account& account);

}  // namespace flowtrain
