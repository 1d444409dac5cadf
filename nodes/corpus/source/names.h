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

/// Whether one name, without folders, is that of a file or a folder that Windows or Office leaves beside the user's.
bool is_left_by_windows(std::string_view name);
/// Whether a path has such a name in it that `pattern` does not spell out.
bool is_left_by_windows(std::string_view path, std::string_view pattern);

/// Returns the suffix before any compression suffixes, in lower case, such as ".tsv" for "A.TSV.gz".
std::string inner_suffix(std::string_view path);

/// Returns the `format` that a name's `inner_suffix` stands for. That of a JSON array is "jsonl", as only the content
/// tells the two apart.
std::string_view format_by_name(std::string_view path);

/// Whether earlier revisions read the files that `format_by_name` gives this format as plain text.
inline bool was_read_as_text(std::string_view format) {
  return format == "text" || format == "csv" || format == "tmx" || format == "sgml";
}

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

  explicit MemberPattern(const std::string& pattern, bool hides_windows_files = true);

  std::optional<Match> match(const std::string& member) const;

 private:
  std::vector<std::vector<std::string>> choices_;  ///< Each way to read the braces, divided at slashes.
  bool hides_windows_files_;
};

}  // namespace flowtrain
