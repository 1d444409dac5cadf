#include "nodes/inference/text_decoder.h"

#include <fmt/core.h>
#include <algorithm>

#include "nodes/batching/length_rule.h"

namespace flowtrain {

std::vector<TextDecoder::Output> TextDecoder::decode(std::span<const std::string_view> inputs, Options options,
                                                     uint64_t first_number) const {
  options.search.end_token = vocabularies_.target().end_token();
  if (!options.allow_unknown) options.search.banned_token = vocabularies_.target().unknown_token();
  std::vector<Output> outputs(inputs.size());
  std::vector<gpu::SearchRequest> requests;
  for (size_t index = 0; index < inputs.size(); ++index) {
    gpu::SearchRequest request = request_for(inputs[index], options, outputs[index].cut);
    request.number = first_number + index;
    if (request.source.size() != 1) requests.push_back(std::move(request));
  }
  std::vector<std::vector<int32_t>> found = replicas_.search(requests, options.search);
  for (size_t index = 0; index < requests.size(); ++index) {
    std::vector<int32_t>& tokens = found[index];
    const size_t input = requests[index].number - first_number;
    std::string& text = outputs[input].text;
    if (options.search.stop_at_end && std::ssize(tokens) == requests[index].most_tokens)
      outputs[input].limit = std::ssize(tokens);
    if (!options.echo) {
      text = text_of(tokens);
      continue;
    }
    // Only beside the prompt's tokens does it show whether a space comes next. The prompt itself stays as it was typed.
    const std::vector<int32_t>& prompt = requests[index].prompt;
    tokens.insert(tokens.begin(), prompt.begin(), prompt.end());
    const std::string whole = text_of(tokens);
    text = std::string(inputs[input]) + whole.substr(std::min(whole.size(), text_of(prompt).size()));
  }
  return outputs;
}

gpu::SearchRequest TextDecoder::request_for(std::string_view input, const Options& options, int64_t& cut) const {
  const bool bounded = model_.positions == gpu::ModelConfig::Positions::learned;
  gpu::SearchRequest request{.most_tokens = options.most_tokens != 0 ? options.most_tokens : length_};
  if (translates()) {
    std::vector<int32_t>& source = request.source;
    vocabularies_.source().encode(input, source);
    cut = std::max<int64_t>(0, std::ssize(source) - (length_ - 1));
    source.resize(source.size() - cut);
    source.push_back(vocabularies_.source().end_token());
    // A model that repeats itself would run to the limit. With two vocabularies, lengths say nothing of each other.
    if (options.most_tokens == 0 && vocabularies_.shared())
      request.most_tokens = std::min(length_, most_output_tokens(std::ssize(source)));
  } else {
    std::vector<int32_t>& prompt = request.prompt;
    vocabularies_.target().encode_prompt(input, prompt);
    if (model_.recurrent()) return request;  // It has no positions to run out of.
    if (std::ssize(prompt) >= length_) cut = std::ssize(prompt) - std::max(length_ / 2, length_ - request.most_tokens);
    prompt.erase(prompt.begin(), prompt.begin() + cut);
  }
  if (bounded || options.most_tokens == 0)
    request.most_tokens = std::min(request.most_tokens, length_ - std::ssize(request.prompt));
  return request;
}

std::string TextDecoder::text_of(std::span<const int32_t> tokens) const {
  const Vocabulary& vocabulary = vocabularies_.target();
  std::string text;
  for (auto start = tokens.begin();; text += '\n') {
    const auto end = std::find(start, tokens.end(), vocabulary.end_token());
    text += vocabulary.decode({start, end});
    if (end == tokens.end()) return text;
    start = end + 1;
  }
}

std::vector<double> TextDecoder::log_probabilities(std::span<const std::string> records) const {
  constexpr size_t bytes_at_once = 16 << 10;
  std::vector<double> all;
  while (!records.empty()) {
    size_t count = 0;
    for (size_t bytes = 0; count < records.size() && bytes < bytes_at_once; ++count) bytes += records[count].size() + 1;
    const gpu::TokenBatch batch = batch_of(vocabularies_, reading_of(model_), records.first(count));
    for (int64_t index = 0; model_.positions == gpu::ModelConfig::Positions::learned && index < batch.target.count();
         ++index) {
      const int64_t tokens = std::max(batch.target.length(index), translates() ? batch.source.length(index) : 0);
      if (tokens <= model_.length) continue;
      throw std::runtime_error(fmt::format(
          "record {} has {} tokens, but the model learns only {} positions.\n  Shorten it, or leave it out.",
          all.size() + index + 1, tokens, model_.length));
    }
    std::ranges::copy(replicas_.first().log_probabilities(batch), std::back_inserter(all));
    records = records.subspan(count);
  }
  return all;
}

Reading reading_of(const gpu::ModelConfig& model) {
  if (model.has_source()) return Reading::pairs;
  return model.traits().reads_spelling ? Reading::spelling : Reading::text;
}

std::string on_one_line(std::string text) {
  std::ranges::replace_if(text, [](char byte) { return byte == '\n' || byte == '\r'; }, ' ');
  return text;
}

}  // namespace flowtrain
