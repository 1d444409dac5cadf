#include "nodes/corpus/columnar/read_tables.h"

#include <fmt/core.h>

#include "nodes/common/log.h"
#include "nodes/common/text/wording.h"
#include "nodes/corpus/columnar/companions.h"
#include "nodes/corpus/columnar/selection.h"
#include "nodes/corpus/columnar/table_copies.h"
#include "nodes/corpus/source/chunk.h"
#include "nodes/corpus/unpack/strays.h"

namespace flowtrain {
namespace {

using columnar::Layout;

/// How many blocks a slice has at least, so that a read is worth its delay.
constexpr size_t blocks_a_slice = 4;
/// How much of a table at an address may be fetched before its use.
constexpr size_t bytes_ahead = 4 << 20;

std::optional<Layout> layout_of(std::string_view head) {
  if (head.starts_with("PAR1")) return Layout::parquet;
  if (head.starts_with("ARROW1")) return Layout::arrow_file;
  if (head.starts_with("\xff\xff\xff\xff")) return Layout::arrow_stream;
  return std::nullopt;
}

std::string bytes_at(const StoredFile& file, uint64_t offset, size_t most) {
  std::string bytes(most, '\0');
  bytes.resize(file.read_at(offset, bytes));
  return bytes;
}

/// `place` completes "is damaged in".
std::runtime_error damage(const Dataset& dataset, const TableFile& file, const std::string& place,
                          const std::string& cause) {
  std::string_view line = std::string_view(cause).substr(0, std::min<size_t>(cause.find('\n'), 300));
  while (line.ends_with('.') || line.ends_with(' ')) line.remove_suffix(1);
  return std::runtime_error(fmt::format("{}: {} is damaged in {}: {}.\n  Download it or write it again.", dataset.key(),
                                        file.name, place, repair_utf8(std::string(line))));
}

[[noreturn]] void throw_table_changed(const std::string& name) {
  throw std::runtime_error(
      fmt::format("{} changed while the job was reading it.\n  Let whatever writes it finish, then run again.", name));
}

class Slicer {
 public:
  Slicer(const TableReading& reading, uint64_t epoch, const graph::Outlet<TableSlice>& outlet)
      : reading_(reading), dataset_(reading.dataset), side_(dataset_.sides[0]), epoch_(epoch), outlet_(outlet) {}

  void run() {
    uint64_t total = 0;
    for (const Input& input : side_.files) total += input.size;
    if (total == 0) total = side_.stored_bytes();
    if (!side_.stream().empty()) total = 0;
    if (!side_.hidden.empty()) {
      note(log::info, "hidden",
           fmt::format("skipped {} (hidden, or macOS's own): {}", counted(side_.hidden.size(), "file"),
                       listed(side_.hidden, 3)));
    }
    for (size_t index = 0; index < side_.files.size(); ++index) {
      const Input& input = side_.files[index];
      if (side_.files.size() > 1 && accompanies_tables(input.path, input.path)) continue;
      const uint64_t size = input.stream ? 0 : unchanged_size(index);
      read_input(input, size, total == 0 ? 0 : static_cast<double>(size) / static_cast<double>(total));
    }
    put({.epoch = epoch_});
  }

 private:
  uint64_t unchanged_size(size_t index) const {
    const Input& input = side_.files[index];
    const Source::Status status = input.source->stat(input.path);
    const auto written = static_cast<int64_t>(status.version);
    const FileCache::Stamp first = side_.cache->first_stamp(index, {status.size, written});
    if (first.size != status.size) throw_table_changed(input.file_name());
    if (first.written != written) {
      note(log::warning, "written",
           input.file_name() + " has been written to since it was first read. If its text has changed, the job stops " +
               "at the end of this pass");
    }
    return status.size;
  }

  void read_input(const Input& input, uint64_t size, double share) {
    if (!input.stream && input.members.empty()) {
      const std::shared_ptr<const StoredFile> stored = input.open({outlet_.unwanted(), bytes_ahead});
      if (const std::optional<Layout> layout = layout_of(bytes_at(*stored, 0, 8))) {
        slice({.name = input.file_name(), .stored = stored, .input = &input, .size = size}, *layout, share);
        return;
      }
    }
    const auto take = [&](const std::string& name, const std::shared_ptr<const StoredFile>& copy, double part) {
      slice({.name = name, .stored = copy, .size = copy->size()}, layout_of(bytes_at(*copy, 0, 8)).value(),
            share * part);
    };
    copy_tables(input, {*side_.cache, reading_.budget, reading_.scratch, outlet_.unwanted(),
                        [this](const std::string& name, std::string_view head) { check_head(name, head); }, take});
  }

  void check_head(const std::string& name, std::string_view head) const {
    if (layout_of(head)) return;
    constexpr size_t short_head = 500;
    const std::optional<Stray> stray = find_stray({.name = name, .head = head, .is_all = head.size() < short_head});
    const auto fault = [&]() -> Stray {
      if (head.empty()) return {"empty, which no Parquet or Arrow file is", "Download it or write it again."};
      if (head.starts_with("PARE")) return {"an encrypted Parquet file", "Write it again without encryption."};
      if (head.starts_with("FEA1")) return {"in version 1 of Feather", "Write it again in version 2, or as Parquet."};
      return stray.value_or(Stray{"not a Parquet or an Arrow file, by its first bytes",
                                  "Leave it out with a narrower pattern, or set another `format`."});
    }();
    throw std::runtime_error(fmt::format("{}: {} is {}.\n  {}", dataset_.key(), name, fault.what, fault.way_out));
  }

  std::runtime_error unreadable(const TableFile& file, Layout layout, const std::string& cause) const {
    if (layout == Layout::arrow_stream) return damage(dataset_, file, "its schema", cause);
    const std::string_view mark = file.is_parquet ? "PAR1" : "ARROW1";
    if (bytes_at(*file.stored, file.size - mark.size(), mark.size()) == mark)
      return damage(dataset_, file, "its footer", cause);
    return std::runtime_error(
        fmt::format("{}: {} is cut short: it ends after {}, without the footer that ends {} file.\n  Download it "
                    "again, or let whatever writes it finish.",
                    dataset_.key(), file.name, counted(file.size, "byte"), file.is_parquet ? "a Parquet" : "an Arrow"));
  }

  void slice(TableFile found, Layout layout, double share) {
    const auto file = std::make_shared<TableFile>(std::move(found));
    file->shelf = shelf_;
    file->is_parquet = layout == Layout::parquet;
    std::vector<columnar::Slice> slices;
    try {
      file->table = reading_.plugin.open(*file->stored, layout);
      if (!file->table->names().empty()) {
        file->selection = select_columns(dataset_, *file->table, file->name);
        slices = file->table->slices(file->selection, blocks_a_slice * reading_.block_bytes);
      }
    } catch (const columnar::Damaged& error) {
      throw unreadable(*file, layout, error.what());
    }
    if (slices.empty()) note(log::info, "empty", file->name + " is empty.");
    // The first slice also weighs what the open file holds: its footer, its descriptor, and any copy on disk.
    uint64_t held = file->table->bytes() + reading_.block_bytes / 2 + (file->input == nullptr ? file->size : 0);
    for (const columnar::Slice& each : slices) {
      alone_ = alone_ || each.memory > reading_.parallel_bytes;
      put({file, each, share * each.share, epoch_, std::min(each.stored, file->size) + std::exchange(held, 0), alone_});
    }
  }

  void put(TableSlice slice) const {
    if (!outlet_.put(std::move(slice))) throw graph::Stopped();
  }

  void note(void (*write)(std::string_view), const std::string& kind, const std::string& message) const {
    if (side_.cache->is_news(kind, message)) write(dataset_.key() + ": " + message);
  }

  const TableReading& reading_;
  const Dataset& dataset_;
  const Side& side_;
  uint64_t epoch_;
  const graph::Outlet<TableSlice>& outlet_;
  std::shared_ptr<PageShelf> shelf_ = std::make_shared<PageShelf>();
  bool alone_ = false;
};

class SliceDecoder {
 public:
  SliceDecoder(const TableReading& reading, graph::Crew::Task& task, const TableSlice& slice)
      : reading_(reading),
        task_(task),
        slice_(slice),
        file_(*slice.file),
        memory_(*file_.shelf, reading.worker_bytes,
                {reading.budget,
                 fmt::format("{}: {} of {}", reading.dataset.key(), file_.is_parquet ? "a page" : "a record batch",
                             file_.name),
                 file_.is_parquet ? "write the file again with fewer rows in a row group"
                                  : "write the file again with fewer rows in a batch"}) {}

  void run() {
    const std::unique_ptr<columnar::SliceReader> reader =
        file_.table->read(*file_.stored, file_.selection, slice_.slice, {reading_.worker_bytes / 4, memory_});
    for (bool more = true; more;) {
      columnar::Cells cells;
      cells.text.reserve(std::min<uint64_t>(reading_.block_bytes + reading_.block_bytes / 8, 4 * file_.size));
      try {
        more = reader->read(reading_.block_bytes, cells);
      } catch (const columnar::Damaged& error) {
        check_unchanged();
        send(std::move(cells), 0, reader->place());  // A fault in the rows before comes first.
        throw damage(reading_.dataset, file_, reader->place(), error.what());
      }
      const double done = more ? std::clamp(reader->progress(), done_, 1.0) : 1;
      send(std::move(cells), done - std::exchange(done_, done), reader->place());
    }
    check_unchanged();
  }

 private:
  /// The footer's offsets hold only for the file that it came from.
  void check_unchanged() const {
    if (file_.input == nullptr) return;
    if (file_.input->source->stat(file_.input->path).size != file_.size) throw_table_changed(file_.name);
  }

  void send(columnar::Cells cells, double share, const std::string& place) {
    const columnar::Selection& selection = file_.selection;
    const size_t width = selection.texts.size() + selection.objects.size();
    // Only the last row can be huge, since it has filled the block.
    const size_t last_start = cells.rows < 2 ? 0 : cells.ends[(cells.rows - 1) * width - 1];
    if (cells.rows > 0 && cells.ends[cells.rows * width - 1] - last_start > Chunk::longest_line) {
      throw std::runtime_error(
          fmt::format("{}: a row in {} of {} is longer than {} MiB.\n  Split it, or read fewer columns.",
                      reading_.dataset.key(), place, file_.name, Chunk::longest_line >> 20));
    }
    if (cells.text.capacity() > 2 * cells.text.size()) cells.text.shrink_to_fit();
    TableRows rows{.cells = std::move(cells),
                   .texts = selection.texts.size(),
                   .has_riders = width > std::max<size_t>(selection.texts.size(), 1),
                   .file = file_.name,
                   .begins_file = std::exchange(first_, false) && slice_.slice.first == 0,
                   .share = share * slice_.share,
                   .epoch = slice_.epoch};
    if (const size_t bytes = rows.cells.text.size(); is_oversize(bytes, reading_.block_bytes))
      rows.permits.push_back(task_.permit(reading_.oversize, memory_for_record(bytes)));
    task_.put(std::move(rows));
  }

  const TableReading& reading_;
  graph::Crew::Task& task_;
  const TableSlice& slice_;
  const TableFile& file_;
  PageMemory memory_;
  bool first_ = true;
  double done_ = 0;  ///< How much of the slice has been sent.
};

}  // namespace

bool slice_tables(const TableReading& reading, uint64_t epoch, const graph::Outlet<TableSlice>& outlet) try {
  Slicer(reading, epoch, outlet).run();
  return true;
} catch (const graph::Stopped&) {
  return false;
}

void decode_slices(const TableReading& reading, graph::Crew::Task& task) {
  while (const std::optional<TableSlice> slice = task.next<TableSlice>()) {
    if (slice->file) {
      SliceDecoder(reading, task, *slice).run();
    } else {
      task.put(TableRows{.epoch = slice->epoch, .ends_epoch = true});
    }
  }
}

}  // namespace flowtrain
