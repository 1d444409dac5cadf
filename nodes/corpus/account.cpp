#include "nodes/corpus/account.h"

#include <span>

#include "nodes/corpus/chat.h"

#include "nodes/corpus/blocks.h"

#include <algorithm>
#include <array>
#include <mutex>
#include <set>

#include "nodes/common/text/wording.h"

namespace flowtrain {

const Drop Drop::bad_utf8{"bad_utf8", "Convert the files to UTF-8, as `iconv -t UTF-8` does."};
const Drop Drop::bad_json{"bad_json",
                          "Each line must be one JSON object, as `jq -c` writes them. For an array, set format = "
                          "\"json\", and for plain text \"text\"."};
const Drop Drop::empty{"empty", "Check that these are the right files, or set keep_empty = true."};
const Drop Drop::missing_field{"missing_field",
                               "Check that tabs separate the columns, and that `fields` names columns that exist."};
const Drop Drop::extra_field{"extra_field", "Choose the columns with `fields`, such as fields = [1, 2]."};
const Drop Drop::too_few_words{
    "too_few_words",
    "Lower filter.min_words. Words lie between spaces, so the filter does not suit text that has none."};
const Drop Drop::too_many_words{"too_many_words", "Raise filter.max_words."};
const Drop Drop::word_ratio{
    "word_ratio", "Raise filter.max_ratio. Words lie between spaces, so the filter does not suit text that has none."};
const Drop Drop::held_out{"held_out", "Lower hold_out."};
const Drop Drop::overlap{"overlap", "Check that the held-out sets are not the training files."};
const Drop Drop::duplicate{"duplicate", "Set dedup = false."};
const Drop Drop::near_duplicate{"near_duplicate", "Raise near_dedup.rows, or set near_dedup = false."};
const Drop Drop::own_node{"own_node", "Check what the program's own nodes keep."};

namespace {

std::pair<int64_t, std::string_view> place_in_accounts(const Drop& reason) {
  static constexpr std::array first{
      &Drop::bad_utf8,      &Drop::bad_json,       &Drop::empty,      &Drop::missing_field, &Drop::extra_field,
      &Drop::too_few_words, &Drop::too_many_words, &Drop::word_ratio, &Drop::held_out,      &Drop::overlap,
      &Drop::duplicate,     &Drop::near_duplicate, &Drop::own_node};
  return {std::ranges::find(first, reason.name, &Drop::name) - first.begin(), reason.name};
}

std::string start_of(std::string_view record) {
  constexpr size_t most_bytes = 400;
  record = own_fields(record);
  if (is_chat(record)) record.remove_prefix(chat_mark.size());
  const size_t share = record.find(field_separator) == std::string_view::npos ? most_bytes : most_bytes / 2;
  std::string text;
  int fields = 0;
  for_each_part(record, field_separator, [&](std::string_view field) {
    if (++fields > 2) return;
    size_t end = std::min(field.size(), share);
    while (end < field.size() && end > 0 && (field[end] & 0xc0) == 0x80) --end;
    text.append(fields > 1 ? "\t" : "").append(field.substr(0, end)).append(end < field.size() ? "…" : "");
  });
  return text;
}

void add_examples(Account::Dropped& dropped, std::span<const Account::Example> more) {
  auto all = dropped.examples ? *dropped.examples : std::vector<Account::Example>();
  all.insert(all.end(), more.begin(), more.end());
  all.resize(std::min(all.size(), Account::most_examples));
  dropped.examples = std::make_shared<const std::vector<Account::Example>>(std::move(all));
}

bool wants_examples(const Account::Dropped& dropped) {
  return !dropped.examples || dropped.examples->size() < Account::most_examples;
}

}  // namespace

Drop Drop::stored(std::string_view name, std::string_view way_out) {
  static std::mutex mutex;
  static std::set<std::string> strings;
  const std::lock_guard lock(mutex);
  return {*strings.emplace(name).first, *strings.emplace(way_out).first};
}

void Account::drop(const Drop& reason, uint64_t records) {
  if (const auto known = std::ranges::find(dropped, reason, &Dropped::reason); known != dropped.end()) {
    known->records += records;
  } else if (records > 0) {
    const auto later = std::ranges::find_if(
        dropped, [&](const Dropped& each) { return place_in_accounts(each.reason) > place_in_accounts(reason); });
    dropped.insert(later, {reason.by(""), records});
  }
}

void Account::drop_with_example(const Drop& reason, std::string_view record) {
  drop(reason);
  Dropped& entry = *std::ranges::find(dropped, reason, &Dropped::reason);
  if (wants_examples(entry)) add_examples(entry, {{{std::string(reason.rule), start_of(record)}}});
}

uint64_t Account::dropped_as(const Drop& reason) const {
  const auto found = std::ranges::find(dropped, reason, &Dropped::reason);
  return found == dropped.end() ? 0 : found->records;
}

uint64_t Account::kept() const {
  uint64_t left = read;
  for (const Dropped& each : dropped) left -= each.records;
  return left;
}

Account& Account::operator+=(const Account& other) {
  read += other.read;
  for (const Dropped& each : other.dropped) {
    drop(each.reason, each.records);
    if (!each.examples) continue;
    Dropped& entry = *std::ranges::find(dropped, each.reason, &Dropped::reason);
    if (!entry.examples) {
      entry.examples = each.examples;
    } else if (wants_examples(entry)) {
      add_examples(entry, *each.examples);
    }
  }
  whole = whole || other.whole;
  share += other.share;
  digest += other.digest;
  return *this;
}

std::string list_drops(const Account& account) {
  std::vector<std::string> drops;
  drops.reserve(account.dropped.size());
  for (const Account::Dropped& each : account.dropped)
    drops.push_back(grouped(each.records) + " " + std::string(each.reason.name));
  return listed(drops);
}

}  // namespace flowtrain
