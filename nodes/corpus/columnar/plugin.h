#pragma once

// This is the interface of the plugin that reads and writes tables through Apache Arrow's library. It names no type of
// Arrow's, so the program builds and runs without that.

#include <cstdint>
#include <functional>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#include "nodes/corpus/source/source.h"

namespace flowtrain::columnar {

/// A fault in a file's content, as Arrow words it. Errors of the `StoredFile` and `Allocator` keep their own types.
class Damaged : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

enum class Layout : std::uint8_t { parquet, arrow_file, arrow_stream };

/// What a dotted key leads to in a table.
struct Column {
  enum class Kind : std::uint8_t { missing, text, list, json, object, scalar };

  Kind kind = Kind::missing;
  std::string type;  ///< Arrow's name for the type.
};

/// The cells to make of each row, in this order. Every key must lead to a column.
struct Selection {
  struct Object {
    std::vector<std::string> keys;
    bool binary_is_text = false;  ///< If false, a binary value is given in Base64.
  };

  std::vector<std::string> texts;  ///< Each key's column holds text, and gives a cell of those very bytes.
  std::vector<Object> objects;     ///< Each gives a cell with a JSON object, which has a member for each key.
};

/// The cells of some rows, end to end. A line feed stands between the cells of a row, and nothing between rows.
struct Cells {
  /// A reader stops filling a cell soon after the text has passed this size.
  static constexpr size_t most_bytes = size_t{80} << 20;

  std::string text;             ///< It may not be valid UTF-8.
  std::vector<uint32_t> ends;   ///< Where each cell ends in `text`.
  std::vector<uint32_t> nulls;  ///< The rows, in order, in which a cell of `texts` is null.
  size_t rows = 0;
};

/// Consecutive row groups or record batches, which one worker reads.
struct Slice {
  int first = 0;
  int end = 0;          ///< One past the last.
  double share = 0;     ///< About how much of the file the slice is.
  uint64_t stored = 0;  ///< About how many bytes are read for it.
  uint64_t memory = 0;  ///< About how much memory its decoding takes.
};

/// Gives a reader all of its memory.
class Allocator {
 public:
  static constexpr size_t alignment = 64;

  virtual ~Allocator() = default;

  /// Throws if there is no room.
  virtual char* allocate(size_t size) = 0;
  virtual void release(char* memory) noexcept = 0;
};

struct Buffering {
  size_t bytes = 0;  ///< How much of the file may be held as it is stored. Reads are as large as that allows.
  Allocator& allocator;
};

class SliceReader {
 public:
  virtual ~SliceReader() = default;

  /// Adds rows until `cells` takes `bytes`, and returns false at the slice's end. If it throws, the rows that it has
  /// counted are whole.
  virtual bool read(size_t bytes, Cells& cells) = 0;
  /// About how much of the slice has been read, from 0 to 1.
  virtual double progress() const = 0;
  /// Names what is being read, such as "row group 3".
  virtual std::string place() const = 0;
};

/// What a file's footer or schema says. It keeps no hold on the file. Thread-safe.
class Table {
 public:
  virtual ~Table() = default;

  /// The names of the columns at the top.
  virtual std::vector<std::string> names() const = 0;
  /// The dotted key of each column that is no struct.
  virtual std::vector<std::string> keys() const = 0;
  /// A key's dots lead into structs and maps, and its numbers into lists, from 0. A name with dots is found too.
  virtual Column find(const std::string& key) const = 0;
  /// About how much memory this object takes.
  virtual uint64_t bytes() const = 0;
  /// Divides the rows into slices of at least about `bytes`.
  virtual std::vector<Slice> slices(const Selection& selection, size_t bytes) const = 0;
  /// The reader must not outlive this table, `file` or the allocator.
  virtual std::unique_ptr<SliceReader> read(const StoredFile& file, const Selection& selection, const Slice& slice,
                                            const Buffering& buffering) const = 0;
};

/// A column to write: its type, and its values in one row group, laid out as Arrow does.
struct Values {
  enum class Type : std::uint8_t { null, boolean, integer, real, string, json, list, object };

  std::string name;
  Type type = Type::null;
  std::vector<uint8_t> valid;     ///< A 1 for each value, or a 0 for a null.
  std::vector<int64_t> integers;  ///< Holds booleans too.
  std::vector<double> reals;
  std::string text;                 ///< Holds strings, or values as JSON spells them.
  std::vector<int32_t> offsets{0};  ///< The bounds of each string in `text`, or of each list in the only child.
  std::vector<Values> children;
};

class TableWriter {
 public:
  virtual ~TableWriter() = default;

  /// Writes a row group, whose columns are the children of `rows`.
  virtual void write(const Values& rows) = 0;
  virtual void finish() = 0;
};

class Plugin {
 public:
  virtual ~Plugin() = default;

  /// The version of Arrow's library.
  virtual std::string version() const = 0;
  virtual std::unique_ptr<Table> open(const StoredFile& file, Layout layout) const = 0;
  /// Begins a Parquet file whose columns have the types of the children of `shape`. Its bytes go to `out`.
  virtual std::unique_ptr<TableWriter> create(const Values& shape, std::function<void(std::string_view)> out) const = 0;
};

}  // namespace flowtrain::columnar

/// The plugin's entry point. It returns null unless `version` is the plugin's own.
extern "C" [[gnu::visibility("default")]] const flowtrain::columnar::Plugin* flowtrain_arrow_plugin(
    const char* version);
