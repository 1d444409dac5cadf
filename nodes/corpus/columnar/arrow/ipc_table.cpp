// Reads Arrow's own two layouts by record batches. A file has a footer that says where each batch lies. A stream, which
// is what `datasets` saves, has none, and is read from its start by one worker.

#include <arrow/ipc/reader.h>
#include <fmt/core.h>

#include <set>

#include "nodes/corpus/columnar/arrow/rows.h"
#include "nodes/corpus/columnar/arrow/tables.h"

namespace flowtrain::columnar {
namespace {

arrow::ipc::IpcReadOptions ipc_options(Access& access, std::vector<int> columns) {
  arrow::ipc::IpcReadOptions options;
  options.memory_pool = &access.pool;
  options.use_threads = false;
  options.included_fields = std::move(columns);
  return options;
}

class IpcReader final : public SliceReader {
 public:
  IpcReader(const StoredFile& file, Layout layout, Selection selection, std::vector<int> columns, const Slice& slice,
            const Buffering& buffering)
      : access_(file, &buffering.allocator,
                static_cast<int64_t>(buffering.bytes / (layout == Layout::arrow_file ? 16 : 4))),
        layout_(layout),
        selection_(std::move(selection)),
        columns_(std::move(columns)),
        slice_(slice),
        size_(static_cast<int64_t>(file.size())),
        batch_(slice.first - 1) {}

  bool read(size_t bytes, Cells& cells) override {
    return access_.bridge.call([&] {
      if (!cells_) open_file();
      return fill_cells(*this, selection_, bytes, cells);
    });
  }

  double progress() const override { return start_ + (end_ - start_) * cells_->progress(); }
  std::string place() const override { return fmt::format("record batch {}", std::max(batch_, slice_.first) + 1); }

  bool next_row() {
    while (!cells_->next_row()) {
      cells_->set_batch(nullptr);
      ++batch_;
      start_ = end_;
      const std::shared_ptr<arrow::RecordBatch> batch = file_ ? next_of_file() : next_of_stream();
      if (!batch) return false;
      // The format has no checksums, and its offsets are used as they are stored.
      check(batch->ValidateFull());
      cells_->set_batch(batch);
    }
    return true;
  }

  std::optional<std::string_view> text(size_t cell) const { return cells_->text(cell); }
  void append_object(size_t object, std::string& out) { cells_->append_object(object, out); }

 private:
  void open_file() {
    if (layout_ == Layout::arrow_file) {
      file_ = checked(arrow::ipc::RecordBatchFileReader::Open(access_.input, ipc_options(access_, columns_)));
    } else {
      stream_ = checked(arrow::ipc::RecordBatchStreamReader::Open(access_.input, ipc_options(access_, columns_)));
    }
    cells_.emplace(file_ ? *file_->schema() : *stream_->schema(), selection_);
  }

  std::shared_ptr<arrow::RecordBatch> next_of_file() {
    if (batch_ == slice_.end) return nullptr;
    end_ = static_cast<double>(batch_ + 1 - slice_.first) / (slice_.end - slice_.first);
    return checked(file_->ReadRecordBatch(batch_));
  }

  /// Arrow takes the file's end for the stream's, so a cut between two batches would pass.
  std::shared_ptr<arrow::RecordBatch> next_of_stream() {
    const arrow::Result<std::shared_ptr<arrow::RecordBatch>> batch = stream_->Next();
    if (access_.input->ran_out())
      throw Damaged(fmt::format("it ends after {} bytes, without the mark that ends a stream", size_));
    const int64_t position = checked(access_.input->Tell());
    if (checked(batch) == nullptr && position < size_)
      throw Damaged(fmt::format("the stream ends at byte {}, but the file goes on", position));
    end_ = static_cast<double>(position) / static_cast<double>(size_);
    return *batch;
  }

  Access access_;
  Layout layout_;
  Selection selection_;
  std::vector<int> columns_;
  Slice slice_;
  int64_t size_;
  std::shared_ptr<arrow::ipc::RecordBatchFileReader> file_;
  std::shared_ptr<arrow::RecordBatchReader> stream_;
  std::optional<BatchCells> cells_;
  int batch_;
  double start_ = 0;  ///< How much of the slice lies before the current batch.
  double end_ = 0;
};

class IpcTable final : public TableWithSchema {
 public:
  IpcTable(const StoredFile& file, Layout layout) : layout_(layout), size_(file.size()) {
    Access access(file, nullptr, 16 << 10);
    access.bridge.call([&] {
      if (layout == Layout::arrow_stream) {
        set_schema(checked(arrow::ipc::RecordBatchStreamReader::Open(access.input, ipc_options(access, {})))->schema());
        return;
      }
      const auto reader = checked(arrow::ipc::RecordBatchFileReader::Open(access.input, ipc_options(access, {})));
      set_schema(reader->schema());
      batches_ = reader->num_record_batches();
    });
  }

  uint64_t bytes() const override { return uint64_t{256} * schema().num_fields(); }

  std::vector<Slice> slices(const Selection& /*selection*/, size_t bytes) const override {
    if (layout_ == Layout::arrow_stream) return {{.share = 1, .stored = size_, .memory = size_}};
    // Each slice reads the footer and the dictionaries anew, so there must not be very many.
    constexpr uint64_t most_slices = 256;
    constexpr uint64_t usual_growth = 4;  // A compressed batch is held in both forms.
    const uint64_t batch_bytes = size_ / std::max(batches_, 1) + 1;
    const auto step = static_cast<int64_t>(std::max(bytes / batch_bytes, batches_ / most_slices) + 1);
    std::vector<Slice> slices;
    for (int64_t first = 0; first < batches_; first += step) {
      const auto count = static_cast<int>(std::min(step, batches_ - first));
      slices.push_back({.first = static_cast<int>(first),
                        .end = static_cast<int>(first + count),
                        .share = static_cast<double>(count) / batches_,
                        .stored = count * batch_bytes,
                        .memory = usual_growth * batch_bytes});
    }
    return slices;
  }

  std::unique_ptr<SliceReader> read(const StoredFile& file, const Selection& selection, const Slice& slice,
                                    const Buffering& buffering) const override {
    std::set<int> columns;
    for (const std::string& key : keys_in(selection))
      columns.insert(static_cast<int>(find_route(schema(), key).value().steps[0].index));
    return std::make_unique<IpcReader>(file, layout_, selection, std::vector(columns.begin(), columns.end()), slice,
                                       buffering);
  }

 private:
  Layout layout_;
  uint64_t size_;
  int batches_ = 0;
};

}  // namespace

std::unique_ptr<Table> open_ipc(const StoredFile& file, Layout layout) {
  return std::make_unique<IpcTable>(file, layout);
}

}  // namespace flowtrain::columnar
