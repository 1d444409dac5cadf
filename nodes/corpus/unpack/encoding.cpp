#include "nodes/corpus/unpack/encoding.h"

#include <fmt/core.h>

#include <algorithm>
#include <cerrno>
#include <stdexcept>
#include <utility>

#include "nodes/common/text/utf8.h"
#include "nodes/common/text/wording.h"

namespace flowtrain {
namespace {

using namespace std::string_view_literals;

struct Mark {
  std::string_view bytes;
  const char* encoding;
};

constexpr std::array marks{Mark{"\xff\xfe\0\0"sv, "UTF-32LE"}, Mark{"\0\0\xfe\xff"sv, "UTF-32BE"},
                           Mark{"\xff\xfe", "UTF-16LE"}, Mark{"\xfe\xff", "UTF-16BE"}};

struct Signature {
  std::string_view magic;
  std::string_view what;
  std::string_view way_out;
};

constexpr std::string_view recompress = "Decompress it, or compress it with gzip, zstd, xz, bzip2 or lz4";
constexpr std::string_view unpack = "Unpack it, and name the text files inside";
constexpr std::string_view export_text = "Export its text as lines or as JSONL, in UTF-8";
constexpr std::string_view as_arrow = R"(Name it under `files`, with format = "arrow" and its columns as `fields`)";
constexpr std::string_view narrow = "Leave it out with a narrower pattern, or download it again if it is damaged";

constexpr std::array signatures{
    Signature{"\x02\x21\x4c\x18", "in the legacy format of lz4", recompress},
    Signature{"\x1f\x9d", "a .Z file", recompress},
    Signature{"\x5d\0\0"sv, "an .lzma file", recompress},
    Signature{"LZIP\x01", "an lzip file", recompress},
    Signature{"7z\xbc\xaf\x27\x1c", "a 7z archive", unpack},
    Signature{"Rar!\x1a\x07", "a rar archive", unpack},
    Signature{"PK\x07\x08", "part of a split zip archive", unpack},
    Signature{"PAR1\x15", "a Parquet file",
              R"(Name it under `files`, with format = "parquet" and its columns as `fields`)"},
    Signature{"ARROW1\0"sv, "an Arrow file", as_arrow},
    Signature{"\xff\xff\xff\xff", "binary data, or a stream of Arrow's", as_arrow},
    Signature{"SQLite format 3\0"sv, "an SQLite database", export_text},
    Signature{"\xd0\xcf\x11\xe0", "an Office document", export_text},
    Signature{"%PDF-1.", "a PDF file", export_text},
    Signature{"\x89PNG", "an image", narrow},
    Signature{"\xff\xd8\xff", "an image", narrow},
};

[[noreturn]] void refuse(const std::string& name, std::string_view what, std::string_view way_out) {
  throw std::runtime_error(fmt::format("{} is not text: it is {}.\n  {}.", name, what, way_out));
}

/// UTF-16 with no mark is often valid UTF-8, with a NUL in every other byte.
std::string_view unmarked_utf16(std::string_view head) {
  std::array<size_t, 2> zeros{};
  for (size_t i = 0; i < head.size(); ++i) zeros[i % 2] += head[i] == '\0' ? 1 : 0;
  const auto [fewer, more] = std::minmax(zeros[0], zeros[1]);
  if (more < 8 || more * 3 <= head.size() || fewer * 8 >= more) return {};
  return zeros[1] > zeros[0] ? "UTF-16LE" : "UTF-16BE";
}

bool looks_binary(std::string_view head) {
  const size_t controls = std::ranges::count_if(head, is_control);
  if (controls >= 64 && controls * 2 > head.size()) return true;
  if (controls < 16 || controls * 16 < head.size()) return false;
  // Random bytes break the rules of UTF-8 every few bytes.
  size_t strays = 0;
  for (size_t i = 1; i < head.size(); ++i) strays += continues_character(head[i]) && is_ascii(head[i - 1]) ? 1 : 0;
  return strays >= 4;
}

void check_head(std::string_view head, const std::string& name) {
  for (const Signature& signature : signatures) {
    if (head.starts_with(signature.magic)) refuse(name, signature.what, signature.way_out);
  }
  if (const std::string_view encoding = unmarked_utf16(head); !encoding.empty()) {
    throw std::runtime_error(fmt::format(
        "{0} is {1} text with no byte-order mark.\n  Convert it, as `iconv -f {1} -t UTF-8` does.", name, encoding));
  }
  if (looks_binary(head)) refuse(name, "binary data from byte 0 on", narrow);
}

/// The offset of the first byte that is not ASCII, or the size.
size_t ascii_prefix(std::string_view text) {
  constexpr size_t stride = 256;
  size_t at = 0;
  for (; at + stride <= text.size(); at += stride) {
    unsigned char all = 0;
#pragma omp simd reduction(| : all)
    for (size_t i = 0; i < stride; ++i) all |= static_cast<unsigned char>(text[at + i]);
    if (all >= 0x80) break;
  }
  while (at < text.size() && is_ascii(text[at])) ++at;
  return at;
}

}  // namespace

Utf8Text::Utf8Text(Layers& layers) : layers_(layers) {
  const std::string_view head = layers.head();
  const auto* mark = std::ranges::find_if(marks, [&](const Mark& each) { return head.starts_with(each.bytes); });
  if (mark == marks.end()) {
    check_head(head, layers.name());
    if (head.starts_with("\xef\xbb\xbf")) layers.content().skip(3);
    return;
  }
  encoding_ = mark->encoding;
  unit_ = mark->bytes.size();
  layers.content().skip(unit_);
  converter_ = iconv_open("UTF-8", mark->encoding);
  if (reinterpret_cast<intptr_t>(converter_) != -1) return;
  throw std::runtime_error(fmt::format("{} is {} text, for which this system has no converter.\n  Save it as UTF-8.",
                                       layers.name(), encoding_));
}

Utf8Text::~Utf8Text() {
  if (converter_ != nullptr) iconv_close(converter_);
}

size_t Utf8Text::read(std::span<char> out) {
  Lookahead& content = layers_.content();
  if (converter_ == nullptr) return content.read(out);
  for (size_t least = 1;;) {
    const std::string_view in = content.peek(least);
    if (in.empty()) return 0;
    if (in.size() < least) {
      throw std::runtime_error(fmt::format(
          "{} is cut short: its {} text breaks off inside a character, after {}.\n  Download or save it again.",
          layers_.name(), encoding_, counted(content.offset() + in.size(), "byte")));
    }
    char* from = const_cast<char*>(in.data());
    char* to = out.data();
    size_t unread = in.size();
    size_t room = out.size();
    const bool failed = iconv(converter_, &from, &unread, &to, &room) == static_cast<size_t>(-1);
    content.skip(in.size() - unread);
    if (room < out.size()) return out.size() - room;
    if (failed && errno == EILSEQ) {
      content.skip(unit_);
      out[0] = '\xff';
      return 1;
    }
    least = unread + 1;
  }
}

void EncodingCheck::add(std::string_view lines) {
  constexpr uint64_t sample_bytes = 16 << 20;
  constexpr uint64_t sample_lines = 1000;
  while (!decided_ && !lines.empty()) {
    const size_t other = ascii_prefix(lines);
    const size_t start = other == lines.size() ? other : lines.rfind('\n', other) + 1;
    bytes_ = std::min(bytes_ + start, std::max(bytes_, sample_bytes));
    lines.remove_prefix(start);
    if (bytes_ < sample_bytes && !lines.empty()) {
      const std::string_view line = lines.substr(0, lines.find('\n') + 1);
      note(line);
      lines.remove_prefix(line.size());
    }
    if (bytes_ >= sample_bytes || good_ + bad_ == sample_lines) finish();
  }
}

void EncodingCheck::note(std::string_view line) {
  if (is_utf8(line)) {
    ++good_;
  } else {
    if (bad_++ == 0) first_bad_ = bytes_;
    bad_bytes_ += line.size();
    controls_ += std::ranges::count_if(line, is_control);
  }
  bytes_ += line.size();
}

void EncodingCheck::finish() {
  if (std::exchange(decided_, true) || bad_ < 9 * good_) return;
  const bool many = bad_ >= 20 && bad_bytes_ * 200 >= bytes_;
  const bool most = bad_ >= 3 && bad_bytes_ * 2 > bytes_;
  if (!many && !most) return;
  const std::string start = gives_offsets_ ? fmt::format(" from byte {} on", grouped(first_bad_)) : "";
  if (controls_ * 16 > bad_bytes_) refuse(name_, "binary data" + start, narrow);
  throw std::runtime_error(
      fmt::format("{} is in another encoding than UTF-8: {} of its first {} lines that are not ASCII are not "
                  "valid{}{}.\n  Convert it: `iconv -f WINDOWS-1252 -t UTF-8` does Latin-1, and `file` or "
                  "`uchardet` guesses what it is.",
                  name_, grouped(bad_), grouped(good_ + bad_), gives_offsets_ ? "," : "", start));
}

}  // namespace flowtrain
