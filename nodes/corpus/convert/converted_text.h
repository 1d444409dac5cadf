#pragma once

// The chunker reads a shard through this class, which gives lines however the shard holds its rows.

#include <exception>
#include <memory>

#include "nodes/corpus/convert/converter.h"
#include "nodes/corpus/unpack/bytes.h"

namespace flowtrain::convert {

/// Returns how a dataset's shard holds its rows. A `json_array` may still turn out to be lines.
Dataset::Container container_of(const Dataset& dataset, std::string_view shard);

/// Returns the converter that the shard needs, or null if it holds lines.
std::unique_ptr<Converter> converter_for(const Shard& shard);

/// Says where the record with this number lies in a side's files, such as "a.txt:12" or "record 12 of a.csv".
std::string place_of_record(const Dataset& dataset, const Side& side, uint64_t record);

/// A text as a converter makes it. The lines before a fault are given before the fault is thrown.
class ConvertedText final : public ByteSource {
 public:
  /// `text` must outlive it. With no converter, the text stays as it is.
  ConvertedText(ByteSource& text, std::unique_ptr<Converter> converter);

  size_t read(std::span<char> out) override;
  /// What the lines stand for. It is known once something has been read.
  Chunk::Rows rows() const { return converter_ ? converter_->rows() : Chunk::Rows::lines; }

 private:
  void begin();
  void convert_more();

  ByteSource& text_;
  std::unique_ptr<Converter> converter_;
  std::string input_;
  std::string_view unconverted_;  ///< The end of `input_`.
  std::string output_;
  std::string_view unread_;  ///< The end of `output_`, or of `input_` if the text needs no converter after all.
  bool begun_ = false;
  bool text_ended_ = false;
  bool finished_ = false;
  std::exception_ptr fault_;
};

}  // namespace flowtrain::convert
