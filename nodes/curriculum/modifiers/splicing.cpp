// The modifiers that put text together: from noise, from several records, and from a record's own target.

#include <stdexcept>

#include "nodes/curriculum/modifiers/noise.h"

namespace flowtrain::modifiers {
namespace {

/// The Unicode blocks that noise comes from, less their white space and their last code point.
constexpr std::array<CountRange, 19> noise_scripts{{
    {0x0021, 0x007e},    // Basic Latin
    {0x00a1, 0x00fe},    // Latin-1
    {0x0370, 0x03fe},    // Greek
    {0x0400, 0x04fe},    // Cyrillic
    {0x0530, 0x058e},    // Armenian
    {0x0590, 0x05fe},    // Hebrew
    {0x0600, 0x06fe},    // Arabic
    {0x0900, 0x097e},    // Devanagari
    {0x0980, 0x09fe},    // Bengali
    {0x0a80, 0x0afe},    // Gujarati
    {0x0e00, 0x0e7e},    // Thai
    {0x1000, 0x109e},    // Myanmar
    {0x10a0, 0x10fe},    // Georgian
    {0x1780, 0x17fe},    // Khmer
    {0x3040, 0x309e},    // Hiragana
    {0x30a0, 0x30fe},    // Katakana
    {0x4e00, 0x9ffe},    // Han
    {0xac00, 0xd7ae},    // Hangul
    {0x1f600, 0x1f64e},  // Emoticons
}};

size_t draw(CountRange range, Dice& dice) { return dice.between(range.least, range.most); }

class Noise final : public Modifier {
 public:
  Noise(double probability, const NoiseOptions& options)
      : Modifier({.kind = "noise"}), probability_(probability), options_(options) {}

  void apply(Group& group, const Random& random) const override {
    for (auto record = group.records.begin(); record != group.records.end(); ++record) {
      if (is_chosen(*record, random, probability_)) {
        record = group.records.insert(record, noise_like(*record, group, Dice(random, record->key))) + 1;
      }
    }
  }

 private:
  /// Returns a record of noise with as many fields as `model`.
  Record noise_like(const Record& model, Group& group, Dice dice) const {
    const Fields fields(model.text);
    std::string& out = group.draft();
    const size_t words = append_noise(out, options_, dice);
    if (fields.count > 1) {
      out += field_separator;
      out.append(out, 0, out.size() - 1);
    }
    if (fields.aligned()) {
      group.pair.links.clear();
      for (uint32_t word = 0; word < words; ++word) group.pair.links.push_back({word, word});
      append_alignment(out, group.pair.links);
      out += fields.later;
    }
    Record record{.number = model.number, .key = dice.bits()};
    group.commit(record);
    return record;
  }

  double probability_;
  NoiseOptions options_;
};

class Merge final : public Modifier {
 public:
  Merge(double probability, CountRange lines)
      : Modifier({.kind = "merge", .joins_records = true}), probability_(probability), lines_(lines) {}

  void apply(Group& group, const Random& random) const override {
    for (size_t first = 0; first < group.records.size(); ++first) {
      const Record& record = group.records[first];
      if (!is_chosen(record, random, probability_)) continue;
      Dice dice(random, record.key);
      join(group, first, draw(lines_, dice));
    }
  }

 private:
  struct Joined {
    std::vector<Fields> parts;
    std::vector<Link> links;
    Link words{};  ///< Counts the words that each side has so far.

    /// Appends a part. If the part has alignments, `pair` must hold its words and links.
    void add(const Fields& part, const AlignedPair& pair) {
      parts.push_back(part);
      if (!part.aligned()) return;
      for (const Link& link : pair.links) links.push_back({words.source + link.source, words.target + link.target});
      words.source += pair.source.size();
      words.target += pair.target.size();
    }
  };

  /// Joins up to `wanted` records into one, which takes the place of the first.
  void join(Group& group, size_t first, size_t wanted) const {
    auto& joined = group.workspace.of<Joined>(this);
    joined.parts.clear();
    joined.links.clear();
    joined.words = {};
    std::vector<Record>& records = group.records;
    size_t end = first;
    for (; end < records.size() && joined.parts.size() < wanted; ++end) {
      if (records[end].dropped) continue;
      const Fields fields(records[end].text);
      if (end > first && (fields.count > 1) != (joined.parts[0].count > 1)) break;
      if (((records[end].number ^ records[first].number) & RecordMarks::prefixes) != 0) break;
      if (!fields.aligned() || group.read_or_drop(records[end], fields)) joined.add(fields, group.pair);
      if (records[first].dropped) return;
    }

    std::string& out = group.draft();
    append_side(out, joined.parts, &Fields::source);
    if (joined.parts[0].count > 1) append_side(out += field_separator, joined.parts, &Fields::target);
    if (std::ranges::all_of(joined.parts, &Fields::aligned)) {
      append_alignment(out, joined.links);
      out += joined.parts[0].later;
    }
    group.commit(records[first]);
    const auto used = [](const Record& record) { return !record.dropped; };
    const auto last = records.begin() + static_cast<ptrdiff_t>(end);
    records.erase(std::remove_if(records.begin() + static_cast<ptrdiff_t>(first) + 1, last, used), last);
  }

  static void append_side(std::string& out, const std::vector<Fields>& parts, std::string_view Fields::* side) {
    const size_t start = out.size();
    for (const Fields& part : parts) {
      if (out.size() > start && !(part.*side).empty()) out += ' ';
      append_respaced(out, part.*side, [&](std::string_view word) { out += word; });
    }
  }

  double probability_;
  CountRange lines_;
};

class Prefix final : public RecordModifier {
 public:
  Prefix(double probability, CountRange words, Template text)
      : RecordModifier({.kind = "prefix", .needed_fields = 2}, probability), words_(words), text_(std::move(text)) {}

 private:
  void change(Record& record, Group& group, Dice dice) const override {
    const Fields fields(record.text);
    AlignedPair& pair = group.pair;
    if (!fields.aligned()) {
      split_words(fields.target, pair.target);
    } else if (!group.read_or_drop(record, fields)) {
      return;
    }
    const size_t length = draw(words_, dice);
    if (length > pair.target.size()) return;
    const size_t start = dice.between(0, pair.target.size() - length);

    std::string& out = group.draft();
    for (const Template::Part& part : text_.parts) {
      out += part.text;
      if (part.hole == Template::Hole::none) continue;
      for (size_t word = start; word < start + length; ++word) out.append(word > start, ' ').append(pair.target[word]);
    }
    out += fields.source;
    // The added words are counted together with the source, since a template that ends in no space runs into the
    // source's first word.
    const size_t added = fields.aligned() ? count_words(out) - pair.source.size() : 0;
    out.append(1, field_separator).append(fields.target);
    if (fields.aligned()) {
      for (Link& link : pair.links) link.source += added;
      append_alignment(out, pair.links);
      out += fields.later;
    }
    group.commit(record);
  }

  CountRange words_;
  Template text_;
};

}  // namespace

Template::Template(std::string_view text) : parts(1) {
  constexpr size_t hole_size = 5;
  while (!text.empty()) {
    if (text.starts_with("{src}") || text.starts_with("{trg}")) {
      parts.back().hole = text[1] == 's' ? Hole::source : Hole::target;
      parts.emplace_back();
      text.remove_prefix(hole_size);
      continue;
    }
    if (text.starts_with("{{") || text.starts_with("}}")) {
      text.remove_prefix(1);
    } else if (text[0] == '{' || text[0] == '}') {
      throw std::invalid_argument("a brace is part of neither {src} nor {trg}.\n  Write {{ and }} for plain braces.");
    }
    parts.back().text += text[0];
    text.remove_prefix(1);
  }
}

size_t append_noise(std::string& out, const NoiseOptions& options, Dice& dice) {
  const size_t length = draw(options.word_length, dice);
  const CountRange script = noise_scripts[dice.below(noise_scripts.size())];
  const size_t words = dice.between(1, options.max_words);
  for (size_t word = 0; word < words; ++word) {
    if (word > 0) out += ' ';
    for (size_t letter = 0; letter < length; ++letter) append_character(out, static_cast<char32_t>(draw(script, dice)));
  }
  return words;
}

ModifierPointer noise(double probability, const NoiseOptions& options) {
  return std::make_shared<Noise>(probability, options);
}
ModifierPointer merge(double probability, CountRange lines) { return std::make_shared<Merge>(probability, lines); }
ModifierPointer prefix(double probability, CountRange words, Template text) {
  return std::make_shared<Prefix>(probability, words, std::move(text));
}

}  // namespace flowtrain::modifiers
