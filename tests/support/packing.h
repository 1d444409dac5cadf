#pragma once

// Puts text into the formats that flowtrain reads, with the libraries' own encoders.

#include <string>
#include <utility>
#include <vector>

namespace flowtrain::test {

/// Names and contents, in the order in which to store them.
using Members = std::vector<std::pair<std::string, std::string>>;

/// The compressions, by their suffixes.
inline const std::vector<std::string> compression_suffixes{"gz", "zst", "xz", "bz2", "lz4"};
/// What `packed` takes: each of them gives back the text's bytes.
inline const std::vector<std::string> packings{"txt",    "gz",      "zst",    "xz",     "bz2",
                                               "lz4",    "zip",     "tar",    "tar.gz", "tar.zst",
                                               "tar.xz", "tar.bz2", "gz.zip", "xz.tar", "zip.tar.lz4"};

/// `format` is suffixes from the innermost to the outermost, such as "tar.gz". Each compression is one member with a
/// checksum, and each archive has one member, named "text".
std::string packed(const std::string& format, std::string text);

std::string tar(const Members& members);
/// `options` are libarchive's, such as "zip64" or "compression=store".
std::string zip(const Members& members, const std::string& options = "");

/// A frame that does not give its content's size, and so needs a window of 2^`window_log` bytes.
std::string zstd_with_window(const std::string& text, int window_log);

/// With a byte-order mark.
std::string utf16(const std::u16string& text, bool big_endian);

}  // namespace flowtrain::test
