#pragma once

// An archive's members are listed so that they can be read in natural order, and so that an error can say what it
// holds.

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
  /// Lists the first names and counts the rest, as in "a, b and 7 more".
  std::string text() const;

  std::vector<std::string> first;
  uint64_t count = 0;
};

/// What a pattern selects of an archive, and what it passes over.
struct Listing {
  /// The most members that may be selected. Each one's name is held, to put them in order.
  static constexpr size_t most_members = 2'000'000;

  struct Entry {
    std::string name;
    uint64_t size = 0;
    uint64_t position = 0;  ///< The member's place among all that the archive stores.
  };

  /// Notes the archive's next member, and gives the match if it is selected. That makes no Entry.
  std::optional<MemberPattern::Match> note(const Archive::Member& member, const MemberPattern& pattern);
  /// Indices of `selected`, in the order in which a folder of them would be read.
  std::vector<uint32_t> natural_order() const;
  /// The error for a pattern that has led to no text.
  std::string no_match(const std::string& archive, const std::string& pattern) const;

  std::vector<Entry> selected;  ///< The selected members, in the order in which they are stored.
  uint64_t members = 0;
  uint64_t bytes = 0;  ///< The size of all members, selected or not.
  SomeNames visible;
  SomeNames hidden;  ///< The hidden members that the pattern reaches.
  SomeNames links;   ///< The links that the pattern reaches.
};

}  // namespace flowtrain
