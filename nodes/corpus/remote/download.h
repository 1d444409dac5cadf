#pragma once

// These are the things that are fetched: a range of a file's bytes, what there is to know of a file, and a short text.

#include <memory>
#include <span>

#include "nodes/corpus/remote/fetch.h"
#include "nodes/corpus/remote/object.h"
#include "nodes/corpus/source/chunk.h"

namespace flowtrain::remote {

/// Fetches an object's bytes from `start` up to `end` in the background. After a broken connection it goes on at its
/// offset. The server and the object must outlive it. Several threads may read at once.
class Download final : Receiver {
 public:
  /// The bytes arrive in `memory`. If that is smaller than the range, it must be at least four times
  /// Transfer::most_bytes, and the download waits for `release`.
  Download(Server& server, const Object& object, uint64_t start, uint64_t end, Bytes memory);

  uint64_t start() const { return start_; }
  uint64_t end() const { return end_; }
  bool failed() { return fetch_.failed(); }

  /// Waits for these bytes of the range, and copies them. Throws as Fetch::await does.
  void read(uint64_t offset, std::span<char> bytes, const std::stop_token& stop);
  /// Says that no byte before `offset` will be read any more.
  void release(uint64_t offset);

 private:
  std::string range() const override;
  Flow begin(const Response& response) override;
  Flow take(std::string_view bytes) override;
  bool complete(bool unbroken) override;
  uint64_t progress() const override { return filled_; }

  const Object& object_;
  const uint64_t start_;
  const uint64_t end_;
  const size_t capacity_;
  const std::shared_ptr<char[]> ring_;  ///< A byte lies at its distance from `start_`, modulo the capacity.
  uint64_t filled_ = start_;
  uint64_t released_ = start_;
  uint64_t arriving_ = 0;  ///< The offset of the current response's next byte.
  Fetch fetch_;
};

/// Finds out a file's size, version and first bytes, and whether its server has ranges. It asks with GET, since some
/// servers lack HEAD, and a signed address allows one method. A file of unstated length is downloaded to measure it.
Object probe(Server& server, const std::string& name);

/// Fetches an XML document of up to 64 MiB. It counts as cut short if it opens the element `root` and does not close
/// it.
std::string fetch_document(Server& server, Fetch::Target target, const std::string& root);

}  // namespace flowtrain::remote
