#include "gpu/replica/replica.h"

#include <algorithm>

#include "gpu/floats.h"
#include "gpu/models/inputs.h"
#include "gpu/search/searcher.h"

namespace flowtrain::gpu {
namespace {

/// Allocates the parameters and, if they are to train, gives them their first values and an optimizer.
std::optional<Optimizer> start(Backend& backend, Parameters& parameters, const Replica::Options& options) {
  if (!options.trains || options.model.lora.rank > 0) parameters.freeze(options.frozen_type, options.trains);
  parameters.borrow(options.borrowed);
  parameters.allocate(backend, {options.shard, options.optimizer.kind == OptimizerConfig::Kind::muon});
  if (!options.trains) return std::nullopt;
  using Draws = Replica::Options::Draws;
  if (options.draws != Draws::none)
    parameters.initialize(options.model.init, options.seed, options.draws == Draws::adapters);
  return Optimizer(backend, parameters, options.optimizer);
}

/// Forward and backward. Masked scores do not count.
double attention_flops(const ModelConfig& model, const TokenBatch& batch, Share share) {
  if (model.recurrent()) return 0;
  int64_t scores = 0;
  for (int64_t sequence = share.first; sequence < share.last; ++sequence) {
    const int64_t source = model.has_source() ? batch.source.length(sequence) : 0;
    const int64_t target = batch.target.length(sequence);
    const int64_t own = model.has_ssru() ? 0 : target * (target + 1) / 2;
    scores += model.layers * source * source + model.decoder_depth() * (own + source * target);
  }
  return 12.0 * static_cast<double>(scores) * static_cast<double>(model.q_dim());
}

/// Puts each sequence's log-probability in `sums`, as the mean over the directions.
void add_sequences(const std::vector<float>& losses, const TokenBatch& batch, Share share, int64_t directions,
                   std::vector<double>& sums) {
  sums.resize(share.last);
  auto next = losses.begin();
  for (int64_t direction = 0; direction < directions; ++direction) {
    for (int64_t sequence = share.first; sequence < share.last; ++sequence) {
      double sum = 0;
      for (int64_t at = batch.target.offsets[sequence]; at < batch.target.offsets[sequence + 1]; ++at) {
        if (batch.scores(sequence, at)) sum += *next++;
      }
      sums[sequence] -= sum / static_cast<double>(directions);
    }
  }
}

}  // namespace

Replica::Replica(std::unique_ptr<Backend> backend, const Options& options)
    : backend_(std::move(backend)),
      options_(options),
      model_(make_model(options.model, parameters_)),
      optimizer_(start(*backend_, parameters_, options)),
      totals_(*backend_, DType::f64, sizeof(LossTotals) / sizeof(double)),
      arena_(*backend_),
      packed_(*backend_, options.trains ? 64 << 20 : 512 << 20),
      carried_(*backend_, options_.model),
      held_out_carried_(*backend_, options_.model) {}

void Replica::connect(std::unique_ptr<Collective> collective, const DevicePlace& place, int64_t bucket_bytes) {
  optimizer_.value().connect(buckets_.emplace(parameters_, std::move(collective), bucket_bytes).collective(), place);
  arena_.set_budget(backend_->activation_budget());  // The collective has taken some.
}

void Replica::choose_weights(bool training) {
  if (training) packed_.clear();
  if (optimizer_) {
    optimizer_->choose_weights(training);
  } else if (training) {
    throw std::logic_error("this replica was made without an optimizer, and cannot train");
  }
}

bool Replica::try_micro_tokens(int64_t tokens, int64_t length, bool recompute) {
  recompute_ = recompute;
  const TokenBatch worst = worst_batch(options_.model, tokens, length);
  bool fits = true;
  try {
    run_pass(worst, {0, worst.target.count()}, options_.trains ? training(0, {}) : PassOptions{});
    arena_.reset();
    micro_tokens_ = tokens;
  } catch (const OutOfMemory&) {
    arena_.clear();
    fits = false;
  }
  end_step();
  return fits;
}

Replica::PassOptions Replica::training(int64_t step, std::optional<float> dropout) const {
  PassOptions pass_options{{.training = true,
                            .dropout = Random(options_.seed, "dropout").fork(step),
                            .dropout_rate = dropout,
                            .recompute = recompute_}};
  const ModelConfig& model = options_.model;
  if (model.negatives > 0) {
    pass_options.objective =
        sampled_next_token(model.negatives, model.vocabulary, Random(options_.seed, "negatives").fork(step));
  }
  return pass_options;
}

void Replica::accumulate(const TokenBatch& batch, Share share, int64_t step, std::optional<float> dropout) {
  PassOptions pass_options = training(step, dropout);
  pass_options.tape.stopwatch = &stopwatch_;
  if (!std::exchange(in_step_, true)) stopwatch_.begin_step();
  choose_weights(true);  // A device with an empty share must take part too.
  attention_flops_ += attention_flops(options_.model, batch, share);
  run_passes(batch, share, pass_options);
}

std::function<StepOutcome()> Replica::update(double rate) {
  if (!optimizer_) throw std::logic_error("this replica was made without an optimizer, and cannot update");
  if (buckets_) {
    parameters_.complete_gradients();
    buckets_->finish(totals_.tensor());
    stopwatch_.lap("exchange", Phase::all_reduce);
  }
  packed_.clear();
  optimizer_->update(rate);
  stopwatch_.lap("optimizer", Phase::optimizer);
  if (std::exchange(in_step_, false)) stopwatch_.end_step(std::exchange(attention_flops_, 0));
  return [status = backend_->download_later(optimizer_->status()), totals = end_step()] {
    StepOutcome outcome{totals()};
    status(&outcome.update);

    return outcome;
  };
}

LossTotals Replica::evaluate(const TokenBatch& batch, Share share) {
  run_passes(batch, share, {});
  return end_step()();
}

std::vector<double> Replica::log_probabilities(const TokenBatch& batch) {
  std::vector<double> sums;
  run_passes(batch, {0, batch.target.count()}, {.log_probabilities = &sums});
  end_step();
  return sums;
}

std::vector<std::vector<float>> Replica::embed(const PackedTokens& sentences, const Lexicon& words, bool carry_state) {
  choose_weights(false);
  Tape tape(*backend_, arena_, {});
  const Pass pass = pass_to_embed(tape, options_.model, sentences, words, carry_state ? &held_out_carried_ : nullptr);
  const std::vector<Value> outputs = model_->layer_outputs(tape, pass);
  const int64_t layers = std::ssize(outputs) / 2;
  const int64_t dim = options_.model.output_dim();
  std::vector<std::vector<float>> vectors(sentences.count());
  for (int64_t index = 0; index < std::ssize(outputs); ++index) {
    const std::vector<float> rows = download_floats(*backend_, outputs[index]->data);
    const int64_t direction = index / layers;
    for (int64_t sentence = 0; sentence < sentences.count(); ++sentence) {
      const int64_t length = sentences.length(sentence);
      const int64_t first_row = sentences.offsets[sentence] + 2 * sentence + 1;
      vectors[sentence].resize(layers * length * 2 * dim);
      for (int64_t word = 0; word < length; ++word) {
        std::copy_n(&rows[(first_row + (direction == 0 ? word : length - 1 - word)) * dim], dim,
                    &vectors[sentence][((index % layers * length + word) * 2 + direction) * dim]);
      }
    }
  }
  return vectors;
}

PackedTokens Replica::align(const TokenBatch& batch) {
  PackedTokens alignments;
  run_passes(batch, {0, batch.target.count()}, {.alignments = &alignments});
  return alignments;
}

void Replica::align_pass(Tape& tape, Pass pass, const TokenBatch& batch, Share share, PackedTokens& alignments) {
  const Tensor weights = arena_.take(DType::f32, pass.input.ids.cols, pass.source.sequences.longest);
  pass.alignment = {.weights = weights};
  model_->forward(tape, pass);
  const std::vector<float> values = download_floats(*backend_, weights);
  auto row = values.begin();
  for (int64_t sequence = share.first; sequence < share.last; ++sequence) {
    for (int64_t place = 0; place < batch.target.length(sequence); ++place, row += weights.cols)
      alignments.ids.push_back(static_cast<int32_t>(std::max_element(row, row + batch.source.length(sequence)) - row));
    alignments.end_sequence();
  }
}

std::vector<SearchResults> Replica::search(std::span<const SearchRequest> requests, const SearchOptions& options) {
  choose_weights(false);
  // Training's arena may hold all that the device has.
  const int64_t held = arena_.capacity();
  arena_.clear();
  std::vector<SearchResults> results = Searcher(*backend_, *model_, options_.model, options, packed_).run(requests);
  arena_.resize(held);
  return results;
}

std::function<LossTotals()> Replica::end_step() {
  Backend::Download download = backend_->download_later(totals_.tensor());
  backend_->zero(totals_.tensor());
  parameters_.forget_gradients();
  return [download = std::move(download), directions = static_cast<double>(options_.model.directions())] {
    LossTotals sums;
    download(&sums);
    return LossTotals{sums.loss / directions, sums.nll / directions, sums.correct / directions};
  };
}

void Replica::run_passes(const TokenBatch& batch, Share share, const PassOptions& pass_options) {
  // Even with no share of its own, a device takes part in saving the lanes.
  if (batch.lanes > 0 && pass_options.tape.training) carried_.states(batch.lanes);
  const auto size = [&](Share part) { return tokens_in(batch, part); };
  while (share.first < share.last) {
    // Aim at even passes: a sliver at the end would run its matrix products slowly.
    const int64_t aim = even_piece(size(share), micro_tokens_);
    Share part{share.first, share.first + 1};
    while (part.last < share.last && size(part) < aim && size({part.first, part.last + 1}) <= micro_tokens_)
      ++part.last;
    run_pass(batch, part, pass_options, part.last == share.last);
    share.first = part.last;
  }
}

void Replica::run_pass(const TokenBatch& batch, Share share, const PassOptions& pass_options, bool last) {
  const bool trains = pass_options.tape.training;
  choose_weights(trains);
  Tape::Options tape_options = pass_options.tape;
  if (!trains) tape_options.packed = &packed_;
  Tape tape(*backend_, arena_, tape_options);
  Pass pass = pass_over(tape, options_.model, batch, share, trains ? carried_ : held_out_carried_);
  if (pass_options.alignments != nullptr)
    return align_pass(tape, std::move(pass), batch, share, *pass_options.alignments);
  if (pass.targets.empty()) return;

  const int64_t divisor = options_.normalize_by_sequences ? batch.target.count() : batch.target_tokens();
  Loss loss{.targets = tape.upload(pass.targets),
            .smoothing = trains ? options_.label_smoothing : 0,
            .scale = 1 / static_cast<float>(divisor * options_.model.directions()),
            .totals = totals_.tensor()};
  if (pass_options.log_probabilities != nullptr) loss.row_losses = arena_.take(DType::f32, 1, loss.targets.cols);
  if (trains && options_.guided_alignment > 0 && batch.links.count() > 0) {
    Alignment& guide = pass.alignment.emplace(links_of(tape, batch, share));
    guide.weight = options_.guided_alignment;
    guide.scale = loss.scale;
    guide.totals = loss.totals;
  }
  pass_options.objective->score(tape, model_->forward(tape, pass), pass.targets, loss);
  tape.backward([&](const Parameter& parameter) {
    if (last && buckets_) buckets_->complete(parameter);
  });
  if (loss.row_losses)
    add_sequences(download_floats(*backend_, loss.row_losses), batch, share, options_.model.directions(),
                  *pass_options.log_probabilities);
}

Snapshot Replica::snapshot() const {
  return optimizer_ ? optimizer_->save() : Snapshot{.weights = parameters_.download_frozen()};
}

void Replica::restore(std::span<Replica* const> replicas, const LazySnapshot& snapshot) {
  std::vector<HostTensor> carried;
  for (const LazyTensor& tensor : snapshot.optimizer) {
    if (tensor.name.starts_with(Carry::prefix)) carried.push_back(tensor.load());
  }
  for (Replica* replica : replicas) {
    replica->choose_weights(true);
    replica->carried_.restore(carried);
    replica->optimizer_.value().set_updates(snapshot.updates);
  }
  for (const StateTensor& tensor : replicas.front()->optimizer().tensors_in(snapshot)) {
    const LazyTensor& source =
        find_tensor(tensor.is_weight ? snapshot.weights : snapshot.optimizer, tensor.name, tensor.shape);
    source.for_each_piece([&](int64_t first, std::span<float> values) {
      for (Replica* replica : replicas) replica->optimizer_.value().write(tensor, first, values);
    });
  }
}

void Replica::restore_weights(std::span<Replica* const> replicas, const std::vector<LazyTensor>& weights) {
  for (Replica* replica : replicas) replica->choose_weights(true);
  const std::vector<Parameter*>& trained = replicas.front()->parameters_.trained();
  for (size_t index = 0; index < trained.size(); ++index) {
    find_tensor(weights, trained[index]->name, trained[index]->shape())
        .for_each_piece([&](int64_t first, std::span<float> values) {
          for (Replica* replica : replicas)
            replica->parameters_.put(*replica->parameters_.trained()[index], first, values);
        });
  }
  for (Replica* replica : replicas) replica->optimizer_.value().restart_average();
}

void Replica::load_weights(const std::vector<HostTensor>& weights) {
  choose_weights(optimizer_.has_value());
  packed_.clear();
  parameters_.load(weights);
  if (optimizer_) optimizer_->restart_average();
}

void Replica::load_weights(const std::vector<LazyTensor>& weights,
                           const std::function<bool(const Parameter&)>& may_lack) {
  choose_weights(optimizer_.has_value());
  packed_.clear();
  parameters_.load(weights, may_lack);
  if (optimizer_) optimizer_->restart_average();
}

}  // namespace flowtrain::gpu
