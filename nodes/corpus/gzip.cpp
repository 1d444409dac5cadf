#include "nodes/corpus/gzip.h"

#include <fmt/core.h>
#include <isa-l/igzip_lib.h>

#include <stdexcept>

#include "nodes/common/wording.h"

namespace flowtrain {
namespace {

/// ISA-L does not write to its input, though it asks for that right.
uint8_t* as_bytes(const char* text) { return reinterpret_cast<uint8_t*>(const_cast<char*>(text)); }

[[noreturn]] void damaged(const std::string& how) {
  throw std::runtime_error(how + ".\n  Download or compress it again; `gzip -t` checks a copy.");
}

}  // namespace

struct GzipReader::State {
  enum class Part : std::uint8_t { between_members, header, body };

  void begin_member() {
    isal_inflate_init(&inflater);
    // isal_inflate can read the header itself, but forgets its flags when it spans two inputs.
    inflater.crc_flag = ISAL_GZIP_NO_HDR_VER;
    header = {};
    member_offset = offset;
    part = Part::header;
  }

  [[noreturn]] void bad_header() const {
    if (member_offset == 0) damaged("is corrupt: its gzip header is not valid");
    damaged(fmt::format("is corrupt: what follows byte {} is not gzip data", grouped(member_offset)));
  }

  void read_header() {
    const int status = isal_read_gzip_header(&inflater, &header);
    if (status == ISAL_DECOMP_OK) {
      part = Part::body;
    } else if (status != ISAL_END_INPUT) {
      bad_header();
    }
  }

  void read_body() {
    const uint32_t available = inflater.avail_in;
    const int status = isal_inflate(&inflater);
    if (status != ISAL_DECOMP_OK) {
      damaged(
          fmt::format("is corrupt: {} near byte {}",
                      status == ISAL_INCORRECT_CHECKSUM ? "the gzip checksum is wrong" : "the gzip data is not valid",
                      grouped(offset + available - inflater.avail_in)));
    }
    if (inflater.block_state == ISAL_BLOCK_FINISH) part = Part::between_members;
  }

  inflate_state inflater{};
  isal_gzip_header header{};
  Part part = Part::between_members;
  uint64_t offset = 0;
  uint64_t member_offset = 0;
};

GzipReader::GzipReader() : state_(std::make_unique<State>()) {}

GzipReader::~GzipReader() = default;

void GzipReader::inflate(std::string_view& input, std::string& output, size_t& filled) {
  State& state = *state_;
  while (filled < output.size()) {
    // With no input left, a body may still hold output that had no room before.
    if (input.empty() && state.part != State::Part::body) return;
    if (state.part == State::Part::between_members) state.begin_member();
    state.inflater.next_in = as_bytes(input.data());
    state.inflater.avail_in = static_cast<uint32_t>(input.size());
    state.inflater.next_out = as_bytes(output.data() + filled);
    state.inflater.avail_out = static_cast<uint32_t>(output.size() - filled);
    if (state.part == State::Part::header) {
      state.read_header();
    } else {
      state.read_body();
    }
    const size_t taken = input.size() - state.inflater.avail_in;
    const size_t made = output.size() - filled - state.inflater.avail_out;
    state.offset += taken;
    input.remove_prefix(taken);
    filled += made;
    if (input.empty() && taken == 0 && made == 0) return;
  }
}

void GzipReader::finish() const {
  if (state_->part == State::Part::between_members) return;
  if (state_->part == State::Part::header && state_->member_offset > 0) state_->bad_header();
  damaged(fmt::format("is cut short: its gzip data breaks off after {}", counted(state_->offset, "byte")));
}

std::string gzip(std::string_view text) {
  std::string result(text.size() + text.size() / 8 + 1024, '\0');
  const auto stream = std::make_unique<isal_zstream>();
  isal_deflate_stateless_init(stream.get());
  stream->gzip_flag = IGZIP_GZIP;
  stream->end_of_stream = 1;
  stream->next_in = as_bytes(text.data());
  stream->avail_in = static_cast<uint32_t>(text.size());
  stream->next_out = as_bytes(result.data());
  stream->avail_out = static_cast<uint32_t>(result.size());
  if (isal_deflate_stateless(stream.get()) != COMP_OK) throw std::runtime_error("gzip compression failed");
  result.resize(stream->total_out);
  return result;
}

}  // namespace flowtrain
