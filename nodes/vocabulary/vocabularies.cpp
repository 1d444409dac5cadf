#include "nodes/vocabulary/vocabularies.h"

#include <fmt/core.h>
#include <malloc.h>

#include "nodes/common/log.h"
#include "nodes/common/text/wording.h"

namespace flowtrain {

std::map<std::string, std::string> Vocabularies::files() const {
  if (shared()) return {{"vocab" + target().file_extension(), target().file_content()}};
  return {{"vocab.source" + source().file_extension(), source().file_content()},
          {"vocab.target" + target().file_extension(), target().file_content()}};
}

Vocabularies load_vocabularies(std::span<const VocabularyOptions> options) {
  std::vector<std::shared_ptr<const Vocabulary>> each;
  for (const VocabularyOptions& one : options) {
    each.emplace_back(one.file.empty() ? nullptr : load_vocabulary(one));
  }
  return Vocabularies(std::move(each));
}

VocabulariesLearner::VocabulariesLearner(std::span<const VocabularyOptions> options, Vocabularies given,
                                         MemoryBudget& budget)
    : options_(options.begin(), options.end()), vocabularies_(std::move(given)) {
  vocabularies_.each_.resize(options.size());
  for (size_t index = 0; index < options.size(); ++index) {
    learners_.push_back(vocabularies_.each_[index] ? nullptr : make_vocabulary_learner(options[index], budget));
  }
}

void VocabulariesLearner::add(const RecordBlock& block) {
  for (const auto& learner : learners_) {
    if (learner) learner->add(block);
  }
}

Vocabularies VocabulariesLearner::finish() {
  for (size_t index = 0; index < learners_.size(); ++index) {
    if (!learners_[index]) continue;
    const auto& learned = vocabularies_.each_[index] = std::exchange(learners_[index], nullptr)->finish();
    malloc_trim(0);  // Learning frees millions of small pieces, which the allocator would keep.
    const VocabularyOptions& options = options_[index];
    if (learned->size() >= options.size) continue;
    log::warning(fmt::format("{}.size is {}, but the training data gives only {}; going on with that many",
                             options.key(), options.size, counted(learned->size(), "token")));
  }
  return vocabularies_;
}

LearningMemory learning_memory(std::span<const VocabularyOptions> options) {
  uint64_t reading = 0;
  uint64_t beyond = 0;  // They finish one at a time.
  for (const VocabularyOptions& one : options) {
    if (!one.file.empty()) continue;
    const LearningMemory memory = learner_memory(one);
    reading += memory.reading;
    beyond = std::max(beyond, memory.peak - memory.reading);
  }
  return {reading, reading + beyond};
}

}  // namespace flowtrain
