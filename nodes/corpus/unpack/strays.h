#pragma once

// This header recognizes files that are no corpus, by their names and first bytes.

#include <optional>
#include <string_view>

namespace flowtrain {

/// A text file that is no corpus, such as what a failed or partial download leaves.
struct Stray {
  std::string_view what;     ///< Completes "NAME is ...".
  std::string_view way_out;  ///< A sentence that tells the user what to do.
  bool certain = false;      ///< No corpus looks like this file.
};

/// What is known of a file before it is read.
struct FileHead {
  std::string_view name;
  std::string_view head;  ///< The file's first bytes, after any decompression.
  bool is_all = false;    ///< `head` is the whole file.
  bool compressed = false;
  bool among_others = false;  ///< The file came with others, from a folder, a glob or an archive.
};

std::optional<Stray> find_stray(const FileHead& file);

}  // namespace flowtrain
