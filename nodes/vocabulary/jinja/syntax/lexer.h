#pragma once

// The lexer cuts a template into tokens, drops its comments, and trims the white space around its tags.

#include <string>
#include <string_view>
#include <vector>

#include "nodes/vocabulary/jinja/value.h"

namespace flowtrain::jinja {

struct Token {
  enum class Type : uint8_t { text, begin_print, begin_tag, end_print, end_tag, name, symbol, number, string, end };

  Type type = Type::end;
  int line = 0;
  std::string spelling;  ///< For a string, this is its contents, with the escapes decoded.
  Value number;
};

/// The last token has the type `end`. Throws TemplateError.
std::vector<Token> tokenize(std::string_view source);

/// Throws a TemplateError that begins with the line.
[[noreturn]] void fail_at(int line, std::string_view cause);

}  // namespace flowtrain::jinja
