#include "nodes/common/text/regex.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <array>
#include <ctime>

#include "nodes/common/text/utf8.h"

namespace flowtrain {
namespace {

template <auto free>
struct Freeing {
  void operator()(auto* pointer) const { free(pointer); }
};

PCRE2_SPTR code_units(std::string_view text) { return reinterpret_cast<PCRE2_SPTR>(text.empty() ? "" : text.data()); }

std::string pcre2_message(int error) {
  std::array<PCRE2_UCHAR, 256> text{};
  pcre2_get_error_message(error, text.data(), text.size());
  return reinterpret_cast<const char*>(text.data());
}

/// A thread's room for matching.
struct MatchRoom {
  MatchRoom() { pcre2_jit_stack_assign(context.get(), nullptr, stack.get()); }

  std::unique_ptr<pcre2_match_data, Freeing<pcre2_match_data_free>> data{
      pcre2_match_data_create(Regex::most_groups + 1, nullptr)};
  std::unique_ptr<pcre2_match_context, Freeing<pcre2_match_context_free>> context{pcre2_match_context_create(nullptr)};
  std::unique_ptr<pcre2_jit_stack, Freeing<pcre2_jit_stack_free>> stack{
      pcre2_jit_stack_create(32 << 10, 64 << 20, nullptr)};
};

}  // namespace

std::string_view Regex::Match::operator[](size_t group) const {
  if (group >= groups_ || bounds_[2 * group] == PCRE2_UNSET) return {};
  return text_.substr(bounds_[2 * group], bounds_[2 * group + 1] - bounds_[2 * group]);
}

Regex::Regex(std::string_view pattern, const Options& options) {
  const uint32_t syntax = PCRE2_UCP | PCRE2_NEVER_BACKSLASH_C | (options.multiline ? PCRE2_MULTILINE : 0);
  const uint32_t flags = (options.timed ? PCRE2_USE_OFFSET_LIMIT : 0) | PCRE2_UTF |
                         (options.literal ? PCRE2_LITERAL : syntax) | (options.ignore_case ? PCRE2_CASELESS : 0);
  int error = 0;
  PCRE2_SIZE offset = 0;
  pcre2_code* code = pcre2_compile(code_units(pattern), pattern.size(), flags, &error, &offset, nullptr);
  if (code == nullptr) throw std::invalid_argument(pcre2_message(error));
  code_ = std::shared_ptr<pcre2_code>(code, pcre2_code_free);
  pcre2_jit_compile(code, PCRE2_JIT_COMPLETE);
  uint32_t all_flags = 0;
  uint32_t first_unit = 0;
  pcre2_pattern_info(code, PCRE2_INFO_ALLOPTIONS, &all_flags);
  pcre2_pattern_info(code, PCRE2_INFO_FIRSTCODETYPE, &first_unit);
  // An anchored pattern has one attempt, which the limit on backtracking bounds.
  timed_ = options.timed && (all_flags & PCRE2_ANCHORED) == 0;
  starts_lines_ = first_unit == 2;
}

size_t Regex::groups() const {
  uint32_t count = 0;
  pcre2_pattern_info(static_cast<const pcre2_code*>(code_.get()), PCRE2_INFO_CAPTURECOUNT, &count);
  return count;
}

void Regex::Stopwatch::check(size_t bytes) {
  // The wall clock is far cheaper to read, but it also runs while the process is suspended.
  const auto now = std::chrono::steady_clock::now();
  if (began_ == decltype(began_)()) began_ = now;
  if (now - began_ < std::chrono::milliseconds(50)) return;
  timespec used{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
  const double seconds = static_cast<double>(used.tv_sec) + static_cast<double>(used.tv_nsec) / 1e9;
  if (first_processor_seconds_ < 0) first_processor_seconds_ = seconds;
  if (seconds - first_processor_seconds_ > 5 + static_cast<double>(bytes) / 1e6) throw TooCostly("time limit exceeded");
}

Regex::Match Regex::find(std::string_view text, size_t from, Stopwatch& stopwatch) const {
  // PCRE2's own limit begins anew at each place where a match could start, so the clock is read between runs of those.
  constexpr size_t run = 256;
  while (timed_ && text.size() - from > run) {
    stopwatch.check(text.size());
    const size_t last = starts_lines_ ? text.find('\n', from + run) : after_character(text, from + run);
    if (last >= text.size()) break;
    if (const Match match = find_within(text, from, last)) return match;
    from = after_character(text, last);
  }
  return find_within(text, from, PCRE2_UNSET);
}

Regex::Match Regex::find_within(std::string_view text, size_t from, size_t last) const {
  thread_local const MatchRoom room;
  pcre2_set_offset_limit(room.context.get(), last);
  const int result = pcre2_match(static_cast<const pcre2_code*>(code_.get()), code_units(text), text.size(), from,
                                 PCRE2_NO_UTF_CHECK, room.data.get(), room.context.get());
  Match match;
  if (result == PCRE2_ERROR_NOMATCH) return match;
  if (result < 0) throw TooCostly(pcre2_message(result));
  match.text_ = text;
  match.bounds_ = pcre2_get_ovector_pointer(room.data.get());
  match.groups_ =
      result == 0 ? most_groups + 1 : result;  // With 0, the pattern has more groups than there is room for.
  return match;
}

std::string Regex::replace(std::string_view text, std::string_view replacement) const {
  std::string out;
  size_t done = 0;
  for_each(text, [&](const Match& match) {
    out += text.substr(done, match.begin() - done);
    done = match.end();
    for (size_t place = 0; place < replacement.size(); ++place) {
      const char next = replacement[place] == '\\' && place + 1 < replacement.size() ? replacement[place + 1] : '\0';
      const bool names_group = next >= '1' && next <= '9';
      out += names_group ? match[next - '0'] : replacement.substr(place, 1);
      if (names_group || next == '\\') ++place;
    }
  });
  return out += text.substr(done);
}

size_t Regex::after_character(std::string_view text, size_t place) {
  for (++place; place < text.size() && continues_character(text[place]);) ++place;
  return place;
}

}  // namespace flowtrain
