#pragma once

#include <memory>
#include <string>
#include <string_view>

namespace flowtrain {

/// Inflates a gzip file of any number of members, and checks each one's CRC and length.
/// Its errors complete a sentence that begins with the file's name.
class GzipReader {
 public:
  GzipReader();
  ~GzipReader();

  static bool recognizes(std::string_view head) { return head.starts_with("\x1f\x8b"); }

  /// Takes bytes from the front of `input` and fills `output` from `filled` on, until either runs out.
  void inflate(std::string_view& input, std::string& output, size_t& filled);
  /// Throws unless the input so far ends where a member does.
  void finish() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// One member, of up to 2 GiB. The same text always gives the same bytes.
std::string gzip(std::string_view text);

}  // namespace flowtrain
