#pragma once

// A job says how long to train, and how often to save or validate, in intervals. They are measured against a run's
// progress.

#include <cstdint>
#include <string>
#include <string_view>

namespace flowtrain {

/// How far a run has come, over all its resumes.
struct Progress {
  int64_t steps = 0;
  int64_t tokens = 0;  ///< Target tokens.
  int64_t records = 0;
  double epochs = 0;  ///< Whole epochs, and the share of the next where an epoch's length is known.
  double seconds = 0;
};

/// A stretch of training, such as "500 steps" or "10 min".
struct Interval {
  enum class Unit : std::uint8_t { steps, epochs, tokens, records, seconds };

  double amount = 0;
  Unit unit = Unit::steps;

  /// Reads a number and a unit. Throws std::invalid_argument, with the cause, if the text is no interval.
  static Interval parse(std::string_view text);
  /// Returns text that `parse` reads back exactly.
  std::string to_string() const;

  /// The progress in this interval's unit.
  double measure(const Progress& progress) const;
  bool reached(const Progress& progress) const;
  /// Whether a multiple of the interval lies after `before`, and not after `after`.
  bool recurs(const Progress& before, const Progress& after) const;
  /// Whether the interval may end inside an epoch, so that the epoch's length must be known ahead.
  bool splits_epochs() const;
};

}  // namespace flowtrain
