#pragma once

// The commands that translate, generate and embed read standard input here, as lines of UTF-8.

#include <fmt/core.h>

#include <utility>
#include <vector>

#include "nodes/common/io/file.h"
#include "nodes/common/log.h"
#include "nodes/common/text/utf8.h"
#include "nodes/common/text/wording.h"

namespace flowtrain {

/// Returns `line` as valid UTF-8. Stray bytes become U+FFFD, with a warning that names line `number`.
inline std::string as_utf8(std::string line, uint64_t number) {
  if (is_utf8(line)) return line;
  log::warning(fmt::format("line {} is not UTF-8, so its stray bytes are read as U+FFFD", grouped(number)));
  return repair_utf8(std::move(line));
}

/// Standard input's lines: many at once while they come quickly, and each as it comes while they do not.
class InputLines {
 public:
  /// Waits for the next lines, and returns them. The result is empty only at the input's end.
  std::vector<std::string> next() {
    constexpr size_t enough = 4096;
    constexpr std::chrono::milliseconds patience{10};
    std::vector<std::string> lines;
    while (!ended_ && lines.size() < enough) {
      const std::optional<size_t> count = input_.read_within(lines.empty() ? 100 * patience : patience, buffer_);
      if (!count && !lines.empty()) break;
      ended_ = count == 0;
      std::string_view bytes(buffer_.data(), count.value_or(0));
      for (size_t end = 0; (end = bytes.find('\n')) != std::string_view::npos; bytes.remove_prefix(end + 1)) {
        append(bytes.substr(0, end));
        lines.push_back(take_line());
      }
      append(bytes);
      if (ended_ && !line_.empty()) lines.push_back(take_line());
    }
    return lines;
  }

 private:
  /// A line is cut at this many bytes, so that one with no end cannot fill the memory. No model takes nearly so many.
  static constexpr size_t longest = 16 << 20;

  void append(std::string_view bytes) { line_ += bytes.substr(0, longest - line_.size()); }

  std::string take_line() {
    std::string line = std::exchange(line_, {});
    if (++number_ == 1) {
      if (line.starts_with("\xef\xbb\xbf")) line.erase(0, 3);
      if (line.starts_with("\xff\xfe") || line.starts_with("\xfe\xff") || line.starts_with("\x1f\x8b")) {
        throw std::runtime_error(
            "standard input is UTF-16, or compressed.\n  Give plain UTF-8, as `iconv -f UTF-16 -t UTF-8` or `zcat` "
            "writes.");
      }
    }
    if (line.ends_with('\r')) line.pop_back();
    return as_utf8(std::move(line), number_);
  }

  File input_ = File::stream("/dev/fd/0");
  std::vector<char> buffer_ = std::vector<char>(64 << 10);
  std::string line_;
  uint64_t number_ = 0;
  bool ended_ = false;
};

}  // namespace flowtrain
