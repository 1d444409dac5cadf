// The file is a series of TFRecords, each of which holds an Event of TensorFlow's event.proto.

#include "nodes/store/event_file.h"

#include <fmt/core.h>
#include <isa-l/crc.h>

#include <array>
#include <bit>
#include <charconv>

#include "nodes/common/io/checksum.h"

namespace flowtrain {
namespace {

constexpr std::string_view prefix = "events.out.tfevents.";
constexpr std::string_view suffix = ".flowtrain";

// The numbers of the fields.
constexpr int event_wall_time = 1;
constexpr int event_step = 2;
constexpr int event_file_version = 3;
constexpr int event_summary = 5;
constexpr int event_session_log = 7;
constexpr int session_status = 1;
constexpr int summary_value = 1;
constexpr int value_tag = 1;
constexpr int value_simple = 2;

template <class Number>
std::string raw(Number number) {
  return std::string(bytes_of(std::array{number}));
}

std::string varint(uint64_t number) {
  std::string bytes;
  for (; number >= 0x80; number >>= 7) bytes += static_cast<char>(number | 0x80);
  return bytes + static_cast<char>(number);
}

std::string field(int number, uint64_t value) { return varint(number << 3) + varint(value); }
std::string field(int number, double value) { return varint(number << 3 | 1) + raw(value); }
std::string field(int number, float value) { return varint(number << 3 | 5) + raw(value); }
std::string field(int number, const std::string& value) {
  return varint(number << 3 | 2) + varint(value.size()) + value;
}

/// The bytes, and then their masked CRC-32C.
std::string checked(std::string bytes) {
  const uint32_t crc =
      ~crc32_iscsi(reinterpret_cast<unsigned char*>(bytes.data()), static_cast<int>(bytes.size()), ~0U);
  return bytes + raw<uint32_t>(std::rotr(crc, 15) + 0xa282ead8);
}

double now() { return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count(); }

}  // namespace

EventFile::EventFile(const Path& folder, uint64_t& bytes) : bytes_(bytes) {
  std::filesystem::create_directories(folder);
  Path earlier;
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    const std::string name = entry.path().filename();
    if (name.starts_with(prefix) && name.ends_with(suffix)) earlier = std::max(earlier, entry.path());
  }
  const uint64_t size = earlier.empty() ? 0 : std::filesystem::file_size(earlier);
  if (size < bytes_) bytes_ = 0;

  // A TensorBoard that is watching cannot go back in a file, but it reads a later one from its start.
  path_ = earlier;
  if (earlier.empty() || size != bytes_) {
    const std::string name = earlier.filename();
    int64_t time = 0;
    if (!name.empty()) std::from_chars(name.data() + prefix.size(), name.data() + name.size(), time);
    path_ = folder / fmt::format("{}{:010}{}", prefix, std::max(time + 1, static_cast<int64_t>(now())), suffix);
    if (!earlier.empty()) std::filesystem::rename(earlier, path_);
  }
  file_.emplace(path_, File::Mode::append).truncate(bytes_);
  if (bytes_ > 0) return;
  write_event(0, field(event_file_version, std::string("brain.Event:2")));
  // At the start of a session, a reader forgets what it has of that step and of later ones.
  write_event(0, field(event_session_log, field(session_status, uint64_t{1})));
}

void EventFile::add(int64_t step, const Scalars& scalars) {
  std::string summary;
  for (const auto& [tag, value] : scalars) {
    summary +=
        field(summary_value, field(value_tag, tag) + field(value_simple, static_cast<float>(std::min(value, 3e38))));
  }
  write_event(step, field(event_summary, summary));
}

void EventFile::write_event(int64_t step, const std::string& content) {
  const std::string event = field(event_wall_time, now()) + field(event_step, static_cast<uint64_t>(step)) + content;
  const std::string record = checked(raw<uint64_t>(event.size())) + checked(event);
  file_->append_whole(record, bytes_);
}

}  // namespace flowtrain
