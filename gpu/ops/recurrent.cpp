// The input's product is one large one. A time step is then a product with the state before it, and one kernel.

#include "gpu/ops/recurrent.h"

#include <bit>

#include "gpu/ops/shapes.h"

namespace flowtrain::gpu {
namespace {

/// What an LSTM and a GRU share: the moves into the order of time and back, and the products over all of time.
class Unrolled {
 public:
  Unrolled(Tape& tape, Value x, const RecurrentWeights& weights, const Timeline& timeline, const RecurrentState& state)
      : tape_(tape), backend_(tape.backend()), x_(x), weights_(weights), time_(timeline), state_(state) {
    expect_shape("a recurrent layer: the input", x->data, timeline.rows(), weights.input->cols);
    input_ = in_time(x->data);
    gates_ = take(time_.rows(), weights.input->rows);
    backend_.matmul(
        {.a = input_, .b = weights.input->weight, .transpose_b = true, .out = {gates_}, .bias = weights.bias->weight});
    hidden_ = history(backend_.compute_type(), weights.recurrent->cols, state.hidden);
  }
  Unrolled(const Unrolled&) = delete;
  Unrolled& operator=(const Unrolled&) = delete;
  virtual ~Unrolled() = default;

  static Value run(std::string_view op, const std::shared_ptr<Unrolled>& layer) {
    Tape& tape = layer->tape_;
    const RecurrentWeights& weights = layer->weights_;
    layer->forward();
    layer->keep(layer->hidden_, layer->state_.hidden);
    Value out = tape.result(layer->x_, layer->hidden_.cols);
    tape.backend().copy_rows(
        {.from = layer->time_.timed(layer->hidden_), .to = out->data, .to_rows = layer->time_.order});
    if (!tape.training()) layer->release();
    const auto backward = [=] {
      layer->backward(layer->in_time(out->gradient));
      layer->back_to_input();
      layer->release();
    };
    tape.record(op, {{weights.input, weights.bias, weights.recurrent, weights.recurrent_bias, weights.projection},
                     {out},
                     backward});
    return out;
  }

 protected:
  /// Fills in `hidden_`.
  virtual void forward() = 0;
  /// Turns `gates_` into their gradient. `d_hidden` is in order of time, and its own to change.
  virtual void backward(const Tensor& d_hidden) = 0;

  Tensor take(DType type, int64_t rows, int64_t cols) {
    return taken_.emplace_back(tape_.arena().take(type, rows, cols));
  }
  Tensor take(int64_t rows, int64_t cols) { return take(backend_.compute_type(), rows, cols); }

  /// With its first states filled in.
  Tensor history(DType type, int64_t cols, const Tensor& kept) {
    const Tensor all = take(type, time_.sequences() + time_.rows(), cols);
    if (time_.from) {
      backend_.copy_rows({.from = kept, .from_rows = time_.from, .to = time_.before(all, 0)});
    } else {
      backend_.zero(time_.before(all, 0));
    }
    return all;
  }

  void keep(const Tensor& history, const Tensor& kept) {
    if (!time_.to) return;
    const Tensor last = take(history.type, time_.sequences(), history.cols);
    backend_.copy_rows({.from = history, .from_rows = time_.last, .to = last});
    backend_.copy_rows({.from = last, .to = kept, .to_rows = time_.to});
  }

  /// A product that each time step makes with this matrix, less its `a` and its `out`.
  MatmulArgs product_with(const Parameter& matrix, bool transposed) {
    MatmulArgs args{.b = matrix.weight, .transpose_b = transposed};
    const int64_t size = transposed ? backend_.packed_size(matrix.cols, matrix.rows, DType::f32)
                                    : backend_.packed_size(matrix.rows, matrix.cols, DType::f32);
    if (size == 0 || time_.steps() == 1) return args;
    args.packed_b = take(1, size);
    backend_.pack(args);
    return args;
  }

  void multiply(MatmulArgs product, const Tensor& a, const Gradient& out) {
    product.a = a;
    product.out = out;
    backend_.matmul(product);
  }

  /// The gradients of a matrix and its bias, from that of their product with `input`.
  void back_to_weights(const Tensor& d_product, const Tensor& input, Parameter& matrix, Parameter* bias) {
    if (bias != nullptr) backend_.bias_activation_backward({.d_out = d_product, .d_bias = Tape::gradient_for(*bias)});
    backend_.matmul({.a = d_product, .transpose_a = true, .b = input, .out = Tape::gradient_for(matrix)});
  }

  /// What each row started from.
  Tensor previous_hidden() {
    if (!time_.previous) return hidden_.row_range(0, time_.rows());
    const Tensor previous = take(time_.rows(), hidden_.cols);
    backend_.copy_rows({.from = hidden_, .from_rows = time_.previous, .to = previous});
    return previous;
  }

  /// The gradient of what a later time step starts from.
  Tensor d_before(const Tensor& d_hidden, int64_t time) const {
    return time_.at(d_hidden, time - 1).row_range(0, time_.width(time));
  }

  // NOLINTBEGIN(misc-non-private-member-variables-in-classes)
  Tape& tape_;
  Backend& backend_;
  Value x_;
  RecurrentWeights weights_;
  Timeline time_;
  RecurrentState state_;
  Tensor gates_;   // [rows, gates * dim]
  Tensor hidden_;  // A history.
                   // NOLINTEND(misc-non-private-member-variables-in-classes)

 private:
  Tensor in_time(const Tensor& tensor) {
    const Tensor timed = take(tensor.rows, tensor.cols);
    backend_.copy_rows({.from = tensor, .from_rows = time_.order, .to = timed});
    return timed;
  }

  void back_to_input() {
    back_to_weights(gates_, input_, *weights_.input, weights_.bias);
    const Gradient d_x = tape_.gradient_for(x_);
    if (d_x.add) backend_.copy_rows({.from = d_x.tensor, .from_rows = time_.order, .to = input_});
    backend_.matmul({.a = gates_, .b = weights_.input->weight, .out = {input_, d_x.add}});
    backend_.copy_rows({.from = input_, .to = d_x.tensor, .to_rows = time_.order});
  }

  void release() {
    for (const Tensor& tensor : taken_) tape_.arena().recycle(tensor);
  }

  std::vector<Tensor> taken_;
  Tensor input_;  // In order of time.
};

class Lstm final : public Unrolled {
 public:
  Lstm(Tape& tape, Value x, const RecurrentWeights& weights, const Timeline& timeline, const RecurrentState& state,
       const LstmOptions& options)
      : Unrolled(tape, x, weights, timeline, state),
        options_(options),
        cell_(history(DType::f32, gates_.cols / 4, state.cell)),
        unprojected_(weights.projection != nullptr ? take(timeline.rows(), cell_.cols) : timeline.timed(hidden_)) {
    if (hidden_.type != DType::bf16) return;
    options_.projection_clip = std::bit_cast<float>(std::bit_cast<uint32_t>(options.projection_clip) & 0xffff0000);
  }

 private:
  LstmArgs step_at(int64_t time) const {
    return {.gates = time_.at(gates_, time),
            .forget_bias = options_.forget_bias,
            .clip = options_.cell_clip,
            .previous_cell = time_.before(cell_, time),
            .cell = time_.at(time_.timed(cell_), time),
            .out = time_.at(unprojected_, time)};
  }

  void forward() override {
    const MatmulArgs recur = product_with(*weights_.recurrent, true);
    const MatmulArgs project = weights_.projection != nullptr ? product_with(*weights_.projection, true) : MatmulArgs{};
    for (int64_t time = 0; time < time_.steps(); ++time) {
      const LstmArgs args = step_at(time);
      if (time > 0 || time_.from) multiply(recur, time_.before(hidden_, time), {args.gates, true});
      backend_.lstm(args);
      if (!project.b) continue;
      const Tensor out = time_.at(time_.timed(hidden_), time);
      multiply(project, args.out, {out});
      if (options_.projection_clip > 0) backend_.clip({out, options_.projection_clip});
    }
    keep(cell_, state_.cell);
  }

  void backward(const Tensor& d_hidden) override {
    const MatmulArgs recur = product_with(*weights_.recurrent, false);
    const MatmulArgs project =
        weights_.projection != nullptr ? product_with(*weights_.projection, false) : MatmulArgs{};
    const Tensor d_unprojected = project.b ? take(time_.sequences(), cell_.cols) : Tensor{};
    const Tensor d_cell = take(DType::f32, time_.sequences(), cell_.cols);
    backend_.zero(d_cell);
    for (int64_t time = time_.steps() - 1; time >= 0; --time) {
      Tensor d_out = time_.at(d_hidden, time);
      if (project.b) {
        if (options_.projection_clip > 0)
          backend_.clip({time_.at(time_.timed(hidden_), time), options_.projection_clip, d_out});
        multiply(project, d_out, {d_unprojected.row_range(0, d_out.rows)});
        d_out = d_unprojected.row_range(0, d_out.rows);
      }
      backend_.lstm_backward({step_at(time), d_out, d_cell.row_range(0, d_out.rows)});
      if (time > 0) multiply(recur, time_.at(gates_, time), {d_before(d_hidden, time), true});
    }
    if (project.b) back_to_weights(d_hidden, unprojected_, *weights_.projection, nullptr);
    back_to_weights(gates_, previous_hidden(), *weights_.recurrent, nullptr);
  }

  LstmOptions options_;
  Tensor cell_;         // A history.
  Tensor unprojected_;  // [rows, dim]
};

class Gru final : public Unrolled {
 public:
  using Unrolled::Unrolled;

 private:
  GruArgs step_at(int64_t time) const {
    return {time_.at(gates_, time), time_.at(recurrent_, time), time_.before(hidden_, time),
            time_.at(time_.timed(hidden_), time)};
  }

  void forward() override {
    recurrent_ = take(gates_.rows, gates_.cols);
    MatmulArgs recur = product_with(*weights_.recurrent, true);
    recur.bias = weights_.recurrent_bias->weight;
    for (int64_t time = 0; time < time_.steps(); ++time) {
      const GruArgs args = step_at(time);
      multiply(recur, args.previous, {args.recurrent});
      backend_.gru(args);
    }
  }

  void backward(const Tensor& d_hidden) override {
    const MatmulArgs recur = product_with(*weights_.recurrent, false);
    for (int64_t time = time_.steps() - 1; time >= 0; --time) {
      const Tensor d_previous = time > 0 ? d_before(d_hidden, time) : Tensor{};
      backend_.gru_backward({step_at(time), time_.at(d_hidden, time), d_previous});
      if (time > 0) multiply(recur, time_.at(recurrent_, time), {d_previous, true});
    }
    back_to_weights(recurrent_, previous_hidden(), *weights_.recurrent, weights_.recurrent_bias);
  }

  Tensor recurrent_;  // [rows, 3 * dim]
};

}  // namespace

Value lstm(Tape& tape, Value x, const RecurrentWeights& weights, const Timeline& timeline, const RecurrentState& state,
           const LstmOptions& options) {
  return Unrolled::run("lstm", std::make_shared<Lstm>(tape, x, weights, timeline, state, options));
}

Value gru(Tape& tape, Value x, const RecurrentWeights& weights, const Timeline& timeline, const RecurrentState& state) {
  return Unrolled::run("gru", std::make_shared<Gru>(tape, x, weights, timeline, state));
}

}  // namespace flowtrain::gpu
