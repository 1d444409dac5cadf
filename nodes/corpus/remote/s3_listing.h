#pragma once

// S3 lists a bucket in pages of XML, which this parses.

#include <string>
#include <string_view>
#include <vector>

#include "nodes/corpus/remote/object.h"

namespace flowtrain::remote {

/// One answer to ListObjectsV2.
struct ListingPage {
  /// Throws std::invalid_argument with the cause if the text is no such answer. Entities cannot be declared in it.
  static ListingPage parse(std::string_view xml);

  std::vector<Object> objects;       ///< Each has its key as its name.
  std::vector<std::string> folders;  ///< The prefixes that several keys may share, each with its last slash.
  std::string next;                  ///< The token for the next page. It is empty on the last.
};

}  // namespace flowtrain::remote
