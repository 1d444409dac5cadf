// The keys that say how records become a model's tokens: its start token, its chat template, and each dataset's part.

#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <mutex>

#include "nodes/common/io/limits.h"
#include "nodes/common/log.h"
#include "nodes/common/text/utf8.h"
#include "nodes/job/tables/tables.h"
#include "nodes/vocabulary/chat_template.h"
#include "nodes/vocabulary/tokenizer_files.h"

namespace flowtrain {
namespace {

/// Tries chats on a template, which it parses only once a chat comes. Thread-safe.
class TemplateTrial {
 public:
  explicit TemplateTrial(ChatSettings settings) : settings_(std::move(settings)) {}

  bool accepts(std::string_view record) {
    try {
      parsed().render(ChatTemplate::turns_of(record).items());
      return true;
    } catch (const jinja::Rejected& error) {
      if (!warned_.exchange(true)) log::warning(fmt::format("the chat template rejects a chat: {:.300}", error.what()));
      return false;
    }
  }

 private:
  const ChatTemplate& parsed() {
    const std::lock_guard lock(mutex_);
    return template_ ? *template_ : template_.emplace(settings_);
  }

  ChatSettings settings_;
  std::mutex mutex_;
  std::optional<ChatTemplate> template_;
  std::atomic<bool> warned_ = false;
};

std::string read_template_file(Section& vocab, const Job& job) {
  const Path file = vocab.path("chat_template", {});
  if (!job.has_inputs) return {};
  std::string source;
  try {
    source = read_file(file, limits::settings_bytes);
    if (source.starts_with("\xef\xbb\xbf")) source.erase(0, 3);
    if (!is_utf8(source) || source.find('\0') != std::string::npos || is_blank(source))
      throw std::runtime_error(file.string() + " is empty, or is not UTF-8.\n  Name a template in Jinja.");
    const jinja::Template parsed(source);
  } catch (const jinja::TemplateError& error) {
    vocab.fail("chat_template",
               fmt::format("{}: {}.\n  Rewrite that part of the template.", file.string(), error.what()));
  } catch (const std::runtime_error& error) {
    vocab.fail("chat_template", error.what());
  }
  return source;
}

}  // namespace

VocabularyOptions read_convention_keys(Section& vocab, const Job& job) {
  for (const char* key : {"start_token", "chat_template"}) {
    if (vocab.has(key) && job.model && (job.model->has_source() || !job.model->traits().writes_text))
      vocab.fail(key, "it applies only to a language model that writes text.\n  Remove it.");
  }
  VocabularyOptions own;
  if (const Setting* start = vocab.has("start_token") ? vocab.take("start_token") : nullptr) {
    own.start_token =
        start->type == Setting::Type::text && start->text.empty() ? "" : vocab.text_of("start_token", *start);
    vocab.note("start_token", toml_string(*own.start_token));
  }
  if (vocab.has("chat_template")) own.chat_template = read_template_file(vocab, job);
  return own;
}

void prepare_for_chats(Job& job, bool knows_chats) {
  const bool language_model = job.model && !job.model->has_source() && job.model->traits().writes_text;
  const auto may_have_chats = [](const Dataset& dataset) {
    return dataset.format == Dataset::Format::jsonl || dataset.format == Dataset::Format::parlai;
  };
  ChatSettings settings;
  if (language_model && job.has_inputs && !job.vocabularies.empty() &&
      (std::ranges::any_of(job.data, may_have_chats) || std::ranges::any_of(job.held_out, may_have_chats)))
    settings = read_chat_settings(job.vocabularies.back());
  const bool has_template = !settings.source.empty();
  const auto trial = std::make_shared<TemplateTrial>(std::move(settings));
  for (std::vector<Dataset>* datasets : {&job.data, &job.held_out}) {
    for (Dataset& dataset : *datasets) {
      dataset.reads_chats = language_model || (!job.model && !(job.model_node && job.model_node->translates));
      if (has_template) dataset.accepts_chat = [trial](std::string_view record) { return trial->accepts(record); };
      if (dataset.split_off) dataset.marks = std::ranges::find(job.data, dataset.name, &Dataset::name)->marks;
      if (dataset.format != Dataset::Format::parlai || dataset.episodes_are_chats) continue;
      const auto is_own = [&](const ResolvedKey& key) { return key.table == dataset.key() && key.key == "chat"; };
      dataset.episodes_are_chats =
          language_model && (has_template || knows_chats) && std::ranges::none_of(job.resolved, is_own);
      // A history and its reply have no separator, so joining them would make one word of two.
      if (!dataset.episodes_are_chats) dataset.marks |= RecordMarks::fields_apart;
    }
  }
}

}  // namespace flowtrain
