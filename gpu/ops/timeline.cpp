#include <algorithm>
#include <numeric>

#include "gpu/ops/recurrent.h"

namespace flowtrain::gpu {

Timeline::Timeline(Tape& tape, std::span<const int32_t> offsets, const Slots& slots) : starts_{0} {
  const auto count = static_cast<int32_t>(offsets.size() - 1);
  const auto length = [&](int32_t sequence) { return offsets[sequence + 1] - offsets[sequence]; };
  std::vector<int32_t> ranking(count);
  std::iota(ranking.begin(), ranking.end(), 0);
  std::ranges::stable_sort(ranking, std::greater(), length);

  std::vector<int32_t> rows;
  std::vector<int32_t> previous_rows;
  std::vector<int32_t> newest(count);  // By rank, in a history.
  std::iota(newest.begin(), newest.end(), 0);
  for (int32_t time = 0; time < length(ranking.front()); ++time) {
    for (int32_t rank = 0; rank < count && time < length(ranking[rank]); ++rank) {
      previous_rows.push_back(std::exchange(newest[rank], count + static_cast<int32_t>(rows.size())));
      rows.push_back(offsets[ranking[rank]] - offsets[0] + time);
    }
    starts_.push_back(std::ssize(rows));
  }

  const auto ranked = [&](const std::vector<int32_t>& given) {
    if (given.empty()) return Tensor{};
    std::vector<int32_t> sorted(count);
    std::ranges::transform(ranking, sorted.begin(), [&](int32_t sequence) { return given[sequence]; });
    return tape.upload(sorted);
  };
  order = tape.upload(rows);
  if (length(ranking.front()) != length(ranking.back())) previous = tape.upload(previous_rows);
  from = ranked(slots.from);
  to = ranked(slots.to);
  if (to) last = tape.upload(newest);
}

}  // namespace flowtrain::gpu
