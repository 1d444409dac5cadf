#pragma once

// Lines of JSON become typed columns here, in two passes: the first finds the types, and the second takes the values.

#include <memory>
#include <string_view>

#include "nodes/corpus/columnar/plugin.h"

namespace flowtrain {

/// A column holds its values' JSON text where no other type holds them all exactly: where types clash, an integer is
/// too long, objects are all empty or have very many keys, or nesting is very deep. Of two equal keys, the first
/// counts.
class JsonColumns {
 public:
  static constexpr size_t most_keys = 1000;  ///< Bounds the keys of the objects in one column.
  static constexpr size_t most_columns = 10000;
  static constexpr int deepest = 16;

  JsonColumns();
  ~JsonColumns();

  /// Widens the types to hold a line. Throws if that is no JSON object, or brings the keys past `most_columns`.
  void learn(std::string_view line);
  /// Ends the first pass.
  void settle();
  /// Adds a row for a line that the first pass saw.
  void add(std::string_view line);

  /// The rows since `clear`, as an object whose children are the columns.
  const columnar::Values& rows() const;
  /// About how much memory the rows take.
  size_t bytes() const;
  void clear();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace flowtrain
