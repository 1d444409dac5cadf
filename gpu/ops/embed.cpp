#include <algorithm>
#include <numeric>

#include "gpu/ops/ops.h"
#include "gpu/ops/shapes.h"

namespace flowtrain::gpu {
namespace {

void scatter(Tape& tape, const Tensor& ids, Value out, float scale, Parameter& table) {
  if (table.frozen) return;
  tape.backend().embed_backward(
      {.ids = ids, .d_out = out->gradient, .scale = scale, .d_table = tape.gradient_to_add_to(table)});
}

/// Embeds these rows again, which are at position 0, with no token's vector.
void embed_positions_alone(Tape& tape, const EmbedArgs& whole, const Tensor& rows) {
  EmbedArgs args = whole;
  args.ids = args.positions = tape.upload(std::vector<int32_t>(rows.cols));
  args.scale = 0;
  args.out = tape.arena().take(whole.out.type, rows.cols, whole.out.cols);
  tape.backend().embed(args);
  tape.backend().copy_rows({.from = args.out, .to = whole.out, .to_rows = rows});
  tape.arena().recycle(args.out);
}

void clear_rows(Tape& tape, const Tensor& tensor, const Tensor& rows) {
  const Tensor zeros = tape.arena().take(tensor.type, rows.cols, tensor.cols);
  tape.backend().zero(zeros);
  tape.backend().copy_rows({.from = zeros, .to = tensor, .to_rows = rows});
  tape.arena().recycle(zeros);
}

}  // namespace

Tokens upload_tokens(Tape& tape, std::span<const int32_t> ids, const PackedTokens& side, Share share) {
  std::vector<int32_t> offsets{0};
  std::vector<int32_t> positions;
  positions.reserve(ids.size());
  int64_t longest = 0;
  for (int64_t sequence = share.first; sequence < share.last; ++sequence) {
    for (int32_t position = 0; position < side.length(sequence); ++position) positions.push_back(position);
    offsets.push_back(static_cast<int32_t>(positions.size()));
    longest = std::max(longest, side.length(sequence));
  }
  return {.ids = tape.upload(ids),
          .positions = tape.upload(positions),
          .sequences = {tape.upload(offsets), longest},
          .first_row = side.offsets[share.first]};
}

Value embed(Tape& tape, const Tokens& tokens, Parameter& table, const EmbedOptions& options) {
  Parameter* positions = options.positions;
  if (positions != nullptr) {
    if (tokens.sequences.longest > positions->rows) {
      throw std::invalid_argument(fmt::format("embed: a sequence has {} tokens, but only {} positions are learned",
                                              tokens.sequences.longest, positions->rows));
    }
    expect_shape("embed: the position table", positions->weight, positions->rows, table.cols);
  }

  Value out = tape.result(tokens.ids.cols, table.cols, tokens.first_row);
  // A search's later passes have no offsets, and no token of theirs begins a sequence.
  const Tensor starts = options.zero_start && tokens.sequences.offsets
                            ? tokens.sequences.offsets.col_range(0, tokens.sequences.count())
                            : Tensor{};
  const bool narrow = table.weight.type != out->data.type;
  if (options.tokens_only && narrow) {
    tape.backend().rescale({.from = table.weight, .scales = table.scales, .rows = tokens.ids, .to = out->data});
  } else if (options.tokens_only) {
    tape.backend().copy_rows({.from = table.weight, .from_rows = tokens.ids, .to = out->data});
  } else {
    Tensor ids = tokens.ids;
    Tensor vectors = table.weight;
    if (narrow) {
      vectors = tape.arena().take(out->data.type, ids.cols, table.cols);
      tape.backend().rescale({.from = table.weight, .scales = table.scales, .rows = ids, .to = vectors});
      std::vector<int32_t> in_order(ids.cols);
      std::iota(in_order.begin(), in_order.end(), 0);
      ids = tape.upload(in_order);
    }
    const EmbedArgs args{.ids = ids,
                         .table = vectors,
                         .scale = options.scale,
                         .positions = tokens.positions,
                         .position_table = positions != nullptr ? positions->weight : Tensor{},
                         .sinusoids = options.sinusoids,
                         .longest = tokens.sequences.longest,
                         .out = out->data};
    tape.backend().embed(args);
    if (starts) embed_positions_alone(tape, args, starts);
  }

  const auto backward = [=, &tape, &table] {
    if (positions != nullptr) scatter(tape, tokens.positions, out, 1, *positions);
    if (starts) clear_rows(tape, out->gradient, starts);
    scatter(tape, tokens.ids, out, options.tokens_only ? 1 : options.scale, table);
  };
  tape.record("embed", {{&table, positions}, {out}, backward});
  return out;
}

Value take_rows(Tape& tape, Value x, const Tensor& rows) {
  Value out = tape.result(rows.cols, x->data.cols, x->first_row);
  tape.backend().copy_rows({.from = x->data, .from_rows = rows, .to = out->data});

  const auto backward = [=, &tape] {
    const Gradient d_x = tape.gradient_for(x);
    if (d_x.add) throw std::logic_error("take_rows: another op uses its input");
    tape.backend().zero(d_x.tensor);
    tape.backend().copy_rows({.from = out->gradient, .to = d_x.tensor, .to_rows = rows});
  };
  tape.record("take_rows", {{}, {out}, backward});
  return out;
}

Value look_up(Tape& tape, Value x, const Tokens& rows) {
  Value out = tape.result(rows.ids.cols, x->data.cols, rows.first_row);
  tape.backend().copy_rows({.from = x->data, .from_rows = rows.ids, .to = out->data});

  const auto backward = [=, &tape] {
    Backend& backend = tape.backend();
    const Tensor sums = tape.arena().take(DType::f32, x->data.rows, x->data.cols);
    backend.zero(sums);
    backend.embed_backward({.ids = rows.ids, .d_out = out->gradient, .d_table = sums});
    const Gradient d_x = tape.gradient_for(x);
    const Tensor converted = d_x.add ? tape.arena().take(x->data.type, sums.rows, sums.cols) : d_x.tensor;
    backend.convert(converted, sums);
    if (d_x.add) backend.dropout_add({.x = converted, .base = d_x.tensor, .out = d_x.tensor});
  };
  tape.record("look_up", {{}, {out}, backward});
  return out;
}

}  // namespace flowtrain::gpu
