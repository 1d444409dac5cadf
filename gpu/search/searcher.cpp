#include "gpu/search/searcher.h"

#include <fmt/core.h>
#include <tbb/parallel_for.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <tuple>

#include "gpu/models/carry.h"
#include "gpu/search/beams.h"

namespace flowtrain::gpu {
namespace {

// Larger batches make the products no faster.
constexpr int64_t most_hypotheses = 512;
constexpr int64_t most_first_tokens = 8192;
// Up to this `top_k`, the device finds the tokens to draw from, and the host need not read all the logits.
constexpr int64_t most_drawn_candidates = 64;

Tokens upload_all(Tape& tape, const PackedTokens& tokens) {
  return upload_tokens(tape, tokens.ids, tokens, {0, tokens.count()});
}

/// 0, 1, 2 and so on.
std::vector<int32_t> first_slots(size_t count) {
  std::vector<int32_t> slots(count);
  std::iota(slots.begin(), slots.end(), 0);
  return slots;
}

float log_sum_exp(std::span<const float> values) {
  const float top = std::ranges::max(values);
  double total = 0;
  for (const float value : values) total += std::exp(value - top);
  return top + static_cast<float>(std::log(total));
}

/// For each open hypothesis, the run of slots that holds its request's sequence.
CachedKeys runs_of(Tape& tape, const PackedTokens& sequences, const Beams& beams) {
  std::vector<int32_t> runs;
  int64_t longest = 0;
  for (const Beams::Hypothesis& hypothesis : beams.open()) {
    const int64_t length = sequences.length(static_cast<int64_t>(hypothesis.request));
    runs.insert(runs.end(), {sequences.offsets[hypothesis.request], static_cast<int32_t>(length)});
    longest = std::max(longest, length);
  }
  return {.runs = tape.upload(runs), .longest = longest};
}

}  // namespace

/// The search of one batch. The decoder's cache holds the prompts' keys, and then those of each node of the beams, or
/// an SSRU's cells in those places. A recurrent model has a state after each prompt, and then one after each node.
class Searcher::Batch {
 public:
  Batch(Searcher& searcher, std::span<const SearchRequest* const> requests)
      : searcher_(searcher), options_(searcher.options_), requests_(requests), beams_(requests, options_) {
    int64_t most_nodes = 0;
    for (const SearchRequest* request : requests) {
      if (searcher.config_.has_source()) sources_.add(request->source);
      prompts_.ids.push_back(request->start >= 0 ? request->start : options_.end_token);
      prompts_.add(request->prompt);
      most_nodes += options_.beam * std::min<int64_t>(request->most_tokens - 1, INT32_MAX);
    }
    searcher.keys_.reset();
    if (searcher.config_.recurrent()) {
      states_ = take_states(searcher.keys_, searcher.backend_.compute_type(), searcher.config_,
                            numbered(prompts_.count() + most_nodes));
      return;
    }
    reserve(cache_, numbered(std::ssize(prompts_.ids) + most_nodes), searcher.config_.has_ssru());
    if (searcher.config_.has_source()) reserve(source_cache_, std::ssize(sources_.ids), false);
  }

  const Beams& run() {
    while (!beams_.open().empty()) {
      if (options_.interrupt.stop_requested()) throw Interrupted();
      Tape tape(searcher_.backend_, searcher_.passes_, {});
      const Tensor logits = searcher_.model_.predict(tape, beams_.length() == 0 ? first_pass(tape) : next_pass(tape));
      beams_.extend(options_.temperature > 0 ? drawn(tape, logits) : likeliest(tape, logits, beam_candidates()));
    }
    return beams_;
  }

 private:
  static int64_t numbered(int64_t slots) {
    if (slots > INT32_MAX) throw OutOfMemory("its keys are too many to number");
    return slots;
  }

  void reserve(KeyCache& cache, int64_t slots, bool cells) {
    const ModelConfig& config = searcher_.config_;
    for (int64_t layer = 0; layer < config.decoder_depth(); ++layer) {
      cache.layers.push_back(cells
                                 ? searcher_.keys_.take(DType::f32, slots, config.dim)
                                 : searcher_.keys_.take(searcher_.backend_.compute_type(), slots, 2 * config.kv_dim()));
    }
  }

  /// Reads the sources and the prompts.
  Pass first_pass(Tape& tape) {
    Pass pass{.input = upload_all(tape, prompts_), .cache = &cache_, .source_cache = &source_cache_};
    cache_.new_slots = tape.upload(first_slots(prompts_.ids.size()));
    pass.states = states_;
    if (!states_.empty()) pass.timeline = Timeline(tape, prompts_.offsets, {.to = first_slots(prompts_.count())});
    if (sources_.count() > 0) {
      pass.source = upload_all(tape, sources_);
      source_cache_.new_slots = tape.upload(first_slots(sources_.ids.size()));
    }
    std::vector<int32_t> last_rows(prompts_.offsets.begin() + 1, prompts_.offsets.end());
    for (int32_t& row : last_rows) --row;
    pass.rows = tape.upload(last_rows);
    return pass;
  }

  /// Reads the newest token of each open hypothesis.
  Pass next_pass(Tape& tape) { return states_.empty() ? next_pass_with_keys(tape) : next_pass_with_states(tape); }

  Pass next_pass_with_states(Tape& tape) const {
    const auto first_node_slot = static_cast<int32_t>(prompts_.count());
    std::vector<int32_t> ids;
    Slots slots;
    for (const Beams::Hypothesis& hypothesis : beams_.open()) {
      const Beams::Node& node = beams_.node(hypothesis.last);
      ids.push_back(node.token);
      slots.from.push_back(node.parent == Beams::none ? static_cast<int32_t>(hypothesis.request)
                                                      : first_node_slot + node.parent);
      slots.to.push_back(first_node_slot + hypothesis.last);
    }
    return {
        .input = {tape.upload(ids)}, .timeline = Timeline(tape, first_slots(ids.size() + 1), slots), .states = states_};
  }

  Pass next_pass_with_keys(Tape& tape) {
    const auto first_node_slot = static_cast<int32_t>(prompts_.ids.size());
    std::vector<int32_t> ids;
    std::vector<int32_t> positions;
    std::vector<int32_t> slots;
    std::vector<int32_t> listed;
    const bool recurs = searcher_.config_.has_ssru();
    for (const Beams::Hypothesis& hypothesis : beams_.open()) {
      ids.push_back(beams_.node(hypothesis.last).token);
      positions.push_back(static_cast<int32_t>(std::ssize(requests_[hypothesis.request]->prompt) + beams_.length()));
      slots.push_back(first_node_slot + hypothesis.last);
      if (recurs) {
        const int32_t parent = beams_.node(hypothesis.last).parent;
        listed.push_back(parent == Beams::none ? prompts_.offsets[hypothesis.request + 1] - 1
                                               : first_node_slot + parent);
        continue;
      }
      for (int32_t at = hypothesis.last; at != Beams::none; at = beams_.node(at).parent) {
        listed.push_back(first_node_slot + at);
      }
    }
    cache_.new_slots = tape.upload(slots);
    cache_.seen = runs_of(tape, prompts_, beams_);
    if (recurs) {
      cache_.previous_slots = tape.upload(listed);
    } else {
      cache_.seen.listed = tape.upload(listed).slice(0, std::ssize(ids), beams_.length());
    }
    cache_.seen.longest += beams_.length();
    if (sources_.count() > 0) source_cache_.seen = runs_of(tape, sources_, beams_);
    // Attention has the cache in place of offsets. The embedding needs the bound on positions.
    const Tokens input{tape.upload(ids), tape.upload(positions), {.longest = cache_.seen.longest}};
    return {.input = input, .cache = &cache_, .source_cache = &source_cache_};
  }

  /// How many extensions a hypothesis needs. One may fill the whole beam, besides ending.
  int64_t beam_candidates() const {
    return options_.beam == 1 ? 1 : options_.beam + 1 + std::ssize(options_.stop_tokens);
  }

  /// Each row's `wanted` likeliest tokens that are not banned, or as many as the vocabulary has.
  std::vector<Candidate> likeliest(Tape& tape, const Tensor& logits, int64_t wanted) const {
    const int64_t spare = std::ssize(options_.banned_tokens);
    const int64_t count = std::min(wanted + spare, logits.cols);
    std::vector<Candidate> candidates(logits.rows * count);
    const Tensor found = tape.arena().take(DType::i32, 1, 2 * std::ssize(candidates));
    tape.backend().top_tokens({.logits = logits, .count = count, .candidates = found});
    tape.backend().download(candidates.data(), found);
    // Each row loses the banned tokens, or else its last.
    size_t kept = 0;
    for (int64_t row = 0; row < logits.rows; ++row) {
      for (int64_t rank = 0; kept < static_cast<size_t>((row + 1) * (count - spare)); ++rank) {
        const Candidate candidate = candidates[row * count + rank];
        if (std::ranges::count(options_.banned_tokens, candidate.token) == 0) candidates[kept++] = candidate;
      }
    }
    candidates.resize(kept);
    return candidates;
  }

  int32_t draw(std::span<const float> logits, int64_t row) const {
    const Random random = options_.random.fork(requests_[beams_.open()[row].request]->number);
    return draw_token(logits, options_, random.uniform(beams_.length()));
  }

  std::vector<Candidate> drawn(Tape& tape, const Tensor& logits) const {
    std::vector<Candidate> candidates(logits.rows);
    if (options_.top_k > 0 && options_.top_k <= std::min(most_drawn_candidates, logits.cols - 1)) {
      const std::vector<Candidate> top = likeliest(tape, logits, options_.top_k);
      std::vector<float> values(top.size() / logits.rows);
      for (int64_t row = 0; row < logits.rows; ++row) {
        const auto own = std::span(top).subspan(row * values.size(), values.size());
        std::ranges::transform(own, values.begin(), &Candidate::log_probability);
        candidates[row] = own[draw(values, row)];
      }
      return candidates;
    }
    std::vector<float> values(logits.rows * logits.cols);
    searcher_.backend_.download(values.data(), logits);
    tbb::parallel_for(int64_t{0}, logits.rows, [&](int64_t row) {
      const std::span<float> own = std::span(values).subspan(row * logits.cols, logits.cols);
      const float log_total = log_sum_exp(own);
      for (const int32_t banned : options_.banned_tokens) own[banned] = -INFINITY;
      const int32_t token = draw(own, row);
      candidates[row] = {token, own[token] - log_total};
    });
    return candidates;
  }

  Searcher& searcher_;
  const SearchOptions& options_;
  std::span<const SearchRequest* const> requests_;
  Beams beams_;
  PackedTokens sources_;
  PackedTokens prompts_;  // Each has its start before it.
  KeyCache cache_;
  KeyCache source_cache_;
  std::vector<RecurrentState> states_;
};

Searcher::Searcher(Backend& backend, const Model& model, const ModelConfig& config, const SearchOptions& options)
    : backend_(backend),
      model_(model),
      config_(config),
      options_(options),
      keys_(backend, backend.activation_budget() / 2),
      passes_(backend, backend.activation_budget() / 2) {
  const auto require = [](bool holds, const char* rule) {
    if (!holds) throw std::invalid_argument(fmt::format("search: {}", rule));
  };
  require(options.end_token >= 0 && options.end_token < config.vocabulary, "the end token must be in the vocabulary");
  for (const int32_t banned : options.banned_tokens) {
    require(banned >= 0 && banned < config.vocabulary && banned != options.end_token,
            "only a token of the vocabulary can be banned, and not the end token");
  }
  require(options.n_best >= 1 && options.n_best <= std::max(1, options.beam),
          "the n-best list must be within the beam");
  require(config.traits().writes_text, "this model does not write text");
  require(options.beam >= 1 && options.beam <= UINT16_MAX, "the beam must be from 1 to 65535");
  require(std::isfinite(options.length_penalty), "the length penalty must be a finite number");
  require(options.temperature >= 0, "the temperature must be 0 or more");
  require(options.top_p > 0 && options.top_p <= 1, "top-p must be above 0, and at most 1");
  require(options.temperature == 0 || options.beam == 1, "sampling needs a beam of 1");
}

void Searcher::check(const SearchRequest& request) const {
  const auto check_ids = [](const std::vector<int32_t>& ids, int64_t vocabulary) {
    for (const int32_t id : ids) {
      if (id >= 0 && id < vocabulary) continue;
      throw std::invalid_argument(fmt::format("search: token {} is not in a vocabulary of {}", id, vocabulary));
    }
  };
  check_ids(request.source, config_.source_vocabulary != 0 ? config_.source_vocabulary : config_.vocabulary);
  check_ids(request.prompt, config_.vocabulary);
  if (request.start >= 0) check_ids({request.start}, config_.vocabulary);
  if (request.source.empty() == config_.has_source()) {
    throw std::invalid_argument("search: a translation model needs a source, and a language model takes none");
  }
}

size_t Searcher::batch_size(std::span<const SearchRequest* const> requests) const {
  const int64_t most = std::min(most_hypotheses, backend_.logit_rows(config_.vocabulary)) / options_.beam;
  int64_t count = 0;
  int64_t tokens = 0;
  for (const SearchRequest* request : requests) {
    tokens += std::max(std::ssize(request->source), std::ssize(request->prompt) + 1);
    if (count > 0 && (count >= most || tokens > most_first_tokens)) break;
    ++count;
  }
  return count;
}

std::vector<SearchResults> Searcher::run(std::span<const SearchRequest> requests) {
  std::vector<const SearchRequest*> order;
  for (const SearchRequest& request : requests) {
    check(request);
    if (request.most_tokens > 0) order.push_back(&request);
  }
  // Like sources end together. The longest come first, so that the arenas grow once.
  std::ranges::stable_sort(order, std::greater(), [](const SearchRequest* request) {
    return std::tuple(request->source.size(), request->most_tokens, request->prompt.size());
  });

  std::vector<SearchResults> results(requests.size(), SearchResults(1));
  std::span<const SearchRequest* const> left = order;
  for (size_t count = batch_size(left); count > 0;) {
    try {
      Batch batch(*this, left.first(count));
      const Beams& beams = batch.run();
      for (size_t i = 0; i < count; ++i) results[left[i] - requests.data()] = beams.results(i);
      left = left.subspan(count);
      count = batch_size(left);
    } catch (const OutOfMemory& error) {
      if (count == 1) {
        throw OutOfMemory(fmt::format(
            "a search for up to {} tokens after {}, with a beam of {}, does not fit: {}.\n"
            "  Ask for fewer tokens or a smaller beam, or give a shorter input.",
            left[0]->most_tokens, left[0]->source.size() + left[0]->prompt.size(), options_.beam, error.what()));
      }
      keys_.clear();
      passes_.clear();
      count /= 2;
    }
  }
  return results;
}

}  // namespace flowtrain::gpu
