#include "nodes/wiring/wiring.h"

#include "nodes/wiring/writing.h"

#include "nodes/replicas/devices.h"
#include "nodes/wiring/batches.h"
#include "nodes/wiring/mix.h"
#include "nodes/wiring/records.h"

namespace flowtrain {
namespace {

graph::Stream<Batch> training_batches(Pipeline& pipeline, const Job& job, const Workspace& workspace,
                                      const TrainingParts& parts) {
  // With the run's end known, the input side does not work ahead of it.
  const uint64_t epochs = job.plan.limit(Interval::Unit::epochs);
  const uint64_t steps = job.plan.limit(Interval::Unit::steps);
  const auto records = wire_mix(pipeline, workspace,
                                {.start = parts.start.bookmark,
                                 .known = parts.accounts,
                                 .epochs = epochs == UINT64_MAX ? INFINITY : static_cast<double>(epochs),
                                 .numbers_by_dataset = job.data.size() > 1});
  Batcher::Options options{.batch = job.batch,
                           .seed = job.seed,
                           .start = parts.start,
                           .most_batches = steps - std::min<uint64_t>(steps, parts.steps_done)};
  options.advice = advice_for(job);
  options.stages = job.plan.stages;
  for (const Stage& stage : job.plan.stages)
    options.stage_tokens.push_back(stage.batch_tokens.value_or(job.batch.tokens));
  return wire_batches(pipeline, records, parts.vocabularies, options);
}

void add_training_nodes(Pipeline& pipeline, const Job& job, const Workspace& workspace, const TrainingParts& parts) {
  graph::Graph& graph = pipeline.graph();
  const graph::Stream<Batch> batches = training_batches(pipeline, job, workspace, parts);
  const HeldOutStreams held_out(pipeline, workspace, parts.vocabularies);

  const TrainNodes devices(graph, batches, device_labels(job.devices), parts.replicas);
  graph::Node& train = devices.first();
  Trainer::Ports ports{.devices = devices, .saves = graph::Outlet<SaveRequest>(train)};
  if (!job.held_out.empty()) {
    graph::Node& validate = graph.add(pipeline.spec("validate"));
    const std::vector<HeldOutInlet> sets = held_out.into(validate);
    const graph::Inlet<ValidateRequest> requests(validate, ports.validations.emplace(train).stream());
    validate.body = [trainer = parts.trainer, sets, requests, &pipeline] {
      trainer->validate(sets, requests, pipeline.budget());
    };
  }
  train.body = [trainer = parts.trainer, ports] { trainer->train(ports); };
  graph::sink(graph, pipeline.spec("checkpoint"), ports.saves.stream(),
              [trainer = parts.trainer](const graph::Inlet<SaveRequest>& requests) { trainer->checkpoint(requests); });
}

struct QueuedInlet {
  graph::Inlet<RecordBlock> blocks;
  std::function<void()> end_turn;
};

void prepare(Pipeline& pipeline, const std::vector<QueuedInlet>& datasets, bool learn, Preparation& result) {
  const Job& job = pipeline.job();
  std::optional<VocabulariesLearner> learner;
  if (learn) learner.emplace(job.vocabularies, result.vocabularies, pipeline.budget());
  result.accounts.clear();
  for (size_t index = 0; index < datasets.size(); ++index) {
    Tally tally(job.data[index], result.announce);
    while (std::optional<RecordBlock> block = datasets[index].blocks.next()) {
      tally.add(*block);
      // The learner's sample tells records apart by their numbers.
      for (uint64_t& number : block->numbers) number += uint64_t{index} << 50;
      if (learner) learner->add(*block);
    }
    result.accounts.push_back(tally.account());
    datasets[index].end_turn();
  }
  pipeline.release_claims();
  if (learner) result.vocabularies = learner->finish();
}

}  // namespace

std::unique_ptr<Pipeline> wire_training(const Job& job, const Workspace& workspace, const TrainingParts& parts) {
  return Pipeline::fit(job, workspace.held_out.bytes(),
                       [&](Pipeline& pipeline) { add_training_nodes(pipeline, job, workspace, parts); });
}

std::unique_ptr<Pipeline> wire_trial(const Job& job, const Workspace& workspace, const TrainingParts& parts,
                                     const std::vector<std::string>& labels,
                                     const std::function<void(const TrainNodes&)>& consume) {
  return Pipeline::fit(job, workspace.held_out.bytes(), [&](Pipeline& pipeline) {
    const TrainNodes devices(pipeline.graph(), training_batches(pipeline, job, workspace, parts), labels,
                             parts.replicas);
    devices.first().body = [devices, consume] { consume(devices); };
  });
}

std::unique_ptr<Pipeline> wire_preparation(const Job& job, const Workspace& workspace, bool learn,
                                           Preparation& result) {
  return Pipeline::fit(job, workspace.held_out.bytes(), [&](Pipeline& pipeline) {
    if (learn) pipeline.expect_leases(learning_memory(job.vocabularies).reading);
    std::vector<QueuedRecords> streams;
    for (const Dataset& dataset : job.data) {
      const bool shuffles = workspace.identity && dataset.shuffle == Dataset::Shuffle::global;
      streams.push_back(shuffles ? QueuedRecords{wire_ordered_records(pipeline, workspace, dataset, {})}
                                 : wire_queued_records(pipeline, workspace, dataset));
    }
    graph::Node& node = pipeline.graph().add(pipeline.spec("tokenize", "prepare"));
    std::vector<QueuedInlet> inlets;
    inlets.reserve(streams.size());
    for (const QueuedRecords& stream : streams) inlets.push_back({{node, stream.records}, stream.end_turn});
    node.body = [inlets, learn, &result, &pipeline] { prepare(pipeline, inlets, learn, result); };
  });
}

std::unique_ptr<Pipeline> wire_feed(const Job& job, const Workspace& workspace, const Mixer::Options& options,
                                    const std::function<void(const graph::Inlet<MixedBlock>&)>& consume) {
  return Pipeline::fit(job, workspace.held_out.bytes(), [&](Pipeline& pipeline) {
    const graph::Stream<MixedBlock> records = wire_mix(pipeline, workspace, options);
    graph::NodeSpec spec = pipeline.spec("pipe");
    spec.sets_pace = true;
    graph::sink(pipeline.graph(), spec, records, consume);
  });
}

std::unique_ptr<Pipeline> wire_for_drawing(const Job& job, const Workspace& workspace) {
  if (job.write) return wire_writing(job, workspace, {}, nullptr);
  return job.model ? wire_training(job, workspace, {}) : wire_feed(job, workspace, {}, nullptr);
}

}  // namespace flowtrain
