#pragma once

// The state of a `for` loop, which its body reads through the variable `loop`.

#include <functional>

#include "nodes/vocabulary/jinja/value.h"

namespace flowtrain::jinja {

/// Visits the items that pass a filter. As in Jinja, an item is not put to the filter until it is needed, so that the
/// filter sees what earlier turns have stored in a namespace.
class Loop {
 public:
  using Filter = std::function<bool(const Value&)>;

  /// An empty `filter` passes every item.
  Loop(const Value& sequence, Filter filter);

  /// Moves to the next item and gives it, or gives null after the last.
  const Value* advance();
  /// Gives `loop.name`. Call it only after `advance` has given an item.
  Value attribute(const Value& name);

 private:
  /// The item at `place` among those that pass, or null if too few do.
  const Value* item_at(size_t place);
  size_t length();

  Value all_;
  Filter filter_;
  std::vector<const Value*> passed_;
  size_t tested_ = 0;
  size_t visited_ = 0;
};

}  // namespace flowtrain::jinja
