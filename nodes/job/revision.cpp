#include "nodes/job/revision.h"

#include <algorithm>
#include <array>
#include <utility>

#include "nodes/common/version.h"
#include "nodes/corpus/source/names.h"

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

void set_noted(Job& job, const std::string& dotted, const std::string& value) {
  for (ResolvedKey& key : job.resolved) {
    if (key.dotted() == dotted) key.value = value;
  }
}

/// Has a dataset read as plain text, if only its names made it CSV, TMX or SGML, and it was no error then.
void read_as_text(Dataset& dataset, Job& job) {
  Side& side = dataset.sides[0];
  const auto is_given = [&](const char* key) { return gives(job, dataset.key(), key); };
  if (!was_read_as_text(side.named_format) || (job.model && job.model->has_source()) ||
      std::ranges::any_of(std::array{"fields", "header", "delimiter", "quoted"}, is_given))
    return;
  side.named_format = "text";
  dataset.format = Dataset::Format::text;
  dataset.container = Dataset::Container::lines;
  dataset.column_count = 0;
  dataset.may_have_prompt = false;
  set_noted(job, dataset.key() + ".format", R"("text")");
}

void go_back_to_3(const Fingerprint& saved, Job& job) {
  const auto is_text = [](const Dataset& dataset) { return dataset.format == Dataset::Format::text; };
  const bool was_all_text = std::ranges::all_of(job.data, is_text);
  for (std::vector<Dataset>* datasets : {&job.data, &job.held_out}) {
    for (Dataset& dataset : *datasets) {
      if (!dataset.sides_with_windows_files.empty())
        dataset.sides = std::exchange(dataset.sides_with_windows_files, {});
      for (Side& side : dataset.sides)
        std::erase_if(side.hidden, [](const std::string& path) { return is_left_by_windows(path, ""); });
      dataset.names_containers = dataset.skips_windows_files = false;
      dataset.objection.clear();
      if (!dataset.split_off) read_as_text(dataset, job);
    }
  }
  // Plain text is cut into blocks by default, and rows are not.
  const auto layout = saved.find("batch.layout");
  if (was_all_text || !std::ranges::all_of(job.data, is_text) || layout == saved.end() ||
      layout->second != R"("blocks")" || job.batch.layout != BatchOptions::Layout::sentences)
    return;
  job.batch.layout = BatchOptions::Layout::blocks;
  set_noted(job, layout->first, layout->second);
  std::erase_if(job.resolved, [](const ResolvedKey& key) {
    return (key.dotted() == "batch.too_long" && key.value == R"("drop")") ||
           (key.dotted() == "batch.sortagrad" && key.value == "0");
  });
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
  if (job.revision < 4) go_back_to_3(saved, job);
  if (job.revision < 3) go_back_to_2(job);
  if (job.revision < 2) go_back_to_1(job);
}

}  // namespace flowtrain
