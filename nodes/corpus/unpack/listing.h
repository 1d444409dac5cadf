#pragma once

#include <vector>

#include "graph/graph.h"
#include "nodes/common/errors.h"
#include "nodes/corpus/source/names.h"
#include "nodes/corpus/unpack/archive.h"

namespace flowtrain {

/// A mistake in the job that shows only once an archive is read.
struct LateUsageError : UsageError, graph::KeepsItsType {
  using UsageError::UsageError;
};

/// A count of names, and the first few.
struct SomeNames {
  void add(const std::string& name);
  /// Such as "a, b and 7 more".
  std::string text() const;

  std::vector<std::string> first;
  uint64_t count = 0;
};

/// What a pattern selects of an archive, and what it passes over.
struct Listing {
  /// Each one's name is held, to put them in order.
  static constexpr size_t most_members = 2'000'000;

  struct Entry {
    std::string name;
    uint64_t size = 0;
    uint64_t position = 0;  ///< Among all that the archive stores.
  };

  /// Notes the archive's next member, and gives the match if it is selected. That makes no Entry.
  std::optional<MemberPattern::Match> note(const Archive::Member& member, const MemberPattern& pattern);
  /// Indices of `selected`, in the order in which a folder of them would be read.
  std::vector<uint32_t> natural_order() const;
  /// The error for a pattern that has led to no text.
  std::string no_match(const std::string& archive, const std::string& pattern) const;

  std::vector<Entry> selected;  ///< In the stored order.
  uint64_t members = 0;
  uint64_t bytes = 0;  ///< Of all members.
  SomeNames visible;
  SomeNames hidden;  ///< Only those that the pattern reaches, as with links.
  SomeNames links;
};

}  // namespace flowtrain
