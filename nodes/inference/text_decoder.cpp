#include "nodes/inference/text_decoder.h"

#include <fmt/core.h>
#include <algorithm>
#include <set>

#include "nodes/batching/length_rule.h"
#include "nodes/batching/links.h"
#include "nodes/corpus/chat.h"
#include "nodes/curriculum/prefixing.h"
#include "nodes/vocabulary/chat_format.h"

namespace flowtrain {

void TextDecoder::choose_tokens(bool for_chats, Options& options) const {
  gpu::SearchOptions& search = options.search;
  search.end_token = vocabularies_.target().end_token();
  search.stop_tokens = for_chats ? vocabularies_.chat().stop_tokens() : vocabularies_.stop_tokens();
  std::erase(search.stop_tokens, search.end_token);
  std::set<int32_t> banned(vocabularies_.conventions().banned.begin(), vocabularies_.conventions().banned.end());
  if (!options.allow_unknown) banned.insert(vocabularies_.target().unknown_token());
  for (const int32_t id : banned) {
    if (id >= 0 && id < vocabularies_.target().size() && id != search.end_token) search.banned_tokens.push_back(id);
  }
}

std::vector<TextDecoder::Output> TextDecoder::decode(std::span<const std::string_view> inputs, Options options,
                                                     uint64_t first_number) const {
  choose_tokens(!translates() && std::ranges::any_of(inputs, is_chat), options);
  std::vector<Output> outputs(inputs.size());
  std::vector<gpu::SearchRequest> requests;
  for (size_t index = 0; index < inputs.size(); ++index) {
    if (translates() && inputs[index].empty()) continue;
    gpu::SearchRequest request = request_for(inputs[index], options, outputs[index].cut);
    request.number = first_number + index;
    if (options.shortlist) {
      std::vector<int32_t> ends = options.search.stop_tokens;
      ends.push_back(options.search.end_token);
      request.shortlist = options.shortlist->list_for(request.source, std::move(ends), options.search.banned_tokens);
    }
    if (request.source.size() != 1 && (!options.skips_too_long || outputs[index].cut == 0))
      requests.push_back(std::move(request));
  }
  const std::vector<gpu::SearchResults> results = replicas_.search(requests, options.search);
  std::vector<std::string> links;
  if (options.links != LinkUnit::none) links = links_of(requests, results, options);
  auto next_links = links.begin();
  for (size_t index = 0; index < requests.size(); ++index) {
    const gpu::SearchRequest& request = requests[index];
    const size_t input = request.number - first_number;
    outputs[input].found.clear();
    for (const auto& [tokens, log_probability, score] : results[index]) {
      const bool at_limit = options.search.stop_at_end && std::ssize(tokens) == request.most_tokens;
      outputs[input].found.push_back({options.echo ? echoed(inputs[input], request, tokens) : text_of(tokens),
                                      log_probability, score, links.empty() ? "" : std::move(*next_links++),
                                      at_limit ? request.most_tokens : 0});
    }
  }
  return outputs;
}

std::string TextDecoder::echoed(std::string_view input, const gpu::SearchRequest& request,
                                std::vector<int32_t> tokens) const {
  // Only beside the prompt's tokens does it show whether a space comes next.
  std::vector<int32_t> prompt = request.prompt;
  if (request.start >= 0 && request.start != vocabularies_.target().end_token())
    prompt.insert(prompt.begin(), request.start);
  tokens.insert(tokens.begin(), prompt.begin(), prompt.end());
  const std::string whole = text_of(tokens);
  return is_chat(input) ? whole : std::string(input) + whole.substr(std::min(whole.size(), text_of(prompt).size()));
}

std::vector<std::string> TextDecoder::links_of(std::span<const gpu::SearchRequest> requests,
                                               std::span<const gpu::SearchResults> results,
                                               const Options& options) const {
  constexpr size_t tokens_at_once = 4096;
  const modifiers::Link skipped{static_cast<uint32_t>(modifiers::count_words(options.prefixes.source)),
                                static_cast<uint32_t>(modifiers::count_words(options.prefixes.target))};
  Linker linker(vocabularies_);
  std::vector<std::string> links;
  gpu::TokenBatch batch;
  for (size_t index = 0; index < requests.size(); ++index) {
    const gpu::SearchRequest& request = requests[index];
    for (const gpu::SearchResult& result : results[index]) {
      std::vector<int32_t> target = request.prompt;
      target.insert(target.end(), result.tokens.begin(), result.tokens.end());
      // An output that was cut has no end token, and the model may have no position for one.
      if (std::ssize(result.tokens) < request.most_tokens || target.empty()) target.push_back(options.search.end_token);
      batch.source.add(request.source);
      batch.target.add(target);
      batch.starts.push_back(request.start >= 0 ? request.start : options.search.end_token);
    }
    if (batch.target.ids.size() < tokens_at_once && index + 1 < requests.size()) continue;
    const gpu::PackedTokens attended = replicas_.first().align(batch);
    for (int64_t pair = 0; pair < attended.count(); ++pair) {
      const std::span<const int32_t> source = batch.source[pair];
      const std::span<const int32_t> target = batch.target[pair];
      const Linker::Pair words{source.first(source.size() - 1),
                               target.first(target.size() - (target.back() == options.search.end_token ? 1 : 0))};
      links.push_back(options.links == LinkUnit::tokens ? token_links(attended[pair])
                                                        : linker.word_links(words, attended[pair], skipped));
    }
    batch = {};
  }
  return links;
}

gpu::SearchRequest TextDecoder::request_for(std::string_view input, const Options& options, int64_t& cut) const {
  const int64_t bound = model_.positions == gpu::ModelConfig::Positions::learned ? length_ : model_.window;
  gpu::SearchRequest request{.most_tokens = options.most_tokens != 0 ? options.most_tokens : length_};
  if (translates()) {
    std::vector<int32_t>& source = request.source;
    const std::string text = prefixed(options.prefixes.source, input);
    vocabularies_.source().encode(vocabularies_.take_language(text, source), source);
    vocabularies_.target().encode(vocabularies_.take_language(options.prefixes.target, request.prompt), request.prompt);
    request.prompt.resize(std::min<size_t>(request.prompt.size(), length_ - 1));
    request.start = vocabularies_.start_token();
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

std::vector<TextDecoder::Likelihood> TextDecoder::likelihoods(std::span<const std::string> records,
                                                              const Dataset& dataset, int64_t most_tokens) const {
  constexpr size_t bytes_at_once = 16 << 10;
  const TokenizeOptions options{reading_of(model_), dataset.marks};
  std::vector<Likelihood> all(records.size());
  for (size_t next = 0; next < records.size();) {
    std::vector<size_t> places;
    std::vector<std::string> texts;
    for (size_t bytes = 0; next < records.size() && bytes < bytes_at_once; bytes += records[next++].size() + 1) {
      places.push_back(next);
      texts.push_back(with_prefixes(own_fields(records[next]), dataset.prefixes));
    }
    gpu::TokenBatch batch = batch_of(vocabularies_, options, texts);
    for (int64_t index = batch.target.count(); index-- > 0;) {
      const int64_t length = std::max(batch.target.length(index), translates() ? batch.source.length(index) : 0);
      if (length <= most_tokens) continue;
      all[places[index]].length = length;
      places.erase(places.begin() + index);
      texts.erase(texts.begin() + index);
    }
    if (texts.empty()) continue;
    if (std::ssize(texts) < batch.target.count()) batch = batch_of(vocabularies_, options, texts);
    const std::vector<double> sums = replicas_.first().log_probabilities(batch);
    for (int64_t index = 0; index < std::ssize(places); ++index) {
      int64_t scored = 0;
      for (int32_t place = batch.target.offsets[index]; place < batch.target.offsets[index + 1]; ++place)
        scored += batch.scores(index, place) ? 1 : 0;
      all[places[index]] = {sums[index], std::max<int64_t>(1, scored)};
    }
  }
  return all;
}

std::vector<double> TextDecoder::continuation_scores(std::string_view context,
                                                     std::span<const std::string> continuations) const {
  const Vocabulary& vocabulary = vocabularies_.target();
  const auto tokens_of = [&](std::string_view text) {
    std::vector<int32_t> ids;
    if (const int32_t start = vocabularies_.start_token(); start >= 0 || context.empty())
      ids.push_back(start >= 0 ? start : vocabulary.end_token());
    vocabulary.encode_special(text, Specials::tokens, ids);
    return ids;
  };
  const std::vector<int32_t> before = tokens_of(context);
  gpu::TokenBatch batch;
  for (const std::string& continuation : continuations) {
    const std::vector<int32_t> whole = tokens_of(std::string(context) + continuation);
    std::vector<int32_t> ids = before;
    ids.insert(ids.end(), whole.begin() + std::min(std::ssize(before), std::ssize(whole) - 1), whole.end());
    const auto kept = std::span(ids).last(1 + std::min<size_t>(ids.size() - 1, most_tokens()));
    batch.starts.push_back(kept.front());
    batch.target.add(kept.subspan(1));
    const int64_t scored = std::ssize(ids) - std::ssize(before);
    batch.unscored.push_back(static_cast<int32_t>(std::max<int64_t>(0, std::ssize(kept) - 1 - scored)));
  }
  return replicas_.first().log_probabilities(batch);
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
