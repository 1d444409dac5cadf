#include "nodes/job/revision.h"

#include <algorithm>

#include "nodes/common/version.h"

namespace flowtrain {
namespace {

bool gives(const Job& job, const std::string& table, const std::string& key) {
  return std::ranges::any_of(job.resolved,
                             [&](const ResolvedKey& each) { return each.table == table && each.key == key; });
}

void keep_lossy_vocabulary(VocabularyOptions& options, Job& job) {
  const auto note = [&](const char* key, const char* value) {
    job.resolved.push_back({options.key(), key, value, "[" + options.key() + "]"});
  };
  if (!options.nfkc) note("normalize", R"("nfkc")");
  if (!options.byte_fallback) note("byte_fallback", "false");
  options.nfkc = options.nfkc.value_or(true);
  options.byte_fallback = options.byte_fallback.value_or(false);
}

void go_back_to_1(Job& job) {
  for (std::vector<Dataset>* datasets : {&job.data, &job.held_out}) {
    for (Dataset& dataset : *datasets) dataset.mends_json = dataset.fail_on_bad_file = false;
  }
  for (VocabularyOptions& options : job.vocabularies) {
    const bool learned = options.kind == VocabularyOptions::Kind::sentencepiece && options.file.empty();
    if (learned && job.model && job.model->has_source()) keep_lossy_vocabulary(options, job);
  }
  // The scores decide the best checkpoint, the rate on a plateau, and an early end.
  job.scoring.allow_unknown = true;
  job.scoring.tokenizer = job.scoring.tokenizer.value_or(BleuTokenizer::mteval_13a);
  job.plan.loss_breaks_zeros = false;
  if (!gives(job, "validate", "max_length")) job.scoring.max_length = INT64_MAX;
}

void go_back_to_2(Job& job) {
  keep_earlier_tokens(2, job);
  for (std::vector<Dataset>* datasets : {&job.data, &job.held_out}) {
    for (Dataset& dataset : *datasets) dataset.reads_chats = false;
  }
  if (!job.origin) return;
  for (VocabularyOptions& options : job.vocabularies) {
    if (options.origin == VocabularyOptions::Origin::hugging_face) options.origin = VocabularyOptions::Origin::none;
    options.symbols.clear();
  }
  // Beside model.from, the key could only repeat the origin's symbols.
  std::erase_if(job.resolved, [](const ResolvedKey& key) { return key.dotted() == "vocab.symbols"; });
}

}  // namespace

void keep_earlier_tokens(int revision, Job& job) {
  if (revision > 2) return;
  for (std::vector<Dataset>* datasets : {&job.data, &job.held_out}) {
    for (Dataset& dataset : *datasets) {
      dataset.marks |= RecordMarks::fields_apart | RecordMarks::specials_but_end;
      dataset.episodes_are_chats = dataset.episodes_are_chats && gives(job, dataset.key(), "chat");
    }
  }
}

void keep_earlier_defaults(const Fingerprint& saved, Job& job) {
  job.revision = revision_of(saved);
  if (job.revision > Job::newest_revision) {
    throw std::runtime_error(std::string("the run's set of defaults ") +
                             LaterFormat(std::to_string(job.revision), Job::newest_revision).what());
  }
  if (job.revision < 3) go_back_to_2(job);
  if (job.revision < 2) go_back_to_1(job);
}

}  // namespace flowtrain
