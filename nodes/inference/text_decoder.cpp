#include "nodes/inference/text_decoder.h"

#include <fmt/core.h>
#include <algorithm>

#include "nodes/batching/length_rule.h"
#include "nodes/corpus/chat.h"
#include "nodes/vocabulary/chat_format.h"

namespace flowtrain {

std::vector<TextDecoder::Output> TextDecoder::decode(std::span<const std::string_view> inputs, Options options,
                                                     uint64_t first_number) const {
  options.search.end_token = vocabularies_.target().end_token();
  options.search.stop_tokens = std::ranges::any_of(inputs, is_chat) && !translates()
                                   ? vocabularies_.chat().stop_tokens()
                                   : vocabularies_.stop_tokens();
  std::erase(options.search.stop_tokens, options.search.end_token);
  const int32_t unknown = vocabularies_.target().unknown_token();
  if (!options.allow_unknown && unknown != options.search.end_token) options.search.banned_token = unknown;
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
    std::vector<int32_t> prompt = requests[index].prompt;
    const int32_t start = requests[index].start;
    if (start >= 0 && start != options.search.end_token) prompt.insert(prompt.begin(), start);
    tokens.insert(tokens.begin(), prompt.begin(), prompt.end());
    const std::string whole = text_of(tokens);
    text = is_chat(inputs[input])
               ? whole
               : std::string(inputs[input]) + whole.substr(std::min(whole.size(), text_of(prompt).size()));
  }
  return outputs;
}

gpu::SearchRequest TextDecoder::request_for(std::string_view input, const Options& options, int64_t& cut) const {
  const int64_t bound = model_.positions == gpu::ModelConfig::Positions::learned ? length_ : model_.window;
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
    is_chat(input) ? vocabularies_.chat().encode_prompt(input, prompt)
                   : vocabularies_.target().encode_special(input, Specials::tokens, prompt);
    choose_start(is_chat(input), request);
    if (model_.recurrent()) return request;  // It has no positions to run out of.
    if (std::ssize(prompt) >= length_) cut = std::ssize(prompt) - std::max(length_ / 2, length_ - request.most_tokens);
    if (cut > 0 && vocabularies_.start_token() < 0) request.start = prompt[cut - 1];
    prompt.erase(prompt.begin(), prompt.begin() + cut);
  }
  if (bound != 0 || options.most_tokens == 0)
    request.most_tokens =
        std::min(request.most_tokens, (options.most_tokens == 0 ? length_ : bound) - std::ssize(request.prompt));
  return request;
}

void TextDecoder::choose_start(bool is_chat, gpu::SearchRequest& request) const {
  request.start = vocabularies_.start_token();
  if ((!is_chat && request.start >= 0) || request.prompt.empty()) return;
  request.start = request.prompt.front();
  request.prompt.erase(request.prompt.begin());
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

std::vector<double> TextDecoder::log_probabilities(std::span<const std::string> records, uint64_t marks) const {
  constexpr size_t bytes_at_once = 16 << 10;
  std::vector<double> all;
  while (!records.empty()) {
    size_t count = 0;
    for (size_t bytes = 0; count < records.size() && bytes < bytes_at_once; ++count) bytes += records[count].size() + 1;
    const gpu::TokenBatch batch = batch_of(vocabularies_, {reading_of(model_), marks}, records.first(count));
    for (int64_t index = 0; model_.most_tokens() != 0 && index < batch.target.count(); ++index) {
      const int64_t tokens = std::max(batch.target.length(index), translates() ? batch.source.length(index) : 0);
      if (tokens <= model_.most_tokens()) continue;
      throw std::runtime_error(fmt::format(
          "record {} has {} tokens, but the model learns only {} positions.\n  Shorten it, or leave it out.",
          all.size() + index + 1, tokens, model_.most_tokens()));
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
