#pragma once

#include "nodes/corpus/unpack/chunker.h"
#include "nodes/corpus/unpack/unpack.h"

namespace flowtrain::test {

/// Reads files as a decompress worker does, with no graph.
class Unpacked final : Unpacker, ByteSource {
 public:
  static std::string of_file(const Input& input) {
    Unpacked texts;
    texts.unpack_file(input);
    return texts.text_;
  }

  /// Of a file that arrives in pieces of this size.
  static std::string of(const std::string& content, size_t piece = 4096, const std::string& name = "file") {
    Unpacked texts;
    texts.unread_ = content;
    texts.piece_ = piece;
    Layers layers(texts, name, 0, texts);
    texts.unpack_stream(layers, "");
    return texts.text_;
  }

 private:
  Unpacked() : Unpacker(cache_, scratch_) {}

  size_t read(std::span<char> out) override {
    const size_t count = unread_.copy(out.data(), std::min(out.size(), piece_));
    unread_.remove_prefix(count);
    return count;
  }
  void text(Layers& layers, bool /*in_archive*/) override {
    const BytesPool pool(1024);
    Chunker chunker(pool, [&](const Chunk& chunk) { text_ += chunk.text; });
    chunker.add(layers);
    chunker.finish();
  }
  void empty_archive(const std::string& name) override { throw std::runtime_error(name + " is empty"); }
  void listed(const std::string& /*archive*/, const Listing& /*listing*/) override {}
  void advanced(double /*share*/) override {}
  void hold(uint64_t bytes, const std::string& name) override {
    if (bytes > most_bytes) throw std::runtime_error(name + " needs too much memory");
  }
  void release(uint64_t /*bytes*/) noexcept override {}
  void worked(size_t bytes) override {
    worked_ += bytes;
    if (worked_ > most_bytes) throw std::runtime_error("there is too much text");
  }

  static constexpr uint64_t most_bytes = 80 << 20;

  uint64_t worked_ = 0;
  FileCache cache_;
  Path scratch_ = std::filesystem::temp_directory_path();
  std::string_view unread_;
  size_t piece_ = 0;
  std::string text_;
};

}  // namespace flowtrain::test
