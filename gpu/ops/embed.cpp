#include "gpu/ops/ops.h"
#include "gpu/ops/shapes.h"

namespace flowtrain::gpu {
namespace {

void scatter(Step& step, const Tensor& ids, Value out, float scale, Parameter& table) {
  const Gradient d_table = Step::gradient_for(table);
  if (!d_table.add) step.backend().zero(d_table.tensor);
  step.backend().embed_backward({.ids = ids, .d_out = out->gradient, .scale = scale, .d_table = d_table.tensor});
}

}  // namespace

Value embed(Step& step, const Tokens& tokens, Parameter& table, const EmbedOptions& options) {
  Parameter* positions = options.positions;
  std::vector<Parameter*> parameters{&table};
  if (positions != nullptr) {
    if (tokens.sequences.longest > positions->rows) {
      throw std::invalid_argument(fmt::format("embed: a sequence has {} tokens, but only {} positions are learned",
                                              tokens.sequences.longest, positions->rows));
    }
    expect_shape("embed: the position table", positions->weight, positions->rows, table.cols);
    parameters.push_back(positions);
  }

  Value out = step.result(tokens.ids.cols, table.cols, tokens.first_row);
  step.backend().embed({.ids = tokens.ids,
                        .table = table.weight,
                        .scale = options.scale,
                        .positions = tokens.positions,
                        .position_table = positions != nullptr ? positions->weight : Tensor{},
                        .longest = tokens.sequences.longest,
                        .out = out->data});

  const auto backward = [=, &step, &table] {
    scatter(step, tokens.ids, out, options.scale, table);
    if (positions != nullptr) scatter(step, tokens.positions, out, 1, *positions);
  };
  step.record({std::move(parameters), {out}, backward});
  return out;
}

}  // namespace flowtrain::gpu
