#include "nodes/corpus/source/find.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <system_error>

#include "nodes/common/errors.h"
#include "nodes/common/io/address.h"
#include "nodes/common/io/limits.h"
#include "nodes/common/text/wording.h"
#include "nodes/corpus/remote/s3.h"
#include "nodes/corpus/remote/web.h"
#include "nodes/corpus/source/names.h"

namespace flowtrain {
namespace {

namespace fs = std::filesystem;

using Names = std::vector<std::string>;

constexpr std::string_view glob_characters = "*?[]{}\\";

Names visible_names(const Source& source, const Path& folder, Names& hidden) {
  Names names;
  for (std::string& name : source.list(folder)) {
    if (is_hidden(name)) {
      hidden.push_back(folder / name);
    } else {
      names.push_back(std::move(name));
    }
  }
  std::ranges::sort(names, naturally_before);
  return names;
}

void add_inputs(const Source& source, const std::string& path, bool in_folder, Found& found) {
  const Source::Status status = source.stat(path);
  if (status.kind == Source::Status::Kind::folder) {
    for (const std::string& name : visible_names(source, path, found.hidden))
      add_inputs(source, Path(path) / name, true, found);
    return;
  }
  Input& input = found.inputs.emplace_back(path);
  input.source = &source;
  input.size = status.size;
  input.stream = status.kind == Source::Status::Kind::stream;
  // A stream, such as a named pipe, that was left in a folder would hold the job up for ever.
  if (input.stream && in_folder) {
    throw UsageError(
        fmt::format("{} is not a regular file.\n  To read a FIFO, name it or match it with a glob.", path));
  }
}

Names matches(const Source& source, const std::string& pattern, Names& hidden) {
  if (source.find(pattern)) return {pattern};
  const bool wants_hidden = is_hidden(Path(pattern).filename().native());
  const bool wants_companions = pattern.find("__MACOSX") != std::string::npos;
  Names paths;
  for (std::string& path : source.glob(pattern, !wants_hidden)) {
    const std::string_view name = std::string_view(path).substr(path.rfind('/') + 1);
    if (name == "." || name == "..") continue;
    const bool companion = !wants_companions && (path + '/').find("/__MACOSX/") != std::string::npos;
    (companion || (!wants_hidden && name.starts_with('.')) ? hidden : paths).push_back(std::move(path));
  }
  std::ranges::sort(paths, naturally_before);
  return paths;
}

/// The files that the longest front part of the pattern matches, each with the rest as the pattern for its members.
std::vector<Input> archives_on_the_way(const Source& source, const std::string& pattern) {
  std::vector<Input> archives;
  Names hidden;
  for (size_t slash = pattern.size(); archives.empty() && (slash = pattern.rfind('/', slash - 1)) + 1 > 1;) {
    const std::string front = pattern.substr(0, slash);
    if (front == "/dev/stdin") return {{Input::standard_input(), pattern.substr(slash + 1)}};
    for (const std::string& path : matches(source, front, hidden)) {
      if (source.is_folder(path)) continue;
      Found found;
      add_inputs(source, path, false, found);
      archives.emplace_back(std::move(found.inputs[0]), pattern.substr(slash + 1));
    }
  }
  return archives;
}

/// Describes the deepest part of the pattern that exists.
std::string what_is_there(const Source& source, const Path& pattern) try {
  Path place = pattern;
  Path missing;
  while (!source.find(place) && place.has_relative_path()) {
    missing = place.filename();
    place = place.parent_path();
  }
  if (!source.is_folder(place)) return fmt::format("{} is a file.", place.string());
  Names hidden;
  const Names names = visible_names(source, place, hidden);
  if (names.empty()) return fmt::format("{} is empty, but for any hidden files.", place.string());
  std::string text = fmt::format("{} holds {}.", place.string(), listed(names, 12));
  if (const std::string name = nearest(missing.string(), names); !name.empty())
    text += fmt::format(" The nearest name is {}.", name);
  return text;
} catch (const UsageError& refusal) {
  return fmt::format("What is there cannot be shown: {}", refusal.what());
}

/// Throws if the pattern has too many braces or choices, since each pair of braces multiplies the patterns to try.
void check_braces(const std::string& pattern) {
  std::vector<double> open;  // The choices within each pair that is open.
  double choices = 1;
  for (const char letter : pattern) {
    if (letter == '{') open.push_back(1);
    if (letter == ',' && !open.empty()) ++open.back();
    if (letter == '}' && !open.empty()) {
      choices *= open.back();
      open.pop_back();
    }
  }
  if (choices <= limits::brace_choices && std::ranges::count(pattern, '{') <= limits::depth) return;
  throw UsageError(fmt::format(
      "the pattern has more than {} pairs of braces, or they stand for more than {} names.\n  Use * in their place.",
      limits::depth, grouped(limits::brace_choices)));
}

[[noreturn]] void throw_no_match(const Source& source, const std::string& pattern) {
  throw UsageError(fmt::format("no file matches {}\n  {}", pattern, what_is_there(source, pattern)));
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
  if (is_address(pattern)) return pattern;
  const Path literal = anchor_path(base, pattern);
  if (pattern.find_first_of(glob_characters) == std::string::npos || local_files().find(literal)) return literal;
  std::string escaped;
  for (const char letter : base.string()) {
    if (glob_characters.find(letter) != std::string_view::npos) escaped += '\\';
    escaped += letter;
  }
  return anchor_path(escaped, pattern);
}

Found find_inputs(const std::string& pattern, const Source& source) try {
  if (pattern == "-" || pattern == "/dev/stdin" || pattern == "/dev/fd/0" || pattern == "/proc/self/fd/0") {
    return {.inputs = {Input::standard_input()}};
  }
  check_braces(pattern);
  Found found;
  const Names paths = matches(source, pattern, found.hidden);
  for (const std::string& path : paths) add_inputs(source, path, false, found);
  if (paths.empty()) found.inputs = archives_on_the_way(source, pattern);
  if (found.inputs.empty()) throw_no_match(source, pattern);
  std::ranges::sort(found.hidden, naturally_before);
  return found;
} catch (const std::system_error& error) {
  throw UsageError(std::string(error.what()) + ".");
}

Found find_inputs(const std::string& pattern) {
  if (!is_address(pattern)) return find_inputs(pattern, local_files());
  const Address address = Address::parse(pattern);
  if (address.query == hidden_query) {
    throw UsageError(fmt::format(
        "{} had a query, which a written job leaves out as it may be a credential.\n  Use the job that the run began "
        "with, or give the whole address with --set.",
        address.name()));
  }
  return address.scheme == "s3" ? remote::find_in_s3(address) : remote::find_on_web(address);
}

std::vector<Path> find_files(const std::string& pattern) {
  std::vector<Path> files;
  for (const Input& input : find_inputs(pattern, local_files()).inputs) {
    if (!input.members.empty()) throw_no_match(local_files(), pattern);
    if (input.stream) throw UsageError(input.name() + " is not a regular file.\n  Save its content to a file.");
    files.emplace_back(input.path);
  }
  return files;
}

}  // namespace flowtrain
