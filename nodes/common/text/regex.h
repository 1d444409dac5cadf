#pragma once

// Regular expressions are compiled and matched here, by PCRE2, with limits on backtracking and on time.

#include <chrono>
#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace flowtrain {

/// A pattern in Perl's syntax, whose classes cover all of Unicode. Every text must be valid UTF-8. Thread-safe.
class Regex {
 public:
  struct Options {
    bool literal = false;  ///< The pattern is a plain string.
    bool ignore_case = false;
    bool multiline = false;  ///< `^` and `$` match at each line's ends.
    bool timed = false;  ///< A search through one text may take 5 s of the processor, and 1 s more for each megabyte.
  };
  /// Thrown where a search passes the limit on backtracking or on time.
  struct TooCostly : std::runtime_error {
    using std::runtime_error::runtime_error;
  };
  /// A match's groups, of which the first is the whole. It is valid until this thread's next search.
  class Match {
   public:
    explicit operator bool() const { return groups_ > 0; }
    size_t begin() const { return bounds_[0]; }
    size_t end() const { return bounds_[1]; }
    /// The group's text, which is empty if it took no part.
    std::string_view operator[](size_t group) const;

   private:
    friend Regex;
    std::string_view text_;
    const size_t* bounds_ = nullptr;
    size_t groups_ = 0;
  };
  static constexpr size_t most_groups = 9;

  /// Throws std::invalid_argument, with the cause, if the pattern is malformed.
  Regex(std::string_view pattern, const Options& options);
  explicit Regex(std::string_view pattern) : Regex(pattern, {}) {}

  size_t groups() const;
  /// The first match that begins at `from` or later.
  Match find(std::string_view text, size_t from = 0) const {
    Stopwatch stopwatch;
    return find(text, from, stopwatch);
  }
  /// Calls `visit` with each match, from left to right.
  template <class Visit>
  void for_each(std::string_view text, const Visit& visit) const {
    Stopwatch stopwatch;
    for (size_t from = 0; from <= text.size();) {
      const Match match = find(text, from, stopwatch);
      if (!match) return;
      from = match.begin() < match.end() ? match.end() : after_character(text, match.end());
      visit(match);
    }
  }
  /// The text with each match replaced. In `replacement`, `\1` to `\9` are groups, and `\\` is a backslash.
  std::string replace(std::string_view text, std::string_view replacement) const;

 private:
  /// Times the search through one text.
  class Stopwatch {
   public:
    /// Throws TooCostly once the time for so many bytes has passed since the first call.
    void check(size_t bytes);

   private:
    std::chrono::steady_clock::time_point began_;
    double first_processor_seconds_ = -1;
  };

  Match find(std::string_view text, size_t from, Stopwatch& stopwatch) const;
  /// The first match that begins from `from` to `last`.
  Match find_within(std::string_view text, size_t from, size_t last) const;
  static size_t after_character(std::string_view text, size_t place);

  std::shared_ptr<void> code_;
  bool timed_ = false;
  bool starts_lines_ = false;  ///< PCRE2 tries the pattern only where a search or a line begins.
};

}  // namespace flowtrain
