#include "nodes/corpus/unpack/decoder.h"

#include <fmt/core.h>

#include <stdexcept>

#include "nodes/common/text/wording.h"

namespace flowtrain {

size_t Decoder::read(std::span<char> out) {
  // Input is awaited only once the codec has given all that it holds.
  for (bool starved = false; in_member_ || begin_member();) {
    const std::string_view in = stored_.peek(starved ? 1 : 0);
    if (starved && in.empty()) {
      damaged(fmt::format("is cut short: its {} data breaks off after {}", compression_->name,
                          counted(stored_.offset(), "byte")));
    }
    const Codec::Step step = codec_->decode(in, out);
    stored_.skip(step.taken);
    if (!step.fault.empty()) {
      damaged(
          fmt::format("is corrupt: the {} {} near byte {}", compression_->name, step.fault, grouped(stored_.offset())));
    }
    made_ += step.made;
    xz_memory_ = std::max(xz_memory_, step.memory);
    need(context_.looks_ahead() ? xz_memory_ : xz_memory_in_use(xz_memory_, made_));
    context_.worked(step.taken + step.made);
    in_member_ = !step.ended;
    if (step.made > 0) return step.made;
    starved = in_member_ && step.taken == in.size();
  }
  return 0;
}

bool Decoder::begin_member() {
  if (compression_ != nullptr && compression_->name == "xz") skip_xz_padding();
  // Tapes and block devices pad a file, and these two formats' own programs pass over that.
  if (compression_ != nullptr && (compression_->name == "gzip" || compression_->name == "bzip2") && skip_final_zeros())
    return false;
  std::string_view head = stored_.peek(1);
  for (size_t seen = 0; head.size() > seen && !is_whole_head(head);) {
    seen = head.size();
    head = stored_.peek(seen + 1);
  }
  if (head.empty()) return false;
  const Compression* next = compression_of(head);
  if (next == nullptr) {
    if (compression_ == nullptr) compression_ = compressions.data();
    damaged(
        fmt::format("is corrupt: what follows byte {} is not {} data", grouped(stored_.offset()), compression_->name));
  }
  if (next != compression_) codec_ = next->make();
  compression_ = next;
  need(codec_->begin(head));
  return in_member_ = true;
}

void Decoder::skip_xz_padding() {
  constexpr std::string_view padding("\0\0\0\0", 4);
  while (stored_.peek(padding.size()).starts_with(padding)) stored_.skip(padding.size());
}

bool Decoder::skip_final_zeros() {
  const uint64_t start = stored_.offset();
  for (std::string_view rest; !(rest = stored_.peek(1)).empty(); stored_.skip(rest.size())) {
    if (stored_.offset() == start && rest[0] != '\0') return false;
    if (rest.find_first_not_of('\0') != std::string_view::npos)
      damaged(fmt::format("is corrupt: what follows byte {} is not {} data", grouped(start), compression_->name));
    context_.worked(rest.size());
  }
  return true;
}

void Decoder::need(uint64_t memory) {
  if (memory <= memory_) return;
  context_.hold(memory - memory_, name_);
  memory_ = memory;
}

void Decoder::damaged(const std::string& how) const {
  throw std::runtime_error(
      fmt::format("{} {}.\n  Download or compress it again; `{} -t` checks a copy.", name_, how, compression_->name));
}

}  // namespace flowtrain
