#pragma once

// This header gives the program's version, and the error for a file in a later format than this version knows.

#include <stdexcept>
#include <string>

namespace flowtrain {

/// Returns a version number such as "0.2.0".
std::string program_version();

/// A stored file that is whole, as far as this version can tell, but is in a later format. Its text completes a
/// sentence that begins with the file's name.
class LaterFormat : public std::runtime_error {
 public:
  /// `writer` is the version that wrote the file, or empty if it does not say.
  LaterFormat(const std::string& format, int newest_known, const std::string& writer = "");
};

}  // namespace flowtrain
