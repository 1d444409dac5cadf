#include "nodes/commands/write/target_writer.h"

#include <fmt/format.h>

#include <isa-l/crc64.h>
#include <chrono>
#include <set>
#include <utility>

#include "nodes/common/errors.h"
#include "nodes/common/log.h"
#include "nodes/corpus/columnar/parquet_writer.h"

namespace flowtrain {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view draft_suffix = ".partial";

bool is_there(const Path& path) { return fs::exists(fs::symlink_status(path)); }

int64_t time_of(const Path& path) {
  return std::chrono::nanoseconds(std::chrono::file_clock::to_sys(fs::last_write_time(path)).time_since_epoch())
      .count();
}

uint64_t crc_with(uint64_t crc, std::string_view bytes) {
  return crc64_ecma_refl(crc, reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
}

/// Whether a draft still begins with what was written to it. Another run with the same path may have used it since.
bool is_intact(const Path& path, const WriteState::Target& state) {
  if (!is_there(path)) return false;
  File file(path, File::Mode::read);
  uint64_t crc = 0;
  for (uint64_t left = state.bytes; left > 0;) {
    const std::string bytes = file.read(std::min<uint64_t>(left, Frame::usual_bytes));
    if (bytes.empty()) return false;
    crc = crc_with(crc, bytes);
    left -= bytes.size();
  }
  return crc == state.crc;
}

Path hidden(const Path& path, std::string_view kind) {
  return path.parent_path() / fmt::format(".{}{}{}", path.filename().string(), kind, draft_suffix);
}

void read_line_runs(const Path& path, const std::function<void(std::string_view)>& visit) {
  File file(path, File::Mode::read);
  std::string text;
  for (std::string more = file.read(Frame::usual_bytes); !more.empty(); more = file.read(Frame::usual_bytes)) {
    const size_t end = more.rfind('\n');
    text += more;
    if (end == std::string::npos) continue;
    const size_t whole = text.size() - more.size() + end + 1;
    visit(std::string_view(text).substr(0, whole));
    text.erase(0, whole);
  }
}

}  // namespace

TargetWriter::TargetWriter(WriteOptions::Target target, bool sharded, WriteState::Target& state,
                           FileSystem& file_system, std::function<void()> save)
    : target_(std::move(target)), sharded_(sharded), state_(state), file_system_(file_system), save_(std::move(save)) {}

Path TargetWriter::path_of(size_t shard) const {
  return sharded_
             ? target_.path / fmt::format("{}{:05}{}{}", target_.prefix, shard, target_.suffix, target_.compression)
             : target_.path;
}

Path TargetWriter::draft_of(size_t shard) const {
  return hidden(path_of(shard), target_.format == WriteOptions::Format::parquet ? ".rows" : "");
}

Path TargetWriter::whole_of(size_t shard) const { return hidden(path_of(shard), ""); }

void TargetWriter::recover() const {
  const auto refuse = [](const Path& path) {
    throw UsageError(
        fmt::format("{} is gone or has changed since this job wrote it.\n  Put it back, or begin anew with --restart.",
                    path.string()));
  };
  const size_t count = state_.files.size();
  std::error_code missing;
  if (count > 0 && fs::file_size(whole_of(count - 1), missing) == state_.files.back().bytes) name_last();
  for (const WrittenFile& file : state_.files) {
    const Path path = target_.path.parent_path() / file.path;
    if (fs::file_size(path, missing) != file.bytes) refuse(path);
  }
  if (state_.bytes > 0 && !is_intact(draft_of(count), state_)) refuse(draft_of(count));
  if (count > 0 && target_.format == WriteOptions::Format::parquet) file_system_.remove(draft_of(count - 1));
}

File& TargetWriter::open_draft() {
  if (draft_) return *draft_;
  const Path path = draft_of(state_.files.size());
  file_system_.make_folder(path.parent_path());
  File& draft = draft_.emplace(path, File::Mode::append);
  if (!draft.try_lock())
    throw std::runtime_error(
        fmt::format("another job is writing {}.\n  Wait for it, or choose another path.", target_.path.string()));
  draft.truncate(state_.bytes);
  file_system_.sync(path.parent_path());
  if (sharded_) file_system_.sync(target_.path.parent_path());
  return draft;
}

void TargetWriter::add(const Frame& frame) {
  open_draft().append_whole(frame.text, state_.bytes);
  state_.crc = crc_with(state_.crc, frame.text);
  state_.records += frame.records;
  state_.place = frame.place;
  if (frame.ends_shard) end_shard();
}

void TargetWriter::sync() {
  if (draft_) draft_->sync();
}

void TargetWriter::end_shard() {
  const size_t shard = state_.files.size();
  const Path whole = whole_of(shard);
  if (target_.format == WriteOptions::Format::parquet) {
    const std::string schema = write_parquet([&](const auto& visit) { read_line_runs(draft_of(shard), visit); }, whole);
    if (schemas_.insert(schema).second && schemas_.size() == 2)
      log::warning(
          fmt::format("{} has other columns or types than the shards before it, so some tools will not load them "
                      "together. Choose write.fields that every record has, or write JSONL.",
                      path_of(shard).string()));
    file_system_.sync(whole);
    file_system_.sync(whole.parent_path());
  }
  state_.files.push_back({path_of(shard).lexically_relative(target_.path.parent_path()),
                          std::exchange(state_.records, 0), fs::file_size(whole), time_of(whole)});
  state_.bytes = state_.crc = 0;
  // The state comes first, so that a file with its name is always one that the state vouches for.
  save_();
  name_last();
  file_system_.remove(draft_of(shard));
  draft_.reset();
}

void TargetWriter::name_last() const {
  const size_t shard = state_.files.size() - 1;
  if (is_there(path_of(shard)))
    throw std::runtime_error(fmt::format(
        "{} has appeared while this job wrote it.\n  Move that away, and run the job again.", path_of(shard).string()));
  file_system_.rename(whole_of(shard), path_of(shard));
  file_system_.sync(path_of(shard).parent_path());
}

bool is_unchanged(const Path& path, const WrittenFile& file) {
  return fs::is_regular_file(fs::symlink_status(path)) && fs::file_size(path) == file.bytes &&
         time_of(path) == file.modified;
}

void refuse_foreign_files(const WriteOptions::Target& target, bool sharded, const std::set<Path>& replaceable) {
  const auto check = [&](const Path& path) {
    if (!is_there(path) || replaceable.contains(path)) return;
    throw UsageError(fmt::format(
        "{} exists, and a [write] replaces only what the same run has made.\n  Move it away, or choose another path.",
        path.string()));
  };
  if (!sharded || !fs::is_directory(target.path)) return check(target.path);
  for (const fs::directory_entry& entry : fs::directory_iterator(target.path)) {
    if (!entry.path().filename().string().starts_with('.')) check(entry.path());
  }
}

}  // namespace flowtrain
