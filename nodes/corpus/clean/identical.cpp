// The cleaner `identical` drops a pair whose target is a copy of its source, and so was never translated.

#include "nodes/corpus/clean/cleaner_kind.h"
#include "nodes/corpus/clean/filter.h"

namespace flowtrain {

CleanerKind identical_cleaner() {
  static constexpr Drop reason{"identical", "Check that the source and the target are different files or fields."};
  const auto make = [](CleanerTable& table) -> Cleaner::Function {
    const auto min_words = static_cast<size_t>(table.integer("min_words", 0, 0, 1 << 30));
    return [min_words](RecordBlock& block) {
      block.drop_if([&](size_t /*record*/, std::string_view record) {
        const Texts texts(record);
        const bool copied = texts.size() == 2 && texts[0] == texts[1] && count_words(texts[0]) >= min_words;
        return copied ? std::optional(reason) : std::nullopt;
      });
    };
  };
  return {.name = "identical", .keys = {"min_words"}, .needs_pairs = true, .make = make};
}

}  // namespace flowtrain
