#include "nodes/formats/marian/options.h"

#include <fmt/format.h>
#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <map>

#include "nodes/common/errors.h"
#include "nodes/common/text/utf8.h"
#include "nodes/common/text/wording.h"

namespace flowtrain::marian {
namespace {

using Config = gpu::ModelConfig;

constexpr float marian_epsilon = 1e-6F;

/// The options that change what a Transformer computes, with the one value that flowtrain has. A list goes by its
/// items.
const std::map<std::string, std::string> fixed_options{{"type", "transformer"},
                                                       {"factors-dim-emb", "0"},
                                                       {"input-types", ""},
                                                       {"lemma-dependency", ""},
                                                       {"lemma-dim-emb", "0"},
                                                       {"right-left", "false"},
                                                       {"special-vocab", ""},
                                                       {"transformer-alibi-shift", "false"},
                                                       {"transformer-alibi-trainable", "false"},
                                                       {"transformer-attention-mask", "default"},
                                                       {"transformer-disable-position-embeddings", "false"},
                                                       {"transformer-ffn-depth", "2"},
                                                       {"transformer-no-affine", "false"},
                                                       {"transformer-no-bias", "false"},
                                                       {"transformer-no-projection", "false"},
                                                       {"transformer-pool", "false"},
                                                       {"transformer-rnn-projection", "false"},
                                                       {"transformer-tied-layers", ""},
                                                       {"transformer-train-position-embeddings", "false"},
                                                       {"transformer-train-positions", "false"},
                                                       {"ulr", "false"}};

/// Whether only other kinds of model, or options that are refused, read this one.
bool is_idle(const std::string& name) {
  const auto begins = [&](const char* start) { return name.starts_with(start); };
  return std::ranges::any_of(std::array{"bert-", "dec-cell-", "enc-cell", "transformer-aan-", "ulr-"}, begins) ||
         std::ranges::count(std::array{"dim-rnn", "enc-type", "factors-combine", "separator-symbol", "skip",
                                       "transformer-dim-aan", "version"},
                            name) > 0;
}

/// A model's options as text. Each can be taken once, so those that are left are unknown.
class Options {
 public:
  Options(const std::string& yaml, Path file) : file_(std::move(file)) {
    try {
      for (const auto& entry : YAML::Load(yaml)) {
        std::string& value = values_[entry.first.as<std::string>()];
        if (entry.second.IsScalar()) value = entry.second.Scalar();
        for (size_t index = 0; entry.second.IsSequence() && index < entry.second.size(); ++index)
          value += (index > 0 ? " " : "") + entry.second[index].as<std::string>();
        if (value == "True" || value == "False") value = ascii_lowercase(value);
      }
    } catch (const YAML::Exception& error) {
      throw std::runtime_error(fmt::format("{} has options that are not YAML: {}.\n  Copy or download it again.",
                                           file_.string(), error.msg));
    }
  }

  std::string take(const std::string& name, const std::string& usual) {
    auto entry = values_.extract(name);
    return entry.empty() ? usual : entry.mapped();
  }

  /// The first of `allowed` is the default.
  std::string one_of(const std::string& name, const std::vector<std::string>& allowed) {
    std::string value = take(name, allowed[0]);
    if (std::ranges::count(allowed, value) > 0) return value;
    std::vector<std::string> quoted;
    std::ranges::transform(allowed, std::back_inserter(quoted), toml_string);
    refuse(name, value, (allowed.size() > 1 ? "one of " : "only ") + listed(quoted));
  }

  bool flag(const std::string& name) { return one_of(name, {"false", "true"}) == "true"; }

  int64_t count_in(const std::string& name, const std::string& value, int64_t most) const {
    const int64_t count = std::strtoll(value.c_str(), nullptr, 10);
    if (count < 1 || count > most) refuse(name, value, "a whole number from 1 to " + grouped(most));
    return count;
  }
  int64_t count(const std::string& name, const std::string& usual, int64_t most) {
    return count_in(name, take(name, usual), most);
  }

  [[noreturn]] void refuse(const std::string& name, const std::string& value, const std::string& supported) const {
    throw UsageError(fmt::format(
        "{}: Marian's option {} is {}, and flowtrain supports {}.\n  Name a Transformer that was trained without it.",
        file_.string(), name, toml_string(value), supported));
  }

  void refuse_untaken() const {
    for (const auto& [name, value] : values_) {
      if (is_idle(name)) continue;
      throw UsageError(
          fmt::format("{}: flowtrain does not know Marian's option {}, and would ignore it.\n  Name a Transformer that "
                      "was trained without it.",
                      file_.string(), name));
    }
  }

 private:
  Path file_;
  std::map<std::string, std::string> values_;
};

/// Marian spells the steps around a sublayer with letters: `d` for dropout, `a` for the residual and `n` for a norm.
Config::Norm read_norm_place(Options& options) {
  const bool pre = options.one_of("transformer-preprocess", {"", "n"}) == "n";
  options.one_of("transformer-postprocess",
                 pre ? std::vector<std::string>{"da", "a"} : std::vector<std::string>{"dan", "an"});
  if (const std::string top = options.take("transformer-postprocess-top", ""); top != (pre ? "n" : ""))
    options.refuse("transformer-postprocess-top", top, R"("n" where transformer-preprocess is "n", and else "")");
  options.one_of("transformer-postprocess-emb", {"d", ""});
  return pre ? Config::Norm::pre : Config::Norm::post;
}

void read_embeddings(Options& options, Config& config) {
  const std::string sizes = options.take("dim-vocabs", "");
  if (std::ranges::count(sizes, ' ') != 1) options.refuse("dim-vocabs", sizes, "one source and one target");
  config.vocabulary = options.count_in("dim-vocabs", sizes.substr(sizes.find(' ')), 1 << 24);
  const bool all = options.flag("tied-embeddings-all");
  if (options.flag("tied-embeddings-src") && !all)
    options.refuse("tied-embeddings-src", "true", "it only with tied-embeddings-all");
  config.tie_embeddings = options.flag("tied-embeddings") || all;
  if (!all) config.source_vocabulary = options.count_in("dim-vocabs", sizes, 1 << 24);
  config.output_bias = !options.flag("output-omit-bias");
}

}  // namespace

Config read_options(const std::string& yaml, const Path& file) {
  if (yaml.empty())
    throw UsageError(
        fmt::format("{} has no special:model.yml, and so is no model of Marian's.\n  Name the model.npz itself, and "
                    "not its optimizer's file.",
                    file.string()));
  Options options(yaml, file);
  options.one_of("type", {fixed_options.at("type")});
  for (const auto& [name, value] : fixed_options) options.one_of(name, {value});
  Config config{.layers = options.count("enc-depth", "1", gpu::most_layers),
                .decoder_layers = options.count("dec-depth", "1", gpu::most_layers),
                .dim = options.count("dim-emb", "512", gpu::most_width),
                .heads = options.count("transformer-heads", "8", gpu::most_width),
                .ffn = options.count("transformer-dim-ffn", "2048", 4 * gpu::most_width),
                .activation = options.one_of("transformer-ffn-activation", {"swish", "relu"}) == "relu"
                                  ? gpu::Activation::relu
                                  : gpu::Activation::swish,
                .norm = read_norm_place(options),
                .dropout = 0.1F,
                .norm_epsilon = marian_epsilon,
                .sinusoids = gpu::SinusoidKind::marian,
                .zero_start = true};
  options.one_of("transformer-decoder-dim-ffn", {"0", std::to_string(config.ffn)});
  options.one_of("transformer-decoder-ffn-depth", {"0", "2"});
  options.one_of("transformer-guided-alignment-layer", {"last", std::to_string(config.decoder_layers)});
  read_embeddings(options, config);
  if (options.one_of("transformer-decoder-autoreg", {"self-attention", "rnn"}) == "rnn") {
    if (const std::string cell = options.take("dec-cell", "gru"); cell != "ssru")
      options.refuse("dec-cell", cell, R"(only "ssru")");
    options.one_of("layer-normalization", {"false"});
    config.decoder_cell = Config::DecoderCell::ssru;
  }
  for (const char* name : {"dec-cell", "layer-normalization"}) options.take(name, "");
  options.refuse_untaken();
  if (const std::string fault = gpu::fault_of(config); !fault.empty())
    throw UsageError(fmt::format("{}: in its options, {}.\n  Copy or download it again.", file.string(), fault));
  return config;
}

void check_shape(const Config& config) {
  if (!config.has_source())
    throw UsageError(
        "model.kind: the marian format takes only a \"transformer\", which translates.\n  Export a language model with "
        "--to huggingface.");
  std::vector<std::string> needs;
  const auto need = [&](bool holds, const char* setting) {
    if (!holds) needs.emplace_back(setting);
  };
  need(config.positions == Config::Positions::sinusoidal && config.sinusoids == gpu::SinusoidKind::marian,
       R"(sinusoids = "marian")");
  // Marian trains a model whose norms come first as flowtrain does, but its decoder then gives other translations.
  need(config.norm == Config::Norm::post, R"(norm = "post")");
  need(config.scale_embeddings, "scale_embeddings = true");
  need(config.zero_start, R"(decoder_start = "zero")");
  need(config.norm_epsilon == marian_epsilon, "norm_epsilon = 1e-6");
  need(config.norm_kind == Config::NormKind::layer, R"(norm_kind = "layer")");
  need(config.activation == gpu::Activation::relu || config.activation == gpu::Activation::swish,
       R"(activation = "relu" or "swish")");
  need(config.bias, "bias = true");
  need(config.q_dim() == config.dim && config.kv_dim() == config.dim && !config.qk_norm,
       "no head_dim, kv_heads or qk_norm");
  if (needs.empty()) return;
  throw UsageError(
      fmt::format("the marian format needs a model with {}.\n  Train with a model.preset such as \"transformer-base\", "
                  "whose sizes may be set, or export with --to ctranslate2.",
                  listed(needs)));
}

std::string write_options(const Config& config) {
  const bool all_tied = config.tie_embeddings && config.source_vocabulary == 0;
  const std::map<std::string, std::string> options{
      {"type", "transformer"},
      {"dim-vocabs",
       fmt::format("[{}, {}]", config.source_vocabulary != 0 ? config.source_vocabulary : config.vocabulary,
                   config.vocabulary)},
      {"dim-emb", std::to_string(config.dim)},
      {"enc-depth", std::to_string(config.layers)},
      {"dec-depth", std::to_string(config.decoder_layers)},
      {"transformer-heads", std::to_string(config.heads)},
      {"transformer-dim-ffn", std::to_string(config.ffn)},
      {"transformer-ffn-depth", "2"},
      {"transformer-ffn-activation", config.activation == gpu::Activation::relu ? "relu" : "swish"},
      {"transformer-decoder-autoreg", config.has_ssru() ? "rnn" : "self-attention"},
      {"dec-cell", config.has_ssru() ? "ssru" : "gru"},
      {"layer-normalization", "false"},
      {"transformer-preprocess", R"("")"},
      {"transformer-postprocess", "dan"},
      {"transformer-postprocess-top", R"("")"},
      {"transformer-postprocess-emb", "d"},
      {"transformer-guided-alignment-layer", "last"},
      {"tied-embeddings", fmt::format("{}", config.tie_embeddings && !all_tied)},
      {"tied-embeddings-src", "false"},
      {"tied-embeddings-all", fmt::format("{}", all_tied)},
      {"output-omit-bias", "false"}};
  std::string yaml;
  for (const auto& [name, value] : options) yaml += fmt::format("{}: {}\n", name, value);
  return yaml;
}

}  // namespace flowtrain::marian
