#include "nodes/corpus/files.h"

#include <fmt/core.h>
#include <glob.h>

#include <algorithm>
#include <cstdlib>
#include <memory>

#include "nodes/common/errors.h"
#include "nodes/common/wording.h"

namespace flowtrain {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view glob_characters = "*?[]{}\\";

fs::file_status status_of(const Path& path) {
  std::error_code ignored;
  return fs::status(path, ignored);
}

bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }

/// Removes the digits at the front of `text`, and gives them without leading zeros.
std::string_view take_number(std::string_view& text) {
  std::string_view digits(text.begin(), std::ranges::find_if_not(text, is_digit));
  text.remove_prefix(digits.size());
  while (digits.starts_with('0')) digits.remove_prefix(1);
  return digits;
}

std::vector<std::string> visible_names(const Path& folder) {
  std::vector<std::string> names;
  std::error_code failure;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, failure)) {
    std::string name = entry.path().filename().string();
    if (!name.starts_with('.') && name != "__MACOSX") names.push_back(std::move(name));
  }
  if (failure) throw UsageError(fmt::format("cannot list {}: {}.", folder.string(), failure.message()));
  std::ranges::sort(names, naturally_before);
  return names;
}

void add_files(const Path& path, std::vector<Path>& files) {
  std::error_code failure;
  const fs::file_status status = fs::status(path, failure);
  if (failure) throw UsageError(fmt::format("cannot read {}: {}.", path.string(), failure.message()));
  if (fs::is_directory(status)) {
    for (const std::string& name : visible_names(path)) add_files(path / name, files);
  } else if (fs::is_regular_file(status)) {
    files.push_back(path);
  } else {
    throw UsageError(
        fmt::format("{} is not a regular file. This version reads no pipe or device.\n  Save its content to a file.",
                    path.string()));
  }
}

std::vector<std::string> matches(const std::string& pattern) {
  if (fs::exists(status_of(pattern))) return {pattern};
  glob_t found{};
  const std::unique_ptr<glob_t, void (*)(glob_t*)> owner(&found, globfree);
  if (glob(pattern.c_str(), GLOB_NOSORT | GLOB_BRACE, nullptr, &found) != 0) return {};
  std::vector<std::string> paths(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  std::ranges::sort(paths, naturally_before);
  return paths;
}

/// Describes the deepest part of the pattern that exists.
std::string what_is_there(const Path& pattern) {
  Path place = pattern;
  Path missing;
  while (!fs::exists(status_of(place)) && place.has_relative_path()) {
    missing = place.filename();
    place = place.parent_path();
  }
  if (!fs::is_directory(status_of(place))) {
    return fmt::format("{} is a file. This version does not read inside archives: unpack it first.", place.string());
  }
  const std::vector<std::string> names = visible_names(place);
  if (names.empty()) return fmt::format("{} is empty, but for any hidden files.", place.string());
  std::string text = fmt::format("{} holds {}.", place.string(), listed(names, 12));
  if (!missing.empty()) text += fmt::format(" The nearest name is {}.", nearest(missing.string(), names));
  return text;
}

}  // namespace

Path anchor_path(const Path& base, const std::string& path) {
  const char* home = std::getenv("HOME");
  const Path whole = path.starts_with("~/") && home != nullptr ? Path(home) / path.substr(2) : base / path;
  // After a link, ".." is the parent of the link's target, which only the file system knows.
  Path result;
  for (const Path& part : whole) {
    std::error_code failure;
    if (part == "." || part.empty()) continue;
    result /= part;
    if (part != "..") continue;
    const Path real = fs::canonical(result, failure);
    result = failure ? result.lexically_normal() : real;
  }
  return result;
}

std::string anchor_pattern(const Path& base, const std::string& pattern) {
  const Path literal = anchor_path(base, pattern);
  if (pattern.find_first_of(glob_characters) == std::string::npos || fs::exists(status_of(literal))) return literal;
  std::string escaped;
  for (const char letter : base.string()) {
    if (glob_characters.find(letter) != std::string_view::npos) escaped += '\\';
    escaped += letter;
  }
  return anchor_path(escaped, pattern);
}

std::vector<Path> find_files(const std::string& pattern) {
  std::vector<Path> files;
  for (const std::string& match : matches(pattern)) add_files(match, files);
  if (files.empty()) throw UsageError(fmt::format("no file matches {}\n  {}", pattern, what_is_there(pattern)));
  return files;
}

bool naturally_before(std::string_view a, std::string_view b) {
  const bool by_bytes = a < b;  // Settles "01" against "1".
  while (!a.empty() && !b.empty()) {
    if (is_digit(a[0]) && is_digit(b[0])) {
      const std::string_view left = take_number(a);
      const std::string_view right = take_number(b);
      if (left != right) return std::pair(left.size(), left) < std::pair(right.size(), right);
    } else if (a[0] != b[0]) {
      return a.substr(0, 1) < b.substr(0, 1);
    } else {
      a.remove_prefix(1);
      b.remove_prefix(1);
    }
  }
  return a.empty() && b.empty() ? by_bytes : a.empty();
}

}  // namespace flowtrain
