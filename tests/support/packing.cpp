#include "tests/support/packing.h"

#include <archive.h>
#include <archive_entry.h>
#include <zstd.h>

#include <clocale>
#include <map>
#include <memory>
#include <sstream>
#include <stdexcept>

namespace flowtrain::test {
namespace {

std::string write_archive(int format, int filter, const std::string& options, const Members& members) {
  static locale_t utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
  const std::unique_ptr<std::remove_pointer_t<locale_t>, locale_t (*)(locale_t)> restore(uselocale(utf8), uselocale);
  std::string bytes;
  const std::unique_ptr<archive, int (*)(archive*)> writer(archive_write_new(), archive_write_free);
  const auto check = [&](la_ssize_t status) {
    if (status < 0) throw std::runtime_error(archive_error_string(writer.get()));
  };
  const auto append = [](archive*, void* out, const void* data, size_t size) {
    static_cast<std::string*>(out)->append(static_cast<const char*>(data), size);
    return static_cast<la_ssize_t>(size);
  };
  check(archive_write_set_format(writer.get(), format));
  check(archive_write_add_filter(writer.get(), filter));
  check(archive_write_set_options(writer.get(), options.c_str()));
  check(archive_write_set_bytes_in_last_block(writer.get(), 1));
  check(archive_write_open(writer.get(), &bytes, nullptr, append, nullptr));
  for (const auto& [name, content] : members) {
    const std::unique_ptr<archive_entry, void (*)(archive_entry*)> entry(archive_entry_new(), archive_entry_free);
    archive_entry_set_pathname(entry.get(), name.c_str());
    archive_entry_set_mode(entry.get(), AE_IFREG | 0644);
    archive_entry_set_size(entry.get(), static_cast<la_int64_t>(content.size()));
    check(archive_write_header(writer.get(), entry.get()));
    check(archive_write_data(writer.get(), content.data(), content.size()));
  }
  check(archive_write_close(writer.get()));
  return bytes;
}

std::string wrapped(const std::string& suffix, const std::string& text) {
  if (suffix == "txt") return text;
  if (suffix == "tar") return tar({{"text", text}});
  if (suffix == "zip") return zip({{"text", text}});
  if (suffix == "zst") return zstd_with_window(text, 16);  // libarchive's has no checksum.
  const std::map<std::string, std::pair<int, std::string>> filters{
      {"gz", {ARCHIVE_FILTER_GZIP, "!timestamp"}},
      {"xz", {ARCHIVE_FILTER_XZ, "compression-level=0"}},
      {"bz2", {ARCHIVE_FILTER_BZIP2, "compression-level=1"}},
      {"lz4", {ARCHIVE_FILTER_LZ4, "block-size=4"}}};
  const auto& [filter, options] = filters.at(suffix);
  return write_archive(ARCHIVE_FORMAT_RAW, filter, options, {{"text", text}});
}

}  // namespace

std::string packed(const std::string& format, std::string text) {
  std::istringstream suffixes(format);
  for (std::string suffix; std::getline(suffixes, suffix, '.');) text = wrapped(suffix, text);
  return text;
}

std::string tar(const Members& members) {
  return write_archive(ARCHIVE_FORMAT_TAR_PAX_RESTRICTED, ARCHIVE_FILTER_NONE, "", members);
}

std::string zip(const Members& members, const std::string& options) {
  return write_archive(ARCHIVE_FORMAT_ZIP, ARCHIVE_FILTER_NONE, options, members);
}

std::string zstd_with_window(const std::string& text, int window_log) {
  const std::unique_ptr<ZSTD_CCtx, size_t (*)(ZSTD_CCtx*)> context(ZSTD_createCCtx(), ZSTD_freeCCtx);
  ZSTD_CCtx_setParameter(context.get(), ZSTD_c_compressionLevel, 1);
  ZSTD_CCtx_setParameter(context.get(), ZSTD_c_windowLog, window_log);
  ZSTD_CCtx_setParameter(context.get(), ZSTD_c_checksumFlag, 1);
  std::string bytes(ZSTD_compressBound(text.size()) + 64, '\0');
  ZSTD_inBuffer in{text.data(), text.size(), 0};
  ZSTD_outBuffer out{bytes.data(), bytes.size(), 0};
  ZSTD_compressStream2(context.get(), &out, &in, ZSTD_e_continue);
  if (ZSTD_endStream(context.get(), &out) != 0) throw std::runtime_error("zstd compression failed");
  bytes.resize(out.pos);
  return bytes;
}

std::string utf16(const std::u16string& text, bool big_endian) {
  std::string bytes;
  for (const char16_t unit : u'\ufeff' + text) {
    bytes += static_cast<char>(big_endian ? unit >> 8 : unit);
    bytes += static_cast<char>(big_endian ? unit : unit >> 8);
  }
  return bytes;
}

}  // namespace flowtrain::test
