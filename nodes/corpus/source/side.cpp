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

Ends ends_of(const Path& path) {
  constexpr uint64_t end_bytes = 64 << 10;
  File file(path, File::Mode::read);
  const uint64_t size = file.size();
  std::string ends = file.read(std::min(size, end_bytes));
  if (size > end_bytes) {
    file.seek(size - end_bytes);
    ends += file.read(end_bytes);
  }
  return {size, checksum(ends)};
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
    const Ends ends = input.stream ? Ends{} : ends_of(input.path);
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
    const auto time = static_cast<uint64_t>(std::filesystem::last_write_time(input.path).time_since_epoch().count());
    hash = checksum(bytes_of(std::array{hash, time}));
  }
  return hash;
}

uint64_t Side::stored_bytes() const {
  uint64_t total = 0;
  for (const Input& input : files) total += input.stream ? 0 : std::filesystem::file_size(input.path);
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
