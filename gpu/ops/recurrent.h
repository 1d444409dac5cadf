#pragma once

// Declares the LSTM and GRU ops, with the state that they keep between passes and the order in which they read a pass's
// rows.

#include "gpu/ops/ops.h"

namespace flowtrain::gpu {

/// What one recurrent layer remembers between passes: a row for each slot, such as a lane or a hypothesis.
struct RecurrentState {
  Tensor hidden;
  Tensor cell;  ///< f32. A GRU has none.
};

/// For each sequence of a pass, the slot that it starts from and the one that it leaves its state in. With no `from`
/// all start from zeros, and with no `to` nothing is kept.
struct Slots {
  std::vector<int32_t> from;
  std::vector<int32_t> to;
};

/// A pass's rows in order of time: every sequence's first token, then every second token, and so on. The longest
/// sequences come first, so that each time step is the start of the one before.
///
/// A layer's history has a row for each sequence's first state, and then one for each row in this order.
class Timeline {
 public:
  Timeline() = default;
  /// `offsets` divide the rows into sequences, and need not start at 0.
  Timeline(Tape& tape, std::span<const int32_t> offsets, const Slots& slots = {});

  int64_t steps() const { return std::ssize(starts_) - 1; }
  int64_t sequences() const { return starts_[1]; }
  int64_t rows() const { return starts_.back(); }
  int64_t width(int64_t time) const { return starts_[time + 1] - starts_[time]; }

  /// The rows of one time step.
  Tensor at(const Tensor& timed, int64_t time) const { return timed.row_range(starts_[time], width(time)); }
  /// A history less its first states.
  Tensor timed(const Tensor& history) const { return history.row_range(sequences(), rows()); }
  /// The rows of a history that a time step starts from.
  Tensor before(const Tensor& history, int64_t time) const {
    return history.row_range(time == 0 ? 0 : sequences() + starts_[time - 1], width(time));
  }

  // These index tensors are i32, on the device. Those with an entry for each sequence have the longest first.
  Tensor order;  ///< [1, rows]: the pass's row for each row in order of time.
  /// [1, rows]: the row of a history that each row starts from. Left out where that is 0, 1, 2 and so on.
  Tensor previous;
  Tensor from;  ///< [1, sequences], optional: the slot that each sequence starts from.
  Tensor to;    ///< [1, sequences], optional: the slot that each sequence leaves its state in.
  Tensor last;  ///< With `to`: each sequence's last row in a history.

 private:
  std::vector<int64_t> starts_;
};

/// Matrices are [out, in], with the gates' rows in the order of LstmArgs or GruArgs.
struct RecurrentWeights {
  Parameter* input = nullptr;
  Parameter* bias = nullptr;
  Parameter* recurrent = nullptr;
  Parameter* recurrent_bias = nullptr;  ///< Only a GRU has this bias.
  /// An LSTM may have a projection, whose result is then the layer's output and what recurs.
  Parameter* projection = nullptr;
};

/// A clip of 0 is none.
struct LstmOptions {
  float forget_bias = 0;
  float cell_clip = 0;
  float projection_clip = 0;
};

// `lstm` and `gru` each run one layer along each sequence. No gradient goes back into `state`, which may be left out if
// the timeline names no slot.
Value lstm(Tape& tape, Value x, const RecurrentWeights& weights, const Timeline& timeline, const RecurrentState& state,
           const LstmOptions& options);
Value gru(Tape& tape, Value x, const RecurrentWeights& weights, const Timeline& timeline, const RecurrentState& state);

}  // namespace flowtrain::gpu
