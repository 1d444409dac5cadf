#pragma once

// This header classifies, orders and matches the names of files and of archives' members.

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace flowtrain {

/// Whether one name, without folders, is hidden: it begins with a dot, or is the folder in which macOS keeps its
/// companions.
bool is_hidden(std::string_view name);

/// Returns "text", "tsv" or "jsonl", by the suffix that comes before any suffix of compression.
std::string_view format_by_name(std::string_view path);

/// Whether the name is that of an archive, such as "a.zip", "a.tgz" or "a.tar.xz".
bool named_as_archive(std::string_view path);

/// Orders runs of digits by their value, so that "part2" comes before "part10", and the rest by byte.
bool naturally_before(std::string_view a, std::string_view b);

/// The part of a path that lies inside an archive. Like a path on disk it may name a file or a folder, or be a glob.
/// Empty, it stands for the whole archive.
class MemberPattern {
 public:
  struct Match {
    bool hidden = false;  ///< The member would match, were it not hidden.
    std::string rest;     ///< What is left of the pattern, for the inside of this member.
  };

  explicit MemberPattern(const std::string& pattern);

  std::optional<Match> match(const std::string& member) const;

 private:
  std::vector<std::vector<std::string>> choices_;  ///< Each way to read the braces, divided at slashes.
};

}  // namespace flowtrain
