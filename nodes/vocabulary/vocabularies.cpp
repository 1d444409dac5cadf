#include "nodes/vocabulary/vocabularies.h"

#include <fmt/core.h>
#include <malloc.h>
#include <mutex>

#include "nodes/common/errors.h"
#include "nodes/common/log.h"
#include "nodes/common/text/utf8.h"
#include "nodes/common/text/wording.h"
#include "nodes/corpus/chat.h"
#include "nodes/vocabulary/chat_format.h"
#include "nodes/vocabulary/token_words.h"
#include "nodes/vocabulary/tokenizer_files.h"

namespace flowtrain {

struct Vocabularies::Shared {
  Conventions conventions;
  std::mutex mutex;
  std::optional<ChatFormat> chat;  ///< Made at its first use, so that a job with no chats need have no usable template.
  std::array<std::optional<TokenWords>, 2> words;  ///< The sources' and the targets', made at their first use.
};

Vocabularies::Vocabularies(std::vector<std::shared_ptr<const Vocabulary>> each, Conventions conventions)
    : each_(std::move(each)), shared_(std::make_shared<Shared>()) {
  shared_->conventions = std::move(conventions);
}

const Conventions& Vocabularies::conventions() const { return shared_->conventions; }

std::vector<int32_t> Vocabularies::stop_tokens() const {
  std::vector<int32_t> stops{target().end_token()};
  for (const int32_t id : conventions().stops) {
    if (id >= 0 && id < target().size() && std::ranges::count(stops, id) == 0) stops.push_back(id);
  }
  return stops;
}

const ChatFormat& Vocabularies::chat() const {
  const std::lock_guard lock(shared_->mutex);
  if (!shared_->chat) shared_->chat.emplace(target(), conventions().chat, stop_tokens());
  return *shared_->chat;
}

std::string_view Vocabularies::take_language(std::string_view text, std::vector<int32_t>& ids) const {
  if (!conventions().needs_languages) return text;
  const std::string_view word = text.substr(0, text.find(' '));
  const AddedToken* token = target().added_tokens().named(word);
  if (token == nullptr || token->id == target().end_token()) return text;
  ids.push_back(token->id);
  return text.substr(std::min(text.size(), word.size() + 1));
}

const TokenWords& Vocabularies::words(VocabularySide side) const {
  const std::lock_guard lock(shared_->mutex);
  std::optional<TokenWords>& words = shared_->words.at(side == VocabularySide::source ? 0 : 1);
  return words ? *words : words.emplace(side == VocabularySide::source ? source() : target());
}

void Vocabularies::settle(const VocabularyOptions& options) {
  Conventions own = shared_ ? conventions() : Conventions();
  const AddedTokens& tokens = target().added_tokens();
  if (options.start_token) {
    const AddedToken* start = tokens.named(*options.start_token);
    if (start == nullptr && !options.start_token->empty())
      throw UsageError(
          fmt::format("vocab.start_token: {} is no special token of the vocabulary.\n  Name one, add it with "
                      "vocab.symbols, or give \"\" for none.",
                      toml_string(*options.start_token)));
    own.start = start != nullptr ? start->id : -1;
  }
  if (own.start && (*own.start < -1 || *own.start >= target().size()))
    throw std::runtime_error(
        fmt::format("{} lacks the start token {} that the files beside it name.\n  Copy or download them again.",
                    options.file.string(), *own.start));
  const auto name = [&](const char* variable, int32_t id, bool replaces) {
    const AddedToken* token = tokens.with_id(id);
    if (token != nullptr && (replaces || !own.chat.variables.contains(variable)))
      own.chat.variables[variable] = token->text;
  };
  name("eos_token", target().end_token(), !options.end_token.empty() || own.origin_files.empty());
  name("bos_token", own.start.value_or(target().end_token()), options.start_token.has_value());
  *this = Vocabularies(each_, std::move(own));
}

std::map<std::string, std::string> Vocabularies::files() const {
  std::map<std::string, std::string> files = files_of(conventions());
  files[(shared() ? "vocab" : "vocab.target") + target().file_extension()] = target().file_content();
  if (!shared()) files["vocab.source" + source().file_extension()] = source().file_content();
  return files;
}

Vocabularies load_vocabularies(std::span<const VocabularyOptions> options) {
  if (options.empty()) return {};
  Conventions conventions = read_conventions(options.back());
  std::vector<std::shared_ptr<const Vocabulary>> each;
  for (const VocabularyOptions& one : options)
    each.emplace_back(one.file.empty() ? nullptr : load_vocabulary(one, conventions.pieces));
  Vocabularies vocabularies(std::move(each), std::move(conventions));
  if (vocabularies.complete()) vocabularies.settle(options.back());
  return vocabularies;
}

Vocabularies load_stored_vocabularies(std::span<const VocabularyOptions> options, const Path& folder,
                                      const std::vector<std::string>& names) {
  std::vector<VocabularyOptions> stored;
  for (const VocabularyOptions& one : options) {
    const auto name = std::ranges::find(names, one.key(), [](const Path& each) { return each.stem().string(); });
    stored.push_back({.kind = one.kind,
                      .file = folder / (name != names.end() ? *name : one.key()),
                      .side = one.side,
                      .origin = VocabularyOptions::Origin::checkpoint});
  }
  return load_vocabularies(stored);
}

VocabulariesLearner::VocabulariesLearner(std::span<const VocabularyOptions> options, Vocabularies given,
                                         MemoryBudget& budget)
    : options_(options.begin(), options.end()), vocabularies_(std::move(given)) {
  vocabularies_.each_.resize(options.size());
  for (size_t index = 0; index < options.size(); ++index) {
    learners_.push_back(vocabularies_.each_[index] ? nullptr : make_vocabulary_learner(options[index], budget));
  }
}

RecordBlock VocabulariesLearner::with_chats_rendered(const RecordBlock& block) {
  if (!template_) {
    // The special tokens are no text to learn. Only SentencePiece and BPE can make tokens of ChatML's marks.
    ChatSettings settings{options_.back().chat_template, {{"eos_token", " "}}};
    if (settings.source.empty()) {
      using Kind = VocabularyOptions::Kind;
      const bool has_symbols = options_.back().kind == Kind::sentencepiece || options_.back().kind == Kind::bpe;
      settings.source = has_symbols ? chatml_template() : chatml_template("eos_token");
      if (learners_.back()) learners_.back()->add_symbols({"<|im_start|>", "<|im_end|>"});
    }
    template_ = std::make_shared<const ChatTemplate>(settings);
  }
  RecordBlock rendered;
  for (size_t index = 0; index < block.size(); ++index) {
    const std::string_view record = block[index];
    rendered.add(is_chat(record) ? template_->text_of(ChatTemplate::turns_of(record).items(), false) : record,
                 block.numbers[index]);
  }
  return rendered;
}

void VocabulariesLearner::add(const RecordBlock& block) {
  std::optional<RecordBlock> rendered;
  for (size_t record = 0; record < block.size() && !rendered; ++record) {
    if (is_chat(block[record])) rendered = with_chats_rendered(block);
  }
  for (const auto& learner : learners_) {
    if (learner) learner->add(rendered ? *rendered : block);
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
  vocabularies_.settle(options_.back());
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
