#include "nodes/corpus/tally.h"

#include <fmt/core.h>

#include <stdexcept>
#include <utility>

#include "nodes/common/log.h"
#include "nodes/common/text/wording.h"

namespace flowtrain {
namespace {

std::string way_out(const Dataset& dataset, const Account::Dropped& dropped) {
  using Format = Dataset::Format;
  const bool of_fields = dropped.reason == Drop::missing_field || dropped.reason == Drop::extra_field;
  if (of_fields && dataset.container == Dataset::Container::table) {
    return "Each row needs the columns of the first, and a cell that holds the delimiter needs quotes. Check `header`, "
           "`delimiter` and `quoted`, and remove any title above the header.";
  }
  if (of_fields && dataset.container == Dataset::Container::tmx)
    return "Set `fields` to languages that the units have. A code such as \"en\" also stands for \"en-GB\".";
  if (of_fields && dataset.format == Format::jsonl) {
    return fmt::format(
        "Set `fields` to keys that hold strings, or to one that holds a chat, such as [\"messages\"]; it is now {}. "
        "Dots lead into objects and lists, as in "
        "\"turns.0.text\".",
        listed(dataset.keys));
  }
  if (of_fields && dataset.format == Format::parlai)
    return "Each line needs `text:` and `labels:` once, with a tab between them. For other files, choose another "
           "`format`.";
  return std::string(dropped.reason.way_out);
}

std::string files_of(const Dataset& dataset) {
  std::vector<std::string> files;
  for (const Side& side : dataset.sides) std::ranges::move(side.file_names(), std::back_inserter(files));
  return listed(files, 4);
}

[[noreturn]] void throw_nothing_left(const Dataset& dataset, const Account& account) {
  const auto commonest = std::ranges::max_element(account.dropped, {}, &Account::Dropped::records);
  throw std::runtime_error(
      fmt::format("{}: no record is left of {}: {}.\n  {}", dataset.key(), files_of(dataset), describe(account),
                  account.read == 0 ? "Check that these are the right files." : way_out(dataset, *commonest)));
}

/// A loss that large is more often a wrong setting than dirty data.
void warn_of_losses(const Dataset& dataset, const Account& account) {
  // Cleaning a crawl drops much of it, so a cleaner's loss is suspect only where it is over half.
  const auto suspect = [&](const Account::Dropped& each) -> uint64_t {
    const bool cleans = std::ranges::count(dataset.cleaners, each.reason.name, &Cleaner::kind) > 0;
    const bool is_copy = each.reason == Drop::duplicate || each.reason == Drop::near_duplicate;
    return is_copy || (cleans && each.records * 2 <= account.read) ? 0 : each.records;
  };
  uint64_t total = 0;
  for (const Account::Dropped& each : account.dropped) total += suspect(each);
  if (total * 5 <= account.read) return;
  const auto commonest = std::ranges::max_element(account.dropped, {}, suspect);
  log::warning(fmt::format("{} loses {:.0f}% of its records, which is more than a fifth, most of them as {}. {}",
                           dataset.key(), 100 * static_cast<double>(total) / static_cast<double>(account.read),
                           commonest->reason.name, way_out(dataset, *commonest)));
}

}  // namespace

std::string describe(const Account& account) {
  return fmt::format("read {}, kept {}{}", counted(account.read, "record"), grouped(account.kept()),
                     account.dropped.empty() ? "" : ", dropped " + list_drops(account));
}

std::vector<Account::Dropped> funnel_of(const Dataset& dataset, const Account& account) {
  static constexpr std::array later{&Drop::too_few_words, &Drop::too_many_words, &Drop::word_ratio,    &Drop::held_out,
                                    &Drop::overlap,       &Drop::duplicate,      &Drop::near_duplicate};
  const auto place = [&](const Account::Dropped& each) -> std::pair<int, ptrdiff_t> {
    if (const auto* found = std::ranges::find(later, each.reason.name, &Drop::name); found != later.end())
      return {2, found - later.begin()};
    const auto cleaner = std::ranges::find(dataset.cleaners, each.reason.name, &Cleaner::kind);
    if (cleaner == dataset.cleaners.end() && each.reason != Drop::own_node) return {0, 0};
    return {1, cleaner - dataset.cleaners.begin()};
  };
  std::vector<Account::Dropped> funnel = account.dropped;
  std::ranges::stable_sort(funnel, {}, place);
  return funnel;
}

void check_same_as_first_pass(const Dataset& dataset, const Account& pass) {
  if (dataset.split_off || dataset.sides.empty()) return;
  const FileCache::Pass first = dataset.sides[0].cache->first_pass({pass.read, pass.digest});
  if (first.records == pass.read && (pass.digest == 0 || pass.digest == first.digest)) return;
  throw std::runtime_error(
      fmt::format("{}: the text inside {} has changed since it was first read: it had {}, and now has {}.\n  Put the "
                  "files back as they were, "
                  "or begin anew, which for a run takes --restart.",
                  dataset.key(), files_of(dataset), counted(first.records, "record"),
                  first.records == pass.read ? "as many" : grouped(pass.read)));
}

void Tally::add(const RecordBlock& block) {
  pass_ += block.account;
  if (pass_.whole) check_same_as_first_pass(dataset_, std::exchange(pass_, {}));
  if (account_.whole) return;
  account_ += block.account;
  for (const std::string& example : block.examples) {
    if (announce_ && examples_++ < RecordBlock::most_examples) {
      log::warning(fmt::format("{}: dropped {}", dataset_.key(), example));
    }
  }
  if (!account_.whole || dataset_.is_part) return;
  if (account_.kept() == 0 && (!may_be_copies_ || account_.dropped_as(Drop::duplicate) == 0))
    throw_nothing_left(dataset_, account_);
  if (!announce_) return;
  log::info(fmt::format("{}: {}", dataset_.key(), describe(account_)));
  warn_of_losses(dataset_, account_);
}

}  // namespace flowtrain
