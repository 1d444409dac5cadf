#include "gpu/search/searcher.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <deque>
#include <list>
#include <tuple>

#include "gpu/models/carry.h"
#include "gpu/search/beams.h"
#include "gpu/search/candidates.h"
#include "gpu/search/slots.h"

namespace flowtrain::gpu {
namespace {

// Larger batches make a GPU's products no faster. A CPU does better with fewer rows, which stay in its caches.
constexpr int64_t most_hypotheses = 512;
constexpr int64_t most_first_tokens = 8192;
constexpr int64_t cpu_hypotheses = 256;
constexpr int64_t cpu_first_tokens = 768;

using Waiting = std::deque<const SearchRequest*>;

int64_t first_tokens_of(const SearchRequest& request) {
  return std::max(std::ssize(request.source), std::ssize(request.prompt) + 1);
}

void append_slots(const Span& run, std::vector<int32_t>& slots) {
  for (int64_t slot = run.first; slot < run.end(); ++slot) slots.push_back(static_cast<int32_t>(slot));
}

}  // namespace

/// The requests that are searched together. The decoder's cache holds the prompts' keys, and after them those of each
/// node of the beams, or an SSRU's cells in those places. A recurrent model has a state for each prompt, and then one
/// for each node.
class Searcher::Batch {
 public:
  /// It has room for `sample`, which must begin with the first request that it is given. `seats` requests may be open
  /// at once.
  Batch(Searcher& searcher, std::span<const SearchRequest* const> sample, int64_t seats, int64_t shortlist_size)
      : searcher_(searcher), config_(searcher.config_), options_(searcher.options_), seats_(seats) {
    int64_t prompts = 0;
    int64_t sources = 0;
    for (const SearchRequest* request : sample) {
      prompts += prompt_slots(*request);
      sources += std::ssize(request->source);
      nodes_left_ += most_nodes(*request);
    }
    if (prompts + nodes_left_ > INT32_MAX) throw OutOfMemory("its keys are too many to number");
    prompt_runs_ = SlotRuns(prompts);
    source_runs_ = SlotRuns(sources);
    node_slots_ = SingleSlots(prompts);
    searcher.keys_.reset();
    if (shortlist_size > 0) lists_ = searcher.keys_.take(DType::i32, seats, shortlist_size);
    if (config_.recurrent()) {
      states_ = take_states(searcher.keys_, searcher.backend_.compute_type(), config_, prompts + nodes_left_);
      return;
    }
    reserve(cache_, prompts + nodes_left_, config_.has_ssru());
    if (config_.has_source()) reserve(source_cache_, sources, false);
  }

  /// Searches until the open requests have ended, and the next that waits does not fit. It calls `finish` for each.
  void run(Waiting& waiting, const std::function<void(const SearchRequest&, SearchResults)>& finish) {
    finish_ = &finish;
    for (;;) {
      // A first pass is worth running once a quarter of the seats are free.
      if (4 * std::ssize(open_) <= 3 * seats_) {
        for (Seats group = admit(waiting); !group.empty(); group = admit(waiting)) {
          step(group, true);
          open_.splice(open_.end(), group);
        }
      }
      if (open_.empty()) return;
      step(open_, false);
    }
  }

 private:
  /// An open request, and its places in the caches.
  struct Seat {
    const SearchRequest& request;
    Beam beam;
    Span prompt;
    Span source;
    int32_t list = 0;            ///< Its row among the shortlists.
    std::vector<int32_t> slots;  ///< The slot of each node that the decoder has read.

    /// The slot of a node's parent, or of the prompt's last token.
    int32_t slot_before(int32_t node) const {
      const int32_t parent = beam.node(node).parent;
      return parent == Beam::none ? static_cast<int32_t>(prompt.end() - 1) : slots[parent];
    }
  };
  using Seats = std::list<Seat>;

  int64_t prompt_slots(const SearchRequest& request) const {
    return config_.recurrent() ? 1 : std::ssize(request.prompt) + 1;
  }
  int64_t most_nodes(const SearchRequest& request) const {
    return options_.beam * std::min<int64_t>(request.most_tokens - 1, INT32_MAX);
  }

  void reserve(KeyCache& cache, int64_t slots, bool cells) {
    for (int64_t layer = 0; layer < config_.decoder_depth(); ++layer) {
      cache.layers.push_back(
          cells ? searcher_.keys_.take(DType::f32, slots, config_.dim)
                : searcher_.keys_.take(searcher_.backend_.compute_type(), slots, 2 * config_.kv_dim()));
    }
  }

  /// Seats as many of the waiting requests as fit, and as one first pass may read.
  Seats admit(Waiting& waiting) {
    const int64_t most_tokens = searcher_.backend_.uses_host_memory() ? cpu_first_tokens : most_first_tokens;
    Seats group;
    for (int64_t tokens = 0; !waiting.empty() && std::ssize(open_) + std::ssize(group) < seats_; waiting.pop_front()) {
      const SearchRequest& request = *waiting.front();
      tokens += first_tokens_of(request);
      if ((tokens > most_tokens && !group.empty()) || most_nodes(request) > nodes_left_) break;
      const std::optional<Span> prompt = prompt_runs_.take(prompt_slots(request));
      const std::optional<Span> source = prompt ? source_runs_.take(std::ssize(request.source)) : std::nullopt;
      if (!prompt || !source) {
        prompt_runs_.give_back(prompt.value_or(Span{}));
        break;
      }
      nodes_left_ -= most_nodes(request);
      const Seat& seat =
          group.emplace_back(Seat{request, Beam(request.most_tokens, options_), *prompt, *source, list_rows_.take()});
      if (!lists_) continue;
      std::vector<int32_t> list = request.shortlist;
      list.resize(lists_.cols, -1);
      searcher_.backend_.upload(lists_.row_range(seat.list, 1), list.data());
    }
    return group;
  }

  /// Extends each of these requests by a token, and lets those go that end with it.
  void step(Seats& seats, bool first) {
    if (options_.interrupt.stop_requested()) throw Interrupted();
    Tape tape(searcher_.backend_, searcher_.passes_, {.packed = &searcher_.packed_});
    std::vector<int32_t> lists;
    std::vector<double> uniforms;
    for (const Seat& seat : seats) {
      lists.insert(lists.end(), seat.beam.open().size(), seat.list);
      if (options_.temperature > 0)
        uniforms.push_back(options_.random.fork(seat.request.number).uniform(seat.beam.length()));
    }
    const Pass pass = first ? first_pass(tape, seats) : next_pass(tape, seats);
    const Tensor logits =
        searcher_.model_.predict(tape, pass, lists_ ? Shortlists{lists_, tape.upload(lists)} : Shortlists{});
    std::vector<Candidate> candidates =
        find_candidates(tape, logits, options_, lists_ ? std::span<const int32_t>() : options_.banned_tokens, uniforms);

    const size_t each = candidates.size() / lists.size();
    std::span<Candidate> rest = candidates;
    for (auto seat = seats.begin(); seat != seats.end();) {
      const std::span<Candidate> own = rest.first(each * seat->beam.open().size());
      rest = rest.subspan(own.size());
      // A place past the end of a shortlist has no probability, so any token may stand for it.
      const std::vector<int32_t>& list = seat->request.shortlist;
      for (Candidate& candidate : lists_ ? own : std::span<Candidate>())
        candidate.token = list[std::min<size_t>(candidate.token, list.size() - 1)];
      seat->beam.extend(own);
      if (seat->beam.open().empty()) release(*seat);
      seat = seat->beam.open().empty() ? seats.erase(seat) : std::next(seat);
    }
  }

  void release(const Seat& seat) {
    (*finish_)(seat.request, seat.beam.results());
    prompt_runs_.give_back(seat.prompt);
    source_runs_.give_back(seat.source);
    list_rows_.give_back(seat.list);
    for (const int32_t slot : seat.slots) node_slots_.give_back(slot);
    nodes_left_ += most_nodes(seat.request);
  }

  /// Reads the sources and the prompts.
  Pass first_pass(Tape& tape, const Seats& seats) {
    PackedTokens prompts;  // Each has its start before it.
    PackedTokens sources;
    std::vector<int32_t> prompt_slots;
    std::vector<int32_t> source_slots;
    std::vector<int32_t> last_rows;
    for (const Seat& seat : seats) {
      prompts.ids.push_back(seat.request.start >= 0 ? seat.request.start : options_.end_token);
      prompts.add(seat.request.prompt);
      last_rows.push_back(prompts.offsets.back() - 1);
      sources.add(seat.request.source);
      append_slots(seat.prompt, prompt_slots);
      append_slots(seat.source, source_slots);
    }
    cache_ = {.layers = cache_.layers};
    source_cache_ = {.layers = source_cache_.layers};
    Pass pass{.input = upload_tokens(tape, prompts.ids, prompts, {0, prompts.count()}),
              .rows = tape.upload(last_rows),
              .cache = &cache_,
              .source_cache = &source_cache_,
              .states = states_};
    cache_.new_slots = tape.upload(prompt_slots);
    if (!states_.empty()) pass.timeline = Timeline(tape, prompts.offsets, {.to = prompt_slots});
    if (!config_.has_source()) return pass;
    pass.source = upload_tokens(tape, sources.ids, sources, {0, sources.count()});
    source_cache_.new_slots = tape.upload(source_slots);
    return pass;
  }

  /// Reads the newest token of each open hypothesis.
  Pass next_pass(Tape& tape, Seats& seats) {
    std::vector<int32_t> ids;
    std::vector<int32_t> positions;
    Slots slots;
    for (Seat& seat : seats) {
      for (const Beam::Hypothesis& hypothesis : seat.beam.open()) {
        ids.push_back(seat.beam.node(hypothesis.last).token);
        positions.push_back(static_cast<int32_t>(std::ssize(seat.request.prompt) + seat.beam.length()));
        slots.from.push_back(seat.slot_before(hypothesis.last));
        slots.to.push_back(seat.slots.emplace_back(node_slots_.take()));
      }
    }
    if (!states_.empty()) {
      std::vector<int32_t> offsets;
      append_slots({0, std::ssize(ids) + 1}, offsets);
      return {.input = {tape.upload(ids)}, .timeline = Timeline(tape, offsets, slots), .states = states_};
    }
    cache_.new_slots = tape.upload(slots.to);
    cache_.seen = runs_of(tape, seats, &Seat::prompt);
    cache_.seen.longest = std::ranges::max(positions) + 1;
    if (config_.has_ssru()) {
      cache_.previous_slots = tape.upload(slots.from);
    } else {
      cache_.seen.listed = paths_of(tape, seats, std::ssize(ids));
    }
    if (config_.has_source()) source_cache_.seen = runs_of(tape, seats, &Seat::source);
    // Attention has the cache in place of offsets. The embedding needs the bound on positions.
    const Tokens input{tape.upload(ids), tape.upload(positions), {.longest = cache_.seen.longest}};
    return {.input = input, .cache = &cache_, .source_cache = &source_cache_};
  }

  /// For each open hypothesis, the run of slots that holds its request's prompt or source.
  static CachedKeys runs_of(Tape& tape, const Seats& seats, Span Seat::* run) {
    std::vector<int32_t> runs;
    int64_t longest = 0;
    for (const Seat& seat : seats) {
      for (size_t left = seat.beam.open().size(); left > 0; --left)
        runs.insert(runs.end(), {static_cast<int32_t>((seat.*run).first), static_cast<int32_t>((seat.*run).count)});
      longest = std::max(longest, (seat.*run).count);
    }
    return {.runs = tape.upload(runs), .longest = longest};
  }

  /// For each of the open hypotheses, the slots of its nodes.
  static Tensor paths_of(Tape& tape, const Seats& seats, int64_t hypotheses) {
    int64_t longest = 0;
    for (const Seat& seat : seats) longest = std::max(longest, seat.beam.length());
    std::vector<int32_t> listed(hypotheses * longest, -1);
    auto row = listed.begin();
    for (const Seat& seat : seats) {
      for (const Beam::Hypothesis& hypothesis : seat.beam.open()) {
        auto next = std::exchange(row, row + longest);
        for (int32_t at = hypothesis.last; at != Beam::none; at = seat.beam.node(at).parent) *next++ = seat.slots[at];
      }
    }
    return tape.upload(listed).slice(0, hypotheses, longest);
  }

  Searcher& searcher_;
  const ModelConfig& config_;
  const SearchOptions& options_;
  int64_t seats_;
  const std::function<void(const SearchRequest&, SearchResults)>* finish_ = nullptr;
  Seats open_;
  SlotRuns prompt_runs_{0};
  SlotRuns source_runs_{0};
  SingleSlots node_slots_{0};
  SingleSlots list_rows_{0};
  int64_t nodes_left_ = 0;  // The slots for nodes that no open request may come to need.
  KeyCache cache_;
  KeyCache source_cache_;
  std::vector<RecurrentState> states_;
  Tensor lists_;  // Left out where the requests have no shortlists.
};

Searcher::Searcher(Backend& backend, const Model& model, const ModelConfig& config, const SearchOptions& options,
                   PackedWeights& packed)
    : backend_(backend),
      model_(model),
      config_(config),
      options_(options),
      packed_(packed),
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
  check_ids(request.shortlist, config_.vocabulary);
  if (request.start >= 0) check_ids({request.start}, config_.vocabulary);
  if (request.source.empty() == config_.has_source()) {
    throw std::invalid_argument("search: a translation model needs a source, and a language model takes none");
  }
}

int64_t Searcher::most_open() const {
  const int64_t most = backend_.uses_host_memory() ? cpu_hypotheses : most_hypotheses;
  return std::max<int64_t>(1, std::min(most, backend_.logit_rows(config_.vocabulary)) / options_.beam);
}

size_t Searcher::batch_size(std::span<const SearchRequest* const> requests) const {
  const int64_t most = most_open();
  int64_t count = 0;
  int64_t tokens = 0;
  for (const SearchRequest* request : requests) {
    tokens += first_tokens_of(*request);
    if (count > 0 && (count >= most || tokens > most_first_tokens)) break;
    ++count;
  }
  return count;
}

std::vector<SearchResults> Searcher::run(std::span<const SearchRequest> requests) {
  std::vector<const SearchRequest*> order;
  int64_t shortlist_size = 0;
  for (const SearchRequest& request : requests) {
    check(request);
    if (request.shortlist.empty() != requests.front().shortlist.empty())
      throw std::invalid_argument("search: all requests must have a shortlist, or none");
    shortlist_size = std::max(shortlist_size, std::ssize(request.shortlist));
    if (request.most_tokens > 0) order.push_back(&request);
  }
  // The longest come first, so that the arenas grow once, and the batch ends with short ones.
  std::ranges::stable_sort(order, std::greater(), [](const SearchRequest* request) {
    return std::tuple(request->source.size(), request->most_tokens, request->prompt.size());
  });

  std::vector<SearchResults> results(requests.size(), SearchResults(1));
  std::vector<bool> done(requests.size());
  const auto finish = [&](const SearchRequest& request, SearchResults found) {
    results[&request - requests.data()] = std::move(found);
    done[&request - requests.data()] = true;
  };
  for (int64_t seats = most_open(); !order.empty();) {
    const int64_t count = std::min<int64_t>(seats, batch_size(order));
    try {
      Waiting waiting(order.begin(), order.end());
      Batch(*this, std::span(order).first(count), seats, shortlist_size).run(waiting, finish);
    } catch (const OutOfMemory& error) {
      if (seats == 1) {
        const SearchRequest& failed =
            **std::ranges::find_if(order, [&](const SearchRequest* each) { return !done[each - requests.data()]; });
        throw OutOfMemory(
            fmt::format("a search for up to {} tokens after {}, with a beam of {}, does not fit: {}.\n"
                        "  Ask for fewer tokens or a smaller beam, or give a shorter input.",
                        failed.most_tokens, failed.source.size() + failed.prompt.size(), options_.beam, error.what()));
      }
      keys_.clear();
      passes_.clear();
      seats = std::max<int64_t>(1, count / 2);
    }
    std::erase_if(order, [&](const SearchRequest* request) { return done[request - requests.data()]; });
  }
  return results;
}

}  // namespace flowtrain::gpu
