#pragma once

// An Object is a file on a server, as it was when the job found it. Every later answer is compared with that.

#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>

#include "nodes/corpus/remote/network.h"

namespace flowtrain::remote {

struct Object {
  /// How much of its start is kept, which is enough to tell a compression and its window.
  static constexpr size_t head_bytes = 1024;

  /// A number that differs for another version of the file.
  uint64_t version() const;
  /// Throws if the response is of another version.
  void check_unchanged(const Response& response) const;
  /// The error for a file that has changed. `how` completes a sentence.
  std::runtime_error changed(const std::string& how) const;

  std::string name;  ///< Its address, without credentials.
  uint64_t size = 0;
  std::string tag;       ///< Its ETag, as `bare_tag` gives it, if the server has one.
  std::string modified;  ///< Its Last-Modified, if the server has one.
  bool has_ranges = true;
  std::string head;  ///< Its first bytes, if they have been fetched.
  /// Where redirects led the last time, if there were any. Only the network's thread uses this.
  mutable std::string location;
};

/// Where the body of a successful response lies in its file.
struct Extent {
  /// Throws, with the file's name, if the headers cannot be understood.
  static Extent of(const Response& response, const std::string& name);

  uint64_t start = 0;
  std::optional<uint64_t> file_size;
};

/// An ETag without its quotes, and without the mark of a weak one.
std::string bare_tag(std::string_view tag);

/// The value of a text that is nothing but decimal digits.
std::optional<uint64_t> whole_number(std::string_view text);

}  // namespace flowtrain::remote
