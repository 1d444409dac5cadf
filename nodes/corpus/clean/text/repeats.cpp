#include "nodes/corpus/clean/text/repeats.h"

#include "nodes/corpus/clean/text/characters.h"
#include "nodes/corpus/hash_set.h"

namespace flowtrain {

Repeats find_repeats(std::span<const std::string_view> parts) {
  HashCounter counter;
  counter.reset(parts.size());
  Repeats repeats;
  for (const std::string_view part : parts) {
    if (counter.add(TextHash::of(part).low) == 1) continue;
    ++repeats.count;
    repeats.characters += count_characters(part);
  }
  return repeats;
}

}  // namespace flowtrain
