#include "nodes/corpus/clean/cleaner_kind.h"

namespace flowtrain {

/// Names, for each kind, the function that its file defines.
#define FLOWTRAIN_CLEANERS(KIND) KIND(identical_cleaner)

#define FLOWTRAIN_DECLARE(function) CleanerKind function();
FLOWTRAIN_CLEANERS(FLOWTRAIN_DECLARE)
#undef FLOWTRAIN_DECLARE

std::span<const CleanerKind> cleaner_kinds() {
#define FLOWTRAIN_CALL(function) function(),
  static const std::vector<CleanerKind> kinds{FLOWTRAIN_CLEANERS(FLOWTRAIN_CALL)};
#undef FLOWTRAIN_CALL
  return kinds;
}

}  // namespace flowtrain
