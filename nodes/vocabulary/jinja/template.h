#pragma once

// A template in the part of the Jinja language that Hugging Face chat templates use.

#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>

#include "nodes/vocabulary/jinja/value.h"

namespace flowtrain::jinja {

struct Program;

/// The template has bad syntax, uses a construct that is not supported, or passed one of the limits in limits.h.
class TemplateError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// The template called raise_exception(), whose message is then the whole text, or Jinja itself would fail on this
/// data, as it does for an undefined operand or one of the wrong type.
class Rejected : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Renders as the `transformers` library does: in Jinja's immutable sandbox, with trim_blocks and lstrip_blocks, and
/// with that library's tojson, raise_exception and strftime_now. Copies share one parsed tree.
class Template {
 public:
  /// Throws TemplateError for bad syntax or a construct that is not supported, which it names, with its line.
  explicit Template(std::string_view source);

  /// `variables` is a dict Value. Thread-safe. Throws Rejected or TemplateError.
  std::string render(const Value& variables) const;

 private:
  std::shared_ptr<const Program> program_;
};

}  // namespace flowtrain::jinja
