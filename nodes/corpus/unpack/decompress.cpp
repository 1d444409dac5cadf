#include "nodes/corpus/unpack/decompress.h"

#include <fmt/core.h>

#include <stdexcept>
#include <utility>

#include "graph/drawing.h"
#include "nodes/common/log.h"
#include "nodes/common/text/wording.h"
#include "nodes/corpus/convert/converted_text.h"
#include "nodes/corpus/source/read.h"
#include "nodes/corpus/unpack/chunker.h"
#include "nodes/corpus/unpack/strays.h"
#include "nodes/corpus/unpack/unpack.h"

namespace flowtrain {
namespace {

/// Decoders as small as this are not counted.
constexpr uint64_t free_window = 1 << 20;

/// Ends the reading at a line that is too long. The parse node reports it, as only it knows the line's number.
struct Overlong : std::exception {};

/// As a ByteSource, it gives the stored bytes of the task's current file.
class Worker final : Unpacker, ByteSource {
 public:
  Worker(const Decompression& node, graph::Crew::Task& task)
      : Unpacker(*node.side.cache, node.scratch, node.dataset.skips_windows_files),
        node_(node),
        task_(task),
        chunker_(
            node.pool, [this](Chunk chunk) { send(std::move(chunk)); },
            [this](size_t bytes) { return task_.permit(node_.oversize, bytes); }) {}

  void run() {
    if (!node_.dataset.objection.empty()) throw LateUsageError(node_.dataset.objection);
    try {
      while (next_piece()) read_file();
    } catch (const Overlong&) {
      chunker_.finish();
      throw graph::Stopped();
    } catch (const std::runtime_error&) {
      chunker_.flush();  // A fault in the lines before comes first.
      throw;
    }
    ends_epoch_ = stored_.ends_epoch;
    chunker_.finish();
  }

 private:
  const StoredChunk::Piece& piece() const { return stored_.pieces[piece_]; }
  const Input& input() const { return node_.side.files[piece().file]; }

  bool next_piece() {
    size_t start = 0;
    if (piece_ + 1 < stored_.pieces.size()) {
      start = stored_.pieces[piece_++].end;
    } else {
      if (stored_.paused) chunker_.flush();
      std::optional<StoredChunk> next = task_.next<StoredChunk>();
      if (!next) return false;
      stored_ = std::move(*next);
      piece_ = 0;
    }
    unread_ = {stored_.memory.data.get() + start, piece().end - start};
    return true;
  }

  std::string_view take(size_t most) {
    while (unread_.empty() && !piece().ends_file) {
      if (!next_piece()) throw graph::Stopped();
    }
    const std::string_view bytes = unread_.substr(0, most);
    unread_.remove_prefix(bytes.size());
    taken_ += bytes.size();
    if (piece().file_bytes > 0 && !reopened_) advanced(static_cast<double>(taken_) / piece().file_bytes);
    return bytes;
  }

  size_t read(std::span<char> out) override { return take(out.size()).copy(out.data(), out.size()); }
  std::string_view lend() override { return take(node_.pool.size() / 4); }

  void read_file() {
    if (piece().file == 0 && !node_.side.hidden.empty()) {
      note_hidden(node_.side.hidden.size(), flowtrain::listed(node_.side.hidden, 3));
    }
    taken_ = 0;
    done_ = 0;
    reopened_ = input().archive && !input().stream;
    if (!reopened_) {
      Layers layers(*this, input().file_name(), 0, *this);
      reopened_ = !input().stream && layers.kind() != Layers::Kind::other;
      if (!reopened_) unpack_stream(layers, input().members);
    }
    while (!take(SIZE_MAX).empty()) {
    }
    if (reopened_) unpack_file(input(), {task_.unwanted(), read_ahead_bytes(node_.pool.size())});
    advanced(1);
  }

  void text(Layers& layers, bool in_archive) override {
    const std::string& name = layers.name();
    judge_stray({name, layers.head(), layers.head().size() < Layers::head_bytes && !live(), layers.compressed(),
                 in_archive ? node_.side.shards() != 1 : node_.side.files.size() > 1});
    const std::string& format = node_.side.named_format;
    const bool as_before =
        !node_.dataset.names_containers && format == "text" && was_read_as_text(format_by_name(name));
    if (in_archive && !format.empty() && format_by_name(name) != format && !as_before) {
      throw LateUsageError(
          fmt::format("{}: by its name, {} is {}, but the files are read as {}.\n  Narrow `files`, or set `format`.",
                      node_.dataset.key(), name, format_by_name(name), format));
    }
    const auto tell = [this](log::Level level, const std::string& kind, const std::string& message) {
      note(level == log::Level::info ? log::info : log::warning, kind, message);
    };
    const convert::Shard shard{node_.dataset, name, *node_.default_fields, tell};
    std::unique_ptr<convert::Converter> converter = convert::converter_for(shard);
    if (!converter && node_.dataset.format == Dataset::Format::text) warn_of_markup(layers);
    const Chunker::Shape shape = chunker_.add(layers, std::move(converter));
    if (shape.overlong) throw Overlong();
    if (shape.empty) note(log::info, "empty", name + " is empty.");
    if (shape.ends_with_zeros) {
      note(log::warning, "zeros",
           name + " ends in zero bytes, as an unfinished download does. Download it again, or check its end.");
    }
    if (!shape.ends_lines_with_cr) return;
    note(log::warning, "cr",
         name + " has CRs but no LF, so it is one record. If they end its lines, convert it with `tr '\\r' '\\n'`.");
  }

  void warn_of_markup(const Layers& layers) const {
    const auto has = [head = layers.head()](std::string_view tag) {
      return head.find('<') < 4 && head.find(tag) != std::string_view::npos;
    };
    const std::string_view format = has("<tmx ")                                         ? "tmx"
                                    : has("<srcset") || has("<refset") || has("<tstset") ? "sgml"
                                                                                         : "";
    if (!format.empty()) {
      note(log::warning, "markup",
           fmt::format("{} has markup, which is read as text. To read its segments, {}set format = \"{}\".",
                       layers.name(),
                       format == "tmx" && node_.dataset.sides.size() > 1 ? "name it in `files` and " : "", format));
    } else if (node_.dataset.sides.size() > 1 && format_by_name(layers.name()) == "csv") {
      note(log::warning, "markup",
           layers.name() + " is read as plain lines, with any header and quotes. Only `files` reads a table.");
    }
  }

  void judge_stray(const FileHead& file) const {
    const std::optional<Stray> stray = find_stray(file);
    if (!stray) return;
    if (stray->certain && node_.dataset.fail_on_bad_file) {
      throw std::runtime_error(
          fmt::format("{0}: {1} is {2}.\n  {3} To read it as it is, set {0}.on_bad_file = \"read\".",
                      node_.dataset.key(), file.name, stray->what, stray->way_out));
    }
    note(log::warning, "stray",
         fmt::format("{} is {}, but is read as a corpus. {}", file.name, stray->what, stray->way_out));
  }

  void listed(const std::string& archive, const Listing& listing) override {
    if (listing.hidden.count > 0) note_hidden(listing.hidden.count, listing.hidden.text() + " in " + archive);
    if (listing.links.count == 0) return;
    note(log::warning, "links",
         fmt::format("skipped {}: {} in {}", counted(listing.links.count, "link"), listing.links.text(), archive));
  }

  void empty_archive(const std::string& name) override { note(log::info, "empty", name + " is empty."); }

  void note_hidden(uint64_t count, const std::string& names) const {
    note(log::info, "hidden",
         fmt::format("skipped {} (hidden, or left by macOS or Windows): {}", counted(count, "file"), names));
  }

  void note(void (*write)(std::string_view), const std::string& kind, const std::string& message) const {
    if (node_.side.cache->is_news(kind, message)) write(node_.dataset.key() + ": " + message);
  }

  void advanced(double share) override {
    const double done = std::clamp(share, done_, 1.0);
    share_ += (done - std::exchange(done_, done)) * piece().share;
  }

  void hold(uint64_t bytes, const std::string& name) override {
    const uint64_t allowed = node_.window_bytes + free_window;
    if (held_ + bytes > allowed) {
      const std::string purpose = fmt::format("the window of {} ({})", name, graph::format_bytes(held_ + bytes));
      lease_.emplace(node_.budget, purpose, "compress the file again with a shorter window");
      lease_->resize(held_ + bytes - allowed);
    }
    held_ += bytes;
  }

  void release(uint64_t bytes) noexcept override {
    held_ -= bytes;
    if (held_ == 0) lease_.reset();
  }

  void worked(size_t /*bytes*/) override { task_.throw_if_unwanted(); }
  bool looks_ahead() const override { return false; }
  bool live() const override { return input().stream; }

  void send(Chunk chunk) {
    chunk.share = std::exchange(share_, 0);
    chunk.epoch = stored_.epoch;
    chunk.ends_epoch = ends_epoch_;
    task_.put(std::move(chunk));
  }

  const Decompression& node_;
  graph::Crew::Task& task_;
  Chunker chunker_;
  StoredChunk stored_;
  size_t piece_ = 0;
  std::string_view unread_;  ///< Holds the unread bytes of the current piece.
  uint64_t taken_ = 0;       ///< Counts the file's stored bytes that were taken.
  bool reopened_ = false;    ///< The file is an archive, and is read by its name.
  double done_ = 0;          ///< Holds the fraction of the file that is done.
  double share_ = 0;         ///< Holds the fraction of the side that was done since the last chunk.
  bool ends_epoch_ = false;
  uint64_t held_ = 0;
  std::optional<MemoryLease> lease_;
};

}  // namespace

void decompress(const Decompression& node, graph::Crew::Task& task) { Worker(node, task).run(); }

}  // namespace flowtrain
