#include "nodes/formats/export.h"

#include <fmt/core.h>

#include "nodes/common/errors.h"
#include "nodes/common/io/checksum.h"

namespace flowtrain {
namespace {

namespace fs = std::filesystem;

/// A folder that exists may be a mount point, or someone's working folder, so it is filled and not replaced.
Path draft_within(const Path& folder) { return aside(folder / "export"); }

void write_files(const Export& files, const Path& draft, FileSystem& file_system) {
  for (const fs::directory_entry& left : fs::directory_iterator(draft)) file_system.remove(left);
  for (const ExportedFile& file : files) {
    file_system.write(draft / file.name, [&](const Emit& emit) {
      emit(file.content);
      if (file.more) file.more(emit);
    });
    file_system.sync(draft / file.name);
  }
  file_system.sync(draft);
}

}  // namespace

void check_free(const Path& folder) {
  if (!fs::exists(fs::symlink_status(folder))) return;
  if (!fs::is_directory(folder)) throw UsageError(folder.string() + " is not a folder.\n  Name a new or empty one.");
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    if (entry.path().filename() == draft_within(folder).filename()) continue;
    throw UsageError(
        fmt::format("{} is not empty: it holds {}.\n  Name a new or empty folder; an export replaces nothing.",
                    folder.string(), entry.path().filename().string()));
  }
}

void write_export(const Export& files, const Path& folder, FileSystem& file_system) {
  check_free(folder);
  Path target = fs::weakly_canonical(fs::absolute(folder));
  if (!target.has_filename()) target = target.parent_path();
  const bool exists = fs::exists(target);
  const Path draft = exists ? draft_within(target) : aside(target);
  file_system.make_folder(draft);
  File lock(draft, File::Mode::read);
  if (!lock.try_lock()) {
    throw std::runtime_error(folder.string() + " is being written by another export.\n  Wait for that one.");
  }

  std::vector<Path> made{draft};
  const auto place = [&](const Path& from, const Path& to) {
    file_system.rename(from, to);
    made.push_back(to);
    file_system.sync(to.parent_path());
  };
  try {
    write_files(files, draft, file_system);
    check_free(folder);
    if (!exists) return place(draft, target);
    for (const ExportedFile& file : files) place(draft / file.name, target / file.name);
    file_system.remove(draft);
  } catch (...) {
    std::error_code ignored;  // The first failure is the one to pass on.
    for (const Path& path : made) fs::remove_all(path, ignored);
    throw;
  }
}

}  // namespace flowtrain
