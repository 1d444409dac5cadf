#include "nodes/corpus/clean/cleaner_kind.h"

namespace flowtrain {

/// Names, for each kind, the function that its file defines.
// clang-format off
#define FLOWTRAIN_CLEANERS(KIND) \
  KIND(whitespace_cleaner) \
  KIND(unescape_cleaner) \
  KIND(replace_cleaner) \
  KIND(markup_cleaner) \
  KIND(sentences_cleaner) \
  KIND(length_cleaner) \
  KIND(letters_cleaner) \
  KIND(script_cleaner) \
  KIND(language_cleaner) \
  KIND(regex_cleaner) \
  KIND(threshold_cleaner) \
  KIND(classifier_cleaner) \
  KIND(ratio_cleaner) \
  KIND(identical_cleaner) \
  KIND(numbers_cleaner) \
  KIND(urls_cleaner) \
  KIND(gopher_repetition_cleaner) \
  KIND(gopher_quality_cleaner) \
  KIND(c4_cleaner) \
  KIND(fineweb_cleaner) \
  KIND(command_cleaner)
// clang-format on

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
