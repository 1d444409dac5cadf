#include "nodes/corpus/source/names.h"

#include <fnmatch.h>

#include <algorithm>

#include "nodes/common/text/utf8.h"
#include "nodes/corpus/blocks.h"
#include "nodes/corpus/unpack/codecs.h"

namespace flowtrain {
namespace {

using Names = std::vector<std::string>;

bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }

/// Removes the digits at the front of `text`, and gives them without leading zeros.
std::string_view take_number(std::string_view& text) {
  std::string_view digits(text.begin(), std::ranges::find_if_not(text, is_digit));
  text.remove_prefix(digits.size());
  while (digits.starts_with('0')) digits.remove_prefix(1);
  return digits;
}

Names split_path(std::string_view path) {
  Names names;
  for_each_part(path, '/', [&](std::string_view name) {
    if (!name.empty() && name != ".") names.emplace_back(name);
  });
  return names;
}

/// Appends each path that the pattern's braces stand for to `choices`, expanding the innermost pair first.
void expand_braces(const std::string& pattern, std::vector<Names>& choices) {
  const size_t close = pattern.find('}');
  const size_t open = close == std::string::npos ? close : pattern.rfind('{', close);
  if (open == std::string::npos) {
    choices.push_back(split_path(pattern));
    return;
  }
  for_each_part(std::string_view(pattern).substr(open + 1, close - open - 1), ',', [&](std::string_view choice) {
    expand_braces(std::string(pattern).replace(open, close + 1 - open, choice), choices);
  });
}

std::optional<MemberPattern::Match> match_names(const Names& pattern, const Names& names, bool hides_windows_files) {
  const auto hides = [&](std::string_view name) {
    return is_hidden(name) || (hides_windows_files && is_left_by_windows(name));
  };
  MemberPattern::Match match;
  for (size_t level = 0; level < std::max(pattern.size(), names.size()); ++level) {
    if (level >= names.size()) {
      (match.rest += match.rest.empty() ? "" : "/") += pattern[level];
      continue;
    }
    const bool given = level < pattern.size();
    if (given && pattern[level] != names[level] && fnmatch(pattern[level].c_str(), names[level].c_str(), 0) != 0) {
      return std::nullopt;
    }
    match.hidden = match.hidden || (hides(names[level]) && !(given && hides(pattern[level])));
  }
  return match;
}

}  // namespace

bool is_hidden(std::string_view name) { return (name.starts_with('.') && name != "..") || name == "__MACOSX"; }

bool is_left_by_windows(std::string_view name) {
  constexpr auto names = std::to_array<std::string_view>(
      {"desktop.ini", "thumbs.db", "ehthumbs.db", "ehthumbs_vista.db", "$recycle.bin", "system volume information"});
  const std::string small = ascii_lowercase(name);
  // Office's lock files begin with "~$". The mark of a download becomes a file where a disk has no place for it.
  return std::ranges::count(names, small) > 0 || small.starts_with("~$") || small.ends_with("zone.identifier") ||
         small.starts_with("thumbs.db:");
}

bool is_left_by_windows(std::string_view path, std::string_view pattern) {
  bool found = false;
  for_each_part(path, '/', [&](std::string_view name) {
    found = found || (is_left_by_windows(name) && pattern.find(name) == std::string_view::npos);
  });
  return found;
}

std::string inner_suffix(std::string_view path) {
  for (size_t dot = 0; (dot = path.find_last_of("./")) != std::string_view::npos; path = path.substr(0, dot)) {
    std::string suffix = ascii_lowercase(path.substr(dot));
    if (suffix != ".zstd" && std::ranges::count(compressions, suffix, &Compression::suffix) == 0) return suffix;
  }
  return {};
}

std::string_view format_by_name(std::string_view path) {
  const std::string suffix = inner_suffix(path);
  if (suffix == ".tsv") return "tsv";
  if (suffix == ".csv") return "csv";
  if (suffix == ".tmx") return "tmx";
  if (suffix == ".sgm" || suffix == ".sgml") return "sgml";
  if (suffix == ".parquet") return "parquet";
  if (suffix == ".arrow" || suffix == ".feather") return "arrow";
  return suffix == ".jsonl" || suffix == ".json" || suffix == ".ndjson" ? "jsonl" : "text";
}

bool named_as_archive(std::string_view path) {
  constexpr std::array<std::string_view, 7> suffixes{".zip", ".tar", ".tgz", ".tzst", ".txz", ".tbz", ".tbz2"};
  return std::ranges::count(suffixes, inner_suffix(path)) > 0;
}

bool naturally_before(std::string_view a, std::string_view b) {
  const bool by_bytes = a < b;  // Settles "01" against "1".
  while (!a.empty() && !b.empty()) {
    if (is_digit(a[0]) && is_digit(b[0])) {
      const std::string_view left = take_number(a);
      const std::string_view right = take_number(b);
      if (left != right) return std::pair(left.size(), left) < std::pair(right.size(), right);
    } else if (a[0] != b[0]) {
      return a.substr(0, 1) < b.substr(0, 1);
    } else {
      a.remove_prefix(1);
      b.remove_prefix(1);
    }
  }
  return a.empty() && b.empty() ? by_bytes : a.empty();
}

MemberPattern::MemberPattern(const std::string& pattern, bool hides_windows_files)
    : choices_{split_path(pattern)}, hides_windows_files_(hides_windows_files) {
  if (pattern.find('{') != std::string::npos) expand_braces(pattern, choices_);
}

std::optional<MemberPattern::Match> MemberPattern::match(const std::string& member) const {
  const Names names = split_path(member);
  std::optional<Match> hidden;
  for (const Names& choice : choices_) {
    std::optional<Match> match = match_names(choice, names, hides_windows_files_);
    if (match && !match->hidden) return match;
    if (match) hidden = std::move(match);
  }
  return hidden;
}

}  // namespace flowtrain
