// Reads Parquet files by row groups. A column of plain strings is copied straight from its pages. Any other goes
// through Arrow's arrays, a few rows at a time.

#include <arrow/util/byte_size.h>
#include <fmt/core.h>
#include <parquet/arrow/reader.h>
#include <parquet/arrow/schema.h>
#include <parquet/column_reader.h>

#include <parquet/page_index.h>
#include <array>
#include <cstring>
#include <set>

#include "nodes/corpus/columnar/arrow/rows.h"
#include "nodes/corpus/columnar/arrow/tables.h"

namespace flowtrain::columnar {
namespace {

/// Most writers can end a page only after so many values, so that is also how many are decoded at a time.
constexpr int64_t values_at_once = 1024;
constexpr int64_t usual_page_bytes = 1 << 20;

parquet::ArrowReaderProperties array_properties() {
  parquet::ArrowReaderProperties properties(false);
  properties.set_pre_buffer(false);
  properties.set_arrow_extensions_enabled(true);
  // Nanoseconds would overflow past the year 2262, which Spark's timestamps may pass.
  properties.set_coerce_int96_timestamp_unit(arrow::TimeUnit::MICRO);
  return properties;
}

/// The file's columns that a selection takes.
struct Leaves {
  std::vector<int> direct;  ///< For each of the `texts`, the column whose pages give it, or -1.
  std::set<int> in_arrays;

  std::vector<int> all() const {
    std::vector<int> leaves(in_arrays.begin(), in_arrays.end());
    std::ranges::copy_if(direct, std::back_inserter(leaves), [](int leaf) { return leaf >= 0; });
    return leaves;
  }
};

void add_leaves(const parquet::arrow::SchemaField& field, std::set<int>& leaves) {
  if (field.is_leaf()) leaves.insert(field.column_index);
  for (const parquet::arrow::SchemaField& child : field.children) add_leaves(child, leaves);
}

/// Gives the strings of a column that lies in no list, where they stand in the current page.
class PageStrings {
 public:
  explicit PageStrings(const std::shared_ptr<parquet::ColumnReader>& column)
      : column_(std::static_pointer_cast<parquet::ByteArrayReader>(column)),
        present_(column->descr()->max_definition_level()) {}

  /// Returns the next row's string, valid until the next call, or none for a null.
  std::optional<std::string_view> next() {
    if (level_ == count_) refill();
    if (levels_[level_++] < present_) return std::nullopt;
    if (value_ == value_count_) throw Damaged("a page has too few values");
    const parquet::ByteArray& value = values_[value_++];
    return std::string_view(reinterpret_cast<const char*>(value.ptr), value.len);
  }

  bool has_more() const { return level_ < count_ || column_->HasNext(); }

 private:
  void refill() {
    level_ = value_ = 0;
    count_ = column_->ReadBatch(values_at_once, levels_.data(), nullptr, values_.data(), &value_count_);
    if (count_ == 0) throw Damaged("a column has fewer values than the row group has rows");
  }

  std::shared_ptr<parquet::ByteArrayReader> column_;
  int16_t present_;  ///< The definition level of a value that is not null.
  std::array<int16_t, values_at_once> levels_{};
  std::array<parquet::ByteArray, values_at_once> values_;
  int64_t count_ = 0;
  int64_t value_count_ = 0;
  int64_t level_ = 0;
  int64_t value_ = 0;
};

class ParquetReader final : public SliceReader {
 public:
  ParquetReader(const StoredFile& file, std::shared_ptr<parquet::FileMetaData> footer, Selection selection,
                Leaves leaves, const Slice& slice, const Buffering& buffering)
      : access_(file, &buffering.allocator, 0),
        footer_(std::move(footer)),
        selection_(std::move(selection)),
        leaves_(std::move(leaves)),
        slice_(slice),
        buffer_bytes_(static_cast<int64_t>(buffering.bytes)),
        group_(slice.first - 1) {}

  bool read(size_t bytes, Cells& cells) override {
    batch_bytes_ = static_cast<int64_t>(bytes);
    return access_.bridge.call([&] { return fill_cells(*this, selection_, bytes, cells); });
  }

  double progress() const override {
    const double of_group = rows_ == 0 ? 1 : static_cast<double>(row_) / static_cast<double>(rows_);
    return (group_ - slice_.first + of_group) / (slice_.end - slice_.first);
  }

  std::string place() const override {
    return fmt::format("row group {} of {}", std::max(group_, slice_.first) + 1, footer_->num_row_groups());
  }

  bool next_row() {
    while (row_ == rows_) {
      if (std::ranges::any_of(strings_, [](const auto& column) { return column && column->has_more(); }))
        throw Damaged("a column has more values than the row group has rows");
      if (group_ + 1 == slice_.end) return false;
      open_group();
    }
    ++row_;
    if (batches_ && !cells_->next_row()) next_batch();
    return true;
  }

  std::optional<std::string_view> text(size_t cell) {
    return strings_[cell] ? strings_[cell]->next() : cells_->text(cell);
  }

  void append_object(size_t object, std::string& out) { cells_->append_object(object, out); }

 private:
  /// A slice that fits the buffer is read at once. In a larger one, each column has a part of the buffer.
  void open_file() {
    parquet::ReaderProperties properties(&access_.pool);
    properties.set_page_checksum_verification(true);
    const std::vector<int> leaves = leaves_.all();
    if (slice_.stored <= static_cast<uint64_t>(buffer_bytes_)) {
      access_.input->fetch(ranges_of(leaves));
    } else {
      properties.enable_buffered_stream();
      properties.set_buffer_size(std::max<int64_t>(buffer_bytes_ / std::ssize(leaves), 16 << 10));
    }
    auto opened = parquet::ParquetFileReader::Open(access_.input, properties, footer_);
    pages_ = opened.get();
    if (leaves_.in_arrays.empty()) {
      own_pages_ = std::move(opened);
      cells_.emplace(arrow::Schema({}), selection_);
      return;
    }
    arrays_ = checked(parquet::arrow::FileReader::Make(&access_.pool, std::move(opened), array_properties()));
  }

  std::vector<arrow::io::ReadRange> ranges_of(const std::vector<int>& leaves) const {
    std::vector<arrow::io::ReadRange> ranges;
    for (int group = slice_.first; group < slice_.end; ++group) {
      const auto metadata = footer_->RowGroup(group);
      for (const int leaf : leaves) {
        const auto chunk = metadata->ColumnChunk(leaf);
        const int64_t dictionary = chunk->has_dictionary_page() ? chunk->dictionary_page_offset() : 0;
        const int64_t data = chunk->data_page_offset();
        ranges.push_back({dictionary > 0 ? std::min(dictionary, data) : data, chunk->total_compressed_size()});
      }
    }
    return ranges;
  }

  void open_group() {
    if (pages_ == nullptr) open_file();
    strings_.clear();
    batches_.reset();
    if (cells_) cells_->set_batch(nullptr);
    const std::shared_ptr<parquet::RowGroupReader> group = pages_->RowGroup(++group_);
    row_ = 0;
    rows_ = group->metadata()->num_rows();
    if (rows_ == 0) return;
    for (const int leaf : leaves_.direct)
      strings_.push_back(leaf < 0 ? nullptr : std::make_unique<PageStrings>(group->Column(leaf)));
    if (!arrays_) return;
    arrays_->set_batch_size(batch_rows_);
    batches_ = checked(arrays_->GetRecordBatchReader({group_}, {leaves_.in_arrays.begin(), leaves_.in_arrays.end()}));
    if (!cells_) cells_.emplace(*batches_->schema(), selection_);
  }

  /// A dictionary hides how large rows are, so batches begin small and follow what the last one took.
  void next_batch() {
    cells_->set_batch(nullptr);
    const std::shared_ptr<arrow::RecordBatch> batch = checked(batches_->Next());
    if (!batch || batch->num_rows() == 0) throw Damaged("a column has fewer values than the row group has rows");
    check(batch->Validate());
    cells_->set_batch(batch);
    cells_->next_row();
    const int64_t fitting = batch_bytes_ * batch->num_rows() / (arrow::util::TotalBufferSize(*batch) + 1);
    batch_rows_ = std::clamp<int64_t>(fitting, 1, std::min(4 * batch_rows_, values_at_once));
    arrays_->set_batch_size(batch_rows_);
  }

  Access access_;
  std::shared_ptr<parquet::FileMetaData> footer_;
  Selection selection_;
  Leaves leaves_;
  Slice slice_;
  int64_t buffer_bytes_;
  std::unique_ptr<parquet::ParquetFileReader> own_pages_;
  std::unique_ptr<parquet::arrow::FileReader> arrays_;
  parquet::ParquetFileReader* pages_ = nullptr;  ///< This belongs to one of the two above.
  std::vector<std::unique_ptr<PageStrings>> strings_;
  std::unique_ptr<arrow::RecordBatchReader> batches_;
  std::optional<BatchCells> cells_;
  int group_;
  int64_t rows_ = 0;
  int64_t row_ = 0;  ///< How many of the group's rows have been reached.
  int64_t batch_rows_ = 4;
  int64_t batch_bytes_ = 0;
};

/// Refuses files that were joined end to end. The footer is then the last one's, but its offsets lead into the first.
void refuse_joined_files(const StoredFile& file, const parquet::FileMetaData& footer) {
  if (footer.num_row_groups() == 0) return;
  const auto group = footer.RowGroup(footer.num_row_groups() - 1);
  uint64_t end = 0;
  for (int column = 0; column < group->num_columns(); ++column) {
    const auto chunk = group->ColumnChunk(column);
    const uint64_t start = chunk->has_dictionary_page() && chunk->dictionary_page_offset() > 0
                               ? chunk->dictionary_page_offset()
                               : chunk->data_page_offset();
    end = std::max(end, start + chunk->total_compressed_size());
    if (const auto index = chunk->GetOffsetIndexLocation())
      end = std::max(end, static_cast<uint64_t>(index->offset) + index->length);
  }
  // What the footer does not account for is about as long as the files before the last.
  constexpr std::string_view seam = "PAR1PAR1";
  const uint64_t unused = file.size() - std::min(file.size(), end + footer.size() + seam.size());
  if (unused == 0) return;
  const uint64_t from = unused - std::min<uint64_t>(unused, 64 << 10);
  std::string bytes(unused + seam.size() - from, '\0');
  bytes.resize(file.read_at(from, bytes));
  uint32_t earlier_footer = 0;
  const size_t place = bytes.rfind(seam);
  if (place == std::string::npos || place < sizeof(earlier_footer)) return;
  std::memcpy(&earlier_footer, &bytes[place - sizeof(earlier_footer)], sizeof(earlier_footer));
  if (earlier_footer < from + place)
    throw Damaged("it is several files joined end to end, which must be named one by one");
}

class ParquetTable final : public TableWithSchema {
 public:
  explicit ParquetTable(const StoredFile& file) {
    Access access(file, nullptr, 0);
    access.bridge.call([&] {
      footer_ = parquet::ReadMetaData(access.input);
      check(parquet::arrow::SchemaManifest::Make(footer_->schema(), footer_->key_value_metadata(), array_properties(),
                                                 &manifest_));
      arrow::FieldVector fields;
      for (const parquet::arrow::SchemaField& field : manifest_.schema_fields) fields.push_back(field.field);
      set_schema(arrow::schema(std::move(fields)));
      uint64_t rows = 0;
      for (int group = 0; group < footer_->num_row_groups(); ++group) {
        const int64_t count = footer_->RowGroup(group)->num_rows();
        if (count < 0) throw Damaged("a row group has a negative number of rows");
        rows += count;
      }
      if (rows != static_cast<uint64_t>(footer_->num_rows()))
        throw Damaged(fmt::format("its footer counts {} rows, but its row groups {}", footer_->num_rows(), rows));
    });
    refuse_joined_files(file, *footer_);
  }

  uint64_t bytes() const override {
    constexpr uint64_t growth = 8;  // A footer is much larger in memory than it is stored.
    return growth * footer_->size();
  }

  std::vector<Slice> slices(const Selection& selection, size_t bytes) const override {
    const std::vector<int> leaves = leaves_of(selection).all();
    std::vector<Slice> slices;
    uint64_t decoded = bytes;
    Bridge().call([&] {
      for (int index = 0; index < footer_->num_row_groups(); ++index) {
        if (decoded >= bytes) {
          slices.push_back({.first = index});
          decoded = 0;
        }
        decoded += add_group(*footer_->RowGroup(index), leaves, slices.back());
        slices.back().end = index + 1;
      }
    });
    return slices;
  }

  std::unique_ptr<SliceReader> read(const StoredFile& file, const Selection& selection, const Slice& slice,
                                    const Buffering& buffering) const override {
    return std::make_unique<ParquetReader>(file, footer_, selection, leaves_of(selection), slice, buffering);
  }

 private:
  /// Returns how many bytes the group's pages hold.
  uint64_t add_group(const parquet::RowGroupMetaData& group, const std::vector<int>& leaves, Slice& slice) const {
    uint64_t decoded = 0;
    uint64_t memory = 0;
    for (const int leaf : leaves) {
      const auto chunk = group.ColumnChunk(leaf);
      const uint64_t size = chunk->total_uncompressed_size();
      const uint64_t value_bytes = size / std::max<int64_t>(chunk->num_values(), 1);
      // A page is held as it is stored and as it is decoded, beside a dictionary that may be as large.
      memory += 3 * std::min(size, usual_page_bytes + values_at_once * value_bytes);
      decoded += size;
      slice.stored += chunk->total_compressed_size();
    }
    slice.memory = std::max(slice.memory, memory);
    slice.share +=
        static_cast<double>(group.num_rows()) / static_cast<double>(std::max<int64_t>(footer_->num_rows(), 1));
    return decoded;
  }

  const parquet::arrow::SchemaField& field_of(const Route& route) const {
    const parquet::arrow::SchemaField* field = &manifest_.schema_fields.at(route.steps[0].index);
    for (size_t step = 1; step < route.through_structs; ++step) field = &field->children.at(route.steps[step].index);
    return *field;
  }

  Leaves leaves_of(const Selection& selection) const {
    Leaves leaves;
    const std::vector<std::string> keys = keys_in(selection);
    for (size_t index = 0; index < keys.size(); ++index) {
      const parquet::arrow::SchemaField& field = field_of(find_route(schema(), keys[index]).value());
      const parquet::ColumnDescriptor* leaf = field.is_leaf() ? footer_->schema()->Column(field.column_index) : nullptr;
      const bool is_text = index < selection.texts.size();
      const bool direct = is_text && leaf != nullptr && leaf->physical_type() == parquet::Type::BYTE_ARRAY &&
                          leaf->max_repetition_level() == 0;
      if (is_text) leaves.direct.push_back(direct ? field.column_index : -1);
      if (!direct) add_leaves(field, leaves.in_arrays);
    }
    return leaves;
  }

  std::shared_ptr<parquet::FileMetaData> footer_;
  parquet::arrow::SchemaManifest manifest_;
};

}  // namespace

std::unique_ptr<Table> open_parquet(const StoredFile& file) { return std::make_unique<ParquetTable>(file); }

}  // namespace flowtrain::columnar
