#include "nodes/store/run_folder.h"

#include <fmt/core.h>

#include <stdexcept>

#include "nodes/common/io/checksum.h"
#include "nodes/common/io/side_output.h"

namespace flowtrain {
namespace {

/// The first line, by which we know a job file for our own.
const std::string job_mark = "# Written by flowtrain: the job as it ran, with defaults filled in.\n";

/// The second, which tells whether `output` is still as it was written. The first releases lack it.
const std::string folder_mark = "# In a copy of its folder it trains that copy, unless `output` is edited: ";

std::string head_of(const Path& file) { return File(file, File::Mode::read).read(1024); }

}  // namespace

RunFolder::RunFolder(FileSystem& file_system, Path path) : file_system_(file_system), path_(std::move(path)) {
  file_system_.make_folder(path_);
  if (lock_.emplace(path_ / ".lock", File::Mode::append).try_lock()) return;
  throw std::runtime_error(fmt::format(
      "{} is locked: another flowtrain is running in it.\n  Wait for that run, stop it, or choose another folder with "
      "--set output=DIR.",
      path_.string()));
}

std::optional<Path> RunFolder::move_run_aside() {
  Path target;
  for (int number = 1; target.empty() || std::filesystem::exists(target); ++number) {
    target = path_ / fmt::format("previous-{}", number);
  }
  std::optional<Path> moved;
  // The checkpoints go first: if this is cut short, what is left cannot be taken for a run to resume.
  for (const Path& path : {checkpoints(), report(), profile(), page(), metrics(), tensorboard(), log(), job(),
                           path_ / "learned-vocab", path_ / "learned-vocab.source", path_ / "learned-vocab.target"}) {
    if (!std::filesystem::exists(path)) continue;
    file_system_.make_folder(target);
    file_system_.rename(path, target / path.filename());
    moved = target;
  }
  file_system_.sync(path_);
  return moved;
}

void RunFolder::remove_reports() const {
  for (const Path& path : {report(), profile(), page(), live_profile()}) {
    if (!std::filesystem::is_directory(path)) file_system_.remove(path);  // A folder of that name is not ours.
  }
}

void RunFolder::write_job(const std::string& toml) {
  file_system_.replace(job(), job_mark + folder_mark + to_hex(checksum(path_.string())) + "\n" + toml);
}

void RunFolder::write_tokenizer(const std::string& key, const std::string& json) {
  SideOutput("the learned tokenizer.json").attempt([&] {
    file_system_.make_folder(path_ / ("learned-" + key));
    file_system_.replace(path_ / ("learned-" + key) / "tokenizer.json", json);
  });
}

std::optional<Path> RunFolder::moved_to(const Path& job_file, const Path& output) {
  std::error_code ignored;
  const Path folder = std::filesystem::absolute(job_file).parent_path();
  const bool in_run = std::filesystem::exists(folder / "checkpoints", ignored) ||
                      std::filesystem::exists(folder / "train.log", ignored);
  if (!in_run || !std::filesystem::is_regular_file(job_file, ignored) ||
      std::filesystem::equivalent(folder, output, ignored))
    return std::nullopt;
  const std::string head = head_of(job_file);
  const size_t mark = head.find(folder_mark);
  const bool edited =
      mark != std::string::npos && head.substr(mark + folder_mark.size(), 16) != to_hex(checksum(output.string()));
  return head.starts_with(job_mark.substr(0, job_mark.size() - 1)) && !edited
             ? std::optional(std::filesystem::canonical(folder))
             : std::nullopt;
}

void RunFolder::open_log() const {
  SideOutput("the log's file").attempt([&] { log::copy_to(log()); });
}

void RunFolder::write_report(const std::string& json) const {
  try {
    file_system_.replace(report(), json);
  } catch (const std::system_error& error) {
    if (error.code() != std::errc::no_space_on_device && error.code().value() != EDQUOT) throw;
    remove_reports();
    file_system_.replace(report(), json);
  }
}

Path RunFolder::job() const {
  const Path usual = path_ / "job.toml";
  const bool users_own = std::filesystem::exists(usual) && !head_of(usual).starts_with(job_mark);
  return users_own ? path_ / "job.resolved.toml" : usual;
}

}  // namespace flowtrain
