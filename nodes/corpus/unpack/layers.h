#pragma once

// Text and archives are both read through Layers, which also tells the two apart.

#include <vector>

#include "nodes/corpus/unpack/decoder.h"

namespace flowtrain {

/// A file with its compressions taken off, however many it has. Its content decides, not its name.
class Layers {
 public:
  enum class Kind : std::uint8_t { other, tar, zip };

  /// How many compressions and archives may lie around a text.
  static constexpr int deepest = 8;
  /// How many of a file's first bytes are used to tell its kind.
  static constexpr size_t head_bytes = 512;

  /// `depth` counts the compressions and archives around `stored`, which like `context` must outlive it.
  Layers(ByteSource& stored, std::string name, int depth, ReadContext& context);

  Kind kind() const { return kind_; }
  bool compressed() const { return !decoders_.empty(); }
  /// How many compressions and archives lie around the text, or around the archive's members.
  int depth() const { return depth_; }
  const std::string& name() const { return name_; }
  Lookahead& content() { return *contents_.back(); }
  /// The content's first `head_bytes`, until any is taken. It has fewer at the end, or if a writer may be pausing.
  std::string_view head() const { return head_; }

 private:
  void descend();
  void refuse_broken_signature() const;

  std::string name_;
  int depth_;
  std::vector<std::unique_ptr<Lookahead>> contents_;
  std::vector<std::unique_ptr<Decoder>> decoders_;
  std::string_view head_;
  Kind kind_ = Kind::other;
};

}  // namespace flowtrain
