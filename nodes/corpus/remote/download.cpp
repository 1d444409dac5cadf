#include "nodes/corpus/remote/download.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "nodes/common/log.h"
#include "nodes/common/text/wording.h"

namespace flowtrain::remote {
namespace {

/// One more download of a file of this size takes long enough for the log to say why.
constexpr uint64_t large_file_bytes = 64 << 20;

Fetch::Target target_of(Server& server, const Object& object) {
  return {object.name, [&server, &object] { return server.url_of(object.name); }, &object.location};
}

class Probe final : public Receiver {
 public:
  explicit Probe(Object& object) : object_(object) {}

  std::string range() const override { return asks_range_ ? fmt::format("0-{}", Object::head_bytes - 1) : ""; }

  Flow begin(const Response& response) override {
    const Extent extent = Extent::of(response, object_.name);
    size_ = extent.file_size;
    object_.tag = bare_tag(response.header("etag"));
    object_.modified = response.header("last-modified");
    object_.has_ranges = response.status != 200;
    object_.head.clear();
    count_ = 0;
    // A part that does not give the file's size is of no use. Some servers refuse a range that passes a short file's
    // end.
    useless_ = (response.status == 206 && (!size_ || extent.start != 0)) || (response.status == 416 && size_ != 0);
    if (useless_) asks_range_ = false;
    return useless_ ? Flow::enough : Flow::more;
  }

  Flow take(std::string_view bytes) override {
    object_.head += bytes.substr(0, Object::head_bytes - object_.head.size());
    count_ += bytes.size();
    if (most_ <= large_file_bytes && count_ > large_file_bytes)
      log::info(object_.name + " is being downloaded to measure it, since its server gives no length");
    most_ = std::max(most_, count_);
    return size_ && count_ > Object::head_bytes ? Flow::enough : Flow::more;
  }

  bool complete(bool unbroken) override {
    object_.size = size_.value_or(count_);
    return !useless_ && (unbroken || (size_ && count_ >= std::min<uint64_t>(*size_, Object::head_bytes)));
  }

  uint64_t progress() const override { return most_; }

 private:
  Object& object_;
  bool asks_range_ = true;
  bool useless_ = false;
  std::optional<uint64_t> size_;  ///< The size that the server states.
  uint64_t count_ = 0;            ///< The bytes of the current response.
  uint64_t most_ = 0;
};

class Document final : public Receiver {
 public:
  Document(std::string name, std::string root) : name_(std::move(name)), root_(std::move(root)) {}

  std::string range() const override { return ""; }

  Flow begin(const Response& /*response*/) override {
    text.clear();
    return Flow::more;
  }

  Flow take(std::string_view bytes) override {
    text += bytes;
    if (text.size() <= 64 << 20) return Flow::more;
    throw std::runtime_error(fmt::format(
        "the server's answer about {} has more than 64 MiB, which is the limit.\n  Check the endpoint.", name_));
  }

  bool complete(bool unbroken) override {
    return unbroken && !text.empty() &&
           (text.find("<" + root_) == std::string::npos || text.rfind("</" + root_) != std::string::npos);
  }

  /// A document always begins anew, so a part of it is no progress.
  uint64_t progress() const override { return 0; }

  std::string text;

 private:
  std::string name_;
  std::string root_;
};

}  // namespace

Download::Download(Server& server, const Object& object, uint64_t start, uint64_t end, Bytes memory)
    : object_(object),
      start_(start),
      end_(end),
      capacity_(std::min<uint64_t>(memory.size, end - start)),
      ring_(std::move(memory.data)),
      fetch_(server, target_of(server, object), *this) {}

void Download::read(uint64_t offset, std::span<char> bytes, const std::stop_token& stop) try {
  // The last bytes wait for the end of the response, which shows a file that has grown, and frees the connection.
  fetch_.await(offset + bytes.size() == end_ ? UINT64_MAX : offset + bytes.size(), stop);
  const size_t place = (offset - start_) % capacity_;
  const size_t first = std::min(bytes.size(), capacity_ - place);
  std::memcpy(bytes.data(), ring_.get() + place, first);
  std::memcpy(bytes.data() + first, ring_.get(), bytes.size() - first);
} catch (const Refusal& refusal) {
  if (refusal.status == 404 || refusal.status == 410) throw object_.changed("it is gone");
  throw;
}

void Download::release(uint64_t offset) {
  fetch_.make_room([&] { released_ = std::max(released_, offset); });
}

std::string Download::range() const {
  return object_.has_ranges ? fmt::format("{}-{}", std::min(filled_, end_ - 1), end_ - 1) : "";
}

Flow Download::begin(const Response& response) {
  object_.check_unchanged(response);
  arriving_ = Extent::of(response, object_.name).start;
  if (arriving_ <= filled_) return Flow::more;
  throw std::runtime_error(fmt::format(
      "cannot read {}: the server was asked for byte {}, and begins at {}.\n  Download it, and name the copy.",
      object_.name, grouped(filled_), grouped(arriving_)));
}

Flow Download::take(std::string_view bytes) {
  const uint64_t reach = arriving_ + bytes.size();
  if (reach > object_.size)
    throw object_.changed(fmt::format("it had {}, and has more now", counted(object_.size, "byte")));
  const uint64_t last = std::min(reach, end_);
  if (last > released_ + capacity_) return Flow::pause;
  // A server that ignores the range begins at the file's start, so what has arrived before is passed over.
  while (filled_ < last) {
    const size_t place = (filled_ - start_) % capacity_;
    filled_ +=
        bytes.copy(ring_.get() + place, std::min<uint64_t>(last - filled_, capacity_ - place), filled_ - arriving_);
  }
  arriving_ = reach;
  return reach > end_ ? Flow::enough : Flow::more;
}

bool Download::complete(bool /*unbroken*/) { return filled_ == end_; }

Object probe(Server& server, const std::string& name) {
  Object object{.name = name};
  Probe receiver(object);
  Fetch(server, target_of(server, object), receiver).await();
  if (!object.has_ranges && object.size > large_file_bytes)
    log::info(name + " may be downloaded more than once, since its server has no ranges");
  return object;
}

std::string fetch_document(Server& server, Fetch::Target target, const std::string& root) {
  Document document(target.name, root);
  Fetch(server, std::move(target), document).await();
  return std::move(document.text);
}

}  // namespace flowtrain::remote
