#include "nodes/corpus/remote/object.h"

#include <fmt/core.h>

#include <charconv>
#include <random>

#include "nodes/common/io/checksum.h"
#include "nodes/common/text/wording.h"

namespace flowtrain::remote {

uint64_t Object::version() const {
  // Where the server names no version, nothing that an earlier process made of the file can be trusted.
  static const uint64_t this_process = uint64_t{std::random_device()()} << 32 | std::random_device()();
  return tag.empty() && modified.empty() ? this_process : checksum(tag.empty() ? modified : tag);
}

void Object::check_unchanged(const Response& response) const {
  const std::optional<uint64_t> size_now = Extent::of(response, name).file_size;
  if (size_now && *size_now != size)
    throw changed(fmt::format("it had {}, and has {} now", counted(size, "byte"), grouped(*size_now)));
  if (response.status == 416) throw changed("it has become shorter");
  const std::string tag_now = bare_tag(response.header("etag"));
  const std::string modified_now = response.header("last-modified");
  if (!tag.empty() && !tag_now.empty()) {
    if (tag_now != tag) throw changed("it has another ETag now");
  } else if (!modified.empty() && !modified_now.empty() && modified_now != modified) {
    throw changed("it has another Last-Modified now");
  }
}

std::runtime_error Object::changed(const std::string& how) const {
  return std::runtime_error(fmt::format(
      "{} changed while the job was reading it: {}.\n  Let whatever writes it finish, then run again.", name, how));
}

Extent Extent::of(const Response& response, const std::string& name) {
  if (response.status == 200) {
    if (!response.header("transfer-encoding").empty()) return {};
    return {.file_size = whole_number(response.header("content-length"))};
  }
  // The header reads "bytes FIRST-LAST/SIZE", with a star for what the server does not say.
  const std::string range = response.header("content-range");
  const std::optional<uint64_t> file_size = whole_number(range.substr(range.rfind('/') + 1));
  if (response.status == 416) return {.file_size = file_size};
  const size_t first = range.find_first_of(" =") + 1;
  if (const std::optional<uint64_t> start = whole_number(range.substr(first, range.find('-') - first)))
    return {*start, file_size};
  throw std::runtime_error(fmt::format(
      "cannot read {}: the server sends a part of it, and does not say which.\n  Download it, and name the copy.",
      name));
}

std::string bare_tag(std::string_view tag) {
  std::string bare(tag.substr(tag.starts_with("W/") ? 2 : 0));
  std::erase(bare, '"');
  return bare;
}

std::optional<uint64_t> whole_number(std::string_view text) {
  uint64_t number = 0;
  const char* end = text.data() + text.size();
  const std::from_chars_result read = std::from_chars(text.data(), end, number);
  // No file has 2^62 bytes, and sums of offsets must not overflow.
  return read.ec == std::errc() && read.ptr == end && number >> 62 == 0 ? std::optional(number) : std::nullopt;
}

}  // namespace flowtrain::remote
