#include "nodes/job/opustrainer/to_job.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <set>
#include <sstream>

#include "nodes/common/log.h"
#include "nodes/common/text/utf8.h"
#include "nodes/common/text/wording.h"
#include "nodes/corpus/blocks.h"
#include "nodes/job/opustrainer/yaml.h"

namespace flowtrain::opustrainer {
namespace {

using Type = Setting::Type;
using Names = std::vector<std::string>;

const Names top_keys{"version", "datasets", "stages", "modifiers", "seed", "num_fields", "trainer"};
const Names modifier_names{"UpperCase", "TitleCase", "Typos",      "Noise",         "Merge",
                           "Prefix",    "Tags",      "Retokenize", "RemoveEndPunct"};

/// An empty value of the job that comes from `origin`.
Setting made(const Setting& origin, Type type, const std::string& key) {
  return {.type = type, .key = key, .place = origin.place, .folder = origin.folder};
}

Setting text(const Setting& origin, const std::string& key, const std::string& value) {
  Setting result = made(origin, Type::text, key);
  result.text = value;
  return result;
}

Setting integer(const Setting& origin, const std::string& key, int64_t value) {
  Setting result = made(origin, Type::integer, key);
  result.real = static_cast<double>(result.integer = value);
  return result;
}

Setting renamed(Setting value, const std::string& key) {
  value.key = key;
  return value;
}

Setting table_of(const std::string& key, Setting only_item) {
  Setting table = made(only_item, Type::table, key);
  table.items.push_back(std::move(only_item));
  return table;
}

Names keys_of(const Setting& table) {
  Names keys(table.items.size());
  std::ranges::transform(table.items, keys.begin(), &Setting::key);
  return keys;
}

void warn(const Setting& value, const std::string& message) { log::warning(value.place + ": " + message); }

/// Turns `name` into one that a job accepts and that is not yet in `taken`, and adds the result to `taken`.
std::string plain_name(std::string name, std::set<std::string>& taken) {
  std::ranges::replace_if(name, [](unsigned char letter) { return std::isalnum(letter) == 0 && letter != '-'; }, '_');
  std::string result = name;
  for (int number = 2; !taken.insert(result).second; ++number) result = fmt::format("{}-{}", name, number);
  return result;
}

/// Converts a modifier's name to snake case, so that "UpperCase" becomes "upper_case".
std::string kind_of(const std::string& name) {
  std::string kind;
  for (const char letter : name) {
    if (std::isupper(letter) != 0 && !kind.empty()) kind += '_';
    kind += static_cast<char>(std::tolower(letter));
  }
  return kind;
}

Setting translate_modifier(const Setting& entry) {
  if (entry.type != Type::table || entry.items.empty()) {
    refuse(entry, "a modifier is its name and its probability.\n  Write it as `- UpperCase: 0.05`.");
  }
  const Setting& head = entry.items[0];
  if (std::ranges::count(modifier_names, head.key) == 0) {
    refuse(head, fmt::format("unknown modifier {}.{}\n  Its name comes before its options, and is one of {}.",
                             toml_string(head.key), did_you_mean(head.key, modifier_names), listed(modifier_names)));
  }
  Setting modifier = made(head, Type::table, "");
  modifier.items = {text(head, "kind", kind_of(head.key)), renamed(head, "probability")};
  for (Setting option : std::span(entry.items).subspan(1)) {
    if (modifier.find(option.key) != nullptr) refuse(option, fmt::format("{} has no option {}.", head.key, option.key));
    if (std::ranges::count(modifier_names, option.key) > 0) {
      refuse(option, fmt::format("{} stands among the options of {}.\n  Put a dash before it.", option.key, head.key));
    }
    if (is_null(option) && option.key.starts_with("custom_detok_")) {
      modifier.items.push_back(text(option, option.key, std::string(null_detokenizer)));
      continue;
    }
    if (is_null(option) && option.key.starts_with("spm_vocab_")) continue;
    // Unlike every other path, the one in Retokenize's "spm:PATH" starts at the working folder.
    for (Setting& tokenizer : option.items) tokenizer.folder = std::filesystem::current_path();
    modifier.items.push_back(std::move(option));
  }
  return modifier;
}

/// Lists within the list are spliced in, which is how anchors share modifiers.
void add_modifiers(const Setting& list, Setting& modifiers) {
  for (const Setting& entry : list.items) {
    if (entry.type == Type::list) {
      add_modifiers(entry, modifiers);
    } else {
      modifiers.items.push_back(translate_modifier(entry));
    }
  }
}

Setting translate_modifiers(const Setting& list, const std::string& key) {
  const bool none = is_null(list) || (list.type == Type::boolean && !list.boolean);
  if (list.type != Type::list && !none) refuse(list, "modifiers must be a list.\n  Put a dash before each.");
  Setting modifiers = made(list, Type::list, key);
  add_modifiers(list, modifiers);
  return modifiers;
}

Names words_of(const Setting& line) {
  Names words;
  std::istringstream stream(line.text);
  for (std::string word; stream >> word;) words.push_back(word);
  return words;
}

class Translator {
 public:
  explicit Translator(const Flags& flags) : flags_(flags), yaml_(read_yaml(flags.config)) {}

  Translation translate() && {
    if (yaml_.type != Type::table) refuse(yaml_, "this is no OpusTrainer configuration, which is a map of keys.");
    if (const Setting* version = yaml_.find("version"); version != nullptr && version->text != "1") {
      refuse(*version, "the only version is 1.");
    }
    const Setting& datasets = required("datasets", Type::table, "a map of names to paths");
    const Setting& order = required("stages", Type::list, "a list of names");
    const Setting& seed = required("seed", Type::integer, "a whole number");
    std::set<std::string> taken;
    for (const Setting& dataset : datasets.items) result_.datasets[dataset.key] = plain_name(dataset.key, taken);

    result_.job = made(yaml_, Type::table, "");
    std::vector<Setting>& job = result_.job.items;
    job.push_back(integer(seed, "seed", seed.integer & INT64_MAX));
    job.push_back(translate_stages(order));
    job.push_back(translate_datasets(datasets));
    if (const Setting* modifiers = yaml_.find("modifiers")) job.push_back(translate_modifiers(*modifiers, "modifier"));
    job.push_back(table_of("pipe", translate_command()));
    job.push_back(table_of("checkpoint", text(yaml_, "every", "1 min")));
    if (!flags_.temporary_directory.empty()) {
      job.push_back(table_of("resources", text(flag("--temporary-directory"), "scratch", flags_.temporary_directory)));
    }
    if (flags_.workers) {
      const Setting workers = integer(flag("--workers"), "workers", std::max(1, *flags_.workers));
      job.push_back(table_of("node", table_of("modify", workers)));
    }
    note_ignored_keys(order);
    return std::move(result_);
  }

 private:
  static Setting flag(const std::string& name) { return {.place = name, .folder = std::filesystem::current_path()}; }

  const Setting& required(const std::string& key, Type type, const std::string& shape) const {
    const Setting* value = yaml_.find(key);
    if (value == nullptr) refuse(yaml_, fmt::format("the key `{}` is missing.\n  Add it, as {}.", key, shape));
    if (value->type != type) refuse(*value, fmt::format("`{}` must be {}.", key, shape));
    return *value;
  }

  /// Any key may hold anchors, so none is an error. But a misspelt `modifiers` should not pass unseen.
  void note_ignored_keys(const Setting& order) const {
    Names ignored = keys_of(yaml_);
    std::erase_if(ignored, [&](const std::string& key) {
      return std::ranges::count(top_keys, key) + std::ranges::count(order.items, key, &Setting::text) > 0;
    });
    if (ignored.empty()) return;
    log::info(fmt::format("{}: these keys are neither settings nor listed stages, and count only as anchors: {}",
                          flags_.config.string(), listed(ignored)));
  }

  Setting translate_stages(const Setting& order) {
    Setting stages = made(order, Type::list, "stage");
    std::set<std::string> taken;
    bool endless = false;
    for (const Setting& name : order.items) {
      const Setting* body = yaml_.find(name.text);
      if (body == nullptr || std::ranges::count(top_keys, name.text) > 0) {
        refuse(name, fmt::format("the stage {} is not defined.\n  Add a top-level key of that name, with its mix.",
                                 toml_string(name.text)));
      }
      Setting stage = translate_stage(*body);
      const std::string until = stage.find("until")->text;
      if (endless || until.starts_with("0 ")) {
        warn(name, fmt::format("the stage {} is left out, as {}", name.text,
                               endless ? "one before it never ends" : "it lasts 0 epochs"));
        continue;
      }
      endless = until == "forever";
      const std::string plain = plain_name(name.text, taken);
      result_.stages.emplace(name.text, plain);
      stage.items.push_back(text(name, "name", plain));
      std::ranges::copy(keys_of(*stage.find("mix")), std::inserter(mixed_, mixed_.end()));
      stages.items.push_back(std::move(stage));
    }
    if (stages.items.empty()) refuse(order, "there is no stage to run.\n  List one that lasts an epoch or more.");
    return stages;
  }

  Setting translate_stage(const Setting& body) const {
    const Setting* lines = body.type == Type::table ? body.find("mix") : &body;
    if (lines == nullptr || lines->type != Type::list || lines->items.empty()) {
      refuse(body, fmt::format("the stage {} has no mix.\n  List `DATASET WEIGHT` lines, then `until DATASET EPOCHS`.",
                               body.key));
    }
    Setting mix = made(*lines, Type::table, "mix");
    for (const Setting& line : std::span(lines->items).first(lines->items.size() - 1)) add_weight(line, mix);
    Setting stage = made(body, Type::table, "");
    stage.items = {translate_until(lines->items.back(), mix), mix};
    if (body.type != Type::table) return stage;
    for (const Setting& item : body.items) {
      if (item.key == "modifiers") {
        stage.items.push_back(translate_modifiers(item, "modifiers"));
      } else if (item.key != "mix") {
        warn(item, fmt::format("`{}` is ignored: a stage has only `mix` and `modifiers`", item.key));
      }
    }
    return stage;
  }

  const std::string& dataset_named(const std::string& name, const Setting& line) const {
    if (result_.datasets.contains(name)) return result_.datasets.at(name);
    const Names names = keys_of(*yaml_.find("datasets"));
    refuse(line, fmt::format("unknown dataset {}.{}\n  The datasets are {}.", toml_string(name),
                             did_you_mean(name, names), listed(names, 50)));
  }

  /// Adds a `DATASET WEIGHT` line to the mix. A dataset that is listed again gets the sum of its weights.
  void add_weight(const Setting& line, Setting& mix) const {
    const Names words = words_of(line);
    if (words.size() != 2) {
      refuse(line, "this is not `DATASET WEIGHT`.\n  Write it as `- clean 0.8`, with no colon. `until` comes last.");
    }
    const std::string& name = dataset_named(words[0], line);
    char* end = nullptr;
    const double weight = std::strtod(words[1].c_str(), &end);
    if (*end != '\0' || !std::isfinite(weight) || weight < 0) {
      refuse(line, fmt::format("the weight of {} must be a number, at least 0, and is {}.", words[0], words[1]));
    }
    const auto found = std::ranges::find(mix.items, name, &Setting::key);
    (found != mix.items.end() ? *found : mix.items.emplace_back(made(line, Type::real, name))).real += weight;
  }

  Setting translate_until(const Setting& line, const Setting& mix) const {
    const Names words = words_of(line);
    if (words.size() != 3 || words[0] != "until") {
      refuse(line, "a mix must end with `until DATASET EPOCHS`.\n  Add that line, with `inf` for a stage with no end.");
    }
    const std::string& name = dataset_named(words[1], line);
    if (const Setting* weight = mix.find(name); weight == nullptr || weight->real == 0) {
      refuse(line,
             fmt::format("the stage waits for {0}, which it never reads.\n  Give {0} a weight above 0.", words[1]));
    }
    if (words[2] == "inf") return text(line, "until", "forever");
    uint32_t epochs = 0;
    const char* end = words[2].data() + words[2].size();
    if (const auto result = std::from_chars(words[2].data(), end, epochs);
        result.ptr != end || result.ec != std::errc()) {
      refuse(line, fmt::format("the epochs must be a whole number, or `inf`, and are {}.", words[2]));
    }
    return text(line, "until", fmt::format("{} epochs of {}", epochs, name));
  }

  /// Translates the datasets into the job's `data` table, leaving out those that no stage mixes.
  Setting translate_datasets(const Setting& datasets) const {
    Setting data = made(datasets, Type::table, "data");
    for (const Setting& files : datasets.items) {
      const std::string& name = result_.datasets.at(files.key);
      if (!mixed_.contains(name)) continue;
      Setting& dataset = data.items.emplace_back(table_of(name, renamed(files, "files")));
      dataset.items.push_back(text(files, "format", "tsv"));
      if (yaml_.find("num_fields") != nullptr) dataset.items.push_back(translate_fields());
      if (!flags_.shuffle) dataset.items.push_back(text(files, "shuffle", "none"));
    }
    return data;
  }

  Setting translate_fields() const {
    const Setting& count = required("num_fields", Type::integer, "a whole number");
    if (count.integer < 1 || count.integer > 1000) refuse(count, "`num_fields` must be from 1 to 1000.");
    Setting fields = made(count, Type::list, "fields");
    for (int64_t column = 1; column <= count.integer; ++column) fields.items.push_back(integer(count, "", column));
    return fields;
  }

  Setting translate_command() const {
    const Setting* line = flags_.trainer.empty() ? yaml_.find("trainer") : nullptr;
    const Setting origin = line != nullptr ? *line : flag("the command line");
    Setting command = made(origin, Type::list, "command");
    try {
      for (const std::string& word : line != nullptr ? split_words(line->text) : flags_.trainer) {
        command.items.push_back(text(origin, "", word));
      }
    } catch (const std::invalid_argument& error) {
      refuse(origin, error.what());
    }
    if (!command.items.empty()) return command;
    refuse(line != nullptr ? *line : yaml_,
           "there is no trainer to feed.\n  Give its command after the flags, or as one line of text under `trainer`.");
  }

  const Flags& flags_;
  Setting yaml_;
  Translation result_;
  std::set<std::string> mixed_;
};

}  // namespace

Translation translate(const Flags& flags) { return Translator(flags).translate(); }

bool remove_null_detokenizers(Setting& job) {
  const auto is_one = [](const Setting& item) {
    return item.key.starts_with("custom_detok_") && item.text == null_detokenizer;
  };
  bool found = std::erase_if(job.items, is_one) > 0;
  for (Setting& item : job.items) found = remove_null_detokenizers(item) || found;
  return found;
}

std::vector<std::string> split_words(std::string_view line) {
  Names words;
  bool in_word = false;
  char quote = '\0';
  for (size_t at = 0; at < line.size(); ++at) {
    const char letter = line[at];
    const bool between = quote == '\0' && is_ascii_space(letter);
    if (!in_word && !between) words.emplace_back();
    in_word = !between;
    if (between) continue;
    if (letter == '\\' && quote != '\'') {
      if (++at == line.size()) throw std::invalid_argument("the command ends with a backslash.\n  Remove it.");
      if (quote == '"' && line[at] != '"' && line[at] != '\\') words.back() += '\\';
      words.back() += line[at];
    } else if (quote == '\0' ? letter == '"' || letter == '\'' : letter == quote) {
      quote = quote == '\0' ? letter : '\0';
    } else {
      words.back() += letter;
    }
  }
  if (quote != '\0') throw std::invalid_argument(fmt::format("the command opens a {} and does not close it.", quote));
  return words;
}

}  // namespace flowtrain::opustrainer
