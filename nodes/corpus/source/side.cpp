#include "nodes/corpus/source/side.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "nodes/common/io/checksum.h"
#include "nodes/common/text/utf8.h"
#include "nodes/common/text/wording.h"

namespace flowtrain {
namespace {

struct Ends {
  uint64_t size = 0;
  uint64_t hash = 0;
};

Ends ends_of(const Input& input) {
  constexpr uint64_t end_bytes = 64 << 10;
  const std::unique_ptr<StoredFile> file = input.source->open(input.path);
  const uint64_t size = file->size();
  const auto part_at = [&](uint64_t offset) {
    std::string part(std::min(size, end_bytes), '\0');
    part.resize(file->read_at(offset, part));
    return part;
  };
  return {size, checksum(part_at(0) + (size > end_bytes ? part_at(size - end_bytes) : ""))};
}

}  // namespace

Input Input::standard_input() {
  Input input("/dev/fd/0");
  input.stream = true;
  return input;
}

std::string Input::file_name() const { return path == "/dev/fd/0" ? std::string(Side::standard_input) : path; }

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

std::string Side::describe() const {
  std::vector<std::string> names;
  uint64_t total = 0;
  uint64_t hash = 0;
  for (const Input& input : files) {
    const Ends ends = input.stream ? Ends{} : ends_of(input);
    names.push_back(toml_string(input.name().substr(input.file_name().rfind('/') + 1)));
    hash = checksum(bytes_of(std::array{hash, ends.size, checksum(names.back()), ends.hash}));
    total += ends.size;
  }
  return fmt::format("{} ({} bytes, hash {})", listed(names, 3), total, to_hex(hash));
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
