#include "nodes/corpus/unpack/codecs.h"

#include <bzlib.h>
#include <isa-l/igzip_lib.h>
#include <lz4frame.h>
#include <lzma.h>
#include <zstd.h>
#include <zstd_errors.h>

#include <algorithm>
#include <new>

#include "nodes/common/text/utf8.h"
#include "nodes/corpus/source/source.h"

namespace flowtrain {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view bad_checksum = "checksum is wrong";
constexpr std::string_view bad_data = "data is not valid";
constexpr std::string_view bad_either = "data or its checksum is wrong";

/// Runs a decoder whose state has zlib's four fields. None of them writes to its input, though some ask for that right.
template <class State, class Run>
Codec::Step step_through(State& state, std::string_view in, std::span<char> out, const Run& run) {
  state.next_in = reinterpret_cast<decltype(state.next_in)>(const_cast<char*>(in.data()));
  state.avail_in = static_cast<uint32_t>(in.size());
  state.next_out = reinterpret_cast<decltype(state.next_out)>(out.data());
  state.avail_out = static_cast<uint32_t>(out.size());
  Codec::Step step = run();
  // At a fault in the last bytes, ISA-L counts below zero.
  step.taken = state.avail_in > in.size() ? in.size() : in.size() - state.avail_in;
  step.made = step.fault.empty() ? out.size() - state.avail_out : 0;
  return step;
}

class Gzip final : public Codec {
 public:
  uint64_t begin(std::string_view /*head*/) override {
    isal_inflate_init(state_.get());
    // isal_inflate can read the header itself, but forgets its flags when it spans two inputs.
    state_->crc_flag = ISAL_GZIP_NO_HDR_VER;
    header_ = {};
    in_header_ = true;
    return 0;
  }

  Step decode(std::string_view in, std::span<char> out) override {
    if (in_header_ && in.empty()) return {};
    return step_through(*state_, in, out, [this] { return in_header_ ? read_header() : inflate(); });
  }

 private:
  Step read_header() {
    const int status = isal_read_gzip_header(state_.get(), &header_);
    in_header_ = status != ISAL_DECOMP_OK;
    return {.fault = in_header_ && status != ISAL_END_INPUT ? "header is not valid" : ""};
  }

  Step inflate() {
    const int status = isal_inflate(state_.get());
    if (status != ISAL_DECOMP_OK) return {.fault = status == ISAL_INCORRECT_CHECKSUM ? bad_checksum : bad_data};
    return {.ended = state_->block_state == ISAL_BLOCK_FINISH};
  }

  std::unique_ptr<inflate_state> state_ = std::make_unique_for_overwrite<inflate_state>();
  isal_gzip_header header_{};
  bool in_header_ = true;
};

bool is_skippable_frame(std::string_view head) {
  return head.size() >= 4 && (head[0] & 0xf0) == 0x50 && head.substr(1, 3) == "\x2a\x4d\x18";
}

/// Decodes Zstandard. It also passes over lz4's skippable frames, which have the same format as its own.
class Zstd final : public Codec {
 public:
  Zstd() {
    if (!context_) throw std::bad_alloc();
    ZSTD_DCtx_setParameter(context_.get(), ZSTD_d_windowLogMax, longest_window_log);
  }

  uint64_t begin(std::string_view head) override {
    const uint64_t content = ZSTD_getFrameContentSize(head.data(), head.size());
    if (content == ZSTD_CONTENTSIZE_ERROR || is_skippable_frame(head)) return 0;
    // RFC 8878, 3.1.1.1. The library's own call for this is not in its stable interface.
    const bool single_segment = (head[4] & 0x20) != 0;
    const auto descriptor = static_cast<unsigned char>(head[5]);
    const uint64_t window = single_segment ? content : uint64_t{8U + (descriptor & 7U)} << (7 + (descriptor >> 3));
    return window > uint64_t{1} << longest_window_log ? 0 : std::min(window, content);
  }

  Step decode(std::string_view in, std::span<char> out) override {
    ZSTD_inBuffer input{in.data(), in.size(), 0};
    ZSTD_outBuffer output{out.data(), out.size(), 0};
    const size_t result = ZSTD_decompressStream(context_.get(), &output, &input);
    const ZSTD_ErrorCode error = ZSTD_getErrorCode(result);
    if (error == ZSTD_error_no_error) return {.taken = input.pos, .made = output.pos, .ended = result == 0};
    if (error == ZSTD_error_memory_allocation) throw std::bad_alloc();
    if (error == ZSTD_error_dictionary_wrong) return {.fault = "frame asks for a dictionary"};
    return {.taken = input.pos, .fault = error == ZSTD_error_checksum_wrong ? bad_checksum : bad_data};
  }

 private:
  static constexpr int longest_window_log = 31;

  std::unique_ptr<ZSTD_DCtx, size_t (*)(ZSTD_DCtx*)> context_{ZSTD_createDCtx(), ZSTD_freeDCtx};
};

class Xz final : public Codec {
 public:
  ~Xz() override { lzma_end(&state_); }

  uint64_t begin(std::string_view /*head*/) override {
    // With a memory limit of one byte, liblzma stops at each block that needs more than before, and says how much.
    if (lzma_stream_decoder(&state_, 1, 0) != LZMA_OK) throw std::bad_alloc();
    return 0;
  }

  Step decode(std::string_view in, std::span<char> out) override {
    return step_through(state_, in, out, [this]() -> Step {
      const lzma_ret status = lzma_code(&state_, LZMA_RUN);
      if (status == LZMA_MEM_ERROR) throw std::bad_alloc();
      if (status == LZMA_MEMLIMIT_ERROR) {
        const uint64_t memory = lzma_memusage(&state_);
        lzma_memlimit_set(&state_, memory);
        return {.memory = memory};
      }
      const bool good = status == LZMA_OK || status == LZMA_BUF_ERROR || status == LZMA_STREAM_END;
      return {.ended = status == LZMA_STREAM_END, .fault = good ? "" : bad_either};
    });
  }

 private:
  lzma_stream state_ = LZMA_STREAM_INIT;
};

class Bzip2 final : public Codec {
 public:
  ~Bzip2() override { BZ2_bzDecompressEnd(&state_); }

  uint64_t begin(std::string_view head) override {
    BZ2_bzDecompressEnd(&state_);
    if (BZ2_bzDecompressInit(&state_, 0, 0) != BZ_OK) throw std::bad_alloc();
    return uint64_t{400'000} * (head[3] - '0');
  }

  Step decode(std::string_view in, std::span<char> out) override {
    return step_through(state_, in, out, [this]() -> Step {
      const int status = BZ2_bzDecompress(&state_);
      if (status == BZ_MEM_ERROR) throw std::bad_alloc();
      return {.ended = status == BZ_STREAM_END, .fault = status < 0 ? bad_either : ""};
    });
  }

 private:
  bz_stream state_{};
};

class Lz4 final : public Codec {
 public:
  Lz4() {
    if (LZ4F_isError(LZ4F_createDecompressionContext(&context_, LZ4F_VERSION)) != 0) throw std::bad_alloc();
  }
  ~Lz4() override { LZ4F_freeDecompressionContext(context_); }

  /// Returns the memory for two blocks: one before decoding and one after.
  uint64_t begin(std::string_view head) override {
    return head.size() > 5 ? uint64_t{2} << (8 + 2 * (head[5] >> 4 & 7)) : 0;
  }

  Step decode(std::string_view in, std::span<char> out) override {
    Step step{.taken = in.size(), .made = out.size()};
    const size_t result = LZ4F_decompress(context_, out.data(), &step.made, in.data(), &step.taken, nullptr);
    step.ended = result == 0;
    if (LZ4F_isError(result) != 0) step.fault = bad_either;
    return step;
  }

 private:
  LZ4F_dctx* context_ = nullptr;
};

template <class Kind>
std::unique_ptr<Codec> make() {
  return std::make_unique<Kind>();
}

/// The bzip2 signature is printable, so what follows it must be a block's mark, or at least not text.
bool is_bzip2(std::string_view head) {
  if (head.size() < 4 || head[3] < '1' || head[3] > '9') return false;
  const std::string_view mark = head.substr(4, 6);
  return "1AY&SY"sv.starts_with(mark) || "\x17\x72\x45\x38\x50\x90"sv.starts_with(mark) ||
         std::ranges::count_if(head.substr(0, 32), is_control) > 2;
}

}  // namespace

const std::array<Compression, 5> compressions{{
    {"gzip", ".gz", "\x1f\x8b", make<Gzip>},
    {"zstd", ".zst", "\x28\xb5\x2f\xfd", make<Zstd>},
    {"xz", ".xz", "\xfd\x37zXZ\0"sv, make<Xz>},
    {"bzip2", ".bz2", "BZh", make<Bzip2>},
    {"lz4", ".lz4", "\x04\x22\x4d\x18", make<Lz4>},
}};

uint64_t xz_content_bytes(const StoredFile& file) {
  constexpr uint64_t most_index_memory = 16 << 20;
  constexpr int most_reads = 256;
  lzma_stream state = LZMA_STREAM_INIT;
  const std::unique_ptr<lzma_stream, void (*)(lzma_stream*)> owner(&state, lzma_end);
  lzma_index* index = nullptr;
  lzma_ret status = lzma_file_info_decoder(&state, &index, most_index_memory, file.size());
  std::array<char, 8 << 10> bytes{};
  uint64_t at = 0;
  for (int reads = 0; reads < most_reads && (status == LZMA_OK || status == LZMA_SEEK_NEEDED); ++reads) {
    if (status == LZMA_SEEK_NEEDED) at = state.seek_pos;
    state.next_in = reinterpret_cast<const uint8_t*>(bytes.data());
    at += state.avail_in = file.read_at(at, bytes);
    status = lzma_code(&state, LZMA_RUN);
  }
  if (status != LZMA_STREAM_END) return UINT64_MAX;
  const uint64_t size = lzma_index_uncompressed_size(index);
  lzma_index_end(index, nullptr);
  return size;
}

const Compression* compression_of(std::string_view head) {
  for (const Compression& compression : compressions) {
    if (compression.name == "zstd" && is_skippable_frame(head)) return &compression;
    if (head.starts_with(compression.signature) && (compression.name != "bzip2" || is_bzip2(head))) return &compression;
  }
  return nullptr;
}

bool is_whole_head(std::string_view head) {
  constexpr size_t shortest_member = 8;
  constexpr size_t bzip2_header = 10;
  constexpr size_t longest_zstd_header = 18;
  if (head.size() < (head.starts_with("BZh") ? bzip2_header : shortest_member)) return false;
  const Compression* compression = compression_of(head);
  return compression == nullptr || compression->name != "zstd" || head.size() >= longest_zstd_header ||
         ZSTD_getFrameContentSize(head.data(), head.size()) != ZSTD_CONTENTSIZE_ERROR;
}

}  // namespace flowtrain
