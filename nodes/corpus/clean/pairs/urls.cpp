// The cleaner `urls` drops a pair whose sides do not have the same web and mail addresses, in the same order.

#include "nodes/corpus/clean/rules.h"

namespace flowtrain {
namespace {

/// Matches an address, with its host as the first group. `edge` matches where a word begins or ends.
Regex address_pattern(const std::string& edge) {
  const std::string plain = "-A-Za-z0-9._~%!$&'()*+,;=:";
  const std::string scheme = "(?:[A-Za-z][-A-Za-z0-9+.]{0,30}://)?";
  const std::string user = "(?:[" + plain + "]{1,128}@)?";
  const std::string host = R"(((?:[-A-Za-z0-9]{1,63}\.){1,30}[A-Za-z]{2,63}|\d{1,3}(?:\.\d{1,3}){3}))";
  return Regex(edge + scheme + user + host + R"((?::\d{2,5})?(?:[/?#][)" + plain + "@/?#]*)?" + edge, {.timed = true});
}

std::vector<std::string_view> addresses_in(std::string_view text, const Regex& pattern) {
  const auto is_small = [](char byte) { return (byte >= 'a' && byte <= 'z') || (byte >= '0' && byte <= '9'); };
  const auto is_capital = [](char byte) { return byte >= 'A' && byte <= 'Z'; };
  const auto has_dot = [](std::string_view part, const auto& fits) {
    for (size_t dot = part.find('.', 1); dot < part.size() && dot + 1 < part.size(); dot = part.find('.', dot + 1)) {
      if (fits(part[dot - 1], part[dot + 1])) return true;
    }
    return false;
  };
  std::vector<std::string_view> found;
  if (!has_dot(text, [&](char /*before*/, char after) { return is_small(after) || is_capital(after); })) return found;
  pattern.for_each(text, [&](const Regex::Match& match) {
    // Two sentences with no space between them are no address.
    if (!has_dot(match[1], [&](char before, char after) { return is_small(before) && is_capital(after); }))
      found.push_back(match[0]);
  });
  return found;
}

}  // namespace

CleanerKind urls_cleaner() {
  const auto make = [](CleanerTable& table) {
    const std::string unspaced = R"([\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}])";
    const std::string any_edge = R"((?:\b|(?<=[A-Za-z0-9])(?=)" + unspaced + ")|(?<=" + unspaced + ")(?=[A-Za-z0-9]))";
    const Regex pattern = address_pattern(read_unit(table, false) == Unit::words ? any_edge : R"(\b)");
    return naming_costly_pattern(table,
                                 drop_by_pair(table, [pattern](std::string_view source, std::string_view target) {
                                   return addresses_in(source, pattern) != addresses_in(target, pattern) ? "" : nullptr;
                                 }));
  };
  return {.name = "urls",
          .keys = {"unit"},
          .way_out = "Check that the sides are in step.",
          .needs_pairs = true,
          .make = make};
}

}  // namespace flowtrain
