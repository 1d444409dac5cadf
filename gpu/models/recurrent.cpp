// The LSTM and GRU language models, with dropout between the layers as in Zaremba et al. (2014).

#include <optional>

#include "gpu/models/recurrent_stack.h"

namespace flowtrain::gpu {
namespace {

class RecurrentModel final : public Model {
 public:
  RecurrentModel(const Scope& scope, const ModelConfig& config)
      : embedding_((scope / "embedding").weight(config.vocabulary, config.embedding_dim)),
        stack_(scope, config.embedding_dim),
        projection_(config.hidden_dim() != config.output_dim()
                        ? &(scope / "projection").weight(config.output_dim(), config.dim)
                        : nullptr),
        output_(config.tie_embeddings ? embedding_ : (scope / "output").weight(config.vocabulary, config.output_dim())),
        output_bias_((scope / "output").bias(config.vocabulary)) {}

  std::vector<Head> forward(Tape& tape, const Pass& pass) const override {
    return {{states(tape, pass), &output_, &output_bias_}};
  }

 private:
  Value states(Tape& tape, const Pass& pass) const {
    Value x = embed(tape, pass.input, embedding_, {.tokens_only = true});  // [tokens, embedding_dim]
    x = stack_.dropped(tape, stack_.forward(tape, x, pass).back());
    if (pass.rows) x = take_rows(tape, x, pass.rows);
    return projection_ != nullptr ? linear(tape, x, *projection_, nullptr) : x;
  }

  Parameter& embedding_;
  RecurrentStack stack_;
  Parameter* projection_;  // A GRU's.
  Parameter& output_;
  Parameter& output_bias_;
};

}  // namespace

std::unique_ptr<Model> make_recurrent_model(const Scope& scope) {
  return std::make_unique<RecurrentModel>(scope, scope.config);
}

}  // namespace flowtrain::gpu
