#include "nodes/corpus/convert/json_array.h"

#include <fmt/core.h>

#include <algorithm>

#include "nodes/common/text/json_string.h"
#include "nodes/common/text/utf8.h"
#include "nodes/common/text/wording.h"

namespace flowtrain::convert {
namespace {

constexpr size_t deepest_json = 1024;
constexpr size_t longest_word = 4096;

/// Whether a word outside quotes is a value. Python also writes NaN and Infinity.
bool is_json_word(std::string_view word) {
  if (word == "true" || word == "false" || word == "null" || word == "NaN") return true;
  const auto take_one_of = [&](std::string_view marks) {
    const bool found = !word.empty() && marks.find(word[0]) != std::string_view::npos;
    word.remove_prefix(found ? 1 : 0);
    return found;
  };
  const auto take_digits = [&] {
    const size_t count = std::min(word.size(), word.find_first_not_of("0123456789"));
    word.remove_prefix(count);
    return count > 0;
  };
  take_one_of("-");
  if (word == "Infinity") return true;
  if (!take_digits() || (take_one_of(".") && !take_digits())) return false;
  if (!take_one_of("eE")) return word.empty();
  take_one_of("+-");
  return take_digits() && word.empty();
}

bool is_hex_digit(char byte) { return (byte >= '0' && byte <= '9') || ((byte | 32) >= 'a' && (byte | 32) <= 'f'); }

/// Returns how many bytes at the front of a string's text are plain, or are whole escapes of the commonest kinds.
size_t sound_run(std::string_view text) {
  constexpr size_t longest_escape = 6;
  for (size_t at = 0;;) {
    at += plain_run(text.substr(at));
    if (at + longest_escape > text.size() || text[at] != '\\') return at;
    if (text[at + 1] == 'n' || text[at + 1] == '"') {
      at += 2;
    } else if (text[at + 1] == 'u' && std::ranges::all_of(text.substr(at + 2, 4), is_hex_digit)) {
      at += longest_escape;
    } else {
      return at;
    }
  }
}

/// Follows JSON's grammar, and copies each element without the white space between its tokens.
class JsonArrayConverter final : public Converter {
 public:
  explicit JsonArrayConverter(const Shard& shard) : shard_(shard) {}

  Chunk::Rows rows() const override { return Chunk::Rows::records; }

  Verdict begin(std::string_view head, bool is_all) override {
    const size_t first = head.find_first_not_of(" \t\r\n");
    if (first == std::string_view::npos) return is_all ? Verdict::pass : Verdict::wait;
    is_array_ = head[first] == '[';
    if (head[first] != '{')
      return is_array_ || shard_.dataset.container == Dataset::Container::json_array ? Verdict::convert : Verdict::pass;
    const size_t second = head.find_first_not_of(" \t\r", first + 1);
    if (second == std::string_view::npos) return is_all ? Verdict::pass : Verdict::wait;
    return head[second] == '\n' ? Verdict::convert : Verdict::pass;
  }

  void push(std::string_view& text, std::string& out) override {
    while (!text.empty() && out.size() < output_bytes) {
      size_t run = 0;
      if (in_string_ && escape_ == Escape::none) {
        run = sound_run(text);
        out.append(text.substr(0, run));
        offset_ += run;
      }
      if (run < text.size()) {
        in_string_ ? step_in_string(text[run], out) : step(text[run], out);
        ++run;
        ++offset_;
      }
      text.remove_prefix(run);
    }
  }

  void finish(std::string& /*out*/) override {
    if (open_.empty()) return;
    fail(in_string_ ? "it ends inside a string" : fmt::format("it ends before a `{}` is closed", open_.back()));
  }

 private:
  enum class Expect : std::uint8_t { value, value_or_close, key, key_or_close, colon, comma_or_close, nothing };
  /// After `\u`, the values count the digits that are still to come.
  enum class Escape : std::uint8_t { none = 0, four_digits = 4, letter };

  void step_in_string(char byte, std::string& out) {
    if (escape_ == Escape::letter) {
      if (std::string_view("\"\\/bfnrtu").find(byte) == std::string_view::npos) fail("a string has an unknown escape");
      escape_ = byte == 'u' ? Escape::four_digits : Escape::none;
    } else if (escape_ != Escape::none) {
      if (!is_hex_digit(byte)) fail("a string has a `\\u` without four digits");
      escape_ = static_cast<Escape>(static_cast<int>(escape_) - 1);
    } else if (byte == '\\') {
      escape_ = Escape::letter;
    } else if (byte == '"') {
      in_string_ = false;
    } else {
      fail(byte == '\n' || byte == '\r' ? "a string is not closed on its line" : "a string has a control character");
    }
    out += byte;
    if (in_string_ || expect_ == Expect::colon) return;
    if (is_at_top()) out += '}';
    end_value(out);
  }

  void step(char byte, std::string& out) {
    const bool is_space = byte == ' ' || byte == '\n' || byte == '\t' || byte == '\r';
    const bool in_word = !is_space && std::string_view("{}[],:\"").find(byte) == std::string_view::npos;
    if (!word_.empty() && (!in_word || word_.size() == longest_word)) end_word(in_word, out);
    if (is_space) {
      line_ += byte == '\n' ? 1 : 0;
    } else if (!word_.empty()) {
      word_ += byte;
    } else if (byte == '}' || byte == ']') {
      close(byte, out);
    } else if (byte == ',' || byte == ':') {
      if (expect_ != (byte == ',' ? Expect::comma_or_close : Expect::colon)) unexpected(byte);
      expect_ = byte == ',' && open_.back() == '{' ? Expect::key : Expect::value;
      if (!is_at_top()) out += byte;
    } else if (byte == '"' && (expect_ == Expect::key || expect_ == Expect::key_or_close)) {
      in_string_ = true;
      expect_ = Expect::colon;
      out += byte;
    } else {
      begin_value(byte, out);
    }
  }

  void begin_value(char byte, std::string& out) {
    if (expect_ != Expect::value && expect_ != Expect::value_or_close) unexpected(byte);
    if (open_.empty() && byte != (is_array_ ? '[' : '{')) unexpected(byte);
    if (byte == '"') {
      in_string_ = true;
      out += is_at_top() ? R"({"text":")" : "\"";
    } else if (byte == '{' || byte == '[') {
      if (open_.size() == deepest_json)
        fail(fmt::format("it is nested more than {} levels deep", grouped(deepest_json)));
      if (!open_.empty() || !is_array_) out += byte;
      open_ += byte;
      expect_ = byte == '{' ? Expect::key_or_close : Expect::value_or_close;
    } else {
      word_ += byte;
    }
  }

  void end_word(bool goes_on, std::string& out) {
    if (goes_on || !is_json_word(word_)) fail(list_names({word_}) + " is no value of JSON");
    out += word_;
    word_.clear();
    end_value(out);
  }

  void close(char byte, std::string& out) {
    const bool may_close =
        expect_ == Expect::comma_or_close || expect_ == Expect::key_or_close || expect_ == Expect::value_or_close;
    if (!may_close || open_.back() != (byte == '}' ? '{' : '[')) unexpected(byte);
    open_.pop_back();
    if (open_.empty() && is_array_) {
      expect_ = Expect::nothing;
      return;
    }
    out += byte;
    end_value(out);
  }

  void end_value(std::string& out) {
    expect_ = open_.empty() ? Expect::value : Expect::comma_or_close;
    if (!is_at_top()) return;
    out += '\n';
    ++records_;
  }

  /// Whether a value here is a whole record.
  bool is_at_top() const { return open_.size() == (is_array_ ? 1 : 0); }

  [[noreturn]] void unexpected(char byte) const {
    if (expect_ == Expect::nothing) fail("it goes on after its array has ended");
    const std::string_view wanted = open_.empty()                       ? (records_ > 0 ? "an object" : "an array")
                                    : expect_ == Expect::colon          ? "a colon"
                                    : expect_ == Expect::comma_or_close ? "a comma or a closing bracket"
                                    : expect_ <= Expect::value_or_close ? "a value"
                                                                        : "a key in double quotes";
    fail(fmt::format("it has {} where JSON needs {}", list_names({std::string(1, byte)}), wanted));
  }

  [[noreturn]] void fail(const std::string& cause) const {
    shard_.corrupt(line_, fmt::format("{}, at byte {}, after {}", cause, grouped(offset_), counted(records_, "record")),
                   "Download or save it again; `jq length` checks a copy.");
  }

  const Shard& shard_;
  bool is_array_ = false;
  std::string open_;  ///< The brackets that are open.
  Expect expect_ = Expect::value;
  bool in_string_ = false;
  Escape escape_ = Escape::none;
  std::string word_;
  uint64_t line_ = 1;
  uint64_t offset_ = 0;
  uint64_t records_ = 0;
};

}  // namespace

std::unique_ptr<Converter> json_array_converter(const Shard& shard) {
  return std::make_unique<JsonArrayConverter>(shard);
}

}  // namespace flowtrain::convert
