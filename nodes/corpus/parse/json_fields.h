#pragma once

// The parse node reads the `jsonl` format with this class.

#include <memory>
#include <optional>

#include "nodes/corpus/blocks.h"

namespace flowtrain {

/// Takes strings out of lines of JSON. Not thread-safe.
class JsonFields {
 public:
  /// A key's dots lead into objects, and its numbers into lists, from 0. A key that holds dots itself is found too.
  /// `keys` must outlive it. With `mends`, a flaw in a value that no key leads to does not count.
  explicit JsonFields(const std::vector<std::string>& keys, bool mends = true);
  ~JsonFields();

  /// Gives each key's string, valid until the next call, or says why not. `Bytes::spare` bytes past the line's end
  /// must be readable.
  std::optional<Drop> read(std::string_view line, std::vector<std::string_view>& fields);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace flowtrain
