#include "nodes/corpus/unpack/strays.h"

#include <algorithm>
#include <cctype>
#include <initializer_list>
#include <string>

#include "nodes/common/text/utf8.h"
#include "nodes/corpus/source/names.h"
#include "nodes/corpus/unpack/codecs.h"

namespace flowtrain {
namespace {

using Candidates = std::initializer_list<std::string_view>;

constexpr std::string_view download_again = "Download it again, and check the address and your access.";
constexpr std::string_view leave_out = "Leave it out with a narrower pattern.";

bool starts_with_any(std::string_view text, Candidates starts) {
  return std::ranges::any_of(starts, [&](std::string_view start) { return text.starts_with(start); });
}

bool ends_with_any(std::string_view text, Candidates ends) {
  return std::ranges::any_of(ends, [&](std::string_view end) { return text.ends_with(end); });
}

/// Returns `head` in lower case, without a byte-order mark or surrounding white space.
std::string plain_head(std::string_view head) {
  if (head.starts_with("\xef\xbb\xbf")) head.remove_prefix(3);
  head.remove_prefix(std::min(head.size(), head.find_first_not_of(" \t\r\n")));
  return ascii_lowercase(head.substr(0, head.find_last_not_of(" \t\r\n") + 1));
}

bool is_server_message(std::string_view text) {
  if (starts_with_any(text, {"{\"error\"", "{\"detail\"", "{\"message\"", "{\n  \"error\"", "{\n  \"message\""}))
    return std::ranges::count(text, '{') <= 3;
  return text.find('\n') == std::string_view::npos && starts_with_any(text, {"400",
                                                                             "401",
                                                                             "403",
                                                                             "404",
                                                                             "429",
                                                                             "500",
                                                                             "502",
                                                                             "503",
                                                                             "not found",
                                                                             "entry not found",
                                                                             "repository not found",
                                                                             "revision not found",
                                                                             "access denied",
                                                                             "access to dataset",
                                                                             "forbidden",
                                                                             "unauthorized",
                                                                             "invalid username or password",
                                                                             "invalid credentials",
                                                                             "too many requests",
                                                                             "found. redirecting",
                                                                             "temporary redirect",
                                                                             "moved permanently"});
}

std::optional<Stray> by_content(const FileHead& file, const std::string& name) {
  const std::string text = plain_head(file.head);
  if (text.starts_with("version https://git-lfs"))
    return Stray{"a Git LFS pointer, and not the file itself", "Fetch the file with `git lfs pull`.", true};
  if (file.is_all && text.find("annex/objects/") < 64 && text.find_first_of(" \n") == std::string::npos)
    return Stray{"a git-annex pointer, and not the file itself", "Fetch the file with `git annex get`.", true};
  if (starts_with_any(text, {"<?xml", "<error>"}) && text.find("<error>") < 64 &&
      text.find("<code>") != std::string::npos)
    return Stray{"a server's error message", download_again, true};

  const auto suffix_fits = [&](const Compression& compression) { return name.ends_with(compression.suffix); };
  const bool misnamed = !file.compressed && (named_as_archive(name) || std::ranges::any_of(compressions, suffix_fits));
  const bool page = starts_with_any(text, {"<!doctype html", "<html"}) ||
                    (starts_with_any(text, {"<?xml", "<!--"}) && text.find("<html") != std::string::npos);
  if (page) return Stray{"a web page", download_again, misnamed};
  if (file.is_all && is_server_message(text)) return Stray{"a server's error message", download_again, misnamed};
  return std::nullopt;
}

}  // namespace

std::optional<Stray> find_stray(const FileHead& file) {
  const std::string name = ascii_lowercase(file.name.substr(file.name.rfind('/') + 1));
  if (std::optional<Stray> stray = by_content(file, name)) return stray;
  if (name == "[content_types].xml")
    return Stray{"part of an Office document", "Save the sheet as CSV in UTF-8, or the text as plain text.", true};
  if (ends_with_any(name, {".part", ".partial", ".crdownload", ".download", ".opdownload", ".filepart", ".incomplete",
                           ".tmp", ".gstmp", ".!qb", ".!ut", ".aria2"})) {
    return Stray{"by its name an unfinished download", "Finish the download, or remove it."};
  }
  if (!file.among_others) return std::nullopt;
  const std::string stem = name.substr(0, name.find('.'));
  const bool describes =
      std::ranges::count(Candidates{"readme", "license", "licence", "wget-log", "dataset_info", "dataset_infos"},
                         stem) > 0 ||
      ends_with_any(stem, {"md5sum", "md5sums", "sha1sums", "sha256sums", "checksums"}) ||
      ends_with_any(name, {".md5", ".sha1", ".sha256", ".sha512", ".metadata", ".lock"}) || name == "nohup.out" ||
      name == "desktop.ini";
  return describes ? std::optional(Stray{"by its name a note that came with the corpus", leave_out}) : std::nullopt;
}

}  // namespace flowtrain
