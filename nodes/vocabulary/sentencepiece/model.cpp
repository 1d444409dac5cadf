#include "nodes/vocabulary/sentencepiece/model.h"

#include <cstring>

namespace flowtrain::pieces {
namespace {

/// One field of a protocol buffer.
struct Field {
  uint64_t number = 0;
  uint64_t value = 0;      ///< Of an integer, a flag or an enumerator.
  std::string_view bytes;  ///< Of anything else.
};

uint64_t take_varint(std::string_view& bytes) {
  uint64_t value = 0;
  for (int shift = 0; shift < 64 && !bytes.empty(); shift += 7) {
    const auto byte = static_cast<uint8_t>(bytes[0]);
    bytes.remove_prefix(1);
    value |= uint64_t{byte & 0x7fU} << shift;
    if (byte < 0x80) break;
  }
  return value;
}

template <class Visit>
void for_each_field(std::string_view message, const Visit& visit) {
  enum Wire : std::uint8_t { varint = 0, eight_bytes = 1, sized = 2, four_bytes = 5 };
  while (!message.empty()) {
    const uint64_t tag = take_varint(message);
    Field field{.number = tag >> 3};
    switch (tag & 7) {
      case varint: field.value = take_varint(message); break;
      case eight_bytes: field.bytes = message.substr(0, 8); break;
      case four_bytes: field.bytes = message.substr(0, 4); break;
      case sized: {
        const uint64_t size = take_varint(message);
        field.bytes = message.substr(0, size);
        break;
      }
      default: continue;
    }
    message.remove_prefix(field.bytes.size());
    visit(field);
  }
}

ModelFile::Piece read_piece(std::string_view message) {
  ModelFile::Piece piece;
  for_each_field(message, [&](const Field& field) {
    if (field.number == 1) piece.text = field.bytes;
    if (field.number == 2 && field.bytes.size() == 4) std::memcpy(&piece.score, field.bytes.data(), 4);
    if (field.number == 3) piece.type = static_cast<ModelFile::Piece::Type>(field.value);
  });
  return piece;
}

void read_trainer_settings(std::string_view message, ModelFile& model) {
  for_each_field(message, [&](const Field& field) {
    if (field.number == 3) model.type = static_cast<ModelFile::Type>(field.value);
    if (field.number == 24) model.space_as_suffix = field.value != 0;
    if (field.number == 35) model.byte_fallback = field.value != 0;
  });
}

void read_normalizer_settings(std::string_view message, ModelFile& model) {
  for_each_field(message, [&](const Field& field) {
    if (field.number == 2) model.rules = field.bytes;
    if (field.number == 3) model.add_dummy_space = field.value != 0;
    if (field.number == 4) model.remove_extra_spaces = field.value != 0;
    if (field.number == 5) model.escape_spaces = field.value != 0;
  });
}

}  // namespace

ModelFile parse_model(std::string_view file) {
  ModelFile model;
  for_each_field(file, [&](const Field& field) {
    if (field.number == 1) model.pieces.push_back(read_piece(field.bytes));
    if (field.number == 2) read_trainer_settings(field.bytes, model);
    if (field.number == 3) read_normalizer_settings(field.bytes, model);
  });
  return model;
}

void append_piece(std::string& file, std::string_view text, ModelFile::Piece::Type type) {
  const auto first_field = [](std::string_view bytes) {
    std::string field = "\x0a";
    size_t size = bytes.size();
    for (; size >= 0x80; size >>= 7) field += static_cast<char>(size | 0x80);
    return (field += static_cast<char>(size)) += bytes;
  };
  file += first_field(first_field(text) + '\x18' + static_cast<char>(type));
}

std::string text_of_piece(const std::string& piece, bool is_byte) {
  return is_byte ? std::string(1, static_cast<char>(std::stoi(piece.substr(1), nullptr, 16)))
                 : with_plain_spaces(piece);
}

std::string with_plain_spaces(std::string_view text) {
  std::string plain;
  while (!text.empty()) {
    const bool mark = text.starts_with(space_mark);
    plain += mark ? ' ' : text[0];
    text.remove_prefix(mark ? space_mark.size() : 1);
  }
  return plain;
}

}  // namespace flowtrain::pieces
