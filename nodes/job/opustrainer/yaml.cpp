// The only code that parses YAML.

#include "nodes/job/opustrainer/yaml.h"

#include <fmt/core.h>
#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <charconv>
#include <map>
#include <sstream>
#include <utility>

#include "nodes/common/errors.h"
#include "nodes/common/io/limits.h"
#include "nodes/common/text/utf8.h"
#include "nodes/corpus/blocks.h"

namespace flowtrain::opustrainer {
namespace {

using Type = Setting::Type;

/// An alias may hold itself, or stand for ever more copies.
constexpr size_t most_values = 200000;
constexpr size_t most_text = 16 * limits::yaml_bytes;

/// Goes through a text before any tree is built of it. At some stray characters, such as a comma at the top level,
/// yaml-cpp gives empty documents without end.
class Inspector final : public YAML::EventHandler {
 public:
  static void inspect(const std::string& text) {
    std::istringstream stream(text);
    YAML::Parser parser(stream);
    for (Inspector inspector; parser.HandleNextDocument(inspector);) continue;
  }

  void OnDocumentStart(const YAML::Mark& mark) override {
    if (std::exchange(start_, mark.pos) == mark.pos)
      throw YAML::ParserException(mark, "nothing can begin with this character");
  }
  void OnDocumentEnd() override {}
  void OnNull(const YAML::Mark& mark, YAML::anchor_t /*anchor*/) override { count(mark); }
  void OnAlias(const YAML::Mark& mark, YAML::anchor_t /*anchor*/) override { count(mark); }
  void OnScalar(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t /*anchor*/,
                const std::string& /*value*/) override {
    count(mark);
  }
  void OnSequenceStart(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t /*anchor*/,
                       YAML::EmitterStyle::value /*style*/) override {
    open(mark);
  }
  void OnSequenceEnd() override { --depth_; }
  void OnMapStart(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t /*anchor*/,
                  YAML::EmitterStyle::value /*style*/) override {
    open(mark);
  }
  void OnMapEnd() override { --depth_; }

 private:
  void count(const YAML::Mark& mark) {
    if (++values_ > most_values)
      throw YAML::ParserException(mark, fmt::format("it passes the limit of {} values", most_values));
  }
  void open(const YAML::Mark& mark) {
    count(mark);
    if (++depth_ > limits::depth)
      throw YAML::ParserException(mark, fmt::format("it passes the limit of {} levels of nesting", limits::depth));
  }

  int start_ = -1;
  int depth_ = 0;
  size_t values_ = 0;
};

template <class Number>
bool reads_as(std::string digits, Number& number) {
  std::erase(digits, '_');
  const char* end = digits.data() + digits.size();
  const std::from_chars_result result = std::from_chars(digits.data() + (digits.starts_with('+') ? 1 : 0), end, number);
  return result.ec == std::errc() && result.ptr == end;
}

/// Quotes change nothing, since OpusTrainer casts each value to the type that it wants.
void read_scalar(const YAML::Node& node, Setting& value) {
  value.text = node.Scalar();
  if (!is_utf8(value.text)) refuse(value, "this is not UTF-8 text.\n  Save the file as UTF-8.");
  const bool integer = reads_as(value.text, value.integer);
  value.type = reads_as(value.text, value.real)                   ? (integer ? Type::integer : Type::real)
               : YAML::convert<bool>::decode(node, value.boolean) ? Type::boolean
                                                                  : Type::text;
}

/// A repeated key keeps its first place and its last value, as in a Python dict.
void put(Setting& table, std::map<std::string, size_t>& places, Setting item) {
  const auto [place, is_new] = places.emplace(item.key, table.items.size());
  (is_new ? table.items.emplace_back() : table.items[place->second]) = std::move(item);
}

class Converter {
 public:
  explicit Converter(const Path& file) : name_(file), folder_(std::filesystem::absolute(file).parent_path()) {}

  Setting convert(const YAML::Node& node, int depth) {
    Setting value{.type = Type::text, .place = place_of(node), .folder = folder_};
    text_ += node.IsScalar() ? node.Scalar().size() : 0;
    if (depth > limits::depth || ++values_ > most_values || text_ > most_text) {
      refuse(value,
             fmt::format("the file has no end once its aliases are written out, or passes the limit of {} values or {} "
                         "levels.\n  Remove any alias inside its own anchor, and use fewer aliases of aliases.",
                         most_values, limits::depth));
    }
    if (node.IsScalar()) read_scalar(node, value);
    if (node.IsMap()) read_map(node, depth, value);
    if (!node.IsSequence()) return value;
    value.type = Type::list;
    for (const YAML::Node& item : node) value.items.push_back(convert(item, depth + 1));
    return value;
  }

 private:
  std::string place_of(const YAML::Node& node) const {
    return fmt::format("{}:{}", name_, std::max(1, node.Mark().line + 1));
  }

  void read_map(const YAML::Node& node, int depth, Setting& table) {
    table.type = Type::table;
    std::vector<Setting> own;
    std::map<std::string, size_t> places;
    for (const auto& entry : node) {
      Setting item = convert(entry.second, depth + 1);
      item.key = convert(entry.first, depth + 1).text;
      item.place = place_of(entry.first);
      if (item.key != "<<") {
        own.push_back(std::move(item));
        continue;
      }
      // Of several merged maps, the first wins.
      std::vector<Setting> maps = item.type == Type::list ? item.items : std::vector{item};
      for (; !maps.empty(); maps.pop_back()) {
        if (maps.back().type != Type::table) refuse(item, "<< merges maps only.\n  In a list, write `- *ANCHOR`.");
        for (Setting& merged : maps.back().items) put(table, places, std::move(merged));
      }
    }
    for (Setting& item : own) put(table, places, std::move(item));
  }

  std::string name_;
  Path folder_;
  size_t values_ = 0;
  size_t text_ = 0;
};

/// Returns advice for a parse error. It looks for tabs and no-break spaces, which look right on a screen, in the line
/// where parsing failed and the one before.
std::string_view way_out(std::string_view text, int line) {
  std::string_view found = "Mend that line, or the one before it.";
  int number = 0;
  for_each_part(text, '\n', [&](std::string_view part) {
    if (++number != line && number != line - 1) return;
    if (part.find('\t') != std::string_view::npos) found = "Indent with spaces, not tabs.";
    if (part.find("\u00a0") != std::string_view::npos) found = "Replace the no-break space (U+00A0) with a plain one.";
  });
  return found;
}

}  // namespace

Setting read_yaml(const Path& file) {
  std::string text;
  try {
    text = read_file(file, limits::yaml_bytes);
    // YAML ends a line with a lone CR too, and yaml-cpp does not.
    if (text.find('\n') == std::string::npos) std::ranges::replace(text, '\r', '\n');
    Inspector::inspect(text);
    std::vector<YAML::Node> documents = YAML::LoadAll(text);
    std::erase_if(documents, [](const YAML::Node& document) { return document.IsNull(); });
    if (documents.size() != 1) {
      throw UsageError(fmt::format("{} {}.", file.string(),
                                   documents.empty() ? "is empty" : "has several YAML documents.\n  Keep one"));
    }
    return Converter(file).convert(documents[0], 0);
  } catch (const YAML::Exception& error) {
    const int line = error.mark.line + 1;
    throw UsageError(
        fmt::format("{}:{}: this is not YAML: {}.\n  {}", file.string(), line, error.msg, way_out(text, line)));
  } catch (const FileTooLarge& error) {
    throw UsageError(error.what());
  } catch (const std::system_error& error) {
    throw UsageError(error.what());
  }
}

void refuse(const Setting& value, const std::string& cause) { throw UsageError(value.place + ": " + cause); }

}  // namespace flowtrain::opustrainer
