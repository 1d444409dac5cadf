#include "gpu/replica.h"

#include <algorithm>

namespace flowtrain::gpu {
namespace {

Parameters& allocated(Parameters& parameters, Backend& backend) {
  parameters.allocate(backend);
  return parameters;
}

int64_t tokens_in(const PackedTokens& side, Share share) {
  return side.count() == 0 ? 0 : side.offsets[share.last] - side.offsets[share.first];
}

std::span<const int32_t> ids_in(const PackedTokens& side, Share share) {
  return std::span(side.ids).subspan(side.offsets[share.first], tokens_in(side, share));
}

/// Uploads `ids`, which divide into sequences as that share of `side` does.
Tokens upload_tokens(Step& step, std::span<const int32_t> ids, const PackedTokens& side, Share share) {
  std::vector<int32_t> offsets{0};
  std::vector<int32_t> positions;
  positions.reserve(ids.size());
  int64_t longest = 0;
  for (int64_t sequence = share.first; sequence < share.last; ++sequence) {
    for (int32_t position = 0; position < side.length(sequence); ++position) positions.push_back(position);
    offsets.push_back(static_cast<int32_t>(positions.size()));
    longest = std::max(longest, side.length(sequence));
  }
  return {.ids = step.upload(ids),
          .positions = step.upload(positions),
          .sequences = {step.upload(offsets), longest},
          .first_row = side.offsets[share.first]};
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

}  // namespace

Replica::Replica(std::unique_ptr<Backend> backend, const Options& options)
    : backend_(std::move(backend)),
      options_(options),
      model_(make_model(options.model, parameters_)),
      optimizer_(*backend_, allocated(parameters_, *backend_), options.optimizer),
      totals_(*backend_, DType::f64, sizeof(LossTotals) / sizeof(double)),
      arena_(*backend_) {
  parameters_.initialize(options.model.init, options.seed);
}

bool Replica::try_micro_tokens(int64_t tokens, int64_t length) {
  TokenBatch worst;
  // One sequence is never cut, however small the micro-batch.
  for (int64_t left = std::max(tokens, length); left > 0; left -= length) {
    worst.target.add(std::vector<int32_t>(std::min(left, length)));
    worst.starts.push_back(0);
  }
  if (options_.model.has_source()) worst.source = worst.target;

  bool fits = true;
  try {
    run_pass(worst, {0, worst.target.count()}, {.training = true});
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
  optimizer_.update(rate);
  return [status = backend_->download_later(optimizer_.status()), totals = end_step()] {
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

std::vector<std::vector<int32_t>> Replica::search(std::span<const SearchRequest> /*requests*/,
                                                  const SearchOptions& /*options*/) {
  throw std::runtime_error("this version cannot search on " + backend_->description());
}

void Replica::load_weights(const std::vector<HostTensor>& weights) { parameters_.load(weights); }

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
  Step step(*backend_, arena_, options);
  const Tokens source =
      options_.model.has_source() ? upload_tokens(step, ids_in(batch.source, share), batch.source, share) : Tokens{};
  const Tokens input = upload_tokens(step, decoder_input(batch, share), batch.target, share);
  model_->score(step, source, input,
                {.targets = step.upload(ids_in(batch.target, share)),
                 .smoothing = options.training ? options_.label_smoothing : 0,
                 .scale = 1 / static_cast<float>(batch.target_tokens()),
                 .totals = totals_.tensor()});
  step.backward();
}

Snapshot Replica::snapshot() const {
  Snapshot snapshot{.weights = parameters_.download(parameters_.masters())};
  optimizer_.save(snapshot);
  return snapshot;
}

void Replica::restore(const Snapshot& snapshot) {
  parameters_.load(snapshot.weights);
  optimizer_.restore(snapshot);
}

}  // namespace flowtrain::gpu
