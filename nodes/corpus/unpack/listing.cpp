#include "nodes/corpus/unpack/listing.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "nodes/common/text/wording.h"

namespace flowtrain {

void SomeNames::add(const std::string& name) {
  if (count++ < 12) first.push_back(name);
}

std::string SomeNames::text() const {
  return listed(first) + (count > first.size() ? fmt::format(" and {} more", grouped(count - first.size())) : "");
}

std::optional<MemberPattern::Match> Listing::note(const Archive::Member& member, const MemberPattern& pattern) {
  ++members;
  bytes += member.size;
  if (member.type == Archive::Member::Type::other) return std::nullopt;
  const bool link = member.type == Archive::Member::Type::link;
  if (!link && !MemberPattern("").match(member.name)->hidden) visible.add(member.name);
  std::optional<MemberPattern::Match> match = pattern.match(member.name);
  if (!match || (!match->hidden && !link)) return match;
  if (match->rest.empty()) (match->hidden ? hidden : links).add(member.name);
  return std::nullopt;
}

std::vector<uint32_t> Listing::natural_order() const {
  std::vector<std::string> keys;
  keys.reserve(selected.size());
  for (const Entry& entry : selected) std::ranges::replace(keys.emplace_back(entry.name), '/', '\0');
  std::vector<uint32_t> order(selected.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, [&](uint32_t a, uint32_t b) { return naturally_before(keys[a], keys[b]); });
  return order;
}

std::string Listing::no_match(const std::string& archive, const std::string& pattern) const {
  std::string text = fmt::format("no file matches {}/{}\n  {} ", archive, pattern.empty() ? "*" : pattern, archive);
  text += visible.count == 0 ? "is empty, but for any hidden files." : fmt::format("holds {}.", visible.text());
  if (links.count > 0) text += fmt::format(" Links, as {}, are not followed: name their targets.", links.first[0]);
  return text;
}

}  // namespace flowtrain
