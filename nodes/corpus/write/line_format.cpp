#include "nodes/corpus/write/line_format.h"

#include <array>

#include "nodes/common/text/json_string.h"
#include "nodes/corpus/blocks.h"
#include "nodes/corpus/chat.h"
#include "nodes/corpus/dataset.h"
#include "nodes/corpus/parse/field_template.h"
#include "nodes/corpus/riders.h"

namespace flowtrain {

std::string name_of_field(size_t index, std::span<const std::string_view> fields, bool aligned) {
  static constexpr std::array names{"source", "target", "alignment"};
  if (fields.size() == 1) return is_chat(fields[0]) ? "messages" : "text";
  return index < (aligned ? 3 : 2) ? names[index] : std::to_string(index + 1);
}

LineFormat::Origin LineFormat::Origin::of(const Dataset& dataset) {
  return {.aligned = dataset.field_count() >= 3, .keys = keys_read_by(dataset.keys)};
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
    keeps_tabs_ = style_ == Style::text && labels.empty() &&
                  (choices_.empty() ? fields_.size() + origin_.added.size() : choices_.size()) == 1;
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
  for (const char byte : text) has_control |= static_cast<uint8_t>(static_cast<uint8_t>(byte) <= '\r');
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
      if (name_of_field(field, fields_, true) == choice.name) own = field;
    }
    const std::optional<std::string_view> rider = own < fields_.size() ? std::nullopt : find_member(riders, choice.key);
    if (index < 64 && (own < fields_.size() || rider)) found_ |= uint64_t{1} << index;
    own < fields_.size() ? add_field(out, choice.name, fields_[own])
                         : add_value(out, choice.name, rider.value_or("null"));
  }
}

/// Returns the value at a dotted path without the members that went into the fields, or none if that leaves nothing.
std::optional<std::string> LineFormat::without_used(const std::string& path, std::string_view value) const {
  if (std::ranges::count(origin_.keys, path) > 0) return std::nullopt;
  const auto lies_within = [&](const std::string& key) { return key.starts_with(path) && key[path.size()] == '.'; };
  if (!value.starts_with('{') || std::ranges::none_of(origin_.keys, lies_within)) return std::string(value);
  std::string rest = "{";
  for_each_member(value, [&](std::string_view key, std::string_view member) {
    const std::optional<std::string> left = without_used(path + '.' + std::string(key), member);
    if (!left) return;
    append_json_key(rest, key);
    rest += *left;
  });
  return rest.size() > 1 ? std::optional(rest + '}') : std::nullopt;
}

void LineFormat::add_all(std::string& out, std::string_view riders, std::span<const Label> labels) {
  for (size_t field = 0; field < fields_.size(); ++field)
    add_field(out, json_ ? name_of_field(field, fields_, origin_.aligned) : std::string(), fields_[field]);
  if (!json_) {
    for (const std::string& name : origin_.added) add_value(out, name, find_member(riders, name).value_or("null"));
    return;
  }
  for_each_member(riders, [&](std::string_view key, std::string_view value) {
    std::string name(key);
    const std::optional<std::string> left = without_used(name, value);
    if (!left) return;
    // Another line of the same file may have a label `place`.
    bool taken = std::ranges::count(labels, key, &Label::first) > 0 || (!labels.empty() && key == "place");
    for (size_t field = 0; field < fields_.size(); ++field)
      taken = taken || name_of_field(field, fields_, origin_.aligned) == key;
    for (; taken; taken = find_member(riders, name).has_value()) name.insert(0, renamed_prefix);
    add_value(out, name, *left);
  });
}

}  // namespace flowtrain
