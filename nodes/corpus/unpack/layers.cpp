#include "nodes/corpus/unpack/layers.h"

#include <fmt/core.h>

#include <stdexcept>

namespace flowtrain {
namespace {

using namespace std::string_view_literals;

/// Whether more bytes could not make it an archive.
bool is_decided(std::string_view head) {
  if (compression_of(head) != nullptr) return true;
  const bool marked = head.starts_with("\xff\xfe") || head.starts_with("\xfe\xff");
  return head.find('\n') != std::string_view::npos && (marked || head.find('\0') == std::string_view::npos);
}

std::string_view head_of(Lookahead& content, bool live) {
  std::string_view head = content.peek(live ? 1 : Layers::head_bytes);
  for (size_t seen = 0; live && head.size() > seen && head.size() < Layers::head_bytes && !is_decided(head);) {
    seen = head.size();
    head = content.peek(seen + 1);
  }
  return head.substr(0, Layers::head_bytes);
}

Layers::Kind kind_of(std::string_view head) {
  if (head.starts_with("PK\x03\x04") || head.starts_with("PK\x05\x06")) return Layers::Kind::zip;
  const std::string_view magic = head.substr(std::min<size_t>(257, head.size()));
  return magic.starts_with("ustar\0"sv) || magic.starts_with("ustar  \0"sv) ? Layers::Kind::tar : Layers::Kind::other;
}

}  // namespace

Layers::Layers(ByteSource& stored, std::string name, int depth, ReadContext& context)
    : name_(std::move(name)), depth_(depth) {
  contents_.push_back(std::make_unique<Lookahead>(stored));
  while (compression_of(head_ = head_of(content(), context.live())) != nullptr) {
    descend();
    decoders_.push_back(std::make_unique<Decoder>(content(), name_, context));
    contents_.push_back(std::make_unique<Lookahead>(*decoders_.back()));
  }
  kind_ = kind_of(head_);
  if (kind_ != Kind::other) {
    descend();
  } else if (!compressed()) {
    refuse_broken_signature();
  }
}

void Layers::descend() {
  if (++depth_ <= deepest) return;
  throw std::runtime_error(fmt::format(
      "{} lies under more than {} layers of archives and compression.\n  Unpack the outer ones.", name_, deepest));
}

/// Throws if a file's signature is cut or damaged, since the file would otherwise pass for text.
void Layers::refuse_broken_signature() const {
  const auto check = [&](std::string_view format, std::string_view suffix, std::string_view signature) {
    if (!name_.ends_with(suffix)) return;
    const bool damaged = format == "gzip" && (head_.starts_with('\x1f') || head_.find("\x8b\x08") == 1);
    if (!damaged && !signature.starts_with(head_)) return;
    throw std::runtime_error(fmt::format(
        "{} is cut short or corrupt: it has no whole {} signature at byte 0.\n  Download or compress it again.", name_,
        format));
  };
  for (const Compression& compression : compressions)
    check(compression.name, compression.suffix, compression.signature);
  check("gzip", ".tgz", compressions[0].signature);
  check("zip", ".zip", "PK\x03\x04");
}

}  // namespace flowtrain
