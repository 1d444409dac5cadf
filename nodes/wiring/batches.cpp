#include "nodes/wiring/batches.h"

#include <fmt/core.h>

#include "nodes/vocabulary/sentencepiece/vocabulary.h"
#include "nodes/wiring/records.h"

namespace flowtrain {
namespace {

template <class Block, class Tasks>
graph::Stream<Batch> wire(Pipeline& pipeline, graph::Stream<Block> input, Tasks tasks,
                          std::span<const Dataset> datasets, const Vocabularies* vocabularies,
                          Batcher::Options options) {
  const Reading reading = reading_of(*pipeline.job().model);
  if (reading == Reading::spelling) options.spelled = vocabularies;
  const Job& job = pipeline.job();
  const bool trains = !datasets.front().held_out();
  options.guided = trains && job.links != LinkUnit::none;
  // Four bytes a token, and as much again for the index and for growing.
  const BatchOptions& batch = options.batch;
  const int64_t most_tokens = options.stage_tokens.empty() ? batch.tokens : std::ranges::max(options.stage_tokens);
  const int64_t pool_tokens = std::max(batch.pool, std::min(most_tokens, batch.sequences * batch.length));
  pipeline.reserve(pool_tokens * 8 *
                       (reading == Reading::text ? 1
                        : options.guided         ? 6
                                                 : 2),
                   "pools of batches", "lower batch.pool");
  if (datasets.front().held_out() && batch.layout == BatchOptions::Layout::stream) {
    // A set is one pool, under its lease. Each lane starts from nothing, which must not weigh in the score.
    options.batch.pool = 1 << 28;
    options.least_lane = 1000;
  }

  // The training data has one of each, however many datasets it is made of.
  graph::Graph& graph = pipeline.graph();
  graph::NodeSpec tokenizer = pipeline.spec("tokenize", datasets.front().held_out() ? datasets.front().label() : "");
  tokenizer.workers = pipeline.parallel_spec("tokenize", datasets.front()).workers;
  const uint64_t marks = datasets.front().held_out() ? datasets.front().marks : 0;
  const auto encode = [=, &job, rule = LengthRule{batch, options.too_long, options.most_kept},
                       stage_tokens = options.stage_tokens](const TokenizeTask& task) {
    TokenizeOptions own{.reading = reading, .marks = marks, .rule = rule, .counts_bytes = true};
    if (trains)
      own = {
          reading, marks, rule, job.links, job.piece_alpha, Random(job.seed, "pieces"), task.block.trail.start.records};
    if (const size_t stage = task.block.trail.start.stage; stage < stage_tokens.size())
      own.rule.batch.tokens = stage_tokens[stage];
    return tokenize(*vocabularies, own, task);
  };
  const auto tokens = graph::stateful(graph, tokenizer, input, std::move(tasks), encode);
  return graph::merge<TokenBlock>(graph, pipeline.spec("batch", tokenizer.label), {tokens}, Batcher(datasets, options));
}

}  // namespace

graph::Stream<Batch> wire_batches(Pipeline& pipeline, graph::Stream<MixedBlock> input, const Vocabularies* vocabularies,
                                  const Batcher::Options& options) {
  // Held-out sets share these.
  for (const VocabularyOptions& vocabulary : pipeline.job().vocabularies) {
    using Kind = VocabularyOptions::Kind;
    if (vocabulary.kind == Kind::word || vocabulary.kind == Kind::character) continue;
    pipeline.reserve(sentencepiece_cache_bytes() * (vocabulary.kind == Kind::mapped ? 2 : 1), "the tokenizer's cache");
  }
  return wire(pipeline, input, TrainingTasks(options.start.bookmark), pipeline.job().data, vocabularies, options);
}

namespace {

std::string against_unknown(const Job& job) {
  const VocabularyOptions& target = job.vocabularies.back();
  if (std::ranges::any_of(job.vocabularies, [](const VocabularyOptions& each) { return !each.file.empty(); }))
    return "Check that this is the right vocabulary, and that the model has this script.";
  if (target.kind == VocabularyOptions::Kind::sentencepiece)
    return "Set vocab.byte_fallback = true, with room in vocab.size for its 256 bytes.";
  const bool modified =
      std::ranges::any_of(job.plan.stages, [](const Stage& stage) { return !stage.modifiers.empty(); });
  return fmt::format(
      "{}Set vocab.kind = \"sentencepiece\", which can spell any text, or loosen any vocab.size or vocab.min_count.",
      modified ? "The vocabulary is learned before the modifiers, and lacks what they make. " : "");
}

}  // namespace

CensusJudge::Options advice_for(const Job& job) {
  return {.max_unknown = job.max_unknown,
          .against_unknown = job.vocabularies.empty() ? "" : against_unknown(job),
          .bounds_outputs_by_source = job.model->has_source() && job.vocabularies.size() == 1,
          .may_join = !job.model->has_source()};
}

HeldOutStreams::HeldOutStreams(Pipeline& pipeline, const Workspace& workspace, const Vocabularies* vocabularies)
    : job_(pipeline.job()) {
  Batcher::Options options{.batch = job_.batch};
  options.batch.pool = std::min<int64_t>(options.batch.pool, 1 << 16);  // It changes no score.
  const bool learned = job_.model->positions == gpu::ModelConfig::Positions::learned;
  options.too_long = learned ? Batcher::TooLong::refuse : Batcher::TooLong::keep;
  options.most_kept = std::min(job_.scoring.max_length, job_.model->window != 0 ? job_.model->window : INT64_MAX);
  options.advice = advice_for(job_);
  if (!learned)
    options.advice.length_limit = fmt::format(
        "{} ({})", options.most_kept == job_.model->window ? "the model's sliding window" : "validate.max_length",
        options.most_kept);
  if (!job_.held_out.empty()) pipeline.expect_leases(1 << 20);
  for (const Dataset& dataset : job_.held_out) {
    // They are all kept. A stored byte may be four of text, and each of those a token of four.
    for (const Side& side : dataset.sides) {
      const bool sized = !dataset.split_off && side.stream().empty();
      pipeline.expect_leases(sized ? (job_.model->traits().reads_spelling ? 60 : 20) * side.stored_bytes() + (64 << 10)
                                   : job_.memory / 16);
    }
    if (dataset.split_off) pipeline.expect_leases(5 * workspace.held_out.bytes());
    const ScoringOptions& scoring = job_.scoring;
    const HeldOutTasks tasks(
        dataset,
        {.most_records = dataset.role == "valid" ? scoring.max_records : UINT64_MAX,
         .texts = records_.emplace_back(std::make_shared<HeldOutTexts>()),
         .most_texts = scoring.decodes || scoring.by_record || dataset.has_choices() ? UINT64_MAX : scoring.samples});
    Batcher::Options own = options;
    if (dataset.has_choices()) {
      // A question is never joined to the next, and a long one loses its start.
      own.batch.layout = BatchOptions::Layout::sentences;
      own.batch.too_long = BatchOptions::TooLong::keep_end;
    }
    end_turns_.push_back(pipeline.in_turn(Pipeline::Queue::in_order, dataset, [&] {
      streams_.push_back(
          wire(pipeline, wire_records(pipeline, workspace, dataset, {}), tasks, {&dataset, 1}, vocabularies, own));
    }));
  }
}

std::vector<HeldOutInlet> HeldOutStreams::into(graph::Node& node) const {
  std::vector<HeldOutInlet> inlets;
  inlets.reserve(streams_.size());
  for (size_t set = 0; set < streams_.size(); ++set)
    inlets.push_back({&job_.held_out[set], {node, streams_[set]}, records_[set], end_turns_[set]});
  return inlets;
}

void read_held_out_sets(const Job& job, const Workspace& workspace, const Vocabularies& vocabularies,
                        const std::function<void(const std::vector<HeldOutInlet>&, MemoryBudget&)>& take_in) {
  const auto wire = [&](Pipeline& pipeline) {
    const HeldOutStreams streams(pipeline, workspace, &vocabularies);
    graph::Node& node = pipeline.graph().add(pipeline.spec("validate"));
    node.body = [&take_in, &pipeline, inlets = streams.into(node)] { take_in(inlets, pipeline.budget()); };
  };
  Pipeline::fit(job, workspace.held_out.bytes(), wire)->graph().run();
}

}  // namespace flowtrain
