#include "nodes/job/check.h"

#include <fmt/core.h>

#include <chrono>

#include "nodes/common/wording.h"
#include "nodes/corpus/dedup.h"
#include "nodes/corpus/shuffle/shuffle.h"
#include "nodes/job/model_setup.h"
#include "nodes/job/record_wiring.h"
#include "nodes/job/refusals.h"
#include "nodes/job/wiring.h"

namespace flowtrain {
namespace {

using Unit = Interval::Unit;

template <class Action>
double seconds_of(const Action& action) {
  const auto start = std::chrono::steady_clock::now();
  action();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

/// A block's survey, and for a held-out set its records too.
struct Surveyed {
  Survey survey;
  RecordBlock block;

  size_t bytes() const { return survey.bytes() + block.bytes(); }
};

/// With `fields`, also gathers the dataset's there.
Survey survey_dataset(const Job& job, const Workspace& workspace, const Dataset& dataset, const SurveyOptions& options,
                      FieldSet* fields) {
  Survey total;
  const auto survey = [&](RecordBlock block) {
    Survey found = survey_block(options, block);
    return Surveyed{std::move(found), fields != nullptr ? std::move(block) : RecordBlock{}};
  };
  const auto add_up = [&](const graph::Inlet<Surveyed>& parts) {
    Tally tally(dataset, true);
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

void check_lengths(const Job& job, const Findings& findings) {
  if (job.batch.too_long != BatchOptions::TooLong::drop) return;
  if (findings.data.trained_tokens == 0) {
    throw std::runtime_error(fmt::format(
        "{}: no record is left: all are too_long for batch.length ({}) or batch.tokens.\n  Raise them, or set "
        "batch.too_long.",
        job.data.key(), job.batch.length));
  }
  const bool bounded = job.model->positions == gpu::ModelConfig::Positions::learned &&
                       job.batch.layout == BatchOptions::Layout::sentences;
  for (size_t set = 0; bounded && set < job.held_out.size(); ++set) {
    for (const Survey::Field& field : findings.held_out[set].fields) {
      if (std::cmp_less_equal(field.lengths.longest(), job.batch.length)) continue;
      throw std::runtime_error(
          fmt::format("{}: a record has {}, but the model learns only {} positions.\n  Raise batch.length, or set "
                      "batch.too_long.",
                      job.held_out[set].key(), counted(field.lengths.longest(), "token"), job.batch.length));
    }
  }
}

/// A typical sequence's tokens on the side of this field.
double typical_length(const Job& job, const Survey::Field& field) {
  const auto most = static_cast<double>(job.batch.length);
  return job.batch.layout == BatchOptions::Layout::blocks ? most : std::min(most, field.lengths.mean());
}

/// Times steps of ever more typical sequences, until one is whole or slow, and draws a line through the last two.
double time_step(const Job& job, Replicas& replicas, const Survey& data, const Vocabularies& vocabularies,
                 int64_t sequences) {
  const auto time = [&](int64_t count) {
    gpu::TokenBatch batch;
    const auto add = [&](gpu::PackedTokens& side, const Survey::Field& field, const Vocabulary& vocabulary) {
      for (int64_t token = std::llround(typical_length(job, field)); token > 0; --token) {
        side.ids.push_back(static_cast<int32_t>(side.ids.size() % vocabulary.size()));
      }
      side.end_sequence();
    };
    for (int64_t sequence = 0; sequence < count; ++sequence) {
      if (job.model->has_source()) add(batch.source, data.fields.front(), vocabularies.source());
      add(batch.target, data.fields.back(), vocabularies.target());
      batch.starts.push_back(vocabularies.target().end_token());
    }
    // A new shape's first step is slower than the rest.
    const auto step = [&] { replicas.train(batch, 1, 0)(); };
    return std::min({seconds_of(step), seconds_of(step), seconds_of(step)});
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

Findings::Training expect_training(const Job& job, const Survey& data, const Vocabularies& vocabularies) {
  const double length = typical_length(job, data.fields.back());
  const double sequences = std::clamp(std::floor(static_cast<double>(job.batch.tokens) / length), 1.0,
                                      static_cast<double>(job.batch.sequences));
  const double tokens = std::min(sequences * length, static_cast<double>(data.trained_tokens));
  Findings::Training training{.steps_an_epoch = std::ceil(static_cast<double>(data.trained_tokens) / tokens)};

  std::optional<double> step_seconds;
  try {
    require_devices(job.devices);
    RunState state;
    Replicas replicas = make_replicas(job, vocabularies, state);
    step_seconds = time_step(job, replicas, data, vocabularies, std::max(1LL, std::llround(tokens / length)));
    training.device = device_label(job.devices);
    training.tokens_per_s = tokens / *step_seconds;
  } catch (const std::exception& error) {
    training.device = error.what();  // The job may well be meant for another machine.
  }

  const auto records = static_cast<double>(data.accounts.account.kept());
  for (const Interval& until : job.plan.until) {
    if (until.unit == Unit::seconds && !step_seconds) continue;
    const std::array per_step{1.0, 1 / training.steps_an_epoch, tokens, records / training.steps_an_epoch,
                              step_seconds.value_or(0)};  // In the order of Unit.
    const double steps = std::ceil(until.amount / per_step.at(static_cast<size_t>(until.unit)) - 1e-6);
    training.steps = std::min(steps, training.steps.value_or(steps));
  }
  if (step_seconds) training.seconds = *training.steps * *step_seconds;
  return training;
}

void expect_room(const Job& job, const Workspace& workspace, Findings& findings) {
  const auto wired = job.model ? wire_training(job, workspace, {}) : wire_feed(job, workspace, {}, nullptr);
  const Dataset& dataset = job.data;
  const Account& account = findings.data.accounts.account;
  const uint64_t records = account.kept();
  const uint64_t seen = records + account.dropped[static_cast<size_t>(Drop::duplicate)];
  const auto bytes_of = [&](uint64_t count) {
    return static_cast<uint64_t>(static_cast<double>(findings.data.text_bytes) * static_cast<double>(count) /
                                 static_cast<double>(records));
  };
  Findings::Room& room = findings.scratch;
  const Scratch scratch = job.model ? Scratch(run_scratch_folder(job)) : workspace.scratch;
  room = {.folder = scratch.folder(), .free = scratch.free_bytes()};
  findings.memory = {wired->least_memory(), wired->least_memory()};
  const auto spills = [&](const std::string& node, uint64_t memory) {
    findings.memory.without_scratch = std::max(findings.memory.without_scratch, wired->budget_for(node, memory));
    return memory > wired->memory_of(node);
  };

  const bool global = dataset.shuffle == Dataset::Shuffle::global;
  const bool undecided = dataset.dedup && spills("dedup:" + dataset.label(), memory_for_dedup(records));
  if (undecided) room.needed += scratch_for_dedup(seen) + (global ? 0 : scratch_for_shuffle(seen, bytes_of(seen)));
  if (dataset.shuffle == Dataset::Shuffle::none) return;
  const uint64_t together = !global ? std::min(records, dataset.window) : undecided ? seen : records;
  if (!spills("shuffle:" + dataset.label(), memory_for_shuffle(together, bytes_of(together)))) return;
  const std::optional<Findings::Training>& training = findings.training;
  const bool second_epoch =
      training && training->steps ? *training->steps > training->steps_an_epoch : job.plan.limit(Unit::epochs) > 1;
  room.needed += scratch_for_shuffle(together, bytes_of(together)) * (global && second_epoch ? 2 : 1);
}

}  // namespace

Findings check_job(const Job& job) {
  Workspace workspace = temporary_workspace(job);
  Preparation prepared{.announce = false};
  if (job.model) {
    refuse_impossible_training(job);
    wire_training(job, workspace, {});  // Refuses too small a budget before any work.
    prepared.vocabularies = load_vocabularies(job.vocabularies);
  }
  find_held_out(job, workspace);
  if (job.model && !prepared.vocabularies.complete()) wire_preparation(job, workspace, true, prepared)->graph().run();

  Findings findings;
  SurveyOptions options{job.model ? &prepared.vocabularies : nullptr, job.batch};
  std::vector<FieldSet> fields(job.held_out.size());
  for (size_t set = 0; set < fields.size(); ++set) {
    findings.held_out.push_back(survey_dataset(job, workspace, job.held_out[set], options, &fields[set]));
  }
  options.held_out = fields;
  findings.pass_seconds =
      seconds_of([&] { findings.data = survey_dataset(job, workspace, job.data, options, nullptr); });
  if (job.model) {
    check_lengths(job, findings);
    findings.training = expect_training(job, findings.data, prepared.vocabularies);
  }
  expect_room(job, workspace, findings);
  return findings;
}

}  // namespace flowtrain
