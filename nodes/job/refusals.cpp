#include "nodes/job/refusals.h"

#include <fmt/core.h>

#include "graph/drawing.h"
#include "nodes/common/errors.h"

namespace flowtrain {
namespace {

[[noreturn]] void refuse(const Dataset& dataset, const std::string& purpose, const std::string& way_out) {
  throw UsageError(fmt::format("{}: {}", dataset.key(), second_pass_message(purpose, dataset.stream(), way_out)));
}

const std::string keep_the_records = "set shuffle = \"global\", which keeps the records";

/// The trainer's need shows only after a whole pass, but files that are larger than the sample will fill it.
void check_memory_to_learn(const Job& job, const VocabularyOptions& vocabulary) {
  uint64_t stored = 0;
  for (const Dataset& dataset : job.data) {
    for (const Side& side : dataset.sides) stored += side.stored_bytes();
  }
  const uint64_t needed = learner_memory(vocabulary).peak;
  if (vocabulary.kind != VocabularyOptions::Kind::sentencepiece || stored < 2 * vocabulary.sample) return;
  if (needed <= job.memory) return;
  throw UsageError(fmt::format(
      "resources.memory is {0}, but learning {1} from {2} of text needs at least {3} MiB.\n  Raise resources.memory, "
      "lower {1}.sample, or name a model in {1}.file.",
      graph::format_bytes(job.memory), vocabulary.key(), graph::format_bytes(vocabulary.sample), (needed >> 20) + 1));
}

}  // namespace

std::string second_pass_message(const std::string& purpose, const std::string& stream, const std::string& way_out) {
  return fmt::format("{} needs a second pass over {}, which can be read only once.\n  Save it to a file, or {}.",
                     purpose, stream, way_out);
}

void refuse_second_pass(const Job& job, bool counts_first) {
  if (job.streamed() == nullptr) return;
  if (counts_first)
    refuse(*job.streamed(), "counting an epoch's records ahead", "give the intervals in steps or records");
  // Beside another limit, the epochs may never be reached.
  const auto in_epochs = [](const Interval& until) { return until.unit == Interval::Unit::epochs; };
  if (!std::ranges::all_of(job.plan.until, in_epochs)) return;
  for (size_t index = 0; index < job.data.size(); ++index) {
    const Dataset& dataset = job.data[index];
    if (dataset.stream().empty() || dataset.shuffle == Dataset::Shuffle::global) continue;
    const uint64_t epochs = epochs_needed(job.plan.stages, {}, index, job.plan.limit(Interval::Unit::epochs));
    if (epochs > 1 && epochs != UINT64_MAX) refuse(dataset, "a second epoch", keep_the_records);
  }
}

void refuse_impossible_training(const Job& job) {
  for (const VocabularyOptions& vocabulary : job.vocabularies) {
    if (!vocabulary.file.empty()) continue;
    if (job.streamed() != nullptr)
      refuse(*job.streamed(), "learning a vocabulary", "name one in " + vocabulary.key() + ".file");
    check_memory_to_learn(job, vocabulary);
  }
  refuse_second_pass(job, job.plan.needs_epoch_length());
}

void throw_stream_ended(const Job& job, const std::string& when) {
  if (job.streamed() == nullptr) throw std::logic_error("the records ended before the job did");
  refuse(*job.streamed(), fmt::format("the data ended {}, and going on to train.until", when), keep_the_records);
}

}  // namespace flowtrain
