#include <condition_variable>
#include <thread>

#include "nodes/commands/common/batch_sink.h"
#include "nodes/common/errors.h"
#include "nodes/job/fingerprint.h"
#include "nodes/job/refusals.h"
#include "nodes/job/revision.h"
#include "nodes/library/open_batches.h"
#include "nodes/training/step_loop.h"
#include "nodes/wiring/wiring.h"

namespace flowtrain {
namespace {

RunState state_at(Job& job, const std::string& position) {
  RunState state;
  try {
    if (!position.empty()) state = parse_state(position).run;
  } catch (const std::runtime_error& error) {
    throw UsageError(std::string("the position ") + error.what());
  }
  if (!position.empty()) keep_earlier_defaults(state.fingerprint, job);
  const Fingerprint saved = std::exchange(state.fingerprint, fingerprint_of(job));
  if (position.empty()) return state;
  if (const std::string changes = list_changes(saved, state.fingerprint, stage_position_of(state.cursor));
      !changes.empty())
    throw UsageError("the job has changed since the position was taken:\n" + changes +
                     "  Change it back, or begin anew.");
  for (const Dataset& dataset : job.data) {
    if (dataset.stream() == Side::standard_input)
      throw UsageError(dataset.key() + ": standard input cannot resume.\n  Begin anew, with no position.");
  }
  return state;
}

std::string decoded(const Vocabulary& vocabulary, std::span<const int32_t> ids) {
  for (const int32_t id : ids) {
    if (id < 0 || id >= vocabulary.size()) throw std::out_of_range("the vocabulary has no token " + std::to_string(id));
  }
  return vocabulary.decode(ids);
}

}  // namespace

/// The train node and the caller take turns, so neither needs a lock for what they share.
struct BatchReader::State final : BatchSink {
  enum class Turn : std::uint8_t { caller, node, over };

  State(Job given, std::string from) : position(std::move(from)), cycle(std::move(given), *this, {}) {
    cycle.prepare();
    pipeline = wire_trial(cycle.start().job, cycle.start().workspace, parts(nullptr), {"own"},
                          [this](const TrainNodes& nodes) { serve(nodes); });
  }
  State(const State&) = delete;
  State& operator=(const State&) = delete;
  ~State() override {
    give(Turn::over);
    closing.request_stop();
  }

  void restore(JobStart& start) override { state() = state_at(start.job, position); }

  Report consume(JobStart& /*start*/) override {
    pipeline->graph().run();
    return {};
  }

  void give(Turn next) {
    const std::lock_guard lock(mutex);
    if (turn != Turn::over) turn = next;
    changed.notify_all();
  }

  /// Returns false if there are no more turns.
  bool await(Turn own) {
    std::unique_lock lock(mutex);
    changed.wait(lock, [&] { return turn == own || turn == Turn::over; });
    return turn == own;
  }

  /// Lets the train node make the next batch, unless it has been asked already.
  void ask() {
    if (std::exchange(asked, true)) return;
    give(Turn::node);
    if (!thread.joinable()) thread = std::jthread([this] { run_graph(); });
  }

  void serve(const TrainNodes& nodes) {
    const Job& job = cycle.start().job;
    RunState& run = state();
    Controller controller(job.plan, run);
    const double seconds_before = run.progress.seconds;
    const auto began = std::chrono::steady_clock::now();
    std::shared_ptr<const Batch> admitted;
    const auto admit = [&](const std::shared_ptr<const Batch>& batch) {
      if (!batch && !closing.stop_requested()) throw_stream_ended(job, "at step " + std::to_string(run.progress.steps));
      admitted = batch;
      return true;
    };
    const auto hand_over = [&](const Batch& batch, const Controller::Step& step) {
      const gpu::TokenBatch& tokens = batch.tokens;
      current = {.source = {tokens.source.ids, tokens.source.offsets},
                 .target = {tokens.target.ids, tokens.target.offsets},
                 .starts = tokens.starts,
                 .unscored = tokens.unscored,
                 .continues = tokens.continues,
                 .step = run.progress.steps,
                 .rate = step.rate,
                 .scored = tokens.scored,
                 .scored_tokens = tokens.target_tokens(),
                 .owner = admitted};
      give(Turn::caller);
      if (!await(Turn::node)) return false;
      controller.end_step(seconds_before +
                          std::chrono::duration<double>(std::chrono::steady_clock::now() - began).count());
      return true;
    };
    StepLoop{admit, hand_over}.run(controller, nodes, closing.get_token());
  }

  void run_graph() {
    try {
      cycle.consume();
    } catch (...) {
      failure = std::current_exception();
    }
    give(Turn::over);
  }

  std::string position;
  LifeCycle cycle;
  std::unique_ptr<Pipeline> pipeline;
  TrainingBatch current;
  bool asked = false;
  std::stop_source closing;
  std::exception_ptr failure;
  std::mutex mutex;
  std::condition_variable changed;
  Turn turn = Turn::caller;
  std::jthread thread;
};

BatchReader open_batches(Job job, const std::string& position) {
  if (!job.model || job.model->traits().reads_spelling) {
    throw UsageError(job.file.string() +
                     ": batches need a [model] that reads tokens, whose kind chooses their form.\n  Set model.kind to "
                     "transformer, transformer-lm, lstm or gru.");
  }
  return BatchReader(std::make_unique<BatchReader::State>(std::move(job), position));
}

BatchReader::BatchReader(std::unique_ptr<State> state) : state_(std::move(state)) {}
BatchReader::BatchReader(BatchReader&& other) noexcept = default;
BatchReader& BatchReader::operator=(BatchReader&& other) noexcept = default;
BatchReader::~BatchReader() = default;

std::optional<TrainingBatch> BatchReader::next() {
  State& state = *state_;
  state.ask();
  state.asked = false;
  if (state.await(State::Turn::caller)) return state.current;
  if (state.failure) std::rethrow_exception(state.failure);
  return std::nullopt;
}

bool BatchReader::wait_for(std::chrono::milliseconds time) {
  State& state = *state_;
  state.ask();
  std::unique_lock lock(state.mutex);
  return state.changed.wait_for(lock, time, [&] { return state.turn != State::Turn::node; });
}

std::pair<size_t, size_t> BatchReader::share(int rank, int ranks) const {
  if (rank < 0 || rank >= ranks)
    throw std::out_of_range("there is no rank " + std::to_string(rank) + " among " + std::to_string(ranks));
  const auto batch = std::static_pointer_cast<const Batch>(state_->current.owner);
  if (!batch) return {};
  const gpu::Share share = gpu::share_of(batch->tokens, rank, ranks);
  return {share.first, share.last};
}

std::string BatchReader::position() const { return to_json(StoredState{state_->state()}); }

int32_t BatchReader::source_vocabulary_size() const { return state_->vocabularies().source().size(); }
int32_t BatchReader::target_vocabulary_size() const { return state_->vocabularies().target().size(); }

std::string BatchReader::decode_source(std::span<const int32_t> ids) const {
  return decoded(state_->vocabularies().source(), ids);
}

std::string BatchReader::decode_target(std::span<const int32_t> ids) const {
  return decoded(state_->vocabularies().target(), ids);
}

std::string BatchReader::profile() const { return describe(RunProfile{state_->pipeline->graph().profile()}); }

}  // namespace flowtrain
