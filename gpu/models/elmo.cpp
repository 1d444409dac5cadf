// ELMo (Peters et al., 2018): a language model in each direction. The two share the network that reads a word's
// characters, and the softmax.

#include <array>
#include <optional>
#include <stdexcept>

#include "gpu/models/recurrent_stack.h"
#include "gpu/ops/spelling.h"

namespace flowtrain::gpu {
namespace {

class Highway {
 public:
  /// The gate starts nearly shut, so that the input passes.
  Highway(const Scope& scope, int64_t dim)
      : gate_((scope / "gate").weight(dim, dim)),
        gate_bias_((scope / "gate").bias(dim, -2)),
        transform_(scope / "transform", dim, dim) {}

  Value forward(Tape& tape, Value x) const {
    Value open = linear(tape, x, gate_, &gate_bias_);
    return gate(tape, open, transform_.forward(tape, x, Activation::relu), x);
  }

 private:
  Parameter& gate_;
  Parameter& gate_bias_;
  Linear transform_;
};

class WordEncoder {
 public:
  WordEncoder(const Scope& scope, const SpellingConfig& config)
      : cnn_{.table = &(scope / "characters").weight(SpellingConfig::characters, config.dim),
             .length = config.word_length,
             .padding = SpellingConfig::padding,
             .tanh = config.tanh} {
    cnn_.table->init = {Init::Kind::uniform, 1};
    for (const SpellingConfig::Filter& filter : config.filters) {
      const Scope own = scope / "filters" / std::to_string(cnn_.filters.size());
      cnn_.filters.push_back({&own.weight(filter.count, filter.width * config.dim), &own.bias(filter.count)});
    }
    for (int64_t i = 0; i < config.highways; ++i)
      highways_.emplace_back(scope / "highways" / std::to_string(i), config.channels());
    const int64_t dim = scope.config.output_dim();
    if (config.channels() != dim) projection_.emplace(scope / "projection", config.channels(), dim);
  }

  /// [words, output_dim]
  Value forward(Tape& tape, const PackedTokens& words) const {
    Value x = char_cnn(tape, words, cnn_);  // [words, channels]
    for (const Highway& highway : highways_) x = highway.forward(tape, x);
    return projection_ ? projection_->forward(tape, x) : x;
  }

 private:
  CharCnn cnn_;
  std::vector<Highway> highways_;
  std::optional<Linear> projection_;
};

class Elmo final : public Model {
 public:
  Elmo(const Scope& scope, const ModelConfig& config)
      : encoder_(scope, config.spelling),
        stacks_{{{scope / "forward", config.output_dim(), 0}, {scope / "backward", config.output_dim(), 1}}},
        output_((scope / "output").weight(config.vocabulary, config.output_dim())),
        output_bias_((scope / "output").bias(config.vocabulary)) {}

  std::vector<Head> forward(Tape& tape, const Pass& pass) const override {
    Value words = encoder_.forward(tape, pass.words);
    std::vector<Head> heads;
    for (const int64_t direction : {0, 1})
      heads.push_back(
          {stacks_[direction].dropped(tape, read(tape, words, pass, direction).back()), &output_, &output_bias_});
    return heads;
  }

  std::vector<Value> layer_outputs(Tape& tape, const Pass& pass) const override {
    Value words = encoder_.forward(tape, pass.words);
    std::vector<Value> outputs = read(tape, words, pass, 0);
    for (Value output : read(tape, words, pass, 1)) outputs.push_back(output);
    return outputs;
  }

 private:
  /// One direction's input, and each layer's output.
  std::vector<Value> read(Tape& tape, Value words, const Pass& pass, int64_t direction) const {
    Value x = look_up(tape, words, direction == 0 ? pass.input : pass.backward_input);
    std::vector<Value> outputs = stacks_[direction].forward(tape, x, pass);
    outputs.insert(outputs.begin(), x);
    return outputs;
  }

  WordEncoder encoder_;
  std::array<RecurrentStack, 2> stacks_;
  Parameter& output_;
  Parameter& output_bias_;
};

}  // namespace

std::unique_ptr<Model> make_elmo(const Scope& scope) { return std::make_unique<Elmo>(scope, scope.config); }

}  // namespace flowtrain::gpu
