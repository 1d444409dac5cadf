#include "nodes/library/runner.h"

#include <fmt/core.h>

#include <csignal>

#include "gpu/plugin_folder.h"
#include "graph/drawing.h"
#include "nodes/commands/launch/launch.h"
#include "nodes/common/errors.h"
#include "nodes/common/log.h"
#include "nodes/common/text/wording.h"
#include "nodes/corpus/clean/own_node.h"
#include "nodes/curriculum/modifiers/modifier.h"
#include "nodes/library/open_batches.h"
#include "nodes/wiring/wiring.h"

namespace flowtrain {
namespace {

class OwnModifier final : public modifiers::RecordModifier {
 public:
  explicit OwnModifier(ModifierDefinition definition)
      : RecordModifier({"own"}, definition.probability), definition_(std::move(definition)) {}

 private:
  struct DiceDraws final : Draws {
    explicit DiceDraws(modifiers::Dice given) : dice(given) {}
    double uniform() override { return dice.uniform(); }
    size_t below(size_t bound) override { return dice.below(bound); }

    modifiers::Dice dice;
  };

  void change(modifiers::Record& record, modifiers::Group& group, modifiers::Dice dice) const override {
    thread_local RecordFields fields;
    split_fields(record.text, fields);
    const size_t count = fields.size();
    DiceDraws draws(dice);
    definition_.change(fields, draws);
    join_fields(fields, count, definition_.kind, group.draft());
    group.commit(record);
  }

  ModifierDefinition definition_;
};

void check_definition(const std::string& kind, bool has_function) {
  const auto plain = [](unsigned char letter) { return letter < 0x80 && (std::isalnum(letter) != 0 || letter == '_'); };
  if (kind.empty() || !std::ranges::all_of(kind, plain))
    throw UsageError(toml_string(kind) + " cannot name a kind.\n  Use ASCII letters, digits and _.");
  if (!has_function) throw UsageError(kind + " has no function.\n  Set `keep` for a node, or `change` for a modifier.");
}

}  // namespace

struct Runner::State {
  /// A stop counts for one run.
  std::shared_ptr<Interruption> interruption(bool renew) {
    const std::lock_guard lock(mutex);
    if (renew) current = std::make_shared<Interruption>();
    return current;
  }

  Job job;
  std::mutex mutex;
  std::shared_ptr<Interruption> current = std::make_shared<Interruption>();
};

Runner::Runner(const std::filesystem::path& job_file, const Options& options) : state_(std::make_unique<State>()) {
  gpu::also_seek_plugins_in(options.plugins);
  state_->job = load_job({job_file, options.sets, options.unsets});
}

Runner::~Runner() = default;

void Runner::add(NodeDefinition node) {
  Job& job = state_->job;
  check_definition(node.kind, node.keep != nullptr);
  if (job.nodes.contains(node.kind))
    throw UsageError("there is already a node of the kind " + node.kind + ".\n  Choose another name.");
  if (node.workers < 0) throw UsageError(node.kind + ": workers is below 0.\n  Leave it at 0 for the usual number.");
  Names all;
  for (const Dataset& dataset : job.data) all.push_back(dataset.name);
  for (const std::string& name : node.datasets) {
    if (std::ranges::count(all, name) == 0)
      throw UsageError(
          fmt::format("{}: the job has no data.{}.\n  Its training data is {}.", node.kind, name, listed(all)));
  }
  if (node.datasets.empty()) node.datasets = all;
  job.additions.push_back(
      fmt::format("the node {}, version {}, on {}", node.kind, node.version, listed(node.datasets)));
  job.nodes[node.kind] = {node.workers, node.buffer_bytes};
  const auto keep = std::make_shared<decltype(node.keep)>(std::move(node.keep));
  for (Dataset& dataset : job.data) {
    if (std::ranges::count(node.datasets, dataset.name) > 0)
      dataset.cleaners.push_back(own_cleaner(node.kind, [keep](RecordFields& fields) { return (*keep)(fields); }));
  }
}

void Runner::add(ModifierDefinition modifier) {
  check_definition(modifier.kind, modifier.change != nullptr);
  if (std::isnan(modifier.probability) || modifier.probability < 0 || modifier.probability > 1)
    throw UsageError(
        fmt::format("{}: its probability is {}.\n  Give a number from 0 to 1.", modifier.kind, modifier.probability));
  state_->job.additions.push_back(fmt::format("the modifier {}, version {}, with probability {}", modifier.kind,
                                              modifier.version, modifier.probability));
  const auto shared = std::make_shared<const OwnModifier>(std::move(modifier));
  for (Stage& stage : state_->job.plan.stages) stage.modifiers.push_back(shared);
}

std::string Runner::dot() const {
  const Workspace workspace;
  return graph::to_dot(wire_for_drawing(state_->job, workspace)->graph());
}

RunResult Runner::run(bool restart) {
  const Job& job = state_->job;
  if (job.pipe)
    throw UsageError(job.file.string() +
                     ": the library starts no outside trainer.\n  Use `flowtrain run`, or take the batches.");
  if (job.write) throw UsageError(job.file.string() + ": the library writes no corpus.\n  Use `flowtrain run`.");
  const std::shared_ptr<Interruption> interruption = state_->interruption(false);
  // Whichever way it ends, the program's later lines do not belong in the run's log.
  const auto tidy = [](State* state) {
    log::stop_copying();
    state->interruption(true);
  };
  const std::unique_ptr<State, decltype(tidy)> running(state_.get(), tidy);
  Launch launch(*interruption, job.devices.timeout);
  const RunOutcome outcome = launch.run(job, restart);
  launch.finish();
  return {outcome.finished, outcome.summary, job.output};
}

void Runner::stop() { state_->interruption(false)->request(SIGTERM); }

BatchReader Runner::batches(const std::string& position) const { return open_batches(state_->job, position); }

}  // namespace flowtrain
