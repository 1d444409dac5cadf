#include "nodes/job/refusals.h"

#include <fmt/core.h>

#include "graph/drawing.h"
#include "nodes/common/errors.h"

namespace flowtrain {
namespace {

[[noreturn]] void refuse(const Job& job, const std::string& purpose, const std::string& way_out) {
  throw UsageError(fmt::format("{}: {}", job.data.key(), second_pass_message(purpose, job.data.stream(), way_out)));
}

const std::string keep_the_records = "set shuffle = \"global\", which keeps the records";

/// The trainer's need shows only after a whole pass, but files that are larger than the sample will fill it.
void check_memory_to_learn(const Job& job, const VocabularyOptions& vocabulary) {
  uint64_t stored = 0;
  for (const Side& side : job.data.sides) stored += side.stored_bytes();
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

void refuse_second_pass(const Job& job, uint64_t epochs, bool counts_first) {
  if (job.data.stream().empty()) return;
  if (counts_first) refuse(job, "counting an epoch's records ahead", "give the intervals in steps or records");
  if (epochs > 1 && job.data.shuffle != Dataset::Shuffle::global) refuse(job, "a second epoch", keep_the_records);
}

void refuse_impossible_training(const Job& job) {
  for (const VocabularyOptions& vocabulary : job.vocabularies) {
    if (!vocabulary.file.empty()) continue;
    if (!job.data.stream().empty()) refuse(job, "learning a vocabulary", "name one in " + vocabulary.key() + ".file");
    check_memory_to_learn(job, vocabulary);
  }
  // Beside another limit, the epochs may never be reached.
  const auto in_epochs = [](const Interval& until) { return until.unit == Interval::Unit::epochs; };
  const bool by_epochs = std::ranges::all_of(job.plan.until, in_epochs);
  refuse_second_pass(job, by_epochs ? job.plan.limit(Interval::Unit::epochs) : 1, job.plan.needs_epoch_length());
}

void throw_stream_ended(const Job& job, const std::string& when) {
  if (job.data.stream().empty()) throw std::logic_error("the records ended before the job did");
  refuse(job, fmt::format("the data ended {}, and going on to train.until", when), keep_the_records);
}

}  // namespace flowtrain
