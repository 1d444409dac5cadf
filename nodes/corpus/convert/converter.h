#pragma once

// A converter turns the rows of a table, a JSON array or an XML file into lines, so that every later node sees one
// record on each line. SGML's segments become plain text, and every other row becomes a JSON object.

#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "nodes/common/log.h"
#include "nodes/corpus/dataset.h"
#include "nodes/corpus/source/chunk.h"

namespace flowtrain::convert {

/// Remembers which field each column or language gave, where the job has no `fields`. Thread-safe.
class DefaultFields {
 public:
  /// Notes that `name` gives this field in `shard`. Returns a shard in which it gave another, or nothing.
  std::string note(const std::string& name, size_t field, const std::string& shard);

 private:
  std::mutex mutex_;
  std::map<std::string, std::pair<size_t, std::string>> fields_;
};

/// The shard that a converter reads. What it refers to must outlive the converter.
struct Shard {
  /// Throws the error for a file that is cut short or corrupt at this line.
  [[noreturn]] void corrupt(uint64_t line, std::string_view cause, std::string_view way_out) const;
  /// Throws the error for a job that does not suit the file. The shard's name comes before `cause`.
  [[noreturn]] void refuse(std::string_view cause) const;
  /// Logs the columns or languages that make a record by default. Throws if another shard has them in another order.
  void take_by_default(const std::vector<std::string>& names, std::string_view noun) const;

  const Dataset& dataset;
  const std::string& name;
  DefaultFields& defaults;
  /// Logs a message, unless it has been logged before, or several of its kind have.
  std::function<void(log::Level, const std::string& kind, const std::string& message)> note;
};

/// Converts one shard's text as it arrives. The lines do not depend on how the text is cut into pieces.
class Converter {
 public:
  enum class Verdict : std::uint8_t {
    wait,     ///< More of the text is needed to tell.
    convert,  ///< The text is to be pushed, from its start.
    pass,     ///< The text is lines already.
  };

  /// The most text that `begin` is shown.
  static constexpr size_t head_bytes = 64 << 10;
  /// `push` returns once its output has about this many bytes.
  static constexpr size_t output_bytes = 32 << 10;

  Converter() = default;
  Converter(const Converter&) = delete;
  Converter& operator=(const Converter&) = delete;
  virtual ~Converter() = default;

  virtual Chunk::Rows rows() const = 0;
  /// Looks at the start of the text. It may not wait if that `is_all` that it will be shown.
  virtual Verdict begin(std::string_view head, bool is_all) = 0;
  /// Takes some text off the front of `text`, and appends to `out`, whose last line may stay open.
  virtual void push(std::string_view& text, std::string& out) = 0;
  /// Ends the last line. Throws if the text ends too early.
  virtual void finish(std::string& out) = 0;
};

/// Quotes names from a file for a message, and cuts long ones and long lists short.
std::string list_names(const std::vector<std::string>& names);

}  // namespace flowtrain::convert
