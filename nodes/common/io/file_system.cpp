#include "nodes/common/io/file_system.h"

#include <system_error>

namespace flowtrain {
namespace {

void check(const std::error_code& failure, const std::string& action, const Path& path) {
  if (failure) throw std::system_error(failure, "cannot " + action + " " + path.string());
}

}  // namespace

void FileSystem::make_folder(const Path& path) {
  std::error_code failure;
  std::filesystem::create_directories(path, failure);
  check(failure, "make the folder", path);
}

void FileSystem::write(const Path& path, const Content& content) {
  File file(path, File::Mode::replace);
  content([&](std::string_view piece) { file.write(piece); });
}

void FileSystem::sync(const Path& path) { File(path, File::Mode::read).sync(); }

void FileSystem::rename(const Path& from, const Path& to) {
  std::error_code failure;
  std::filesystem::rename(from, to, failure);
  check(failure, "rename " + from.string() + " to", to);
}

void FileSystem::make_link(const Path& path, const Path& target) {
  std::error_code failure;
  std::filesystem::create_symlink(target, path, failure);
  check(failure, "make the link", path);
}

void FileSystem::remove(const Path& path) {
  std::error_code failure;
  std::filesystem::remove_all(path, failure);
  check(failure, "remove", path);
}

void FileSystem::replace(const Path& path, std::string_view bytes) {
  try {
    write(aside(path), [&](const Emit& emit) { emit(bytes); });
    sync(aside(path));
    rename(aside(path), path);
  } catch (const std::exception&) {
    std::error_code ignored;  // The first failure is the one to pass on.
    std::filesystem::remove(aside(path), ignored);
    throw;
  }
  sync(std::filesystem::absolute(path).parent_path());
}

void FileSystem::replace_link(const Path& path, const Path& target) {
  remove(aside(path));
  // A copy of a run may have a folder or a file in a link's place.
  if (std::filesystem::exists(path) && !std::filesystem::is_symlink(path)) remove(path);
  try {
    make_link(aside(path), target);
  } catch (const std::exception&) {
    remove(path);
    throw;
  }
  rename(aside(path), path);
}

Path aside(const Path& path) { return path.parent_path() / ("." + path.filename().string() + ".partial"); }

}  // namespace flowtrain
