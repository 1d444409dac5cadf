// The cleaner `numbers` drops a pair whose sides have different numbers.

#include <unicode/uchar.h>

#include <set>

#include "nodes/corpus/clean/rules.h"

namespace flowtrain {
namespace {

/// Finds the numbers of a text that stand as words, and spells them without leading zeros and with one separator.
class NumberFinder {
 public:
  explicit NumberFinder(Unit unit) : unit_(unit) {}

  std::set<std::string> find(std::string_view text) const {
    std::set<std::string> numbers;
    for (std::string_view rest = text; !rest.empty();) {
      if ((classes_.first(rest) & CharClass::digit) == 0) {
        take_character(rest);
        continue;
      }
      const std::string_view before = text.substr(0, text.size() - rest.size());
      std::string number = take_digits(rest);
      if (joins(CharClasses::last_character(before)) || joins(rest)) continue;
      number.erase(0, std::min(number.find_first_not_of('0'), number.size() - 1));
      while (rest.size() > 1 && (rest[0] == '.' || rest[0] == ',' || rest[0] == ':')) {
        std::string_view after = rest.substr(1);
        const std::string group = take_digits(after);
        if (group.empty() || joins(after)) break;
        (number += '.') += group;
        rest = after;
      }
      const bool has_sign =
          (before.ends_with('-') || before.ends_with('+')) &&
          (before.size() == 1 || (classes_.last(before.substr(0, before.size() - 1)) & CharClass::space) != 0);
      numbers.insert(has_sign ? before.back() + number : number);
    }
    return numbers;
  }

 private:
  /// Whether the text begins with a character that makes a number beside it part of a word.
  bool joins(std::string_view text) const {
    const uint16_t classes = classes_.first(text);
    if (unit_ == Unit::words && (classes & CharClass::unspaced) != 0) return false;
    return (classes & (CharClass::letter | CharClass::digit)) != 0 || text.starts_with('_');
  }

  /// Takes the digits of any script off the front of a text, and gives them in ASCII.
  std::string take_digits(std::string_view& text) const {
    std::string digits;
    while ((classes_.first(text) & CharClass::digit) != 0)
      digits += static_cast<char>('0' + u_charDigitValue(static_cast<UChar32>(take_character(text))));
    return digits;
  }

  CharClasses classes_;
  Unit unit_;
};

}  // namespace

CleanerKind numbers_cleaner() {
  const auto make = [](CleanerTable& table) {
    const double least = table.real("min", 1, 0, 1e9);
    const NumberFinder finder(read_unit(table, false));
    return drop_by_pair(table, [=](std::string_view source, std::string_view target) -> Broken {
      const std::set<std::string> left = finder.find(source);
      const std::set<std::string> right = finder.find(target);
      if (left.empty() && right.empty()) return nullptr;
      const size_t shared = std::ranges::count_if(left, [&](const std::string& each) { return right.contains(each); });
      return share_of(shared + 1, left.size() + right.size() - 2 * shared + 1) < least ? "" : nullptr;
    });
  };
  return {.name = "numbers",
          .keys = {"min", "unit"},
          .way_out = "Check that the sides are in step, or lower its `min`.",
          .needs_pairs = true,
          .make = make};
}

}  // namespace flowtrain
