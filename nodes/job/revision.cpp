#include "nodes/job/revision.h"

#include <algorithm>
#include <charconv>

#include "nodes/common/version.h"

namespace flowtrain {
namespace {

int revision_of(const Fingerprint& saved) {
  int revision = 1;
  if (const auto found = saved.find(revision_key); found != saved.end())
    std::from_chars(found->second.data(), found->second.data() + found->second.size(), revision);
  return revision;
}

bool has(const Fingerprint& saved, const std::string& key, const std::string& value) {
  const auto found = saved.find(key);
  return found != saved.end() && found->second == value;
}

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

}  // namespace

Fingerprint with_earlier_defaults(Fingerprint saved) {
  if (revision_of(saved) > 1 || !has(saved, "model.kind", R"("transformer")") || saved.contains("model.from"))
    return saved;
  for (const std::string table : {"vocab", "vocab.source", "vocab.target"}) {
    if (!has(saved, table + ".kind", R"("sentencepiece")") || saved.contains(table + ".file")) continue;
    saved.emplace(table + ".normalize", R"("nfkc")");
    saved.emplace(table + ".byte_fallback", "false");
  }
  return saved;
}

void keep_earlier_defaults(const Fingerprint& saved, Job& job) {
  job.revision = revision_of(saved);
  if (job.revision > Job::newest_revision) {
    throw std::runtime_error(std::string("the run's set of defaults ") +
                             LaterFormat(std::to_string(job.revision), Job::newest_revision).what());
  }
  if (job.revision < 2) go_back_to_1(job);
}

}  // namespace flowtrain
