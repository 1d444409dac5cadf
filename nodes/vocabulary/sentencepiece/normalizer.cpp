#include "nodes/vocabulary/sentencepiece/normalizer.h"

#include <cstring>

namespace flowtrain::pieces {
namespace {

std::vector<Trie::Key> symbols_of(const ModelFile& model) {
  std::vector<Trie::Key> symbols;
  for (const ModelFile::Piece& piece : model.pieces) {
    if (piece.type == ModelFile::Piece::Type::user_defined) symbols.push_back({piece.text});
  }
  return symbols;
}

// A unit of the rules' double array is either a value, with the top bit set, or a node: its byte in the low 8 bits, a
// flag for the end of a key, and an offset that leads to its children by exclusive or.
constexpr uint32_t value_flag = 1U << 31;
constexpr uint32_t key_end_flag = 1U << 8;
constexpr uint32_t wide_offset_flag = 1U << 9;

uint32_t children_of(uint32_t node, uint32_t unit) {
  return node ^ (unit >> 10 << ((unit & wide_offset_flag) ? 8 : 0));
}

}  // namespace

Normalizer::Normalizer(const ModelFile& model)
    : symbols_(symbols_of(model)),
      space_before_(model.add_dummy_space && !model.space_as_suffix),
      space_after_(model.add_dummy_space && model.space_as_suffix),
      remove_extra_spaces_(model.remove_extra_spaces) {
  // The array's size in bytes, the array, and the replacements.
  if (uint32_t size = 0; model.rules.size() > sizeof(size)) {
    std::memcpy(&size, model.rules.data(), sizeof(size));
    const std::string_view array = std::string_view(model.rules).substr(sizeof(size), size);
    rules_.resize(array.size() / sizeof(uint32_t));
    std::memcpy(rules_.data(), array.data(), rules_.size() * sizeof(uint32_t));
    replacements_ = model.rules.substr(sizeof(size) + array.size());
  }
  for (uint8_t byte = 0; byte < 0x80; ++byte) {
    bool plain = symbols_.follow(Trie::root, std::string(1, static_cast<char>(byte))) == Trie::none;
    if (uint32_t node = 0; step(node, byte)) {
      plain = plain && replacement_at(node) == nullptr;
      for (uint8_t next = 0; next < 0x80; ++next) {
        if (uint32_t further = node; step(further, next)) plain = false;
      }
    }
    plain_[byte] = plain;
  }
}

bool Normalizer::step(uint32_t& node, uint8_t byte) const {
  if (rules_.empty()) return false;
  node = children_of(node, rules_[node]) ^ byte;
  return node < rules_.size() && (rules_[node] & (value_flag | 0xff)) == byte;
}

const char* Normalizer::replacement_at(uint32_t node) const {
  const uint32_t value = children_of(node, rules_[node]);
  if ((rules_[node] & key_end_flag) == 0 || value >= rules_.size()) return nullptr;
  return replacements_.c_str() + std::min<size_t>(rules_[value] & ~value_flag, replacements_.size());
}

std::string_view Normalizer::take_rewritten(std::string_view& text) const {
  size_t length = 0;
  symbols_.for_each_prefix(text, [&](int32_t /*id*/, size_t found) { length = found; });
  const char* replacement = nullptr;
  if (length == 0) {
    length = character_length(text);
    uint32_t node = 0;
    for (size_t matched = 0; matched < text.size() && step(node, text[matched++]);) {
      if (const char* found = replacement_at(node)) {
        replacement = found;
        length = matched;
      }
    }
  }
  const std::string_view result = replacement != nullptr ? replacement : text.substr(0, length);
  text.remove_prefix(length);
  return result;
}

std::string_view Normalizer::normalize(std::string_view text, std::string& buffer, bool bare) const {
  for (std::string_view rest = text; remove_extra_spaces_ && !rest.empty() && take_rewritten(rest) == " ";) text = rest;
  if (text.empty()) return {};

  size_t size = 0;
  const auto make_room = [&](size_t bytes) {
    const size_t needed = size + bytes + text.size() + padding;
    if (buffer.size() < needed) buffer.resize(needed);
    return buffer.data();
  };
  char* out = make_room(2);
  if (space_before_ && !bare) out[size++] = ' ';
  const bool squeeze = remove_extra_spaces_;
  bool drop_space = squeeze;
  while (!text.empty()) {
    size_t copied = 0;
    for (; copied + 1 < text.size(); ++copied) {
      const char byte = text[copied];
      if (!plain_[static_cast<uint8_t>(byte)] || static_cast<uint8_t>(text[copied + 1]) >= 0x80) break;
      // No branch, as one would be mispredicted at each word.
      const bool space = byte == ' ';
      out[size] = byte;
      size += static_cast<size_t>(!(space & drop_space));
      drop_space = space & squeeze;
    }
    text.remove_prefix(copied);

    std::string_view part = take_rewritten(text);
    while (drop_space && part.starts_with(' ')) part.remove_prefix(1);
    if (part.empty()) continue;
    drop_space = squeeze && part.ends_with(' ');
    out = make_room(part.size() + 1);
    while (!part.empty()) {
      const bool mark = part[0] == space_mark[0] && part.starts_with(space_mark);
      out[size++] = mark ? ' ' : part[0];
      part.remove_prefix(mark ? space_mark.size() : 1);
    }
  }
  while (squeeze && size > 0 && out[size - 1] == ' ') --size;
  if (space_after_) out[size++] = ' ';
  return {out, size};
}

}  // namespace flowtrain::pieces
