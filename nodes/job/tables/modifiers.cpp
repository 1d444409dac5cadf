#include "nodes/job/tables/modifiers.h"

#include <fmt/core.h>

#include "nodes/common/io/limits.h"
#include "nodes/common/log.h"
#include "nodes/common/text/wording.h"
#include "nodes/corpus/source/find.h"
#include "nodes/curriculum/modifiers/kinds.h"
#include "nodes/curriculum/modifiers/words.h"
#include "nodes/vocabulary/sentencepiece/vocabulary.h"

namespace flowtrain {
namespace {

using namespace modifiers;

constexpr Bounds chance{.most = 1};
/// Of words, letters or lines that an option may ask for.
constexpr int64_t most_items = 1000;

enum class ModifierKind : std::uint8_t {
  upper_case,
  title_case,
  typos,
  noise,
  merge,
  prefix,
  tags,
  retokenize,
  remove_end_punct
};
/// In the order of ModifierKind.
const Names modifier_kinds{"upper_case", "title_case", "typos",      "noise",           "merge",
                           "prefix",     "tags",       "retokenize", "remove_end_punct"};

Choices all_keys() {
  Names keys{"kind", "probability"};
  keys.insert(keys.end(), typo_kinds.begin(), typo_kinds.end());
  keys.insert(keys.end(), {"min_word_length", "max_word_length", "min_lines", "max_lines", "min_words", "max_words",
                           "template", "augment", "replace", "tag", "custom_detok_src", "custom_detok_trg",
                           "spm_vocab_src", "spm_vocab_trg", "src", "trg"});
  return {keys};
}

/// The keys min_`noun` and max_`noun`.
CountRange read_range(Section& table, const std::string& noun, CountRange fallback, int64_t least) {
  const auto read = [&](const std::string& key, size_t value) {
    return static_cast<size_t>(table.integer(key, static_cast<int64_t>(value), least, most_items));
  };
  const CountRange range{read("min_" + noun, fallback.least), read("max_" + noun, fallback.most)};
  if (range.least > range.most) {
    table.fail((table.has("min_" + noun) ? "min_" : "max_") + noun,
               fmt::format("min_{0} ({1}) is above max_{0} ({2}).\n  Set both, the smaller as min_{0}.", noun,
                           range.least, range.most));
  }
  return range;
}

TypoChances read_typo_chances(Section& table) {
  const bool any_named = std::ranges::any_of(typo_kinds, [&](auto kind) { return table.has(std::string(kind)); });
  TypoChances chances{};
  for (size_t kind = 0; kind < chances.size(); ++kind) {
    chances[kind] = table.real(std::string(typo_kinds[kind]), any_named ? 0 : 0.1, chance);
  }
  return chances;
}

NoiseOptions read_noise(Section& table) {
  NoiseOptions options;
  options.word_length = read_range(table, "word_length", options.word_length, 1);
  options.max_words = table.integer("max_words", static_cast<int64_t>(options.max_words), 1, most_items);
  return options;
}

Template parse_template(const Section& table, std::string_view text) {
  try {
    return Template(text);
  } catch (const std::invalid_argument& error) {
    table.fail("template", error.what());
  }
}

ModifierPointer read_prefix(Section& table, double probability) {
  const CountRange words = read_range(table, "words", {2, 5}, 0);
  Template text = parse_template(table, table.text("template", "__start__ {trg} __end__ "));
  if (text.has(Template::Hole::source)) {
    table.fail("template", "a prefix has no {src}.\n  Remove it: the source follows the template.");
  }
  return prefix(probability, words, std::move(text));
}

Template read_tag_template(Section& table) {
  const std::string written = table.text("template", "__source__ {src} __target__ {trg} __done__");
  std::string spaced;
  append_respaced(spaced, written, [&](std::string_view word) { spaced += word; });
  Template text = parse_template(table, spaced);
  if (!text.has(Template::Hole::source) || !text.has(Template::Hole::target)) {
    table.fail("template", "it needs both {src} and {trg}.\n  They stand for the word and for its translation.");
  }
  return text;
}

/// A tokenizer's or a detokenizer's name, as "icu:en".
struct Spec {
  explicit Spec(const std::string& text)
      : name(text.substr(0, text.find(':'))), argument(text.substr(std::min(name.size() + 1, text.size()))) {}

  bool is_spaces() const { return name == "spaces" && argument.empty(); }
  bool is(std::string_view wanted) const { return name == wanted && !argument.empty(); }

  std::string name;
  std::string argument;
};

[[noreturn]] void refuse_spec(const Section& table, const std::string& key, const std::string& text, bool moses,
                              const std::string& choices) {
  const std::string cause =
      moses ? toml_string(text) + " asks for Moses' tokenizer, and flowtrain has only its detokenizer"
            : "unknown value " + toml_string(text);
  table.fail(key, fmt::format("{}.\n  The choices are {}.", cause, choices));
}

/// With `language_is_moses`, a name with no colon is a language of Moses, as OpusTrainer's tags take it.
Retokenizer read_join(Section& table, const std::string& key, bool language_is_moses) {
  const std::string text = table.text(key, "spaces");
  const Spec spec(text);
  if (spec.is_spaces()) return {};
  if (spec.is("icu")) return {.join = Retokenizer::Join::icu};
  if (spec.is("moses")) return {.join = Retokenizer::Join::moses, .language = spec.argument};
  const bool is_language = spec.name == text && text != "icu" && text != "moses";
  if (language_is_moses && is_language) return {.join = Retokenizer::Join::moses, .language = text};
  refuse_spec(table, key, text, false, R"("spaces", "icu:LANGUAGE" and "moses:LANGUAGE")");
}

TokenizerPointer load_pieces(const std::string& content) {
  const std::shared_ptr<const Vocabulary> pieces = parse_sentencepiece(content);
  return spm_tokenizer(content,
                       [pieces](std::string_view text, std::vector<int32_t>& ids) { pieces->encode(text, ids); });
}

/// Reads the tables of one list, which share the vocabularies that they name.
class ListReader {
 public:
  ListReader(std::string name, Job& job) : name_(std::move(name)), job_(job) {}

  ModifierPointer read(Section& table, ModifierKind kind) {
    if (kind == ModifierKind::retokenize) return read_retokenize(table);
    if (!table.has("probability")) table.fail("probability", "this key is missing.\n  Give a number from 0 to 1.");
    const double probability = table.real("probability", 0, chance);
    switch (kind) {
      case ModifierKind::upper_case: return upper_case(probability);
      case ModifierKind::title_case: return title_case(probability);
      case ModifierKind::typos: return typos(probability, read_typo_chances(table));
      case ModifierKind::noise: return noise(probability, read_noise(table));
      case ModifierKind::merge: return merge(probability, read_range(table, "lines", {2, 4}, 1));
      case ModifierKind::prefix: return read_prefix(table, probability);
      case ModifierKind::tags: return read_tags(table, probability);
      default: return remove_end_punct(probability);
    }
  }

 private:
  ModifierPointer read_retokenize(Section& table) {
    // OpusTrainer's files must give one, and it has no effect.
    if (const Setting* probability = table.take("probability")) table.real_of("probability", *probability, chance);
    const auto read_side = [&](const std::string& key) {
      Section side = table.table(key, {{"detokenize", "tokenize"}});
      Retokenizer retokenizer = read_join(side, "detokenize", false);
      retokenizer.tokenizer = read_tokenizer(side, table.last_name() + "." + key);
      return retokenizer;
    };
    Retokenizer source = read_side("src");
    return retokenize(std::move(source), read_side("trg"));
  }

  ModifierPointer read_tags(Section& table, double probability) {
    const auto read_side = [&](const std::string& suffix) {
      Retokenizer side = read_join(table, "custom_detok_" + suffix, true);
      const std::string key = "spm_vocab_" + suffix;
      if (table.has(key)) side.tokenizer = vocabulary(table, table.last_name(), key, table.path(key, {}));
      return side;
    };
    TagOptions options{.source = read_side("src"),
                       .target = read_side("trg"),
                       .keeps_alignment = table.has("spm_vocab_trg"),
                       .text = read_tag_template(table),
                       .augment = table.real("augment", 0, chance),
                       .replace = table.real("replace", 0, chance),
                       .tag = table.real("tag", 1)};
    if (options.augment + options.replace > 1) {
      table.fail("replace", fmt::format("augment ({}) and replace ({}) add up to more than 1.\n  Lower one of them.",
                                        options.augment, options.replace));
    }
    if (probability > 0 && options.augment + options.replace + options.tag == 0) {
      table.fail("tag", "augment, replace and tag are all 0, so a chosen word has no mode.\n  Raise one of them.");
    }
    return tags(probability, std::move(options));
  }

  /// `place` is the table's dotted name within the list.
  TokenizerPointer read_tokenizer(Section& table, const std::string& place) {
    const std::string key = "tokenize";
    const Setting* value = table.take(key);
    const std::string text = value != nullptr ? table.text_of(key, *value) : "spaces";
    const Spec spec(text);
    if (value != nullptr && spec.is("spm")) {
      const Path path = anchor_path(value->folder, spec.argument);
      table.note(key, toml_string("spm:" + path.string()));
      return vocabulary(table, place, key, path);
    }
    table.note(key, toml_string(text));
    if (spec.is_spaces()) return spaces_tokenizer();
    if (!spec.is("icu"))
      refuse_spec(table, key, text, spec.name == "moses", R"("spaces", "icu:LANGUAGE" and "spm:PATH")");
    try {
      return icu_tokenizer(spec.argument);
    } catch (const std::invalid_argument& error) {
      table.fail(key, error.what());
    }
  }

  TokenizerPointer vocabulary(const Section& table, const std::string& place, const std::string& key,
                              const Path& path) {
    if (!job_.has_inputs) return spaces_tokenizer();
    TokenizerPointer& tokenizer = vocabularies_[path];
    std::error_code ignored;
    if (!std::filesystem::is_regular_file(path, ignored)) {
      table.fail(key, fmt::format("there is no file {}.\n  Name a SentencePiece model.", path.string()));
    }
    try {
      if (!tokenizer) tokenizer = load_pieces(read_file(path, limits::vocabulary_bytes));
    } catch (const FileTooLarge& error) {
      table.fail(key, error.what());
    } catch (const std::system_error& error) {
      table.fail(key, error.what());
    } catch (const std::runtime_error&) {
      table.fail(key, path.string() + " is not a SentencePiece model.\n  Name the file that spm_train wrote.");
    }
    job_.modifier_files[name_ + "." + place + "." + key] = describe_file(path);
    return tokenizer;
  }

  std::string name_;
  Job& job_;
  std::map<Path, TokenizerPointer> vocabularies_;
};

}  // namespace

Modifiers read_modifiers(Section& parent, const std::string& key, Job& job) {
  const std::string name = parent.last_name().empty() ? key : "stage." + parent.last_name() + "." + key;
  ListReader reader(name, job);
  Modifiers result;
  bool tagged = false;
  for (Section& table : parent.list(key, all_keys())) {
    if (!table.has("kind"))
      table.fail("kind", "this key is missing.\n  The choices are " + listed(modifier_kinds) + ".");
    const size_t index = table.choice("kind", "", {modifier_kinds});
    const auto kind = static_cast<ModifierKind>(index);
    result.push_back(reader.read(table, kind));
    table.refuse_unread("to " + modifier_kinds[index]);
    if (tagged &&
        (kind == ModifierKind::upper_case || kind == ModifierKind::title_case || kind == ModifierKind::typos)) {
      log::warning(fmt::format("{}.{}: {} comes after tags, and may change their marks. Put tags last.", name,
                               table.last_name(), modifier_kinds[index]));
    }
    tagged = tagged || kind == ModifierKind::tags;
  }
  return result;
}

}  // namespace flowtrain
