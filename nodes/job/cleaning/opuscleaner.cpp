#include "nodes/job/cleaning/opuscleaner.h"

#include <fmt/format.h>

#include "nodes/common/errors.h"
#include "nodes/common/io/limits.h"
#include "nodes/common/json.h"
#include "nodes/common/log.h"
#include "nodes/common/process/child.h"
#include "nodes/common/text/utf8.h"
#include "nodes/common/text/wording.h"
#include "nodes/job/cleaning/presets.h"

namespace flowtrain {
namespace {

using Json = nlohmann::ordered_json;
using Keys = std::map<std::string, std::string>;

/// One of the file's filters.
struct FilterStep {
  explicit FilterStep(const Json& step)
      : name(step.at("filter")), parameters(step.value("parameters", Json::object())) {
    if (step.contains("language") && !step["language"].is_null()) language = step["language"];
  }

  Json value(const char* key, const Json& fallback) const {
    return parameters.contains(key) && !parameters[key].is_null() ? parameters[key] : fallback;
  }
  /// OpusCleaner's page saves some numbers as strings.
  double number(const char* key, double fallback) const {
    const Json given = value(key, fallback);
    return (given.is_string() ? Json::parse(given.get<std::string>()) : given).get<double>();
  }
  std::string toml_number(const char* key, double fallback) const { return fmt::format("{}", number(key, fallback)); }
  bool flag(const char* key, bool fallback) const { return value(key, fallback); }
  std::string toml_flag(const char* key, bool fallback) const { return flag(key, fallback) ? "true" : "false"; }
  std::string text(const char* key) const { return value(key, ""); }

  std::string name;
  Json parameters;
  std::string language;  ///< The side that a filter for one side is for.
};

class FilterTranslator {
 public:
  FilterTranslator(Setting& list, const Setting& origin, Path file, const Json& pipeline)
      : list_(list), origin_(origin), file_(std::move(file)) {
    for (const std::string name : pipeline.value("files", Json::array())) {
      const std::string suffix = (name.ends_with(".gz") ? Path(name).stem() : Path(name)).extension();
      languages_.push_back(suffix.substr(suffix.empty() ? 0 : 1));
    }
    for (const Json& step : pipeline.at("filters")) {
      const FilterStep filter(step);
      if (languages_.empty() && !filter.text("LANG2").empty())
        languages_ = {filter.text("LANG1"), filter.text("LANG2")};
    }
  }

  void add(const Json& step) {
    const FilterStep filter(step);
    if (step.dump().find("<src>") != std::string::npos || step.dump().find("<trg>") != std::string::npos)
      throw std::runtime_error("it is a template.\n  Put the languages' codes in place of <src> and <trg>.");
    Setting own;
    if (!add_edit(filter, own) && !add_rule(filter, own)) return foreign_.push_back(step);
    finish();
    std::ranges::move(own.items, std::back_inserter(list_.items));
  }

  /// Has one start of OpusCleaner run the filters that we lack, since the last that we have.
  void finish() {
    if (foreign_.empty()) return;
    const std::string first = foreign_[0].at("filter");
    try {
      find_program("opuscleaner-clean");
    } catch (const UsageError&) {
      throw std::runtime_error(
          fmt::format("its filter {} runs only in OpusCleaner, and opuscleaner-clean is not in PATH.\n  Install that "
                      "with `pip install opuscleaner`, or remove the filter.",
                      toml_string(first)));
    }
    require_languages(first);
    const Json pipeline{{"version", 1}, {"files", Json::array()}, {"filters", std::exchange(foreign_, Json::array())}};
    Names words{"bash", "-c", R"(exec opuscleaner-clean --input - <(printf %s "$1") "${@:2}")", "opuscleaner",
                pipeline.dump()};
    words.insert(words.end(), languages_.begin(), languages_.end());
    for (std::string& word : words) word = toml_string(word);
    add_cleaner(list_, origin_, "command", {{"command", "[" + listed(words) + "]"}});
  }

 private:
  void require_languages(const std::string& filter) const {
    if (!languages_.empty()) return;
    throw std::runtime_error(
        fmt::format("its filter {} needs the sides' languages.\n  List a file for each side under \"files\", such as "
                    "\"corpus.en.gz\".",
                    toml_string(filter)));
  }

  Keys for_side(const FilterStep& filter, Keys keys) const {
    require_languages(filter.name);
    const auto found = std::ranges::find(languages_, filter.language);
    if (found == languages_.end())
      throw std::runtime_error(fmt::format(
          "its filter {} is for {}, and its files are {}.\n  Give the filter one of those as its \"language\".",
          toml_string(filter.name), toml_string(filter.language), listed(languages_)));
    if (languages_.size() > 1) keys["side"] = found == languages_.begin() ? R"("source")" : R"("target")";
    return keys;
  }

  bool add_edit(const FilterStep& filter, Setting& own) const {
    if (filter.name == "normalize_whitespace") {
      add_cleaner(own, origin_, "whitespace", for_side(filter, {{"collapse", filter.toml_flag("COLLAPSE", true)}}));
    } else if (filter.name == "deescape-special-chars") {
      add_cleaner(own, origin_, "unescape", for_side(filter, {{"entities", R"("moses")"}}));
    } else if (const char* usual = "remove_frequent_patterns.txt";
               filter.name == "remove_frequent_patterns" && filter.value("PATTERN_FILE", usual) == usual) {
      add_cleaner(own, origin_, "replace", {{"pattern", R"("^ -| Ekumenická Bible")"}});
      add_cleaner(
          own, origin_, "markup",
          {{"footnotes", "false"}, {"urls", "false"}, {"links", "false"}, {"headings", "false"}, {"code", "false"}});
    } else if (filter.name == "fix_wiki" && filter.flag("REMOVEEMPTYLINES", true)) {
      add_cleaner(own, origin_, "markup",
                  {{"bullets", "false"},
                   {"footnotes", filter.toml_flag("FOOTNOTES", true)},
                   {"urls", filter.toml_flag("URLS", true)},
                   {"links", filter.toml_flag("WIKILINKS", true)},
                   {"headings", filter.toml_flag("HEADINGS", true)},
                   {"code", filter.toml_flag("CODE", true)},
                   {"always", filter.toml_flag("ALWAYS", false)}});
      add_cleaner(own, origin_, "whitespace", {{"collapse", "false"}});
    }
    return !own.items.empty();
  }

  bool add_rule(const FilterStep& filter, Setting& own) const {
    // OpusCleaner finds words only by spaces.
    const auto add_spaced = [&](const char* kind, Keys keys) {
      keys["unit"] = R"("spaced_words")";
      add_cleaner(own, origin_, kind, std::move(keys));
    };
    if (filter.name == "remove_empty_lines") {
      add_spaced("length", {{"min", "1"}});
    } else if (filter.name == "max_length") {
      add_spaced("length",
                 {{"min", filter.toml_number("MINLENGTH", 1)}, {"max", filter.toml_number("MAXLENGTH", 150)}});
    } else if (filter.name == "max_word_length") {
      add_spaced("length", {{"max_word", filter.toml_number("MAXWORDLENGTH", 150)}});
    } else if (filter.name == "alpha_ratio") {
      add_spaced("letters", letter_keys(filter));
    } else if (filter.name == "src_trg_ratio" && !filter.flag("LOG", false) && filter.number("RATIO", 0.6) > 0) {
      // The margin keeps a pair that is exactly at the ratio, however its inverse rounds.
      add_spaced("ratio", {{"max", fmt::format("{:.9f}", 1 / filter.number("RATIO", 0.6) + 1e-9)}});
    } else if (filter.name == "num_mismatch") {
      add_spaced("numbers", {{"min", filter.toml_number("RATIO", 1)}});
    } else if (filter.name == "url_mismatch") {
      add_spaced("urls", {});
    } else if (filter.name == "fasttext_filter") {
      add_cleaner(own, origin_, "language", language_keys(filter));
    }
    return !own.items.empty();
  }

  static Keys letter_keys(const FilterStep& filter) {
    const bool has_target = !filter.text("LANG2").empty();
    const auto both = [&](const char* source, const char* target, double usual) {
      return fmt::format("[{}, {}]", filter.number(source, usual), has_target ? filter.number(target, usual) : 0);
    };
    return {{"language", fmt::format("[{}, {}]", toml_string(filter.text("LANG1")),
                                     toml_string(has_target ? filter.text("LANG2") : "any"))},
            {"min", both("SRCALPHARAT", "TRGALPHARAT", 0.5)},
            {"min_words", both("SRCWORDRAT", "TRGWORDRAT", 0.4)}};
  }

  Keys language_keys(const FilterStep& filter) const {
    Keys keys{{"is", fmt::format("[{}, {}]", toml_string(filter.text("LANG1")), toml_string(filter.text("LANG2")))}};
    const Path model = file_.parent_path() / (filter.value("FASTTEXT_MODEL_TYPE", "nllb").get<std::string>() + ".bin");
    if (std::filesystem::exists(model)) {
      keys.insert({{"model", toml_string(model.string())}, {"confidence", "0"}});
    } else {
      log::warning(fmt::format("{}: fasttext_filter uses CLD2, which keeps what it is unsure of, since there is no {}",
                               file_.string(), model.string()));
    }
    return keys;
  }

  Setting& list_;
  const Setting& origin_;
  Path file_;
  Names languages_;
  Json foreign_ = Json::array();
};

}  // namespace

void add_opuscleaner_filters(Setting& list, const Setting& origin, const Path& file) try {
  const Json pipeline = Json::parse(limits::read_json_text(file, limits::settings_bytes));
  FilterTranslator translator(list, origin, file, pipeline);
  for (const Json& step : pipeline.at("filters")) translator.add(step);
  translator.finish();
} catch (const Json::exception& error) {
  throw std::runtime_error(
      fmt::format("it is not as OpusCleaner saves its filters: {}.\n  Name a .filters.json.", error.what()));
}

}  // namespace flowtrain
