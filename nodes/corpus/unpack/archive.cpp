#include "nodes/corpus/unpack/archive.h"

#include <archive.h>
#include <archive_entry.h>
#include <fmt/core.h>

#include <algorithm>
#include <clocale>
#include <stdexcept>

#include "nodes/common/text/wording.h"

namespace flowtrain {
namespace {

constexpr size_t shortest_stride = 4 << 10;
constexpr size_t longest_stride = 128 << 10;
constexpr int64_t tar_block = 512;

/// libarchive converts names to the thread's locale, and loses those that it cannot.
class Utf8Locale {
 public:
  Utf8Locale() {
    static locale_t utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
    before_ = uselocale(utf8);
  }
  ~Utf8Locale() { uselocale(before_); }
  Utf8Locale(const Utf8Locale&) = delete;
  Utf8Locale& operator=(const Utf8Locale&) = delete;

 private:
  locale_t before_;
};

/// Some of Windows' tools divide a zip's folders with backslashes. libarchive mends only some of those names.
std::string with_forward_slashes(std::string name) {
  if (name.find('/') == std::string::npos) std::ranges::replace(name, '\\', '/');
  return name;
}

Archive::Member member_of(archive_entry* entry, std::string_view name) {
  using Type = Archive::Member::Type;
  while (name.starts_with('/') || name.starts_with("./")) name.remove_prefix(name.find('/') + 1);
  const auto mode = archive_entry_filetype(entry);
  const bool link = mode == AE_IFLNK || archive_entry_hardlink(entry) != nullptr;
  // A zip made of standard input has it as a FIFO with content.
  const auto size = static_cast<uint64_t>(std::max<int64_t>(archive_entry_size(entry), 0));
  const bool file = mode == AE_IFREG || (mode != AE_IFDIR && size > 0);
  return {std::string(name), size, link ? Type::link : file ? Type::file : Type::other};
}

}  // namespace

struct Archive::Callbacks {
  static la_ssize_t read(archive* /*archive*/, void* data, const void** bytes) {
    Archive& self = *static_cast<Archive*>(data);
    *bytes = self.buffer_.get();
    self.stride_ = std::clamp(2 * self.stride_, shortest_stride, longest_stride);
    const std::span out(self.buffer_.get(), self.stride_);
    try {
      const size_t count =
          self.file_ != nullptr ? self.file_->read_at(self.at_, out) : self.layers_.content().read(out);
      self.at_ += count;
      return static_cast<la_ssize_t>(count);
    } catch (...) {
      self.error_ = std::current_exception();
      return ARCHIVE_FATAL;
    }
  }

  static la_int64_t seek(archive* /*archive*/, void* data, la_int64_t offset, int whence) {
    Archive& self = *static_cast<Archive*>(data);
    const uint64_t target = offset + (whence == SEEK_SET ? 0 : whence == SEEK_CUR ? self.at_ : self.size_);
    if (target > self.size_) return ARCHIVE_FATAL;
    self.stride_ = 0;
    return static_cast<la_int64_t>(self.at_ = target);
  }

  static la_int64_t skip(archive* archive, void* data, la_int64_t count) {
    return seek(archive, data, count, SEEK_CUR) < 0 ? 0 : count;
  }
};

Archive::Archive(Layers& layers, const StoredFile* file, ReadContext& context)
    : layers_(layers),
      file_(file),
      context_(context),
      size_(file != nullptr ? file->size() : 0),
      buffer_(std::make_unique_for_overwrite<char[]>(longest_stride)),
      archive_(archive_read_new(), archive_read_free) {
  if (!archive_) throw std::bad_alloc();
  const Utf8Locale locale;
  // No filter is enabled, as libarchive's own pass over wrong checksums and lost members.
  if (layers.kind() == Layers::Kind::zip) {
    archive_read_support_format_zip_seekable(archive_.get());
    archive_read_set_format_option(archive_.get(), "zip", "mac-ext", nullptr);
  } else {
    archive_read_support_format_tar(archive_.get());
    archive_read_set_format_option(archive_.get(), "tar", "read_concatenated_archives", "1");
    archive_read_set_format_option(archive_.get(), "tar", "mac-ext", nullptr);
  }
  if (file != nullptr) {
    archive_read_set_seek_callback(archive_.get(), Callbacks::seek);
    archive_read_set_skip_callback(archive_.get(), Callbacks::skip);
  }
  archive_read_set_read_callback(archive_.get(), Callbacks::read);
  archive_read_set_callback_data(archive_.get(), this);
  if (archive_read_open1(archive_.get()) == ARCHIVE_OK) return;
  if (layers.kind() == Layers::Kind::tar) fail("its first tar header, at byte 0, is not valid");
  fail(fmt::format("it ends after {} with no list of its members, as every zip has", counted(size_, "byte")));
}

const Archive::Member* Archive::next() {
  constexpr size_t header_work = 64;
  const Utf8Locale locale;
  const bool tar = layers_.kind() == Layers::Kind::tar;
  context_.worked(header_work);
  if (tar && in_member_ && archive_read_data_skip(archive_.get()) != ARCHIVE_OK) fail();
  in_member_ = false;
  const int64_t start = archive_filter_bytes(archive_.get(), 0);
  archive_entry* entry = nullptr;
  const int status = archive_read_next_header(archive_.get(), &entry);
  if (error_) fail();
  if (status == ARCHIVE_EOF) {
    if (!tar || archive_filter_bytes(archive_.get(), 0) >= start + tar_block) return nullptr;
    fail(fmt::format("its tar data breaks off after {}, with no end mark", counted(start, "byte")));
  }
  // A tar warns of a name in another encoding, and of attributes that mean nothing here. A zip warns of damage.
  if (status != ARCHIVE_OK && (status != ARCHIVE_WARN || !tar)) fail();
  const char* name = archive_entry_pathname(entry);
  if (name == nullptr) fail();
  member_ = member_of(entry, tar ? name : with_forward_slashes(name));
  in_member_ = true;
  gave_data_ = false;
  return &member_;
}

size_t Archive::read(std::span<char> out) {
  const la_ssize_t count = archive_read_data(archive_.get(), out.data(), out.size());
  if (count < 0 || error_) fail();
  // libarchive ends a zip's member at once if its type is damaged.
  if (count == 0 && !out.empty() && !gave_data_ && member_.size > 0 && layers_.kind() == Layers::Kind::zip) {
    fail(fmt::format("the type of {} is not valid, near byte {}", member_.name,
                     grouped(archive_filter_bytes(archive_.get(), 0))));
  }
  gave_data_ = gave_data_ || count > 0;
  context_.worked(count);
  return count;
}

void Archive::fail(const std::string& cause) const {
  if (error_) std::rethrow_exception(error_);
  throw std::runtime_error(fmt::format("{} is cut short or corrupt: {}.\n  Download it again; `{}` checks a copy.",
                                       layers_.name(), cause,
                                       layers_.kind() == Layers::Kind::zip ? "unzip -t" : "tar -tf"));
}

void Archive::fail() const {
  const char* text = archive_error_string(archive_.get());
  std::string_view cause = text != nullptr ? text : "its data is not valid";
  while (cause.ends_with('\n') || cause.ends_with('.')) cause.remove_suffix(1);
  if (cause.find("assphrase") != std::string_view::npos || cause.starts_with("Unsupported ZIP")) {
    throw std::runtime_error(
        fmt::format("{}/{} is encrypted, or packed in a way that flowtrain does not read ({}).\n"
                    "  Unpack it with `7z x`.",
                    layers_.name(), member_.name, cause));
  }
  fail(fmt::format("{}, near byte {}{}{}", cause, grouped(archive_filter_bytes(archive_.get(), 0)),
                   layers_.compressed() ? " once decompressed" : "", in_member_ ? ", in " + member_.name : ""));
}

}  // namespace flowtrain
