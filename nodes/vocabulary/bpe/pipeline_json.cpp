#include "nodes/vocabulary/bpe/pipeline_json.h"

#include <fmt/format.h>

#include <algorithm>

#include "nodes/common/text/base64.h"
#include "nodes/vocabulary/sentencepiece/model.h"

namespace flowtrain::bpe {
namespace {

using Json = nlohmann::json;

/// The steps under `key`, which is null, one step, or a Sequence that has them in `list`.
Json steps_of(const Json& tokenizer, const std::string& key, const char* list) {
  const Json whole = tokenizer.value(key, Json());
  if (whole.is_null()) return Json::array();
  Json steps = whole.at("type") == "Sequence" ? whole.at(list) : Json::array({whole});
  if (!steps.is_array() || steps.size() > 8) refuse(key + "." + list, steps);
  return steps;
}

bool replaces(const Json& step, std::string_view from, std::string_view to) {
  return step.at("type") == "Replace" && step.at("pattern") == Json{{"String", from}} && step.at("content") == Json(to);
}

/// The place of a key's value among `names`.
template <size_t count>
size_t place_among(const std::array<const char*, count>& names, const std::string& key, const Json& value) {
  const auto found = std::ranges::find_if(names, [&](const char* name) { return value == name; });
  if (found == names.end()) refuse(key, value);
  return found - names.begin();
}

void read_normalizer(const Json& tokenizer, Tokenizer& model) {
  const Json steps = steps_of(tokenizer, "normalizer", "normalizers");
  for (const Json& step : steps) {
    if (replaces(step, " ", pieces::space_mark)) {
      model.of_characters = true;
    } else if (step.at("type") == "Prepend" && step.at("prepend") == Json(pieces::space_mark) &&
               !model.normalizer_adds_space) {
      model.normalizer_adds_space = true;
    } else if (step.at("type") == "Precompiled" && &step == &steps.front()) {
      const std::optional<std::string> rules = from_base64(step.at("precompiled_charsmap").get<std::string>());
      if (!rules) refuse("normalizer", step);
      model.rules = std::make_shared<const pieces::Normalizer>(
          pieces::ModelFile{.rules = *rules, .add_dummy_space = false, .remove_extra_spaces = false});
    } else if (step.at("type") == "Replace" && step.at("pattern") == Json{{"Regex", " {2,}"}} &&
               step.at("content") == " " && &step == &steps.back() && !model.of_characters &&
               !model.normalizer_adds_space) {
      model.squeezes_spaces = true;
    } else {
      if (&step != &steps.front()) refuse("normalizer", step);
      model.form = static_cast<Tokenizer::Form>(
          1 + place_among(std::array{"NFC", "NFKC", "NFD", "NFKD"}, "normalizer", step.at("type")));
    }
  }
}

CutStep read_split(const Json& step) {
  using Behavior = SplitPattern::Behavior;
  const Json& pattern = step.at("pattern");
  const SplitPattern::Options options{
      pattern.contains("String"),
      static_cast<Behavior>(
          place_among(std::array{"Isolated", "Removed", "MergedWithPrevious", "MergedWithNext", "Contiguous"},
                      "pre_tokenizer.behavior", step.at("behavior"))),
      step.value("invert", false)};
  const std::string text = pattern.at(options.literal ? "String" : "Regex");
  if (!options.literal && options.behavior == Behavior::isolated) {
    if (text == llama3_pattern) return {Cut::llama3};
    if (text == qwen2_pattern) return {Cut::qwen2};
  }
  try {
    return {Cut::pattern, std::make_shared<const SplitPattern>(text, options)};
  } catch (const std::invalid_argument& error) {
    throw std::runtime_error(fmt::format(
        "has a pre_tokenizer.pattern that flowtrain cannot follow: {}.\n  Name a tokenizer with another pattern.",
        error.what()));
  }
}

void read_byte_cuts(const Json& steps, Tokenizer& model) {
  if (steps.empty()) refuse("pre_tokenizer", nullptr);
  if (model.normalizer_adds_space) refuse("normalizer", "Prepend");
  if (model.rules || model.squeezes_spaces) refuse("normalizer", model.rules ? "Precompiled" : "Replace");
  for (const Json& step : steps) {
    const Json& type = step.at("type");
    if ((type == "ByteLevel") != (&step == &steps.back())) refuse("pre_tokenizer", step);
    if (type == "ByteLevel") {
      if (steps.size() > 1) refuse_set(step, "pre_tokenizer.", {"add_prefix_space"});
      if (step.at("add_prefix_space")) model.prefix = SpacePrefix::always;
      if (step.value("use_regex", true)) model.cuts.push_back({Cut::gpt2});
    } else if (type == "Digits") {
      model.cuts.push_back({step.at("individual_digits") ? Cut::each_digit : Cut::runs_of_digits});
    } else if (type == "Split") {
      model.cuts.push_back(read_split(step));
    } else {
      refuse("pre_tokenizer", step);
    }
  }
}

void read_metaspace(const Json& step, Tokenizer& model) {
  if (step.value("replacement", Json()) != Json(pieces::space_mark)) refuse("pre_tokenizer", step);
  const Json scheme =
      step.value("add_prefix_space", true) ? step.value("prepend_scheme", Json("always")) : Json("never");
  model.prefix = static_cast<SpacePrefix>(place_among(space_prefix_names, "pre_tokenizer.prepend_scheme", scheme));
  model.cuts_at_spaces = step.value("split", true);
  model.of_characters = true;
}

void read_decoder(const Json& tokenizer, Tokenizer& model) {
  for (const Json& step : steps_of(tokenizer, "decoder", "decoders")) {
    const Json& type = step.at("type");
    const bool strips = type == "Strip" && step.at("content") == " " && step.at("start") == 1 && step.at("stop") == 0;
    const bool suits_characters = strips || type == "ByteFallback" || type == "Fuse" || type == "Metaspace" ||
                                  replaces(step, pieces::space_mark, " ");
    if (model.of_characters ? !suits_characters : type != "ByteLevel") refuse("decoder", step);
    if (strips || (type == "Metaspace" && step.value("prepend_scheme", "") != "never"))
      model.decoder_strips_space = true;
  }
}

}  // namespace

void refuse(const std::string& key, const Json& value) {
  throw std::runtime_error(
      fmt::format("has {} = {}, which flowtrain does not support.\n  It takes BPE as GPT-2, Llama, Mistral, Qwen and "
                  "NLLB have it. For a "
                  "SentencePiece tokenizer, name its .model file and set vocab.kind = \"sentencepiece\".",
                  key, (value.is_object() && value.contains("type") ? value["type"] : value).dump()));
}

void refuse_set(const Json& table, const std::string& prefix, std::initializer_list<const char*> keys) {
  for (const char* key : keys) {
    const Json value = table.value(key, Json());
    if (!value.is_null() && value != false && value != 0 && value != Json("")) refuse(prefix + key, value);
  }
}

void read_pipeline(const Json& tokenizer, Tokenizer& model) {
  read_normalizer(tokenizer, model);
  const Json steps = steps_of(tokenizer, "pre_tokenizer", "pretokenizers");
  if (steps.size() == 1 && steps[0].at("type") == "Metaspace") {
    read_metaspace(steps[0], model);
  } else if (!model.of_characters) {
    read_byte_cuts(steps, model);
  } else if (!steps.empty()) {
    refuse("pre_tokenizer", steps[0]);
  }
  read_decoder(tokenizer, model);
}

}  // namespace flowtrain::bpe
