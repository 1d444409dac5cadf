#include "nodes/commands/inspect/check.h"

#include "nodes/corpus/riders.h"

#include <fmt/core.h>

#include <chrono>

#include "nodes/batching/spellings.h"
#include "nodes/commands/common/preparation.h"
#include "nodes/commands/train/branch.h"
#include "nodes/commands/train/model_setup.h"
#include "nodes/common/errors.h"
#include "nodes/common/log.h"
#include "nodes/common/text/wording.h"
#include "nodes/corpus/clean/dedup.h"
#include "nodes/corpus/shuffle/shuffle.h"
#include "nodes/curriculum/seeker.h"
#include "nodes/job/continuation.h"
#include "nodes/job/fingerprint.h"
#include "nodes/job/plan_warnings.h"
#include "nodes/job/refusals.h"
#include "nodes/job/stage_reports.h"
#include "nodes/replicas/devices.h"
#include "nodes/store/checkpoints.h"
#include "nodes/vocabulary/chat_format.h"
#include "nodes/wiring/batches.h"
#include "nodes/wiring/records.h"
#include "nodes/wiring/wiring.h"

namespace flowtrain {
namespace {

using Unit = Interval::Unit;

template <class Action>
double seconds_of(const Action& action) {
  const auto start = std::chrono::steady_clock::now();
  action();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

/// A new shape's first steps are slower than the rest, by an amount that matters the less the longer a step takes.
double fastest_of(const std::function<void()>& step) {
  double fastest = INFINITY;
  double total = 0;
  for (int turn = 0; turn < 20 && total < (turn < 3 ? 5 : 0.2); ++turn) {
    const double seconds = seconds_of(step);
    fastest = std::min(fastest, seconds);
    total += seconds;
  }
  return fastest;
}

/// A block's survey, and for a held-out set its records too.
struct Surveyed {
  Survey survey;
  RecordBlock block;

  size_t bytes() const { return survey.bytes() + block.bytes(); }
};

/// With `fields`, also gathers the dataset's there.
Survey survey_dataset(const Job& job, const Workspace& workspace, const Dataset& dataset, SurveyOptions options,
                      FieldSet* fields, bool announce) {
  options.marks = dataset.marks;
  options.prefixes = dataset.prefixes;
  Survey total;
  const auto survey = [&](RecordBlock block) {
    remove_riders(block);
    Survey found = survey_block(options, block);
    return Surveyed{std::move(found), fields != nullptr ? std::move(block) : RecordBlock{}};
  };
  const auto add_up = [&](const graph::Inlet<Surveyed>& parts) {
    Tally tally(dataset, announce, job.write.has_value());
    while (const std::optional<Surveyed> part = parts.next()) {
      tally.add(part->survey.accounts);
      total += part->survey;
      for (size_t record = 0; record < part->block.size(); ++record) fields->add(part->block[record]);
    }
  };
  uint64_t held = workspace.held_out.bytes();
  for (const FieldSet& set : options.held_out) held += set.bytes();
  const auto pipeline = Pipeline::fit(job, held, [&](Pipeline& wired) {
    const auto records = wire_records(wired, workspace, dataset, {});
    const auto parts = graph::parallel_map(wired.graph(), wired.parallel_spec("tokenize", dataset), records, survey);
    graph::sink(wired.graph(), wired.spec("batch", dataset.label()), parts, add_up);
  });
  pipeline->graph().run();
  if (fields != nullptr) fields->seal();
  return total;
}

/// How many passes a dataset makes in one epoch of a stage.
double passes_of(const Stage& stage, const std::vector<Survey>& data, size_t dataset) {
  const auto size = [&](size_t which) {
    const uint64_t count = stage.by_tokens ? data[which].census.scored_tokens : data[which].accounts.account.kept();
    return static_cast<double>(std::max<uint64_t>(1, count));
  };
  return size(stage.leading) / stage.shares[stage.leading] * stage.shares[dataset] / size(dataset);
}

/// What each dataset gives in so many epochs of a stage.
DatasetUses uses_in(const Job& job, size_t index, const std::vector<Survey>& data, double epochs) {
  DatasetUses uses;
  for (size_t dataset = 0; dataset < data.size(); ++dataset) {
    const double passes = epochs * passes_of(job.plan.stages[index], data, dataset);
    uses.push_back({passes * static_cast<double>(data[dataset].accounts.account.kept()),
                    passes * static_cast<double>(data[dataset].stages[index].census.scored_tokens)});
  }
  return uses;
}

/// What the datasets of a stage add up to in one of its epochs.
Survey::InStage mix_of(const Job& job, size_t index, const std::vector<Survey>& data) {
  Survey::InStage mix;
  for (size_t dataset = 0; dataset < data.size(); ++dataset) {
    const double passes = passes_of(job.plan.stages[index], data, dataset);
    const Survey::InStage& own = data[dataset].stages[index];
    mix.census.add(own.census, passes);
    mix.records += std::llround(passes * static_cast<double>(own.records));
    mix.bad_alignments += std::llround(passes * static_cast<double>(own.bad_alignments));
  }
  return mix;
}

/// By the rules that a run applies to its records as they come.
void judge_stages(const Job& job, const std::vector<Survey>& data, bool resumes) {
  std::optional<CensusJudge> judge;
  if (job.model) judge.emplace(job.data.size() == 1 ? job.data[0].key() : "the mix", advice_for(job));
  for (size_t index = 0; index < job.plan.stages.size(); ++index) {
    const Survey::InStage mix = mix_of(job, index, data);
    judge_alignments(mix.records, mix.bad_alignments, true);
    if (!judge) continue;
    BatchOptions batch = job.batch;
    batch.tokens = job.plan.stages[index].batch_tokens.value_or(batch.tokens);
    if (mix.census.dropped == mix.census.records) judge->refuse_all_dropped(mix.census.dropped, batch);
    if (job.plan.stages.size() == 1 && !resumes) judge->check_lanes(mix.census.target_tokens, batch);
    if (index == 0 && !resumes) judge->refuse_unknown(mix.census);
    judge->warn(mix.census, batch, true);
    if (!job.plan.stages[index].names_unit) warn_of_uneven_tokens(uses_in(job, index, data, 1), job.data);
  }
}

/// The checkpoint that `run` would go on from, whose defaults the job then has. None if it would begin anew.
std::optional<Checkpoint> find_resume(Job& job, RunState& state) {
  FileSystem file_system;
  std::optional<Checkpoint> newest = Checkpoints(file_system, job.output / "checkpoints", 0).newest_readable();
  if (!newest && !job.branch_from.empty()) {
    state = branch_state(job, newest.emplace(find_branch_point(job)));
    return newest;
  }
  if (!newest || !job.model) return std::nullopt;
  Job resumed = job;
  try {
    check_own_branch(job, newest->state().run);
    state = continue_under(resumed, newest->state().run, "the checkpoint in " + job.output.string(), resume_way_out);
  } catch (const UsageError& error) {
    log::warning(fmt::format("this checks a new run, since `run` would refuse to resume: {}", error.what()));
    return std::nullopt;
  }
  job = std::move(resumed);
  return newest;
}

/// A typical sequence's tokens, of records that have so many in all.
double typical_length(const Job& job, const Census& census, uint64_t tokens) {
  if (job.batch.joins_records()) return static_cast<double>(job.batch.length);
  return static_cast<double>(tokens) / static_cast<double>(census.records - census.dropped);
}

/// Times steps of ever more typical sequences, until one is whole or slow, and draws a line through the last two.
double time_step(const Job& job, Replicas& replicas, const Census& census, const Vocabularies& vocabularies,
                 int64_t sequences) {
  const auto time = [&](int64_t count) {
    gpu::TokenBatch batch;
    const auto add = [&](gpu::PackedTokens& side, uint64_t tokens, const Vocabulary& vocabulary) {
      for (int64_t token = std::llround(typical_length(job, census, tokens)); token > 0; --token) {
        side.ids.push_back(static_cast<int32_t>(side.ids.size() % vocabulary.size()));
      }
      side.end_sequence();
    };
    for (int64_t sequence = 0; sequence < count; ++sequence) {
      if (job.model->has_source()) add(batch.source, census.source_tokens, vocabularies.source());
      add(batch.target, census.target_tokens, vocabularies.target());
      batch.starts.push_back(vocabularies.target().end_token());
    }
    if (job.model->traits().reads_spelling) {
      // A third of a batch's words are distinct, as in text.
      for (int32_t& id : batch.target.ids) id = id / 3 * 3;
      Spellings(vocabularies.target()).spell(batch);
    }
    return fastest_of([&] { replicas.train(batch, {.step = 1})(); });
  };
  double before = 0;
  for (int64_t fewer = 0, count = 1;; fewer = std::exchange(count, std::min(sequences, count * 4))) {
    const double now = time(count);
    if (count == sequences) return now;
    if (now > 0.5 && fewer > 0 && now > 1.5 * before) {
      return now + (now - before) * static_cast<double>(sequences - count) / static_cast<double>(count - fewer);
    }
    before = now;
  }
}

/// What one epoch of a stage trains on.
struct Epoch {
  Census census;
  double records = 0;  ///< As the stage counts them.
  double tokens = 0;
  double length = 0;  ///< Of a typical sequence.
  double steps = 0;
};

Epoch epoch_of(const Job& job, size_t index, const std::vector<Survey>& data) {
  const Stage& stage = job.plan.stages[index];
  Epoch epoch{mix_of(job, index, data).census};
  for (const DatasetUse& use : uses_in(job, index, data, 1)) epoch.records += use.records;
  epoch.tokens = static_cast<double>(epoch.census.target_tokens);
  const double length = epoch.length = typical_length(job, epoch.census, epoch.census.target_tokens);
  const double sequences =
      std::clamp(std::floor(static_cast<double>(stage.batch_tokens.value_or(job.batch.tokens)) / length), 1.0,
                 static_cast<double>(job.batch.sequences));
  epoch.steps = std::ceil(epoch.tokens / (sequences * length) - 1e-6);
  return epoch;
}

/// How many such epochs the stage's own end allows.
double epochs_of(const Stage& stage, const Epoch& epoch) {
  if (stage.records != UINT64_MAX) return static_cast<double>(stage.records) / epoch.records;
  if (stage.steps != UINT64_MAX) return static_cast<double>(stage.steps) / epoch.steps;
  if (stage.tokens == UINT64_MAX) return stage.epochs;
  return static_cast<double>(stage.tokens) / static_cast<double>(epoch.census.scored_tokens);
}

StageReport expect_stage(const Job& job, size_t index, const std::vector<Survey>& data, const Epoch& epoch,
                         double epochs) {
  if (std::isinf(epochs) || epochs == 0) return stage_report(job, index, uses_in(job, index, data, 1), {});
  std::vector<Account> accounts;
  accounts.reserve(data.size());
  for (const Survey& survey : data) accounts.emplace_back(survey.accounts.account).whole = true;
  StageReport report = stage_report(job, index, uses_in(job, index, data, epochs), accounts);
  report.steps = std::llround(std::ceil(epochs * epoch.steps - 1e-6));
  report.tokens = std::llround(epochs * static_cast<double>(epoch.census.scored_tokens));
  return report;
}

/// Goes through the stages to the first end. `tokens_per_s` is 0 if it is not known.
void expect_length(const Job& job, const std::vector<Survey>& data, Findings::Training& training) {
  double exact_epochs = 0;
  std::array<double, 5> done{};  // In the order of Unit.
  for (size_t index = 0; index < job.plan.stages.size(); ++index) {
    const Stage& stage = job.plan.stages[index];
    const Epoch epoch = epoch_of(job, index, data);
    const double seconds = training.tokens_per_s > 0 ? epoch.tokens / training.tokens_per_s : 0;
    const std::array per_epoch{epoch.steps, 1.0, static_cast<double>(epoch.census.scored_tokens), epoch.records,
                               seconds};
    const double own = epochs_of(stage, epoch);
    double epochs = own;
    for (const Interval& until : job.plan.until) {
      const auto unit = static_cast<size_t>(until.unit);
      if (per_epoch.at(unit) > 0)
        epochs = std::min(epochs, std::max(0.0, until.amount - done.at(unit)) / per_epoch.at(unit));
    }
    training.stages.push_back(expect_stage(job, index, data, epoch, epochs));
    if (std::isinf(epochs)) return;
    for (size_t unit = 0; unit < done.size(); ++unit) done.at(unit) += epochs * per_epoch.at(unit);
    exact_epochs = std::exchange(done[1], std::ceil(done[1]));
    if (epochs == own) continue;
    if (index + 1 < first_unreachable_stage(job.plan)) warn_of_unreached_stage(job.plan, index + 1, false);
    break;
  }
  training.steps = std::ceil(done.front() - 1e-6);
  if (training.tokens_per_s > 0) training.seconds = done.back();
  warn_of_unfinished_warmup(job.plan, {.steps = std::llround(std::ceil(done[0] - 1e-6)),
                                       .tokens = std::llround(done[2]),
                                       .records = std::llround(done[3]),
                                       .epochs = exact_epochs,
                                       .seconds = training.tokens_per_s > 0 ? done[4] : INFINITY});
}

/// The device is timed on the first stage's mix.
Findings::Training expect_training(const Job& job, const Vocabularies& vocabularies, Findings& findings) {
  const std::vector<Survey>& data = findings.data;
  const Epoch epoch = epoch_of(job, 0, data);
  const double length = epoch.length;
  const int64_t sequences = std::max(1LL, std::llround(epoch.tokens / epoch.steps / length));
  Findings::Training training{.steps_an_epoch = epoch.steps};
  try {
    require_devices(job.devices);
    findings.model_memory =
        plan_memory_of(job, vocabularies, device_to_plan_for(job), std::ssize(devices_of(job.devices)));
    if (!findings.model_memory->plan.fits) throw std::runtime_error("the model does not fit");
    RunState state;
    Replicas replicas = make_replicas(job, vocabularies, state);
    const double seconds = time_step(job, replicas, epoch.census, vocabularies, sequences);
    training.device = listed(device_labels(job.devices));
    training.tokens_per_s = static_cast<double>(sequences) * length / seconds;
  } catch (const std::exception& error) {
    training.device = error.what();  // The job may well be meant for another machine.
  }
  expect_length(job, data, training);
  return training;
}

/// By the name of a shuffle or dedup node, the memory in which it uses no scratch.
using Needs = std::map<std::string, uint64_t>;

void expect_room_of(const Job& job, const Pipeline& wired, size_t index, Findings& findings, Needs& needs) {
  const Dataset& dataset = job.data[index];
  const Survey& survey = findings.data[index];
  const Account& account = survey.accounts.account;
  const uint64_t records = account.kept();
  const uint64_t seen = records + account.dropped_as(Drop::duplicate);
  const auto bytes_of = [&](uint64_t count) {
    return static_cast<uint64_t>(static_cast<double>(survey.text_bytes) * static_cast<double>(count) /
                                 static_cast<double>(records));
  };
  Findings::Room& room = findings.scratch;
  const std::string dedup = "dedup:" + dataset.label();
  const std::string shuffle = "shuffle:" + dataset.label();
  const bool global = dataset.shuffle == Dataset::Shuffle::global;

  if (dataset.dedup) needs[dedup] = memory_for_dedup(records);
  if (const std::string near = "near_dedup:" + dataset.label(); dataset.near_dedup) {
    const uint64_t compared = records + account.dropped_as(Drop::near_duplicate);
    needs[near] = memory_for_dedup(compared * dataset.near_dedup->bands);
    if (needs[near] > wired.memory_of(near))
      room.needed +=
          scratch_for_dedup(compared * dataset.near_dedup->bands) + scratch_for_shuffle(compared, bytes_of(compared));
  }
  const bool undecided = dataset.dedup && needs[dedup] > wired.memory_of(dedup);
  if (undecided) room.needed += scratch_for_dedup(seen) + (global ? 0 : scratch_for_shuffle(seen, bytes_of(seen)));
  if (dataset.shuffle == Dataset::Shuffle::none) return;

  uint64_t together = global ? records : std::min(records, dataset.window);
  needs[shuffle] = memory_for_shuffle(together, bytes_of(together));
  if (global && undecided) together = seen;  // The duplicates reach the shuffle too.
  if (memory_for_shuffle(together, bytes_of(together)) <= wired.memory_of(shuffle)) return;
  const std::optional<Findings::Training>& training = findings.training;
  const bool one_epoch = training && training->steps && *training->steps <= training->steps_an_epoch;
  const bool second_epoch = epochs_needed(job.plan.stages, {}, index, one_epoch ? 1 : job.plan.limit(Unit::epochs)) > 1;
  room.needed += scratch_for_shuffle(together, bytes_of(together)) * (global && second_epoch ? 2 : 1);
}

/// Buffers and workers grow with the budget, so this tries larger and larger ones.
uint64_t budget_for(Job job, const Workspace& workspace, const Needs& needs, uint64_t least) {
  job.memory = 0;
  for (const auto& need : needs) job.memory += need.second;
  for (job.memory = std::max(job.memory, least); !needs.empty(); job.memory += job.memory / 16) {
    try {
      const auto wired = wire_for_drawing(job, workspace);
      if (std::ranges::all_of(needs, [&](const auto& need) { return need.second <= wired->memory_of(need.first); }))
        break;
    } catch (const UsageError&) {
      continue;  // The other nodes do not fit in it either.
    }
  }
  return job.memory;
}

void expect_room(const Job& job, const Workspace& workspace, Findings& findings) {
  const auto wired = wire_for_drawing(job, workspace);
  const Scratch scratch = job.model || job.write ? Scratch(run_scratch_folder(job)) : workspace.scratch;
  findings.scratch = {.folder = scratch.folder(), .free = scratch.free_bytes()};
  Needs needs;
  for (size_t index = 0; index < job.data.size(); ++index) expect_room_of(job, *wired, index, findings, needs);
  findings.memory = {wired->least_memory(), budget_for(job, workspace, needs, wired->least_memory())};
}

}  // namespace

ModelMemory plan_job(const Job& job, int64_t devices, int64_t device_bytes) {
  if (!job.model)
    throw UsageError(job.file.string() +
                     " has no [model], so there is no memory to plan.\n  Leave out --device-memory.");
  return plan_memory_of(job, {}, {true, job.devices.precision.value_or(gpu::DType::bf16), device_bytes}, devices);
}

Findings check_job(Job job) {
  RunState state;
  const std::optional<Checkpoint> resumed = find_resume(job, state);
  Workspace workspace = temporary_workspace(job);
  Preparation prepared{.needs_vocabularies = job.model.has_value(), .announce = false};
  if (job.model) {
    refuse_untrainable(job);
    warn_of_schedule(job.plan, state);
    if (job.plan.finished(state) && state.valid_sets == held_out_fingerprint(job, "valid"))
      warn_if_worse_than_origin(job.plan, state);
    if (resumed) prepared.vocabularies = resumed->vocabularies(job.vocabularies);
  }
  prepare_data(job, workspace, false, prepared);
  if (job.model) check_model(job, prepared.vocabularies, resumed.has_value());

  // The held-out sets go through the very nodes of a run, unless that would leave nothing of a stream to survey.
  const bool rehearses =
      job.model && std::ranges::all_of(job.held_out, [](const Dataset& set) { return set.stream().empty(); });
  if (rehearses) {
    read_held_out_sets(job, workspace, prepared.vocabularies,
                       [&](const std::vector<HeldOutInlet>& inlets, MemoryBudget& budget) {
                         MemoryLease lease(budget, "the held-out data", "use smaller held-out sets");
                         for (const HeldOutInlet& inlet : inlets) const HeldOutSet set(inlet, job.scoring, lease);
                       });
  }

  Findings findings;
  SurveyOptions options{
      .vocabularies = job.model ? &prepared.vocabularies : nullptr, .batch = job.batch, .seed = job.seed};
  if (job.model) options.reading = reading_of(*job.model);
  std::vector<FieldSet> fields(job.held_out.size());
  for (size_t set = 0; set < fields.size(); ++set) {
    findings.held_out.push_back(survey_dataset(job, workspace, job.held_out[set], options, &fields[set], !rehearses));
  }
  options.held_out = fields;
  options.stages = job.plan.stages;
  findings.pass_seconds = seconds_of([&] {
    for (; options.dataset < job.data.size(); ++options.dataset)
      findings.data.push_back(survey_dataset(job, workspace, job.data[options.dataset], options, nullptr, true));
  });
  judge_stages(job, findings.data, resumed.has_value());
  for (size_t index = 0; job.model && index < job.data.size(); ++index) {
    const std::string& chat = findings.data[index].first_chat;
    if (chat.empty()) continue;
    if (job.batch.joins_records())
      throw std::runtime_error(job.data[index].key() +
                               " has chats, and batch.layout would join one to the next.\n  Set it to \"packed\".");
    findings.examples[job.data[index].key()] = prepared.vocabularies.chat().parts_of(chat);
  }
  if (job.model) findings.training = expect_training(job, prepared.vocabularies, findings);
  expect_room(job, workspace, findings);
  return findings;
}

}  // namespace flowtrain
