#include "nodes/formats/marian/npz.h"

#include <archive.h>
#include <archive_entry.h>
#include <fmt/format.h>
#include <isa-l/crc.h>

#include <array>
#include <charconv>
#include <cstring>

#include "nodes/common/errors.h"
#include "nodes/common/io/checksum.h"
#include "nodes/common/io/limits.h"

namespace flowtrain::marian {
namespace {

constexpr std::string_view options_name = "special:model.yml";
constexpr std::string_view array_magic = "\x93NUMPY";

/// The rest of the archive's current member. It grows as the bytes come, whatever size the member claims.
std::string read_member(archive* zip, uint64_t most_bytes) {
  std::string bytes;
  std::vector<char> piece(1 << 20);
  for (la_ssize_t count = 0; (count = archive_read_data(zip, piece.data(), piece.size())) != 0;) {
    if (count < 0) throw std::runtime_error(archive_error_string(zip));
    if (bytes.size() + count > most_bytes) throw std::runtime_error("an array is too large");
    bytes.append(piece.data(), count);
  }
  return bytes;
}

struct Array {
  std::string_view type;  ///< Such as "f4".
  std::vector<int64_t> shape;
  std::string_view data;
};

Array parse_array(const std::string& name, std::string_view bytes) {
  const size_t end = bytes.find('\n', 10);
  const std::string_view header = bytes.substr(0, end);
  const size_t type = header.find("'descr': '");
  const size_t shape = header.find("'shape': (");
  if (!bytes.starts_with(array_magic) || end == std::string_view::npos || type == std::string_view::npos ||
      type + 13 > end || shape == std::string_view::npos || header[type + 10] == '>' ||
      header.find("'fortran_order': False") == std::string_view::npos)
    throw std::runtime_error(name + " is no array of NumPy's in rows");
  Array array{.type = header.substr(type + 11, 2), .data = bytes.substr(end + 1)};
  std::string_view rest = header.substr(shape + 10);
  for (int64_t extent = 0; std::from_chars(rest.data(), rest.data() + rest.size(), extent).ec == std::errc();) {
    array.shape.push_back(extent);
    rest.remove_prefix(std::min(rest.size(), rest.find_first_not_of(", ", rest.find_first_of(",)"))));
  }
  return array;
}

gpu::HostTensor tensor_of(const std::string& name, const Array& array) {
  if (array.type != "f4" && array.type != "f2")
    throw std::runtime_error(
        fmt::format("{} has the type {}, and flowtrain reads only float32 and float16", name, array.type));
  const size_t width = array.type == "f4" ? 4 : 2;
  double count = 1;
  for (const int64_t extent : array.shape) count *= static_cast<double>(extent);
  if (count * static_cast<double>(width) != static_cast<double>(array.data.size()))
    throw std::runtime_error(name + " is cut short");
  gpu::HostTensor tensor{name, array.shape, std::vector<float>(array.data.size() / width)};
  if (width == 4) {
    std::ranges::copy(array.data, reinterpret_cast<char*>(tensor.values.data()));
    return tensor;
  }
  for (size_t index = 0; index < tensor.values.size(); ++index) {
    _Float16 value{};
    std::memcpy(&value, array.data.data() + 2 * index, 2);
    tensor.values[index] = static_cast<float>(value);
  }
  return tensor;
}

template <class Number>
std::string little(uint64_t value) {
  return std::string(bytes_of(std::array{static_cast<Number>(value)}));
}

std::string array_header(const char* type, const std::vector<int64_t>& shape) {
  std::string fields = fmt::format("{{'descr': '<{}', 'fortran_order': False, 'shape': ({}{}), }}", type,
                                   fmt::join(shape, ", "), shape.size() == 1 ? "," : "");
  fields.append(15 - (10 + fields.size()) % 16, ' ') += '\n';
  return std::string(array_magic) + little<uint16_t>(1) + little<uint16_t>(fields.size()) + fields;
}

/// Writes a zip archive whose members are stored as they are.
class ZipWriter {
 public:
  explicit ZipWriter(const Emit& emit) : emit_(emit) {}

  void add(const std::string& name, const std::string& header, std::string_view data) {
    uint32_t crc = 0;
    for (const std::string_view part : {std::string_view(header), data})
      crc = crc32_gzip_refl(crc, reinterpret_cast<const unsigned char*>(part.data()), part.size());
    const std::string size = little<uint32_t>(header.size() + data.size());
    constexpr uint16_t version = 20;
    constexpr uint16_t first_of_1980 = 0x21;
    const std::string common = little<uint16_t>(version) + std::string(6, '\0') + little<uint16_t>(first_of_1980) +
                               little<uint32_t>(crc) + size + size + little<uint16_t>(name.size()) +
                               little<uint16_t>(0);
    directory_ +=
        "PK\x01\x02" + little<uint16_t>(version) + common + std::string(10, '\0') + little<uint32_t>(offset_) + name;
    const std::string start = "PK\x03\x04" + common + name + header;
    offset_ += start.size() + data.size();
    if (offset_ > UINT32_MAX)
      throw UsageError("the marian format cannot hold a model of over 4 GiB.\n  Export it with --to ctranslate2.");
    emit_(start);
    emit_(data);
    ++count_;
  }

  void finish() const {
    emit_(directory_ + "PK\x05\x06" + little<uint32_t>(0) + little<uint16_t>(count_) + little<uint16_t>(count_) +
          little<uint32_t>(directory_.size()) + little<uint32_t>(offset_) + little<uint16_t>(0));
  }

 private:
  const Emit& emit_;
  std::string directory_;
  uint64_t offset_ = 0;
  uint64_t count_ = 0;
};

}  // namespace

Npz read_npz(const Path& file, bool with_tensors) try {
  const std::unique_ptr<archive, int (*)(archive*)> zip(archive_read_new(), archive_read_free);
  archive_read_support_format_zip_seekable(zip.get());
  Npz npz;
  archive_entry* entry = nullptr;
  int status = archive_read_open_filename(zip.get(), file.c_str(), 1 << 20);
  while (status == ARCHIVE_OK && (status = archive_read_next_header(zip.get(), &entry)) == ARCHIVE_OK) {
    std::string name = archive_entry_pathname(entry) != nullptr ? archive_entry_pathname(entry) : "";
    if (name.ends_with(".npy")) name.resize(name.size() - 4);
    if (name == options_name) {
      const std::string bytes = read_member(zip.get(), limits::yaml_bytes);
      const std::string_view text = parse_array(name, bytes).data;
      npz.options = text.substr(0, text.find('\0'));
    } else if (with_tensors && !name.starts_with("special:")) {
      npz.tensors.push_back(tensor_of(name, parse_array(name, read_member(zip.get(), UINT32_MAX))));
    }
  }
  if (status != ARCHIVE_EOF)
    throw std::runtime_error(archive_error_string(zip.get()) != nullptr ? archive_error_string(zip.get())
                                                                        : "it is damaged");
  return npz;
} catch (const std::runtime_error& error) {
  throw std::runtime_error(
      fmt::format("{} is no whole .npz of Marian's: {}.\n  Copy or download it again.", file.string(), error.what()));
}

Content npz_content(Npz npz) {
  return [npz = std::make_shared<const Npz>(std::move(npz))](const Emit& emit) {
    ZipWriter zip(emit);
    for (const gpu::HostTensor& tensor : npz->tensors)
      zip.add(tensor.name + ".npy", array_header("f4", tensor.shape), bytes_of(tensor.values));
    const std::string options = npz->options + '\0';
    zip.add(std::string(options_name) + ".npy", array_header("i1", {std::ssize(options)}), options);
    zip.finish();
  };
}

}  // namespace flowtrain::marian
