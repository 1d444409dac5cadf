// A dataset's `clean` list is read here.

#include <algorithm>

#include "nodes/corpus/clean/cleaner_kind.h"

#include "nodes/common/text/wording.h"
#include "nodes/job/tables/tables.h"

namespace flowtrain {
namespace {

class CleanerSection final : public CleanerTable {
 public:
  explicit CleanerSection(Section& table) : table_(table) {}

  bool flag(const std::string& key, bool fallback) override { return table_.flag(key, fallback); }
  int64_t integer(const std::string& key, int64_t fallback, int64_t least, int64_t most) override {
    return table_.integer(key, fallback, least, most);
  }
  double real(const std::string& key, double fallback, double least, double most) override {
    return table_.real(key, fallback, {least, most});
  }
  std::string text(const std::string& key, const std::string& fallback) override { return table_.text(key, fallback); }

 private:
  Section& table_;
};

}  // namespace

void read_cleaners(Section& parent, Dataset& dataset) {
  Names kinds;
  Names keys{"kind"};
  for (const CleanerKind& kind : cleaner_kinds()) {
    kinds.push_back(kind.name);
    std::ranges::copy_if(kind.keys, std::back_inserter(keys),
                         [&](const std::string& key) { return std::ranges::count(keys, key) == 0; });
  }
  for (Section& table : parent.list("clean", {keys})) {
    if (!table.has("kind")) table.fail("kind", "this key is missing.\n  The choices are " + listed(kinds) + ".");
    const CleanerKind& kind = cleaner_kinds()[table.choice("kind", "", {kinds})];
    if (kind.needs_pairs && dataset.field_count() == 1)
      table.fail("kind", "it compares a source with a target, and these records have one field.\n  Remove it.");
    CleanerSection settings(table);
    dataset.cleaners.push_back({kind.name, kind.make(settings)});
    table.refuse_unread("to " + kind.name);
  }
}

}  // namespace flowtrain
