#include "nodes/corpus/decompress.h"

#include <fmt/core.h>

#include <stdexcept>
#include <utility>

namespace flowtrain {
namespace {

using namespace std::string_view_literals;

struct Signature {
  size_t offset;
  std::string_view magic;
  std::string_view what;
  std::string_view way_out;
};

constexpr std::string_view recompress = "Decompress it, or compress it with gzip instead";
constexpr std::string_view unpack = "Unpack it, and name the text files inside";
constexpr std::string_view convert = "Convert it to UTF-8, as `iconv -t UTF-8` does";
constexpr std::string_view export_text = "Export its text as UTF-8 lines";

constexpr std::array signatures{
    Signature{0, "\x28\xb5\x2f\xfd", "compressed with zstd", recompress},
    Signature{0, "\x50\x2a\x4d\x18", "compressed with zstd", recompress},
    Signature{0, "\xfd\x37zXZ\0"sv, "compressed with xz", recompress},
    Signature{4, "1AY&SY", "compressed with bzip2", recompress},
    Signature{0, "\x04\x22\x4d\x18", "compressed with lz4", recompress},
    Signature{0, "\x1f\x8b", "compressed twice", "Decompress it once"},
    Signature{0, "PK\x03\x04", "a zip archive", unpack},
    Signature{0, "7z\xbc\xaf\x27\x1c", "a 7z archive", unpack},
    Signature{0, "Rar!\x1a\x07", "a rar archive", unpack},
    Signature{257, "ustar\0"sv, "a tar archive", unpack},
    Signature{257, "ustar  \0"sv, "a tar archive", unpack},
    Signature{0, "PAR1\x15", "a Parquet file", export_text},
    Signature{0, "\xff\xfe\0\0"sv, "UTF-32 text", convert},
    Signature{0, "\0\0\xfe\xff"sv, "UTF-32 text", convert},
    Signature{0, "\xff\xfe", "UTF-16 text", convert},
    Signature{0, "\xfe\xff", "UTF-16 text", convert},
};

[[noreturn]] void refuse(std::string_view what, std::string_view way_out) {
  throw std::runtime_error(fmt::format("is {}, which this version does not read.\n  {}.", what, way_out));
}

/// UTF-16 with no mark is often valid UTF-8, with a NUL in every other byte.
bool looks_like_utf16(std::string_view head) {
  std::array<size_t, 2> zeros{};
  for (size_t i = 0; i < head.size(); ++i) zeros[i % 2] += head[i] == '\0' ? 1 : 0;
  const auto [fewer, more] = std::minmax(zeros[0], zeros[1]);
  return more >= 8 && more * 3 > head.size() && fewer * 8 < more;
}

void begin_text(std::string& text) {
  const std::string_view head = std::string_view(text).substr(0, Decompressor::least_chunk_bytes);
  for (const Signature& signature : signatures) {
    if (head.size() > signature.offset && head.substr(signature.offset).starts_with(signature.magic)) {
      refuse(signature.what, signature.way_out);
    }
  }
  if (looks_like_utf16(head)) refuse("UTF-16 text", convert);
  if (head.starts_with("\xef\xbb\xbf")) text.erase(0, 3);
}

}  // namespace

void Decompressor::push(Chunk chunk) {
  if (std::exchange(input_starts_file_, chunk.ends_file)) {
    gzip_ = GzipReader::recognizes(chunk.data) ? std::make_unique<GzipReader>() : nullptr;
    const Path& path = side_.files[chunk.file];
    // With its signature cut or damaged, a gzip file would pass for text.
    if (!gzip_ && path.extension() == ".gz" &&
        (chunk.data.empty() || chunk.data.starts_with('\x1f') || chunk.data.substr(1, 2) == "\x8b\x08")) {
      throw std::runtime_error(
          fmt::format("{} is cut short or corrupt: it has no whole gzip signature.\n  Download or "
                      "compress it again.",
                      path.string()));
    }
  }
  input_ = std::move(chunk);
  taken_ = 0;
}

std::optional<Chunk> Decompressor::pull() {
  if (!input_) return std::nullopt;
  const Path& path = side_.files[input_->file];
  try {
    return next_text();
  } catch (const std::runtime_error& error) {
    throw std::runtime_error(fmt::format("{} {}", path.string(), error.what()));
  }
}

std::optional<Chunk> Decompressor::next_text() {
  std::optional<Chunk> text = gzip_ ? inflate() : std::exchange(input_, std::nullopt);
  if (text && std::exchange(output_starts_file_, text->ends_file)) begin_text(text->data);
  return text;
}

std::optional<Chunk> Decompressor::inflate() {
  std::string_view rest = std::string_view(input_->data).substr(taken_);
  output_.resize(chunk_bytes_);
  gzip_->inflate(rest, output_, filled_);
  taken_ = input_->data.size() - rest.size();

  Chunk text{.file = input_->file, .epoch = input_->epoch};
  if (filled_ == output_.size()) {
    text.data = std::exchange(output_, {});
  } else {
    text.ends_file = input_->ends_file;
    input_.reset();
    if (!text.ends_file) return std::nullopt;
    gzip_->finish();
    text.data = output_.substr(0, filled_);  // A copy, so that a small file does not hold a whole chunk's memory.
  }
  filled_ = 0;
  return text;
}

}  // namespace flowtrain
