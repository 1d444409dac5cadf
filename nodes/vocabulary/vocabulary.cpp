#include "nodes/vocabulary/vocabulary.h"

#include "nodes/common/io/limits.h"
#include "nodes/vocabulary/bpe/learner.h"
#include "nodes/vocabulary/bpe/vocabulary.h"
#include "nodes/vocabulary/listed_learner.h"
#include "nodes/vocabulary/listed_vocabulary.h"
#include "nodes/vocabulary/mapped/files.h"
#include "nodes/vocabulary/mapped/vocabulary.h"
#include "nodes/vocabulary/sentencepiece/learner.h"
#include "nodes/vocabulary/sentencepiece/vocabulary.h"

namespace flowtrain {

void Vocabulary::encode_sampled(std::string_view /*text*/, Specials /*how*/, PieceSampler& /*sampler*/,
                                std::vector<int32_t>& /*ids*/) const {
  throw std::runtime_error(
      "vocab.alpha: only the pieces of a unigram or BPE model of SentencePiece can be sampled.\n  Remove it.");
}

std::unique_ptr<Vocabulary> load_vocabulary(VocabularyOptions::Kind kind, const Path& file) {
  return load_vocabulary({.kind = kind, .file = file});
}

std::unique_ptr<Vocabulary> load_vocabulary(const VocabularyOptions& options, const PieceSettings& pieces) {
  using Kind = VocabularyOptions::Kind;
  const std::string content = read_file(options.file, limits::vocabulary_bytes);
  try {
    if (options.kind == Kind::bpe) return parse_bpe(content, options);
    if (options.kind == Kind::mapped) return make_mapped(read_mapped(content, options));
    return options.kind == Kind::sentencepiece ? parse_sentencepiece(content, options, pieces)
                                               : parse_listed(options.kind, content, options.elmo, options.symbols);
  } catch (const std::runtime_error& error) {
    throw std::runtime_error(options.file.string() + " " + error.what());
  }
}

std::unique_ptr<VocabularyLearner> make_vocabulary_learner(const VocabularyOptions& options, MemoryBudget& budget) {
  if (options.kind == VocabularyOptions::Kind::bpe) return make_bpe_learner(options, budget);
  return options.kind == VocabularyOptions::Kind::sentencepiece ? make_sentencepiece_learner(options, budget)
                                                                : make_listed_learner(options, budget);
}

LearningMemory learner_memory(const VocabularyOptions& options) {
  if (options.kind == VocabularyOptions::Kind::bpe) return bpe_learner_memory(options);
  return options.kind == VocabularyOptions::Kind::sentencepiece ? sentencepiece_learner_memory(options)
                                                                : listed_learner_memory(options);
}

}  // namespace flowtrain
