#pragma once

// A Decoder takes one layer of compression off a stream of bytes.

#include "nodes/corpus/unpack/bytes.h"
#include "nodes/corpus/unpack/codecs.h"

namespace flowtrain {

/// The content of compressed members that follow one another, each in any format. It throws with the name and the
/// offset at a wrong checksum, a cut, or bytes that are no member, and always before it gives the end.
class Decoder final : public ByteSource {
 public:
  /// `stored`, `name` and `context` must outlive the decoder.
  Decoder(Lookahead& stored, const std::string& name, ReadContext& context)
      : stored_(stored), name_(name), context_(context) {}
  ~Decoder() override { context_.release(memory_); }

  size_t read(std::span<char> out) override;

 private:
  bool begin_member();
  void skip_xz_padding();
  /// Returns whether nothing but zeros is left. If other bytes follow them, it throws.
  bool skip_final_zeros();
  void need(uint64_t memory);
  [[noreturn]] void damaged(const std::string& how) const;

  Lookahead& stored_;
  const std::string& name_;
  ReadContext& context_;
  const Compression* compression_ = nullptr;
  std::unique_ptr<Codec> codec_;
  uint64_t memory_ = 0;
  uint64_t xz_memory_ = 0;  ///< What xz has asked for.
  uint64_t made_ = 0;
  bool in_member_ = false;
};

}  // namespace flowtrain
