#include "nodes/corpus/convert/sgml.h"

#include <fmt/core.h>

#include <algorithm>

#include "nodes/common/text/utf8.h"

namespace flowtrain::convert {
namespace {

constexpr size_t longest_segment = 4 << 20;
constexpr size_t longest_tag = 4 << 10;

/// Returns how many bytes of white space `text` begins with, by the rules of Python, or 0.
size_t leading_space(std::string_view text) {
  if (is_ascii(text[0])) return is_ascii_space(text[0]) || (text[0] >= '\x1c' && text[0] <= '\x1f') ? 1 : 0;
  const auto length = static_cast<size_t>(std::countl_one(static_cast<uint8_t>(text[0])));
  std::string_view character = text.substr(0, length);
  return length <= 3 && is_utf8(character) && is_white_space(take_character(character)) ? length : 0;
}

/// Whether a tag, without its brackets and in lower case, has this name.
bool is_tag(std::string_view tag, std::string_view name) {
  return tag.starts_with(name) &&
         (tag.size() == name.size() || is_ascii_space(tag[name.size()]) || tag.substr(name.size()) == "/");
}

class SgmlConverter final : public Converter {
 public:
  explicit SgmlConverter(const Shard& shard) : shard_(shard) {}

  Chunk::Rows rows() const override { return Chunk::Rows::segments; }
  Verdict begin(std::string_view /*head*/, bool /*is_all*/) override { return Verdict::convert; }

  void push(std::string_view& text, std::string& out) override {
    for (const char byte : text) {
      line_ += byte == '\n' ? 1 : 0;
      has_text_ = has_text_ || !is_ascii_space(byte);
      if (in_segment_) add_to_segment(byte);
      if (byte == '<') {
        tag_ = byte;
      } else if (!tag_.empty() && byte == '>') {
        end_tag(ascii_lowercase(std::string_view(tag_).substr(1)), out);
        tag_.clear();
      } else if (!tag_.empty()) {
        tag_ += byte;
        if (tag_.size() > longest_tag) tag_.clear();
      }
    }
    text = {};
  }

  void finish(std::string& /*out*/) override {
    if (in_segment_) fail(segment_line_, "a <seg> opens here, and is never closed");
    if (!open_set_.empty()) fail(line_, fmt::format("it ends before </{}>", open_set_));
    if (!tag_.empty() && has_segments_) fail(line_, "it ends inside a tag");
    if (has_text_ && !has_segments_)
      shard_.refuse("has no <seg>, so it is not the SGML of a test set.\n  To read its lines, set format = \"text\".");
  }

 private:
  void add_to_segment(char byte) {
    segment_ += byte;
    if (segment_.size() <= longest_segment) return;
    fail(segment_line_, fmt::format("a <seg> opens here, and is not closed within {} MiB", longest_segment >> 20));
  }

  void end_tag(const std::string& tag, std::string& out) {
    if (is_tag(tag, "seg")) {
      if (in_segment_) fail(segment_line_, "a <seg> opens here, and is not closed before the next one");
      has_segments_ = true;
      in_segment_ = !tag.ends_with('/');
      segment_line_ = line_;
      if (!in_segment_) out += '\n';
    } else if (is_tag(tag, "/seg")) {
      if (!in_segment_) fail(line_, "a </seg> closes no segment");
      write_segment(std::string_view(segment_).substr(0, segment_.size() - tag.size() - 2), out);
      segment_.clear();
      in_segment_ = false;
    } else if (!in_segment_) {
      for (const std::string_view set : {"srcset", "refset", "tstset"}) {
        if (is_tag(tag, set)) open_set_ = set;
        if (tag.starts_with('/') && is_tag(tag.substr(1), set)) open_set_ = {};
      }
    }
  }

  static void write_segment(std::string_view text, std::string& out) {
    const size_t start = out.size();
    for (bool after_space = false; !text.empty();) {
      const size_t space = leading_space(text);
      if (space == 0 && after_space && out.size() > start) out += ' ';
      if (space == 0) out += text[0];
      after_space = space > 0;
      text.remove_prefix(std::max<size_t>(space, 1));
    }
    out += '\n';
  }

  [[noreturn]] void fail(uint64_t line, const std::string& cause) const {
    shard_.corrupt(line, cause, "Download it again, or mend that place.");
  }

  const Shard& shard_;
  std::string tag_;      ///< What has come since the last `<`, with it, unless a `>` has followed.
  std::string segment_;  ///< What has come since the open segment's tag.
  std::string_view open_set_;
  bool in_segment_ = false;
  bool has_segments_ = false;
  bool has_text_ = false;
  uint64_t line_ = 1;
  uint64_t segment_line_ = 1;
};

}  // namespace

std::unique_ptr<Converter> sgml_converter(const Shard& shard) { return std::make_unique<SgmlConverter>(shard); }

}  // namespace flowtrain::convert
