#pragma once

// The stages of a curriculum say how the datasets are mixed, and for how long. The functions here work out where a
// stage ends, and how much of a dataset it needs.

#include <cmath>
#include <memory>
#include <string>

#include "nodes/curriculum/bookmark.h"
#include "nodes/curriculum/modify.h"

namespace flowtrain {

/// A `[[stage]]` of the job. A job that names none has one with no name, and no end.
struct Stage {
  std::string name;
  std::vector<double> shares;     ///< Each dataset's share of the mix, in the job's order. They add up to 1.
  size_t leading = 0;             ///< The dataset that its epochs go by.
  double epochs = INFINITY;       ///< The stage ends after so many passes over the leading dataset.
  uint64_t records = UINT64_MAX;  ///< If set, the stage ends after so many records of the mix instead.
  Modifiers modifiers;
  bool by_tokens = false;   ///< The shares are of tokens, and not of records.
  bool names_unit = false;  ///< The job says which of the two it means.
  // The stage may also end after so many scored tokens, or so many steps.
  uint64_t tokens = UINT64_MAX;
  uint64_t steps = UINT64_MAX;
  /// The most that a step holds. A stage of so many `steps` mixes records until they are sure to fill them.
  uint64_t tokens_a_step = 1;
  uint64_t sequences_a_step = INT32_MAX;
  /// What becomes of a record that has more tokens than a step holds.
  enum class Overflow : std::uint8_t { joined, dropped, cut } overflow = Overflow::joined;

  // What takes the place of the job's own setting.
  std::optional<int64_t> batch_tokens;
  std::optional<float> dropout;
  std::optional<double> rate;

  bool ends_by_counts() const { return tokens != UINT64_MAX || steps != UINT64_MAX; }
  bool counts_tokens() const { return by_tokens || ends_by_counts(); }
  bool endless() const { return std::isinf(epochs) && records == UINT64_MAX && !ends_by_counts(); }
  /// Whether it ends inside a pass, whose length must then be known ahead.
  bool splits_epochs() const { return std::isfinite(epochs) && std::fmod(epochs, 1) != 0; }
  /// Whether the stage has ended at `place`, which must be a place in this stage.
  bool over(const Bookmark& place) const;
};

/// Whether the place is the last stage's end.
bool ends_curriculum(const std::vector<Stage>& stages, const Bookmark& place);

/// How many of a dataset's records make so many epochs. At least one.
uint64_t records_in(double epochs, uint64_t length);

/// One past the last epoch of the dataset that the stages can need from this place on, up to the stream's epoch `end`.
/// The largest number if there is no telling.
uint64_t epochs_needed(const std::vector<Stage>& stages, const Bookmark& place, size_t dataset, uint64_t end);

}  // namespace flowtrain
