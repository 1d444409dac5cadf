// The only code that parses TOML.

#include "nodes/job/settings/setting.h"

#include <fmt/core.h>
#include <toml++/toml.h>

#include <algorithm>

#include "nodes/common/errors.h"
#include "nodes/common/io/address.h"
#include "nodes/common/io/limits.h"
#include "nodes/common/text/utf8.h"
#include "nodes/common/text/wording.h"
#include "nodes/corpus/blocks.h"

namespace flowtrain {
namespace {

struct Origin {
  std::string name;
  Path folder;
  bool has_lines = false;
};

/// The place after the string or the comment that begins at `start`.
size_t skip_text(std::string_view toml, size_t start) {
  if (toml[start] == '#') return std::min(toml.size(), toml.find('\n', start));
  const std::string triple(3, toml[start]);
  const std::string_view quote = toml.substr(start, toml.substr(start).starts_with(triple) ? 3 : 1);
  size_t at = start + quote.size();
  while (at < toml.size() && !toml.substr(at).starts_with(quote) && (quote.size() == 3 || toml[at] != '\n'))
    at += toml[at] == '\\' && quote[0] == '"' ? 2 : 1;
  // A long string may end in one or two quotes of its own.
  return std::min(toml.size(), quote.size() == 3 ? toml.find_first_not_of(quote[0], at) : at + 1);
}

/// The parser recurses for each part of a dotted key, and takes hundreds of bytes for each value.
void check_size(std::string_view toml, const Origin& origin) {
  int dots = 0;
  int open = 0;
  size_t values = 0;
  for (size_t at = 0; at < toml.size();) {
    const char byte = toml[at];
    at = byte == '"' || byte == '\'' || byte == '#' ? skip_text(toml, at) : at + 1;
    const bool separates = std::string_view("=,[{\n").find(byte) != std::string_view::npos;
    dots = separates ? 0 : dots + (byte == '.' ? 1 : 0);
    open += byte == '[' || byte == '{' ? 1 : byte == ']' || byte == '}' ? -1 : 0;
    values += (separates && byte != '\n') || byte == '.' ? 1 : 0;
    if (dots + open < limits::depth && values <= limits::job_values) continue;
    const auto line = std::ranges::count(toml.substr(0, at), '\n') + 1;
    throw UsageError(fmt::format("{}: {}, which is the limit.\n  Check that it is the right {}.",
                                 origin.has_lines ? fmt::format("{}:{}", origin.name, line) : origin.name.substr(0, 60),
                                 values > limits::job_values
                                     ? fmt::format("it has more than {} values", grouped(limits::job_values))
                                     : fmt::format("it is nested more than {} levels deep", limits::depth),
                                 origin.has_lines ? "file" : "value"));
  }
}

Setting convert(const toml::node& node, const Origin& origin) {
  const uint32_t line = std::max<uint32_t>(1, node.source().begin.line);
  Setting setting{.place = origin.has_lines ? fmt::format("{}:{}", origin.name, line) : origin.name,
                  .folder = origin.folder};
  if (const toml::table* table = node.as_table()) {
    for (const auto& [key, value] : *table) setting.items.emplace_back(convert(value, origin)).key = key.str();
  } else if (const toml::array* array = node.as_array()) {
    setting.type = Setting::Type::list;
    for (const toml::node& item : *array) setting.items.push_back(convert(item, origin));
  } else if (node.is_boolean()) {
    setting.type = Setting::Type::boolean;
    setting.boolean = node.as_boolean()->get();
  } else if (node.is_integer()) {
    setting.type = Setting::Type::integer;
    setting.integer = node.as_integer()->get();
    setting.real = static_cast<double>(setting.integer);
  } else if (node.is_floating_point()) {
    setting.type = Setting::Type::real;
    setting.real = node.as_floating_point()->get();
  } else if (node.is_string()) {
    setting.type = Setting::Type::text;
    setting.text = node.as_string()->get();
  } else {
    throw UsageError(setting.place + ": no key takes a date or a time of day.\n  Put quotes around text.");
  }
  return setting;
}

Setting read_job_file(const Path& file) {
  std::error_code ignored;
  if (!std::filesystem::exists(file, ignored) || std::filesystem::is_directory(file, ignored)) {
    throw UsageError(
        fmt::format("there is no job file {}.\n  Name one, or let `flowtrain init` write one.", file.string()));
  }
  std::string content;
  try {
    content = read_file(file, limits::job_bytes);
  } catch (const std::runtime_error& error) {
    throw UsageError(error.what());
  }
  if (!is_utf8(content) || content.find('\0') != std::string::npos) {
    throw UsageError(fmt::format("{} is not UTF-8 text.\n  Save the job file as UTF-8.", file.string()));
  }
  const Origin origin{file.string(), std::filesystem::absolute(file).parent_path(), true};
  check_size(content, origin);
  try {
    return convert(toml::parse(content), origin);
  } catch (const toml::parse_error& error) {
    throw UsageError(
        fmt::format("{}:{}: this is not TOML: {}", file.string(), error.source().begin.line, error.description()));
  }
}

/// TOML, or else a bare string.
Setting parse_value(const std::string& text, const Origin& origin) {
  Setting bare{.type = Setting::Type::text, .text = text, .place = origin.name, .folder = origin.folder};
  check_size(text, origin);
  try {
    const toml::table table = toml::parse("value = " + text);
    const toml::node& node = *table.get("value");
    if (table.size() != 1 || node.is_date() || node.is_time() || node.is_date_time()) return bare;
    Setting setting = convert(node, origin);
    if (node.is_value() && !node.is_string()) setting.text = text;
    return setting;
  } catch (const toml::parse_error&) {
    return bare;
  }
}

std::vector<std::string> split_key(std::string_view key, const std::string& place) {
  std::vector<std::string> names;
  for_each_part(key, '.', [&](std::string_view name) {
    while (name.starts_with(' ')) name.remove_prefix(1);
    while (name.ends_with(' ')) name.remove_suffix(1);
    if (name.empty()) throw UsageError(place + ": this is not a dotted key, such as train.until.");
    if (names.size() == limits::depth)
      throw UsageError(fmt::format("{:.60}: a key has at most {} parts.", place, limits::depth));
    names.emplace_back(name);
  });
  return names;
}

/// In a list of tables, an item goes by its `name`, its `kind`, or its number from 1.
auto find_item(Setting& parent, const std::string& name) {
  if (parent.type != Setting::Type::list) return std::ranges::find(parent.items, name, &Setting::key);
  for (const char* key : {"name", "kind"}) {
    const auto found = std::ranges::find_if(
        parent.items, [&](const Setting& item) { return item.find(key) != nullptr && item.find(key)->text == name; });
    if (found != parent.items.end()) return found;
  }
  size_t number = 0;
  return std::ranges::find_if(parent.items, [&](const Setting& item) {
    return std::to_string(++number) == name && item.type == Setting::Type::table;
  });
}

/// Completes a sentence about a name that `parent` lacks.
std::string suggestion(const Setting& parent, const std::string& name) {
  std::vector<std::string> names;
  for (const Setting& item : parent.items) {
    const Setting* label = item.find("name") != nullptr ? item.find("name") : item.find("kind");
    if (!item.key.empty() || label != nullptr) names.push_back(item.key.empty() ? label->text : item.key);
  }
  const std::string near = did_you_mean(name, names);
  return names.empty() || !near.empty() ? near : fmt::format(" It has {}.", listed(names, 12));
}

void set(Setting& root, const std::string& assignment, const std::string& place) {
  const Origin origin{place, std::filesystem::current_path()};
  const size_t equals = assignment.find('=');
  if (equals == std::string::npos) {
    throw UsageError(origin.name + ": there is no value.\n  Write KEY=VALUE, as --set 'train.until=500 steps'.");
  }
  Setting* setting = &root;
  for (const std::string& name : split_key(assignment.substr(0, equals), origin.name)) {
    const auto found = find_item(*setting, name);
    if (found == setting->items.end() && setting->type != Setting::Type::table) {
      if (const std::string hint = suggestion(*setting, name); !hint.empty()) {
        throw UsageError(fmt::format("{}: the job has no {} {}.{}", origin.name, setting->key, name, hint));
      }
      throw UsageError(fmt::format("{0}: {1} is not a table.\n  Set {1} as a whole.", origin.name, setting->key));
    }
    setting = found != setting->items.end() ? &*found
                                            : &setting->items.emplace_back(Setting{.key = name, .place = origin.name});
  }
  Setting value = parse_value(assignment.substr(equals + 1), origin);
  value.key = setting->key;
  *setting = std::move(value);
}

/// What a message calls the assignment. It leaves out a value that may have an address with credentials.
std::string place_of_set(const std::string& assignment) {
  const size_t scheme = assignment.find("://");
  if (scheme == std::string::npos || assignment.find_first_of("@?", scheme) == std::string::npos)
    return "--set " + assignment;
  const size_t equals = assignment.find('=');
  return "--set " + (equals < scheme ? assignment.substr(0, equals) : hide_credentials(assignment));
}

void unset(Setting& root, const std::string& key) {
  const std::string place = "--unset " + key;
  const std::vector<std::string> names = split_key(key, place);
  Setting* table = &root;
  for (const std::string& name : names) {
    const auto found = find_item(*table, name);
    if (found == table->items.end()) {
      throw UsageError(fmt::format("{}: the job does not set {}.{}", place, name, suggestion(*table, name)));
    }
    if (&name == &names.back()) {
      table->items.erase(found);
    } else {
      table = &*found;
    }
  }
}

}  // namespace

const Setting* Setting::find(std::string_view name) const {
  const auto found = std::ranges::find(items, name, &Setting::key);
  return found == items.end() ? nullptr : &*found;
}

Setting read_settings(const JobSource& source) {
  Setting root = source.content ? *source.content : read_job_file(source.file);
  for (const std::string& key : source.unsets) unset(root, key);
  for (const std::string& assignment : source.sets) set(root, assignment, place_of_set(assignment));
  return root;
}

Setting make_settings(const std::map<std::string, std::string>& values, const std::string& place) {
  Setting root{.place = place};
  for (const auto& [key, value] : values) set(root, fmt::format("{}={}", key, value), place);
  return root;
}

}  // namespace flowtrain
