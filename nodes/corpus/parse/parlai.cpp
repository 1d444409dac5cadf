#include "nodes/corpus/parse/parlai.h"

#include <fmt/core.h>

#include <utility>

#include "nodes/common/log.h"
#include "nodes/common/text/utf8.h"

namespace flowtrain {
namespace {

void append_unescaped(std::string_view text, std::string& out) {
  constexpr std::string_view bar = "__PIPE__";
  const auto may_escape = [](char byte) { return byte == '\\' || byte == '_'; };
  while (true) {
    const auto plain = static_cast<size_t>(std::ranges::find_if(text, may_escape) - text.begin());
    out += text.substr(0, plain);
    text.remove_prefix(plain);
    if (text.empty()) return;
    if (text.starts_with("\\n") || text.starts_with("\\t")) {
      out += text[1] == 'n' ? '\n' : '\t';
      text.remove_prefix(2);
    } else {
      const bool is_bar = text.starts_with(bar);
      out += is_bar ? '|' : text[0];
      text.remove_prefix(is_bar ? bar.size() : 1);
    }
  }
}

}  // namespace

/// What a line says, with its escapes still in.
struct DialogueParser::Example {
  explicit Example(std::string_view line) {
    bool labelled = false;
    for_each_part(line, '\t', [&](std::string_view column) {
      const size_t colon = column.find(':');
      if (colon == std::string_view::npos) {
        stray_column = stray_column || !std::ranges::all_of(column, is_ascii_space);
        return;
      }
      const std::string_view key = column.substr(0, colon);
      const std::string_view value = column.substr(colon + 1);
      stray_column = stray_column || (key == "text" && text) || (key == "labels" && std::exchange(labelled, true));
      if (key == "text") text = value;
      if (key == "labels" || (key == "eval_labels" && !label)) label = value.substr(0, value.find('|'));
      if (key == "episode_done") episode_done = value;
    });
  }

  std::optional<std::string_view> text;
  std::optional<std::string_view> label;
  std::string_view episode_done;
  bool stray_column = false;  ///< One with no key, or a second `text` or `labels`, as of lines that ran together.
};

DialogueParser::DialogueParser(const Dataset& dataset, size_t block_bytes)
    : dataset_(dataset), block_bytes_(block_bytes), cutter_(dataset, block_bytes) {}

std::optional<RecordBlock> DialogueParser::pull() {
  if (!lines_) {
    lines_ = cutter_.pull();
    row_ = 0;
  }
  if (!lines_) return std::nullopt;
  RecordBlock block{.epoch = lines_->epoch, .permits = lines_->permits()};
  const size_t first = row_;
  for (; row_ < lines_->count && block.bytes() < block_bytes_ + sizeof(block); ++row_) parse_row(block);
  if (!dataset_.episodes_are_chats) block.account.read = row_ - first;
  block.account.share = lines_->share * (lines_->count == 0 ? 1 : static_cast<double>(row_ - first) / lines_->count);
  if (row_ == lines_->count) {
    block.ends_epoch = block.account.whole = lines_->ends_epoch;
    if (block.ends_epoch) {
      end_chat(row_ - 1, block);
      records_read_ = 0;
    }
    lines_.reset();
  }
  block.trim();
  return block;
}

void DialogueParser::parse_row(RecordBlock& block) {
  const Lines::Run& run = lines_->sides[0];
  if (run.begins_shard(row_)) {
    forget_old_turns(0);
    end_chat(row_, block);
  }
  const std::string_view line = without_crs(run.line(row_));
  const Example example(line);
  const std::optional<Drop> fault = std::ranges::all_of(line, is_ascii_space) ? Drop::empty
                                    : dataset_.episodes_are_chats             ? add_exchange(example)
                                                                              : add_pair(example, block);
  if (fault) drop_line(dataset_, *lines_, row_, {*fault}, block);
  if (fault && dataset_.episodes_are_chats) {
    ++block.account.read;
    ++records_read_;
  }
  const bool full = chat_bytes_ > longest_history || chat_.size() + 2 > ChatDrop::most_turns;
  if (!example.episode_done.empty() || (full && example.label)) end_chat(row_, block);
  forget_old_turns(example.episode_done.empty() ? longest_history : 0);

  const std::string_view done = example.episode_done;
  if ((done == "False" || done == "false" || done == "0") && !std::exchange(warned_of_false_, true)) {
    log::warning(
        fmt::format("{}: {}: episode_done:{} ends the episode, as any value does in ParlAI. Where an episode "
                    "goes on, leave the key out.",
                    dataset_.key(), run.place_of(row_), done));
  }
}

/// A line that lacks one of its two turns still adds the other to the history. A damaged line adds neither.
std::optional<Drop> DialogueParser::add_pair(const Example& example, RecordBlock& block) {
  if (!is_utf8(example.text.value_or("")) || !is_utf8(example.label.value_or(""))) return Drop::bad_utf8;
  if (example.stray_column) return example.text || example.label ? Drop::extra_field : Drop::missing_field;
  add_turn(example.text.value_or(""));
  const size_t source_bytes = history_.size();
  add_turn(example.label.value_or(""));
  if (!example.text || !example.label) return Drop::missing_field;

  const auto without_lf = [](std::string_view turns) { return turns.substr(0, turns.empty() ? 0 : turns.size() - 1); };
  const std::string_view source = without_lf(std::string_view(history_).substr(0, source_bytes));
  const std::string_view reply = without_lf(std::string_view(history_).substr(source_bytes));
  if (!dataset_.keep_empty && (source.empty() || reply.empty())) return Drop::empty;
  ((block.text += source) += field_separator) += reply;
  block.end_record(lines_->first_record + row_);
  return std::nullopt;
}

std::optional<Drop> DialogueParser::add_exchange(const Example& example) {
  if (!is_utf8(example.text.value_or("")) || !is_utf8(example.label.value_or(""))) return Drop::bad_utf8;
  if (!example.text && !example.label) return Drop::missing_field;
  if (example.stray_column) return Drop::extra_field;
  for (const auto& [role, escaped] : {std::pair("user", example.text), {"assistant", example.label}}) {
    std::string content;
    append_unescaped(escaped.value_or(""), content);
    if (has_no_text(content)) continue;
    chat_bytes_ += content.size();
    if (chat_.empty() || chat_.back().role != role) {
      chat_.push_back({role, std::move(content)});
    } else {
      (chat_.back().content += '\n') += content;
    }
  }
  return std::nullopt;
}

void DialogueParser::end_chat(size_t row, RecordBlock& block) {
  if (chat_.empty()) return;
  if (chat_.back().role == "user") chat_.pop_back();
  const std::string record = chat_.empty() ? "" : chat_record(chat_);
  chat_.clear();
  chat_bytes_ = 0;
  ++block.account.read;
  const uint64_t number = records_read_++;
  if (!record.empty() && (!dataset_.accepts_chat || dataset_.accepts_chat(record))) return block.add(record, number);
  const Drop& reason = record.empty() ? ChatDrop::no_assistant_turn : ChatDrop::template_rejected;
  row < lines_->count ? drop_line(dataset_, *lines_, row, {reason}, block) : block.account.drop(reason);
}

/// A blank one is left out.
void DialogueParser::add_turn(std::string_view escaped) {
  const size_t start = history_.size();
  append_unescaped(escaped, history_);
  if (has_no_text(std::string_view(history_).substr(start))) {
    history_.resize(start);
    return;
  }
  history_ += '\n';
  turn_bytes_.push_back(history_.size() - start);
}

void DialogueParser::forget_old_turns(size_t bytes_to_keep) {
  size_t forgotten = 0;
  for (; history_.size() - forgotten > bytes_to_keep; turn_bytes_.pop_front()) forgotten += turn_bytes_.front();
  history_.erase(0, forgotten);
}

}  // namespace flowtrain
