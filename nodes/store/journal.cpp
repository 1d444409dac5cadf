#include "nodes/store/journal.h"

#include <array>

#include "nodes/common/io/checksum.h"

namespace flowtrain {

Journal::Journal(const Path& path) : writer_(path, File::Mode::append), reader_(path, File::Mode::read) {
  for (Header header; read(length_, header); length_ += sizeof(header) + header.size) offsets_[header.key] = length_;
  writer_.truncate(length_);
}

std::optional<std::string> Journal::read(uint64_t offset, Header& header) const {
  if (reader_.read_at(offset, {reinterpret_cast<char*>(&header), sizeof(header)}) < sizeof(header) ||
      header.size > reader_.size() - offset - sizeof(header))
    return std::nullopt;
  std::string text(header.size, '\0');
  reader_.read_at(offset + sizeof(header), text);
  return checksum(text) + header.key == header.checksum ? std::optional(std::move(text)) : std::nullopt;
}

std::optional<std::string> Journal::find(uint64_t key) {
  const std::lock_guard lock(mutex_);
  const auto found = offsets_.find(key);
  Header header;
  return found == offsets_.end() ? std::nullopt : read(found->second, header);
}

void Journal::add(uint64_t key, std::string_view text) {
  const std::array header{Header{key, text.size(), checksum(text) + key}};
  const std::lock_guard lock(mutex_);
  const uint64_t offset = length_;
  writer_.append_whole(std::string(bytes_of(header)).append(text), length_);
  writer_.sync();
  offsets_[key] = offset;
}

}  // namespace flowtrain
