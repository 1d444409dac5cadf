#include "nodes/job/settings/section.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "nodes/common/errors.h"
#include "nodes/common/text/quantities.h"
#include "nodes/common/text/wording.h"
#include "nodes/corpus/source/find.h"

namespace flowtrain {
namespace {

using Type = Setting::Type;

/// The names may be those of thousands of datasets.
constexpr size_t most_listed = 50;

std::string describe(const Setting& value) {
  switch (value.type) {
    case Type::boolean: return value.boolean ? "true" : "false";
    case Type::integer: return std::to_string(value.integer);
    case Type::real: return fmt::format("{}", value.real);
    case Type::text: return toml_string(value.text);
    case Type::list: return "a list";
    case Type::table: break;
  }
  return "a table";
}

/// Names go into keys, node names and JSON, where none of these needs quoting.
bool is_plain_name(const std::string& name) {
  return !name.empty() && std::ranges::all_of(name, [](unsigned char letter) {
    return std::isalnum(letter) != 0 || letter == '_' || letter == '-';
  });
}

}  // namespace

Section::Section(const Setting& table, std::string name, const Choices& keys, std::vector<ResolvedKey>& resolved)
    : table_(table), name_(std::move(name)), resolved_(&resolved) {
  const std::set<std::string_view> known(keys.known.begin(), keys.known.end());
  for (const Setting& item : table_.items) {
    if (known.contains(item.key)) continue;
    fail(item.key, fmt::format("unknown key.{}\n  The keys here are {}.", did_you_mean(item.key, keys.known),
                               listed(keys.known, most_listed)));
  }
}

Section Section::child(const Setting* table, const std::string& key, const Choices& keys) const {
  if (table != nullptr && table->type != Type::table) wrong_type(key, *table, "a table, as [" + dotted(key) + "]");
  Section section(table != nullptr ? *table : Setting{.place = table_.place}, dotted(key), keys, *resolved_);
  section.path_ = path_.empty() ? key : path_ + "." + key;
  section.header_ = "[" + section.path_ + "]";
  section.inherited_ = scope_of(key.substr(0, key.find('.')));
  return section;
}

void Section::declare(Scope scope, const Names& keys) {
  for (const std::string& key : keys) declared_[key] = scope;
}

void Section::replace(const std::string& key, Setting value) {
  std::erase_if(table_.items, [&](const Setting& item) { return item.key == key; });
  value.key = key;
  table_.items.push_back(std::move(value));
}

Scope Section::scope_of(const std::string& key) const {
  const auto found = declared_.find(key);
  return found != declared_.end() ? found->second : inherited_;
}

Section Section::table(const std::string& key, const Choices& keys) { return child(take(key), key, keys); }

std::vector<Section> Section::tables(const std::string& key, const Choices& keys) {
  std::vector<Section> sections;
  const Setting* group = take(key);
  if (group == nullptr) return sections;
  if (group->type != Type::table) wrong_type(key, *group, "a table with a name, as [" + key + ".NAME]");
  for (const Setting& item : group->items) {
    if (item.type != Type::table) {
      throw UsageError(
          fmt::format("{0}: {1}.{2}: a dataset needs a name.\n  Put {2} under [{1}.NAME].", item.place, key, item.key));
    }
    if (!is_plain_name(item.key)) {
      throw UsageError(fmt::format("{}: {} cannot name a dataset.\n  Use ASCII letters, digits, _ and -.", item.place,
                                   toml_string(item.key)));
    }
    sections.push_back(child(&item, key + "." + item.key, keys));
  }
  std::ranges::sort(sections, {}, &Section::name_);
  return sections;
}

std::vector<Section> Section::list(const std::string& key, const Choices& keys) {
  std::vector<Section> sections;
  const Setting* list = take(key);
  if (list == nullptr) return sections;
  const std::string path = path_.empty() ? key : path_ + "." + key;
  const std::string header = "[[" + path + "]]";
  const auto is_table = [](const Setting& item) { return item.type == Type::table; };
  if (list->type != Type::list || !std::ranges::all_of(list->items, is_table)) {
    fail(key, fmt::format("it must be a list of tables.\n  Begin each with {}.", header));
  }
  if (list->items.empty()) note(key, "[]");
  for (Setting item : list->items) {
    const Setting* name = item.find("name");
    item.key = name != nullptr && is_plain_name(name->text) ? name->text : std::to_string(sections.size() + 1);
    Section& section = sections.emplace_back(child(&item, key + "." + item.key, keys));
    section.path_ = path;
    section.header_ = header;
  }
  return sections;
}

bool Section::flag(const std::string& key, bool fallback) {
  const Setting* value = take(key);
  if (value != nullptr && value->type != Type::boolean) wrong_type(key, *value, "true or false");
  const bool result = value != nullptr ? value->boolean : fallback;
  note(key, result ? "true" : "false");
  return result;
}

int64_t Section::integer(const std::string& key, int64_t fallback, int64_t least, int64_t most) {
  const Setting* value = take(key);
  const int64_t result = value != nullptr ? integer_of(key, *value, least, most) : fallback;
  note(key, std::to_string(result));
  return result;
}

double Section::real(const std::string& key, double fallback, const Bounds& bounds) {
  const Setting* value = take(key);
  const double result = value != nullptr ? real_of(key, *value, bounds) : fallback;
  note(key, fmt::format("{}", result));
  return result;
}

std::string Section::text(const std::string& key, const std::string& fallback) {
  const Setting* value = take(key);
  std::string result = value != nullptr ? text_of(key, *value) : fallback;
  note(key, toml_string(result));
  return result;
}

size_t Section::choice(const std::string& key, const std::string& fallback, const Choices& choices) {
  return choice_of(key, text(key, fallback), choices);
}

uint64_t Section::size(const std::string& key, uint64_t fallback) {
  const Setting* value = take(key);
  if (value != nullptr && value->type != Type::text) wrong_type(key, *value, "a size in quotes, as \"512 MiB\"");
  try {
    const uint64_t result = value != nullptr ? parse_size(value->text) : fallback;
    note(key, toml_string(exact_size(result)));
    return result;
  } catch (const std::invalid_argument& error) {
    fail(key, error.what());
  }
}

Interval Section::interval(const std::string& key, const std::string& fallback, bool may_be_zero) {
  const Setting* value = take(key);
  const Interval result =
      interval_of(key, value != nullptr ? *value : Setting{.type = Type::text, .text = fallback}, may_be_zero);
  note(key, toml_string(result.to_string()));
  return result;
}

double Section::seconds(const std::string& key, const std::string& fallback) {
  const Interval time = interval(key, fallback);
  if (time.unit != Interval::Unit::seconds || time.amount < 1) fail(key, R"(it must be a time of "1 s" or more.)");
  return std::min(time.amount, 1e9);
}

std::vector<Interval> Section::intervals(const std::string& key, const std::string& fallback) {
  if (!has(key) || table_.find(key)->type != Type::list) return {interval(key, fallback)};
  std::vector<Interval> result;
  Names texts;
  for (const Setting* item : one_or_more(key)) {
    texts.push_back(toml_string(result.emplace_back(interval_of(key, *item, false)).to_string()));
  }
  note_list(key, texts);
  return result;
}

Path Section::path(const std::string& key, const Path& fallback) {
  const Setting* value = take(key);
  Path result = value != nullptr ? anchor_path(value->folder, text_of(key, *value)) : fallback;
  note(key, toml_string(result.string()));
  return result;
}

Path Section::folder(const std::string& key, const Path& fallback) {
  Path result = path(key, fallback);
  std::error_code ignored;
  if (std::filesystem::exists(result, ignored) && !std::filesystem::is_directory(result, ignored)) {
    fail(key, result.string() + " is a file.\n  Name a folder.");
  }
  return result;
}

const Setting* Section::take(const std::string& key) {
  read_.insert(key);
  return table_.find(key);
}

std::vector<const Setting*> Section::one_or_more(const std::string& key) {
  const Setting* value = take(key);
  if (value == nullptr) fail(key, "this key is missing.");
  if (value->type != Type::list) return {value};
  if (value->items.empty()) fail(key, "the list is empty.");
  std::vector<const Setting*> items;
  items.reserve(value->items.size());
  for (const Setting& item : value->items) items.push_back(&item);
  return items;
}

void Section::note(const std::string& key, std::string value) {
  resolved_->push_back({name_, key, std::move(value), header_, scope_of(key)});
}

void Section::note_list(const std::string& key, const Names& values) { note(key, "[" + listed(values) + "]"); }

std::string Section::text_of(const std::string& key, const Setting& value) const {
  if (value.type != Type::text && value.text.empty()) wrong_type(key, value, "text in quotes");
  if (value.text.empty()) fail(key, "it is empty.");
  if (value.text.find('\0') != std::string::npos) fail(key, "it holds a NUL character.");
  return value.text;
}

int64_t Section::integer_of(const std::string& key, const Setting& value, int64_t least, int64_t most) const {
  // To TOML, 4e6 is a real.
  const bool whole_real = value.type == Type::real && std::abs(value.real) < 1e15 && std::fmod(value.real, 1) == 0;
  if (value.type != Type::integer && !whole_real) wrong_type(key, value, "a whole number");
  const int64_t result = whole_real ? static_cast<int64_t>(value.real) : value.integer;
  if (result < least) fail(key, fmt::format("it must be at least {}, and is {}.", least, result));
  if (result > most) fail(key, fmt::format("it must be at most {}, and is {}.", most, result));
  return result;
}

double Section::real_of(const std::string& key, const Setting& value, const Bounds& bounds) const {
  if ((value.type != Type::real && value.type != Type::integer) || !std::isfinite(value.real)) {
    wrong_type(key, value, "a finite number");
  }
  if (value.real < bounds.least || (bounds.open_below && value.real == bounds.least)) {
    fail(key, fmt::format("it must be {} {}, and is {}.", bounds.open_below ? "above" : "at least", bounds.least,
                          value.real));
  }
  if (value.real > bounds.most || (bounds.open_above && value.real == bounds.most)) {
    fail(key,
         fmt::format("it must be {} {}, and is {}.", bounds.open_above ? "below" : "at most", bounds.most, value.real));
  }
  return value.real;
}

size_t Section::choice_of(const std::string& key, const std::string& value, const Choices& choices) const {
  const auto found = std::ranges::find(choices.known, value);
  if (found != choices.known.end()) return found - choices.known.begin();
  fail(key, fmt::format("unknown value {}.{}\n  The choices are {}.", toml_string(value),
                        did_you_mean(value, choices.known, "\""), listed(choices.known, most_listed)));
}

Interval Section::interval_of(const std::string& key, const Setting& value, bool may_be_zero) const {
  if (value.type != Type::text) wrong_type(key, value, "an interval in quotes, as \"500 steps\" or \"2 epochs\"");
  try {
    const Interval result = Interval::parse(value.text);
    if (result.amount == 0 && !may_be_zero) fail(key, "it must be above 0.");
    return result;
  } catch (const std::invalid_argument& error) {
    fail(key, error.what());
  }
}

void Section::refuse_unread(const std::string& where) const {
  for (const Setting& item : table_.items) {
    if (read_.contains(item.key)) continue;
    fail(item.key, fmt::format("it does not apply {}.\n  Remove it, or pass --unset {}.", where, dotted(item.key)));
  }
}

void Section::fail(const std::string& key, const std::string& cause) const {
  const Setting* value = table_.find(key);
  throw UsageError(fmt::format("{}: {}: {}", value != nullptr ? value->place : table_.place, dotted(key), cause));
}

void Section::wrong_type(const std::string& key, const Setting& value, const std::string& wanted) const {
  fail(key, fmt::format("it must be {}, and is {}.", wanted, describe(value)));
}

std::string Section::dotted(const std::string& key) const {
  return name_.empty() || key.empty() ? name_ + key : name_ + "." + key;
}

std::string to_toml(const std::vector<ResolvedKey>& keys) {
  std::vector<std::string> tables{"\n"};
  std::map<std::string, size_t> places{{"", 0}};
  for (const ResolvedKey& key : keys) {
    const auto [place, is_new] = places.emplace(key.table, tables.size());
    if (is_new) tables.push_back("\n" + key.header + "\n");
    tables[place->second] += key.key + " = " + key.value + "\n";
  }
  std::string text;
  for (const std::string& table : tables) text += table;
  return text;
}

}  // namespace flowtrain
