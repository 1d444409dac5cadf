#include "nodes/corpus/write/compression.h"

#include <bzlib.h>
#include <lz4frame.h>
#include <lzma.h>
#include <zstd.h>

#include <algorithm>
#include <array>
#include <memory>
#include <stdexcept>

#include "nodes/common/io/gzip.h"

namespace flowtrain {
namespace {

std::string cut_to(std::string bytes, size_t size, bool succeeded) {
  if (!succeeded) throw std::runtime_error("the compression failed.\n  Check that the machine has memory to spare.");
  bytes.resize(size);
  return bytes;
}

std::string to_zstd(std::string_view text) {
  const std::unique_ptr<ZSTD_CCtx, size_t (*)(ZSTD_CCtx*)> context(ZSTD_createCCtx(), ZSTD_freeCCtx);
  if (!context) throw std::bad_alloc();
  ZSTD_CCtx_setParameter(context.get(), ZSTD_c_checksumFlag, 1);
  std::string out(ZSTD_compressBound(text.size()), '\0');
  const size_t size = ZSTD_compress2(context.get(), out.data(), out.size(), text.data(), text.size());
  return cut_to(std::move(out), size, ZSTD_isError(size) == 0);
}

std::string to_xz(std::string_view text) {
  lzma_options_lzma options{};
  lzma_lzma_preset(&options, LZMA_PRESET_DEFAULT);
  options.dict_size = 1 << 20;
  std::array<lzma_filter, 2> filters{{{LZMA_FILTER_LZMA2, &options}, {LZMA_VLI_UNKNOWN, nullptr}}};
  std::string out(lzma_stream_buffer_bound(text.size()), '\0');
  size_t size = 0;
  const lzma_ret result = lzma_stream_buffer_encode(filters.data(), LZMA_CHECK_CRC64, nullptr,
                                                    reinterpret_cast<const uint8_t*>(text.data()), text.size(),
                                                    reinterpret_cast<uint8_t*>(out.data()), &size, out.size());
  return cut_to(std::move(out), size, result == LZMA_OK);
}

std::string to_bzip2(std::string_view text) {
  std::string out(text.size() + text.size() / 64 + 1024, '\0');
  auto size = static_cast<unsigned>(out.size());
  const int result = BZ2_bzBuffToBuffCompress(out.data(), &size, const_cast<char*>(text.data()), text.size(), 9, 0, 0);
  return cut_to(std::move(out), size, result == BZ_OK);
}

std::string to_lz4(std::string_view text) {
  LZ4F_preferences_t preferences{};
  preferences.frameInfo.contentChecksumFlag = LZ4F_contentChecksumEnabled;
  std::string out(LZ4F_compressFrameBound(text.size(), &preferences), '\0');
  const size_t size = LZ4F_compressFrame(out.data(), out.size(), text.data(), text.size(), &preferences);
  return cut_to(std::move(out), size, LZ4F_isError(size) == 0);
}

struct Compressor {
  std::string_view suffix;
  std::string (*compress)(std::string_view);
  size_t memory;
};

constexpr std::array<Compressor, 5> compressors{{{".gz", gzip, 1 << 20},
                                                 {".zst", to_zstd, 2 << 20},
                                                 {".xz", to_xz, 14 << 20},
                                                 {".bz2", to_bzip2, 8 << 20},
                                                 {".lz4", to_lz4, 1 << 20}}};

}  // namespace

bool is_compression(std::string_view suffix) {
  return std::ranges::count(compressors, suffix, &Compressor::suffix) > 0;
}

std::string compress(std::string_view suffix, std::string_view text) {
  return std::ranges::find(compressors, suffix, &Compressor::suffix)->compress(text);
}

size_t memory_to_compress(std::string_view suffix) {
  return is_compression(suffix) ? std::ranges::find(compressors, suffix, &Compressor::suffix)->memory : 0;
}

}  // namespace flowtrain
