// A convolution is a product with a matrix that has a row for each window of characters. The windows that hold only
// padding are all alike, so a word gets one of them, and most words a fifth of the work that their padded length asks.

#include <algorithm>

#include "gpu/ops/spelling.h"

namespace flowtrain::gpu {
namespace {

/// The windows that are held at once.
constexpr int64_t most_windows = 1 << 14;
/// A GPU adds the gradients of one row one after another, and most are the padding's. So they go to copies of the
/// table.
constexpr int64_t table_copies = 64;

class Convolution {
 public:
  Convolution(Tape& tape, const PackedTokens& words, const CharCnn& network)
      : tape_(tape), backend_(tape.backend()), network_(network), dim_(network.table->cols) {
    int64_t channels = 0;
    for (const CharCnn::Filter& filter : network.filters) {
      widest_ = std::max(widest_, filter.weight->cols / dim_);
      most_channels_ = std::max(most_channels_, filter.weight->rows);
      channels += filter.weight->rows;
    }
    std::vector<int32_t> characters;
    for (int64_t word = 0; word < words.count(); ++word) {
      const std::span<const int32_t> spelling = words[word];
      const int64_t windows = std::min(std::ssize(spelling) + 1, network.length);
      for (int64_t start = 0; start < windows; ++start) {
        for (int64_t at = start; at < start + widest_; ++at)
          characters.push_back(at < std::ssize(spelling) ? spelling[at] : network.padding);
      }
      offsets_.push_back(offsets_.back() + static_cast<int32_t>(windows));
    }
    characters_ = tape.upload(characters);
    for (size_t at = 0; at < characters.size(); ++at)
      characters[at] += static_cast<int32_t>(at % table_copies * network.table->rows);
    if (tape.training()) copied_characters_ = tape.upload(characters);
    device_offsets_ = tape.upload(offsets_);
    out_ = tape.result(words.count(), channels, 0);
    places_ = tape.arena().take(DType::f32, words.count(), channels);
  }

  Value forward() const {
    const Tensor products = room(DType::f32, most_channels_);
    for_each_chunk([&](Share words, const Tensor& windows) {
      for_each_filter(words, [&](const CharCnn::Filter& filter, int64_t /*channel*/, PoolArgs args) {
        args.products = products.slice(0, windows.rows, filter.weight->rows);
        backend_.matmul({.a = windows.col_range(0, filter.weight->cols),
                         .b = filter.weight->weight,
                         .transpose_b = true,
                         .out = {args.products}});
        backend_.pool(args);
      });
    });
    tape_.arena().recycle(products);
    return out_;
  }

  void backward() const {
    const Tensor products = room(backend_.compute_type(), most_channels_);
    const Tensor sums = room(DType::f32, widest_ * dim_);
    const int64_t table_size = network_.table->rows * dim_;
    const Tensor d_copies = tape_.arena().take(DType::f32, 1, table_copies * table_size);
    backend_.zero(d_copies);
    for_each_chunk([&](Share words, const Tensor& windows) {
      const Tensor d_windows = sums.slice(0, windows.rows, windows.cols);
      backend_.zero(d_windows);
      for_each_filter(words, [&](const CharCnn::Filter& filter, int64_t channel, const PoolArgs& args) {
        Parameter& weight = *filter.weight;
        const Tensor d_out = out_->gradient.row_range(words.first, args.out.rows).col_range(channel, weight.rows);
        const Tensor d_products = products.slice(0, windows.rows, weight.rows);
        backend_.pool_backward({args, d_out, d_products});
        backend_.bias_activation_backward({.d_out = d_out, .d_bias = Tape::gradient_for(*filter.bias)});
        backend_.matmul({.a = d_products,
                         .transpose_a = true,
                         .b = windows.col_range(0, weight.cols),
                         .out = Tape::gradient_for(weight)});
        backend_.matmul({.a = d_products, .b = weight.weight, .out = {d_windows.col_range(0, weight.cols), true}});
      });
      const Tensor ids = copied_characters_.col_range(offsets_[words.first] * widest_, windows.rows * widest_);
      backend_.embed_backward({.ids = ids,
                               .d_out = sums.slice(0, ids.cols, dim_),
                               .d_table = d_copies.slice(0, table_copies * network_.table->rows, dim_)});
    });
    const Gradient d_table = Tape::gradient_for(*network_.table);
    backend_.bias_activation_backward({.d_out = d_copies.slice(0, table_copies, table_size),
                                       .d_bias = {d_table.tensor.slice(0, 1, table_size), d_table.add}});
    for (const Tensor& tensor : {products, sums, d_copies}) tape_.arena().recycle(tensor);
  }

 private:
  /// For a chunk's windows, with so many columns each.
  Tensor room(DType type, int64_t cols) const {
    return tape_.arena().take(type, 1, std::min<int64_t>(offsets_.back(), most_windows) * cols);
  }

  /// Calls `visit` with some words, and the vectors of their windows' characters, a window to a row.
  template <class Visit>
  void for_each_chunk(const Visit& visit) const {
    const Tensor vectors = room(backend_.compute_type(), widest_ * dim_);
    for (Share words; words.last < out_->data.rows; words.first = words.last) {
      words.last = std::ranges::upper_bound(offsets_, offsets_[words.first] + most_windows) - offsets_.begin() - 1;
      const int64_t windows = offsets_[words.last] - offsets_[words.first];
      const Tensor characters = characters_.col_range(offsets_[words.first] * widest_, windows * widest_);
      backend_.copy_rows(
          {.from = network_.table->weight, .from_rows = characters, .to = vectors.slice(0, characters.cols, dim_)});
      visit(words, vectors.slice(0, windows, widest_ * dim_));
    }
    tape_.arena().recycle(vectors);
  }

  /// Calls `visit` with each filter, its first channel, and how to pool it for these words.
  template <class Visit>
  void for_each_filter(Share words, const Visit& visit) const {
    const int64_t count = words.last - words.first;
    int64_t channel = 0;
    for (const CharCnn::Filter& filter : network_.filters) {
      const int64_t channels = filter.weight->rows;
      visit(filter, channel,
            PoolArgs{.offsets = device_offsets_.col_range(words.first, count + 1),
                     .most = network_.length - filter.weight->cols / dim_ + 1,
                     .bias = filter.bias->weight,
                     .tanh = network_.tanh,
                     .out = out_->data.row_range(words.first, count).col_range(channel, channels),
                     .places = places_.row_range(words.first, count).col_range(channel, channels)});
      channel += channels;
    }
  }

  Tape& tape_;
  Backend& backend_;
  CharCnn network_;
  int64_t dim_;
  int64_t widest_ = 0;
  int64_t most_channels_ = 0;
  std::vector<int32_t> offsets_{0};  // Of each word's windows.
  Tensor device_offsets_;
  Tensor characters_;         // i32 [1, windows * widest]
  Tensor copied_characters_;  // The same, as rows of the copies.
  Tensor places_;
  Value out_;
};

}  // namespace

Value char_cnn(Tape& tape, const PackedTokens& words, const CharCnn& network) {
  const auto convolution = std::make_shared<Convolution>(tape, words, network);
  Value out = convolution->forward();
  std::vector parameters{network.table};
  for (const CharCnn::Filter& filter : network.filters)
    parameters.insert(parameters.end(), {filter.weight, filter.bias});
  tape.record("char_cnn", {parameters, {out}, [convolution] { convolution->backward(); }});
  return out;
}

}  // namespace flowtrain::gpu
