#pragma once

// A multiple-choice set's row has a context, a list of choices and the index of the right one. Its record is a prompt
// and a completion, which are the context and the right choice, and then the right index and each choice.

#include <string>
#include <string_view>
#include <vector>

namespace flowtrain {

struct Dataset;
struct RecordBlock;

/// The riders that make a held-out set one of multiple choice.
struct ChoiceKeys {
  std::vector<std::string> choices;  ///< One key that holds a list, or a key for each choice. Empty for other sets.
  std::string answer;
};

struct Question {
  std::string_view context;  ///< It is without its last white space, which begins each continuation instead.
  std::string_view gap;      ///< What stands between the context and a choice.
  size_t answer = 0;
  std::vector<std::string_view> choices;

  /// Reads a record that `make_questions` has made.
  explicit Question(std::string_view record);
};

/// Turns records that have the set's riders into questions. Throws UsageError, with the place, at a row that is none.
RecordBlock make_questions(const Dataset& dataset, RecordBlock block);

}  // namespace flowtrain
