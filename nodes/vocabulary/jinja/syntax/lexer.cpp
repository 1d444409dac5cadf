#include "nodes/vocabulary/jinja/syntax/lexer.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>

#include "nodes/common/text/utf8.h"
#include "nodes/vocabulary/jinja/limits.h"
#include "nodes/vocabulary/jinja/strings.h"
#include "nodes/vocabulary/jinja/template.h"

namespace flowtrain::jinja {
namespace {

bool is_decimal(char byte) { return byte >= '0' && byte <= '9'; }

bool continues_name(char byte) {
  return is_decimal(byte) || byte == '_' || (byte >= 'a' && byte <= 'z') || (byte >= 'A' && byte <= 'Z');
}

class Lexer {
 public:
  explicit Lexer(std::string_view source) : source_(source) {}

  std::vector<Token> run() {
    while (place_ < source_.size()) {
      size_t start = place_;
      while ((start = source_.find('{', start)) != npos &&
             !std::ranges::count(std::string_view("{%#"), at(start + 1))) {
        ++start;
      }
      read_text(std::min(start, source_.size()));
      if (start != npos) read_markup();
    }
    add(Type::end, "");
    return std::move(tokens_);
  }

 private:
  using Type = Token::Type;
  static constexpr size_t npos = std::string_view::npos;

  char at(size_t place) const { return place < source_.size() ? source_[place] : '\0'; }
  std::string_view rest() const { return source_.substr(place_); }
  size_t after_spaces(size_t place) const { return source_.size() - strip(source_.substr(place), Ends::left).size(); }
  /// The place after the two characters that open a tag, and after the `-` or `+` that may follow them.
  size_t after_opening(size_t start) const { return start + (at(start + 2) == '-' || at(start + 2) == '+' ? 3 : 2); }

  void move_to(size_t place) {
    line_ += static_cast<int>(std::ranges::count(source_.substr(place_, place - place_), '\n'));
    place_ = place;
  }

  void add(Type type, std::string_view spelling, Value number = {}) {
    tokens_.push_back({type, line_, std::string(spelling), std::move(number)});
  }

  /// Takes the text before `end`, where a tag or the end of the source is, less the white space that the tag strips.
  void read_text(size_t end) {
    std::string_view text = source_.substr(place_, end - place_);
    if (at(end + 2) == '-') {
      text = strip(text, Ends::right);
    } else if (end < source_.size() && at(end + 1) != '{' && at(end + 2) != '+') {
      const size_t last_line = text.rfind('\n') + 1;
      const bool begins_line = last_line > 0 || place_ == 0 || at(place_ - 1) == '\n';
      if (begins_line && strip(text.substr(last_line), Ends::left).empty()) text = text.substr(0, last_line);
    }
    if (!text.empty()) add(Type::text, text);
    move_to(end);
  }

  /// If `closing` is at `place`, with or without a sign, gives the place after it and after the white space that it
  /// strips. Otherwise gives npos.
  size_t after_closing(size_t place, std::string_view closing, bool trims_line) const {
    const char sign = at(place);
    if (sign == '-' || (sign == '+' && trims_line)) ++place;
    if (!source_.substr(place).starts_with(closing)) return npos;
    place += closing.size();
    if (sign == '-') return after_spaces(place);
    return trims_line && sign != '+' && at(place) == '\n' ? place + 1 : place;
  }

  /// If the tag at `start` holds nothing but `word`, gives the place after it. Otherwise gives npos.
  size_t after_lone_word(size_t start, std::string_view word, bool trims_line) const {
    const size_t place = after_spaces(after_opening(start));
    if (!source_.substr(place).starts_with(word)) return npos;
    return after_closing(after_spaces(place + word.size()), "%}", trims_line);
  }

  void read_markup() {
    const char kind = at(place_ + 1);
    if (kind == '#') return skip_comment();
    if (const size_t body = kind == '%' ? after_lone_word(place_, "raw", false) : npos; body != npos) {
      return read_raw(body);
    }
    const bool is_tag = kind == '%';
    const std::string_view closing = is_tag ? "%}" : "}}";
    const int first_line = line_;
    add(is_tag ? Type::begin_tag : Type::begin_print, rest().substr(0, 2));
    move_to(after_opening(place_));
    for (brackets_ = 0;; read_token()) {
      move_to(after_spaces(place_));
      if (rest().empty()) fail_at(first_line, fmt::format("`{}` is missing", closing));
      if (const size_t end = brackets_ > 0 ? npos : after_closing(place_, closing, is_tag); end != npos) {
        add(is_tag ? Type::end_tag : Type::end_print, closing);
        return move_to(end);
      }
    }
  }

  void skip_comment() {
    const size_t body = after_opening(place_);
    size_t end = source_.find("#}", body);
    if (end == npos) fail_at(line_, "`#}` is missing");
    if (end > body && (at(end - 1) == '-' || at(end - 1) == '+')) --end;
    move_to(after_closing(end, "#}", true));
  }

  void read_raw(size_t body) {
    for (size_t start = body; (start = source_.find("{%", start)) != npos; ++start) {
      const size_t end = after_lone_word(start, "endraw", true);
      if (end == npos) continue;
      move_to(body);
      read_text(start);
      return move_to(end);
    }
    fail_at(line_, "`endraw` is missing");
  }

  void read_token() {
    const char first = at(place_);
    if (is_decimal(first)) return read_number();
    if (first == '\'' || first == '"') return read_string();
    std::string_view text = rest();
    if (continues_name(first)) {
      text = text.substr(0, std::ranges::find_if_not(text, continues_name) - text.begin());
    } else if (text.size() >= 2 && is_among(text.substr(0, 2), "// ** == != <= >=")) {
      text = text.substr(0, 2);
    } else {
      const std::string_view character = take_first(text);
      text = character;
      if (!is_among(text, "+ - * / % ~ ( ) [ ] { } < > = . : | ,"))
        fail_at(line_, fmt::format("unexpected `{}`", text));
      if (is_among(text, "( [ {")) ++brackets_;
      if (is_among(text, ") ] }")) --brackets_;
    }
    add(continues_name(first) ? Type::name : Type::symbol, text);
    place_ += text.size();
  }

  size_t after_digits(size_t place) const {
    while (is_decimal(at(place)) || (at(place) == '_' && is_decimal(at(place + 1)))) ++place;
    return place;
  }

  void read_number() {
    const size_t whole_end = after_digits(place_);
    size_t end = whole_end;
    // In `pairs.0.1`, each number is an index.
    if (at(place_ - 1) != '.') {
      if (at(end) == '.' && is_decimal(at(end + 1))) end = after_digits(end + 1);
      const size_t exponent = end + (at(end + 1) == '+' || at(end + 1) == '-' ? 2 : 1);
      if ((at(end) == 'e' || at(end) == 'E') && is_decimal(at(exponent))) end = after_digits(exponent);
    }
    const std::string digits = replace(source_.substr(place_, end - place_), "_", "", -1);
    const auto parse = [&](auto number) {
      if (std::from_chars(digits.data(), digits.data() + digits.size(), number).ec != std::errc()) {
        fail_at(line_, fmt::format("the number {} does not fit in 64 bits", digits));
      }
      return Value(number);
    };
    add(Type::number, digits, end == whole_end ? parse(int64_t{0}) : parse(0.0));
    place_ = end;
  }

  void read_string() {
    std::string text;
    size_t place = place_ + 1;
    while (at(place) != at(place_)) {
      if (place >= source_.size()) fail_at(line_, "a string has no closing quote");
      if (at(place) == '\\' && place + 1 < source_.size()) {
        place = read_escape(place + 1, text);
      } else {
        text += at(place++);
      }
    }
    add(Type::string, text);
    move_to(place + 1);
  }

  /// Decodes what follows a backslash, as Python does, and gives the place after it.
  size_t read_escape(size_t place, std::string& text) const {
    const char letter = at(place);
    if (letter == '\n') return place + 1;
    if (const size_t known = std::string_view("\\'\"abfnrtv").find(letter); known != npos) {
      text += "\\'\"\a\b\f\n\r\t\v"[known];
      return place + 1;
    }
    if (letter == 'N' || !is_ascii(letter)) fail_at(line_, "a backslash before N or beyond ASCII is not supported");
    const bool octal = letter >= '0' && letter <= '7';
    const size_t size = octal ? 3 : letter == 'x' ? 2 : letter == 'u' ? 4 : letter == 'U' ? 8 : 0;
    if (size == 0) {
      text += '\\';
      return place;
    }
    const std::string_view digits = source_.substr(octal ? place : place + 1, size);
    uint32_t code = 0;
    const char* end = std::from_chars(digits.data(), digits.data() + digits.size(), code, octal ? 8 : 16).ptr;
    if ((!octal && static_cast<size_t>(end - digits.data()) != size) || code > 0x10ffff) {
      fail_at(line_, fmt::format("a string has a bad `\\{}` escape", letter));
    }
    if (code >= 0xd800 && code <= 0xdfff) fail_at(line_, "an escape for a surrogate is not supported");
    append_code(text, code);
    return end - source_.data();
  }

  std::string_view source_;
  size_t place_ = 0;
  int line_ = 1;
  int brackets_ = 0;  ///< While a bracket is open, `}}` and `%}` do not end the tag.
  std::vector<Token> tokens_;
};

}  // namespace

std::vector<Token> tokenize(std::string_view source) {
  if (source.size() > most_source_bytes) exceed(most_source_bytes, "bytes in the template");
  if (!is_utf8(source)) throw TemplateError("the template is not UTF-8");
  // Jinja reads every kind of line end as LF, and drops one at the end of the source.
  std::string text = replace(replace(source, "\r\n", "\n", -1), "\r", "\n", -1);
  if (text.ends_with('\n')) text.pop_back();
  return Lexer(text).run();
}

void fail_at(int line, std::string_view cause) { throw TemplateError(fmt::format("line {}: {}", line, cause)); }

}  // namespace flowtrain::jinja
