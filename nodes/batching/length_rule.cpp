#include "nodes/batching/length_rule.h"

#include <algorithm>

namespace flowtrain {

Fit LengthRule::fit(int64_t source, int64_t target, int64_t prompt) const {
  const int64_t most_source = too_long == TooLong::keep ? most_kept : batch.length;
  const int64_t most_target = too_long == TooLong::drop ? std::min(batch.length, batch.tokens) : most_source;
  if (batch.joins_records() || (source <= most_source && target <= most_target))
    return {Fit::Kind::whole, source, target, prompt};
  if (batch.too_long == BatchOptions::TooLong::drop)
    return {.kind = too_long == TooLong::drop ? Fit::Kind::dropped : Fit::Kind::refused, .lost = source + target};

  Fit cut{Fit::Kind::cut, std::min(source, most_source), std::min(target, most_target)};
  const int64_t lost_in_front = batch.too_long == BatchOptions::TooLong::keep_end ? target - cut.target : 0;
  cut.prompt = std::clamp<int64_t>(prompt - lost_in_front, 0, most_target - 1);
  cut.lost = source + target - cut.source - cut.target;
  cut.loses_completion = prompt > 0 && cut.target - cut.prompt == 1 && target - prompt > 1;
  return cut;
}

}  // namespace flowtrain
