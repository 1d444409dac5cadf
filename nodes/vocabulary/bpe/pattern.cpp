#include "nodes/vocabulary/bpe/pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <array>
#include <optional>
#include <stdexcept>

#include "nodes/common/text/utf8.h"

namespace flowtrain::bpe {
namespace {

template <auto free>
struct Freeing {
  void operator()(auto* pointer) const { free(pointer); }
};
using CompiledPattern = std::unique_ptr<pcre2_code, Freeing<pcre2_code_free>>;

PCRE2_SPTR code_units(std::string_view text) { return reinterpret_cast<PCRE2_SPTR>(text.data()); }

std::string pcre2_message(int error) {
  std::array<PCRE2_UCHAR, 256> text{};
  pcre2_get_error_message(error, text.data(), text.size());
  return reinterpret_cast<const char*>(text.data());
}

CompiledPattern compile_pattern(std::string_view pattern, bool literal, int& error) {
  PCRE2_SIZE offset = 0;
  const uint32_t flags = literal ? PCRE2_LITERAL : PCRE2_UCP | PCRE2_MULTILINE | PCRE2_NEVER_BACKSLASH_C;
  return CompiledPattern(
      pcre2_compile(code_units(pattern), pattern.size(), PCRE2_UTF | flags, &error, &offset, nullptr));
}

/// Rewrites what the two libraries read differently. PCRE2's `\s` has U+180E, and its scripts have the characters that
/// they share with others.
std::string in_pcre2_syntax(std::string_view pattern) {
  std::string result;
  for (bool in_class = false; !pattern.empty();) {
    size_t length = pattern[0] == '\\' ? 2 : 1;
    std::string item(pattern.substr(0, length));
    if (in_class && (pattern.starts_with("&&") || (item == "[" && !pattern.starts_with("[:"))))
      throw std::invalid_argument("it has one class of characters within another");
    if (item == "\\h" || item == "\\H") throw std::invalid_argument("it has " + item);
    if (in_class && pattern.starts_with("[:") && pattern.find(":]") != std::string_view::npos)
      item = pattern.substr(0, length = pattern.find(":]") + 2);
    if (item == "[" || item == "]") in_class = item == "[";
    if (item == "\\s" || item == "\\S") item = item == "\\s" ? "\\p{White_Space}" : "\\P{White_Space}";
    if (const size_t close = pattern.find('}');
        (item == "\\p" || item == "\\P") && close != std::string_view::npos && close > 3) {
      const std::string script = item + "{sc=" + std::string(pattern.substr(3, close - 2));
      int error = 0;
      length = close + 1;
      item = compile_pattern(script, false, error) ? script : pattern.substr(0, length);
    }
    result += item;
    pattern.remove_prefix(std::min(length, pattern.size()));
  }
  return result;
}

/// A thread's room for matching.
struct MatchRoom {
  MatchRoom() { pcre2_jit_stack_assign(context.get(), nullptr, stack.get()); }

  std::unique_ptr<pcre2_match_data, Freeing<pcre2_match_data_free>> data{pcre2_match_data_create(1, nullptr)};
  std::unique_ptr<pcre2_match_context, Freeing<pcre2_match_context_free>> context{pcre2_match_context_create(nullptr)};
  std::unique_ptr<pcre2_jit_stack, Freeing<pcre2_jit_stack_free>> stack{
      pcre2_jit_stack_create(32 << 10, 64 << 20, nullptr)};
};

}  // namespace

struct SplitPattern::Code {
  CompiledPattern compiled;
};

SplitPattern::SplitPattern(std::string pattern, const Options& options)
    : text_(std::move(pattern)), options_(options), code_(std::make_unique<Code>()) {
  int error = 0;
  code_->compiled = compile_pattern(options.literal ? text_ : in_pcre2_syntax(text_), options.literal, error);
  if (!code_->compiled) throw std::invalid_argument(pcre2_message(error));
  pcre2_jit_compile(code_->compiled.get(), PCRE2_JIT_COMPLETE);
}

SplitPattern::~SplitPattern() = default;

void SplitPattern::cut(std::string_view text, std::vector<std::string_view>& parts) const {
  std::optional<bool> last_matched;
  const auto add = [&](std::string_view part, bool matched) {
    matched = matched != options_.invert;
    const Behavior behavior = options_.behavior;
    const bool joins = behavior == Behavior::merged_with_previous ? last_matched == false && matched
                       : behavior == Behavior::merged_with_next
                           ? last_matched == true && !matched
                           : behavior == Behavior::contiguous && last_matched == matched;
    last_matched = matched;
    if (joins) {
      parts.back() = {parts.back().data(), parts.back().size() + part.size()};
    } else if (!matched || behavior != Behavior::removed) {
      parts.push_back(part);
    }
  };
  thread_local const MatchRoom room;
  size_t done = 0;
  for (size_t from = 0; from < text.size();) {
    const int result = pcre2_match(code_->compiled.get(), code_units(text), text.size(), from, PCRE2_NO_UTF_CHECK,
                                   room.data.get(), room.context.get());
    if (result == PCRE2_ERROR_NOMATCH) break;
    if (result < 0)
      throw std::runtime_error("the tokenizer's split pattern fails on a text: " + pcre2_message(result) +
                               ".\n  Leave out texts that are so long, with filter.max_words.");
    const PCRE2_SIZE* bounds = pcre2_get_ovector_pointer(room.data.get());
    if (bounds[0] > done) add(text.substr(done, bounds[0] - done), false);
    add(text.substr(bounds[0], bounds[1] - bounds[0]), true);
    from = done = bounds[1];
    if (bounds[0] < bounds[1]) continue;
    for (++from; from < text.size() && continues_character(text[from]);) ++from;
  }
  if (done < text.size()) add(text.substr(done), false);
}

}  // namespace flowtrain::bpe
