#include "gpu/replica.h"

#include <algorithm>

#include "gpu/search/searcher.h"

namespace flowtrain::gpu {
namespace {

/// Allocates the parameters and, if they are to train, gives them their first values and an optimizer.
std::optional<Optimizer> start(Backend& backend, Parameters& parameters, const Replica::Options& options) {
  parameters.allocate(backend, options.trains);
  if (!options.trains) return std::nullopt;
  parameters.initialize(options.model.init, options.seed);
  return Optimizer(backend, parameters, options.optimizer);
}

int64_t tokens_in(const PackedTokens& side, Share share) {
  return side.count() == 0 ? 0 : side.offsets[share.last] - side.offsets[share.first];
}

std::span<const int32_t> ids_in(const PackedTokens& side, Share share) {
  return std::span(side.ids).subspan(side.offsets[share.first], tokens_in(side, share));
}

std::vector<int32_t> decoder_input(const TokenBatch& batch, Share share) {
  std::vector<int32_t> input;
  input.reserve(tokens_in(batch.target, share));
  for (int64_t sequence = share.first; sequence < share.last; ++sequence) {
    const std::span<const int32_t> target = batch.target[sequence];
    input.push_back(batch.starts[sequence]);
    input.insert(input.end(), target.begin(), target.end() - 1);
  }
  return input;
}

/// The targets of a share that count.
struct Scored {
  std::vector<int32_t> rows;  ///< From the share's first token.
  std::vector<int32_t> ids;
};

Scored scored_in(const TokenBatch& batch, Share share) {
  const std::vector<int32_t>& offsets = batch.target.offsets;
  Scored scored;
  for (int64_t sequence = share.first; sequence < share.last; ++sequence) {
    for (int32_t at = offsets[sequence] + batch.unscored[sequence]; at < offsets[sequence + 1]; ++at) {
      scored.rows.push_back(at - offsets[share.first]);
      scored.ids.push_back(batch.target.ids[at]);
    }
  }
  return scored;
}

}  // namespace

Replica::Replica(std::unique_ptr<Backend> backend, const Options& options)
    : backend_(std::move(backend)),
      options_(options),
      model_(make_model(options.model, parameters_)),
      optimizer_(start(*backend_, parameters_, options)),
      totals_(*backend_, DType::f64, sizeof(LossTotals) / sizeof(double)),
      arena_(*backend_) {}

void Replica::choose_weights(bool training) {
  if (optimizer_) {
    parameters_.read_from(training ? parameters_.masters() : optimizer_->result());
  } else if (training) {
    throw std::logic_error("this replica was made without an optimizer, and cannot train");
  }
}

bool Replica::try_micro_tokens(int64_t tokens, int64_t length) {
  TokenBatch worst;
  // One sequence is never cut, however small the micro-batch.
  for (int64_t left = std::max(tokens, length); left > 0; left -= length) {
    worst.target.add(std::vector<int32_t>(std::min(left, length)));
    worst.starts.push_back(0);
  }
  if (options_.model.has_source()) worst.source = worst.target;
  // Setting the scored rows apart takes a copy of them.
  if (!options_.model.has_source()) worst.unscored.resize(worst.starts.size());

  bool fits = true;
  try {
    run_pass(worst, {0, worst.target.count()}, {.training = options_.trains});
    arena_.reset();
    micro_tokens_ = tokens;
  } catch (const OutOfMemory&) {
    arena_.clear();
    fits = false;
  }
  end_step();
  return fits;
}

void Replica::accumulate(const TokenBatch& batch, Share share, int64_t step, std::optional<float> dropout) {
  run_passes(batch, share,
             {.training = true, .dropout = Random(options_.seed, "dropout").fork(step), .dropout_rate = dropout});
}

std::function<StepOutcome()> Replica::update(double rate) {
  if (!optimizer_) throw std::logic_error("this replica was made without an optimizer, and cannot update");
  optimizer_->update(rate);
  return [status = backend_->download_later(optimizer_->status()), totals = end_step()] {
    StepOutcome outcome;
    status(&outcome.update);
    totals(&outcome.totals);
    return outcome;
  };
}

LossTotals Replica::evaluate(const TokenBatch& batch, Share share) {
  run_passes(batch, share, {.training = false});
  LossTotals totals;
  end_step()(&totals);
  return totals;
}

std::vector<std::vector<int32_t>> Replica::search(std::span<const SearchRequest> requests,
                                                  const SearchOptions& options) {
  choose_weights(false);
  // Training's arena may hold all that the device has.
  const int64_t held = arena_.capacity();
  arena_.clear();
  std::vector<std::vector<int32_t>> results = Searcher(*backend_, *model_, options_.model, options).run(requests);
  arena_.resize(held);
  return results;
}

Backend::Download Replica::end_step() {
  Backend::Download totals = backend_->download_later(totals_.tensor());
  backend_->zero(totals_.tensor());
  parameters_.forget_gradients();
  return totals;
}

void Replica::run_passes(const TokenBatch& batch, Share share, const Step::Options& options) {
  const auto size = [&](Share part) { return std::max(tokens_in(batch.source, part), tokens_in(batch.target, part)); };
  while (share.first < share.last) {
    // Aim at even passes: a sliver at the end would run its matrix products slowly.
    const int64_t passes = (size(share) + micro_tokens_ - 1) / micro_tokens_;
    const int64_t aim = (size(share) + passes - 1) / passes;
    Share part{share.first, share.first + 1};
    while (part.last < share.last && size(part) < aim && size({part.first, part.last + 1}) <= micro_tokens_)
      ++part.last;
    run_pass(batch, part, options);
    share.first = part.last;
  }
}

void Replica::run_pass(const TokenBatch& batch, Share share, const Step::Options& options) {
  const bool has_prompts = !batch.unscored.empty();
  const Scored scored = has_prompts ? scored_in(batch, share) : Scored{};
  if (has_prompts && scored.rows.empty()) return;

  choose_weights(options.training);
  Step step(*backend_, arena_, options);
  Pass pass;
  if (options_.model.has_source()) pass.source = upload_tokens(step, ids_in(batch.source, share), batch.source, share);
  pass.input = upload_tokens(step, decoder_input(batch, share), batch.target, share);
  if (has_prompts) pass.rows = step.upload(scored.rows);
  const int64_t divisor = options_.normalize_by_sequences ? batch.target.count() : batch.target_tokens();
  model_->score(step, pass,
                {.targets = step.upload(has_prompts ? std::span(scored.ids) : ids_in(batch.target, share)),
                 .smoothing = options.training ? options_.label_smoothing : 0,
                 .scale = 1 / static_cast<float>(divisor),
                 .totals = totals_.tensor()});
  step.backward();
}

Snapshot Replica::snapshot() const {
  return optimizer_ ? optimizer_->save() : Snapshot{.weights = parameters_.download(parameters_.masters())};
}

void Replica::restore(const Snapshot& snapshot) {
  if (optimizer_) {
    optimizer_->restore(snapshot);
  } else {
    parameters_.load(snapshot.weights);
  }
}

void Replica::load_weights(const std::vector<HostTensor>& weights) {
  parameters_.load(weights);
  if (optimizer_) optimizer_->restart_average();
}

}  // namespace flowtrain::gpu
