#include "nodes/corpus/convert/converted_text.h"

#include <fmt/core.h>

#include <algorithm>

#include "nodes/common/text/wording.h"
#include "nodes/corpus/convert/json_array.h"
#include "nodes/corpus/convert/sgml.h"
#include "nodes/corpus/convert/table.h"
#include "nodes/corpus/convert/tmx.h"
#include "nodes/corpus/source/names.h"

namespace flowtrain::convert {
namespace {

constexpr size_t piece_bytes = 16 << 10;

/// Appends the source's next bytes to `text`, and returns whether there were any.
bool append_piece(ByteSource& source, std::string& text) {
  const size_t size = text.size();
  text.resize(size + piece_bytes);
  text.resize(size + source.read({text.data() + size, piece_bytes}));
  return text.size() > size;
}

}  // namespace

Dataset::Container container_of(const Dataset& dataset, std::string_view shard) {
  using Container = Dataset::Container;
  if (dataset.container != Container::lines || !dataset.names_containers) return dataset.container;
  if (dataset.format == Dataset::Format::jsonl && inner_suffix(shard) == ".json") return Container::json_array;
  return dataset.sides.size() > 1 && format_by_name(shard) == "sgml" ? Container::sgml : Container::lines;
}

std::unique_ptr<Converter> converter_for(const Shard& shard) {
  switch (container_of(shard.dataset, shard.name)) {
    case Dataset::Container::table: return table_converter(shard);
    case Dataset::Container::json_array: return json_array_converter(shard);
    case Dataset::Container::tmx: return tmx_converter(shard);
    case Dataset::Container::sgml: return sgml_converter(shard);
    default: return nullptr;
  }
}

std::string place_of_record(const Dataset& dataset, const Side& side, uint64_t record) {
  const auto holds_lines = [&](const Input& input) {
    // A set that `hold_out` makes knows only its files.
    if (dataset.split_off) {
      const std::string suffix = inner_suffix(input.name());
      return format_by_name(suffix) == "text" || suffix == ".tsv" || suffix == ".jsonl";
    }
    return container_of(dataset, input.name()) == Dataset::Container::lines;
  };
  if (std::ranges::all_of(side.files, holds_lines)) return side.place_of(record);
  return fmt::format("record {} of {}", grouped(record + 1),
                     side.shards() == 1 ? side.files[0].name() : "its files taken together");
}

ConvertedText::ConvertedText(ByteSource& text, std::unique_ptr<Converter> converter)
    : text_(text), converter_(std::move(converter)) {}

size_t ConvertedText::read(std::span<char> out) {
  if (converter_ && !begun_) begin();
  while (converter_ && unread_.empty() && !finished_) convert_more();
  if (unread_.empty() && fault_) std::rethrow_exception(fault_);
  if (unread_.empty()) return text_ended_ ? 0 : text_.read(out);
  const size_t count = unread_.copy(out.data(), out.size());
  unread_.remove_prefix(count);
  return count;
}

void ConvertedText::begin() {
  begun_ = true;
  auto verdict = Converter::Verdict::wait;
  while (verdict == Converter::Verdict::wait) {
    text_ended_ = !append_piece(text_, input_);
    verdict = converter_->begin(std::string_view(input_).substr(0, Converter::head_bytes),
                                text_ended_ || input_.size() >= Converter::head_bytes);
  }
  if (verdict == Converter::Verdict::pass || input_.empty()) converter_.reset();
  (converter_ ? unconverted_ : unread_) = input_;
}

void ConvertedText::convert_more() {
  if (unconverted_.empty() && !text_ended_) {
    input_.clear();
    text_ended_ = !append_piece(text_, input_);
    unconverted_ = input_;
  }
  output_.clear();
  try {
    finished_ = unconverted_.empty();
    finished_ ? converter_->finish(output_) : converter_->push(unconverted_, output_);
  } catch (const std::runtime_error&) {
    fault_ = std::current_exception();
    finished_ = true;
  }
  unread_ = output_;
}

}  // namespace flowtrain::convert
