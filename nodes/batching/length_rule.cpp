#include "nodes/batching/length_rule.h"

#include <algorithm>

namespace flowtrain {

int64_t LengthRule::most_target() const {
  if (too_long == TooLong::keep) return most_kept;
  return too_long == TooLong::drop ? std::min(batch.length, batch.tokens) : batch.length;
}

Fit LengthRule::fit_chat(int64_t tokens, int64_t unscored, int64_t lost) const {
  if (tokens > most_target())
    return {.kind = too_long == TooLong::drop ? Fit::Kind::dropped : Fit::Kind::refused, .lost = tokens};
  return {lost > 0 ? Fit::Kind::cut : Fit::Kind::whole, 0, tokens, unscored, lost};
}

Fit LengthRule::fit(int64_t source, int64_t target, int64_t prompt) const {
  const int64_t most_source = too_long == TooLong::keep ? most_kept : batch.length;
  const int64_t most_target = this->most_target();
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
