#include "nodes/corpus/source/side.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "nodes/common/io/checksum.h"
#include "nodes/common/text/utf8.h"
#include "nodes/common/text/wording.h"
#include "nodes/corpus/source/concurrently.h"

namespace flowtrain {
namespace {

struct Ends {
  uint64_t size = 0;
  uint64_t hash = 0;
};

Ends ends_of(const Input& input) {
  constexpr uint64_t end_bytes = 64 << 10;
  const std::unique_ptr<StoredFile> file = input.open();
  const uint64_t size = file->size();
  const auto part_at = [&](uint64_t offset) {
    std::string part(std::min(size, end_bytes), '\0');
    part.resize(file->read_at(offset, part));
    return part;
  };
  const std::string start = part_at(0);
  return {size, checksum(start + (size > end_bytes ? part_at(size - end_bytes) : ""))};
}

}  // namespace

Input Input::standard_input() {
  Input input("/dev/fd/0");
  input.stream = true;
  return input;
}

std::string Input::file_name() const { return path == "/dev/fd/0" ? std::string(Side::standard_input) : path; }

std::unique_ptr<StoredFile> Input::open(const ReadOptions& options) const {
  std::unique_ptr<StoredFile> file = source->open(path);
  file->set_options(options);
  return file;
}

std::vector<std::string> Side::file_names() const {
  std::vector<std::string> names;
  names.reserve(files.size());
  for (const Input& input : files) names.push_back(input.name());
  return names;
}

std::string Side::place_of(uint64_t record) const {
  if (shards() == 1) return fmt::format("{}:{}", files[0].name(), record + 1);
  return fmt::format("line {} of its files taken together", grouped(record + 1));
}

std::string Side::stream() const {
  const auto found = std::ranges::find_if(files, &Input::stream);
  return found == files.end() ? "" : found->file_name();
}

bool Side::is_remote() const {
  return std::ranges::any_of(files, [](const Input& input) { return input.remote != nullptr; });
}

std::string Side::describe() const {
  if (std::string kept = cache->description(); !kept.empty()) return kept;
  std::vector<Ends> all_ends(files.size());
  const auto read_ends = [&](size_t index) {
    if (!files[index].stream) all_ends[index] = ends_of(files[index]);
  };
  if (is_remote()) {
    ask_concurrently(files.size(), read_ends);
  } else {
    for (size_t index = 0; index < files.size(); ++index) read_ends(index);
  }
  std::vector<std::string> names;
  uint64_t total = 0;
  uint64_t hash = 0;
  for (const Input& input : files) {
    const Ends ends = all_ends[names.size()];
    names.push_back(toml_string(input.name().substr(input.file_name().rfind('/') + 1)));
    hash = checksum(bytes_of(std::array{hash, ends.size, checksum(names.back()), ends.hash}));
    total += ends.size;
  }
  std::string description = fmt::format("{} ({} bytes, hash {})", listed(names, 3), total, to_hex(hash));
  if (is_remote()) cache->keep_description(description);
  return description;
}

std::string describe_file(const Path& path) { return Side{.files = {path}}.describe(); }

uint64_t Side::stamp() const {
  uint64_t hash = 0;
  for (const Input& input : files) {
    if (input.stream) continue;
    hash = checksum(bytes_of(std::array{hash, input.source->stat(input.path).version}));
  }
  return hash;
}

uint64_t Side::stored_bytes() const {
  uint64_t total = 0;
  for (const Input& input : files) total += input.stream ? 0 : input.source->stat(input.path).size;
  return total;
}

size_t Side::shards() const {
  size_t total = 0;
  for (const Input& input : files) {
    if (input.shards == 0) return 0;
    total += input.shards;
  }
  return total;
}

}  // namespace flowtrain
