#include "nodes/common/io/checksum.h"

#include <fmt/core.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <bit>

namespace flowtrain {

static_assert(std::endian::native == std::endian::little, "stored tensors and digests are little-endian");

uint64_t checksum(std::span<const std::string_view> pieces) {
  XXH3_state_t state{};
  XXH3_64bits_reset(&state);
  for (const std::string_view piece : pieces) XXH3_64bits_update(&state, piece.data(), piece.size());
  return XXH3_64bits_digest(&state);
}

struct Checksummer::State {
  XXH3_state_t hash;
};

Checksummer::Checksummer() : state_(std::make_unique<State>()) { XXH3_64bits_reset(&state_->hash); }

Checksummer::~Checksummer() = default;

void Checksummer::add(std::string_view bytes) { XXH3_64bits_update(&state_->hash, bytes.data(), bytes.size()); }

uint64_t Checksummer::sum() const { return XXH3_64bits_digest(&state_->hash); }

std::string to_hex(uint64_t value) { return fmt::format("{:016x}", value); }

}  // namespace flowtrain
