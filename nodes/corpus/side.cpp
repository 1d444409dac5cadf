#include "nodes/corpus/side.h"

#include <fmt/core.h>

#include <array>

#include "nodes/common/checksum.h"
#include "nodes/common/wording.h"
#include "nodes/corpus/utf8.h"

namespace flowtrain {

std::string Side::place_of(uint64_t record) const {
  if (files.size() == 1) return fmt::format("{}:{}", files[0].string(), record + 1);
  return fmt::format("line {} of its files taken together", grouped(record + 1));
}

std::string Side::stream() const { return {}; }

std::string Side::describe() const {
  constexpr uint64_t end_bytes = 64 << 10;
  std::vector<std::string> names;
  uint64_t total = 0;
  uint64_t hash = 0;
  for (const Path& path : files) {
    File file(path, File::Mode::read);
    const uint64_t size = file.size();
    std::string ends = file.read(std::min(size, end_bytes));
    if (size > end_bytes) {
      file.seek(size - end_bytes);
      ends += file.read(end_bytes);
    }
    names.push_back(toml_string(path.filename().string()));
    hash = checksum(bytes_of(std::array{hash, size, checksum(names.back()), checksum(ends)}));
    total += size;
  }
  return fmt::format("{} ({} bytes, hash {})", listed(names, 3), total, to_hex(hash));
}

std::string describe_file(const Path& path) { return Side{.files = {path}}.describe(); }

uint64_t Side::stamp() const {
  uint64_t hash = 0;
  for (const Path& path : files) {
    const auto time = static_cast<uint64_t>(std::filesystem::last_write_time(path).time_since_epoch().count());
    hash = checksum(bytes_of(std::array{hash, time}));
  }
  return hash;
}

uint64_t Side::stored_bytes() const {
  uint64_t total = 0;
  for (const Path& path : files) total += std::filesystem::file_size(path);
  return total;
}

}  // namespace flowtrain
