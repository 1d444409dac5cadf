#include "nodes/corpus/write/line_format.h"

#include <array>

#include "nodes/corpus/blocks.h"
#include "nodes/corpus/chat.h"
#include "nodes/corpus/riders.h"

namespace flowtrain {

std::string name_of_field(size_t index, std::span<const std::string_view> fields) {
  static constexpr std::array names{"source", "target", "alignment"};
  if (fields.size() == 1) return is_chat(fields[0]) ? "messages" : "text";
  return index < names.size() ? names[index] : std::to_string(index + 1);
}

void LineFormat::append(std::string& out, const std::string_view* record, std::span<const Label> labels) {
  flat_ = false;
  if (json_) out += '{';
  for (const auto& [key, text] : labels) add_text(out, key, text);
  if (record != nullptr) {
    fields_.clear();
    const std::string_view own = own_fields(*record);
    for_each_part(own, field_separator, [&](std::string_view field) { fields_.push_back(field); });
    const std::string_view riders = record->substr(std::min(record->size(), own.size() + 1));
    keeps_tabs_ = style_ == Style::text && labels.empty() && (choices_.empty() ? fields_.size() : choices_.size()) == 1;
    choices_.empty() ? add_all(out, riders, labels) : add_chosen(out, riders);
  }
  if (json_) {
    out += "}\n";
  } else {
    out.back() = '\n';
  }
  flattened_ += flat_ ? 1 : 0;
}

void LineFormat::add_text(std::string& out, std::string_view key, std::string_view text) {
  if (json_) {
    append_json_key(out, key);
    return append_json_string(out, text);
  }
  const size_t begin = out.size();
  out.append(text) += '\t';
  uint8_t has_control = 0;
#pragma omp simd reduction(| : has_control)
  for (size_t place = 0; place < text.size(); ++place)
    has_control |= static_cast<uint8_t>(static_cast<uint8_t>(text[place]) <= '\r');
  if (has_control == 0) return;
  for (char& byte : std::span(out).subspan(begin, text.size())) {
    // A line of plain text can hold a tab.
    if (byte != '\n' && byte != '\r' && (byte != '\t' || keeps_tabs_)) continue;
    byte = ' ';
    flat_ = true;
  }
}

void LineFormat::add_field(std::string& out, std::string_view key, std::string_view field) {
  is_chat(field) ? add_value(out, key, field.substr(chat_mark.size())) : add_text(out, key, field);
}

void LineFormat::add_value(std::string& out, std::string_view key, std::string_view json) {
  if (!json_) return add_text(out, key, text_of_value(json));
  append_json_key(out, key);
  out += json;
}

void LineFormat::add_chosen(std::string& out, std::string_view riders) {
  for (size_t index = 0; index < choices_.size(); ++index) {
    const Choice& choice = choices_[index];
    size_t own = choice.own;
    for (size_t field = 0; own >= fields_.size() && field < fields_.size(); ++field) {
      if (name_of_field(field, fields_) == choice.name) own = field;
    }
    const std::optional<std::string_view> rider =
        own < fields_.size() ? std::nullopt : find_member(riders, choice.name);
    if (index < 64 && (own < fields_.size() || rider)) found_ |= uint64_t{1} << index;
    own < fields_.size() ? add_field(out, choice.name, fields_[own])
                         : add_value(out, choice.name, rider.value_or("null"));
  }
}

void LineFormat::add_all(std::string& out, std::string_view riders, std::span<const Label> labels) {
  for (size_t field = 0; field < fields_.size(); ++field)
    add_field(out, json_ ? name_of_field(field, fields_) : std::string(), fields_[field]);
  if (!json_) return;
  for_each_member(riders, [&](std::string_view key, std::string_view value) {
    bool taken = std::ranges::count(labels, key, &Label::first) > 0;
    for (size_t field = 0; field < fields_.size(); ++field) taken = taken || name_of_field(field, fields_) == key;
    add_value(out, taken ? "original_" + std::string(key) : std::string(key), value);
  });
}

}  // namespace flowtrain
