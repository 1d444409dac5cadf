#pragma once

// The parse node reads the `jsonl` format with this class.

#include <memory>
#include <optional>

#include "nodes/corpus/blocks.h"

namespace flowtrain {

struct Dataset;

/// Takes strings and chats out of lines of JSON. Not thread-safe.
class JsonFields {
 public:
  struct Options {
    bool mends = true;               ///< A flaw in a value that no key leads to does not count.
    bool reads_chats = false;        ///< Where every key holds a list of turns, those make one field: a chat's record.
    bool keeps_empty = false;        ///< An assistant's turn may be blank.
    bool is_prompt = false;          ///< A chat need have no assistant's turn.
    bool keeps_whole_chats = false;  ///< A chat keeps the turns after its last reply.

    static Options of(const Dataset& dataset);
  };

  /// A key's dots lead into objects, and its numbers into lists, from 0. A key that holds dots itself is found too. One
  /// with braces is a field template. `keys` must outlive it. With none, the fields are the strings
  /// under the keys that `numbered_key` makes.
  JsonFields(const std::vector<std::string>& keys, const Options& options);
  ~JsonFields();

  /// Gives each key's string, valid until the next call, or says why not. `Bytes::spare` bytes past the line's end
  /// must be readable.
  std::optional<Drop> read(std::string_view line, std::vector<std::string_view>& fields);

  /// Puts null for NaN and Infinity in `part`, which holds values of the line that was read last. Returns whether the
  /// rest of it is JSON too.
  bool make_standard(std::string& part) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace flowtrain
