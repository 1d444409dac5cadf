// The modifiers that write both sides anew from their words, and carry the links over to the new text's tokens.

#include <utility>

#include "nodes/curriculum/modifiers/moses.h"
#include "nodes/curriculum/modifiers/noise.h"

namespace flowtrain::modifiers {
namespace {

using Join = Retokenizer::Join;

/// One side of a pair as it is written. Its words have numbers: first the record's own, then those added.
class SideWriter {
 public:
  void begin(size_t words, Join join) {
    text_.clear();
    places_.assign(words, {});
    join_ = join;
    apart_ = false;
  }

  /// Writes the record's next word, after a space if one is needed.
  void write(uint32_t number, std::string_view word) {
    if (join_ != Join::icu || (std::exchange(apart_, false) && !word.starts_with(space_mark))) separate();
    write_joined(number, word, join_);
  }

  /// Writes a word with no separator before it.
  void write_joined(uint32_t number, std::string_view word, Join join) {
    // As a rule, every other word is a space mark.
    if (join == Join::icu && word == space_mark) return text_.push_back(' ');
    Span place{.begin = size()};
    if (join == Join::icu) {
      for (size_t mark = 0; (mark = word.find(space_mark)) != std::string_view::npos;) {
        text_.append(word.substr(0, mark)) += ' ';
        word.remove_prefix(mark + space_mark.size());
      }
    }
    text_ += word;
    // A piece holds the space before it, which must not link it to the word that the space came with.
    for (place.end = size(); place.end > place.begin && text_[place.end - 1] == ' ';) --place.end;
    while (place.begin < place.end && text_[place.begin] == ' ') ++place.begin;
    places_[number] = place;
  }

  /// Reserves numbers for `count` added words, and returns the first.
  uint32_t add_words(size_t count) {
    places_.resize(places_.size() + count);
    return static_cast<uint32_t>(places_.size() - count);
  }

  /// What is written from here to the record's next word stands between spaces.
  void begin_insert() {
    separate();
    apart_ = true;
  }

  void write_text(std::string_view text) { text_ += text; }

  /// Ends the text. Moses' rules apply only now, since they look at each word's neighbours.
  void end(const Retokenizer& side) {
    if (side.join == Join::moses) text_ = detokenize_as_moses(text_, side.language, places_);
  }

  /// Returns the written text, or `original` if the written text has no word.
  std::string_view text(std::string_view original) const {
    return text_.find_first_not_of(' ') == std::string::npos ? original : text_;
  }

  /// Finds the tokens that overlap each word.
  void tokenize(const Tokenizer& tokenizer, ModifierMemory& workspace) {
    tokens_.clear();
    tokenizer.split(text_, tokens_, workspace);
    overlaps_.assign(places_.size(), {});
    uint32_t first = 0;
    for (size_t word = 0; word < places_.size(); ++word) {
      const Span place = places_[word];
      if (place.begin == place.end) continue;
      while (first > 0 && tokens_[first - 1].end > place.begin) --first;
      while (first < tokens_.size() && tokens_[first].end <= place.begin) ++first;
      uint32_t end = first;
      while (end < tokens_.size() && tokens_[end].begin < place.end) ++end;
      overlaps_[word] = {first, end};
    }
  }

  Span tokens_of(uint32_t word) const { return overlaps_[word]; }

 private:
  uint32_t size() const { return static_cast<uint32_t>(text_.size()); }

  void separate() {
    if (!text_.empty() && text_.back() != ' ') text_ += ' ';
  }

  std::string text_;
  /// Gives each word's span in the text. A span is empty for white space, and for a word that was left out.
  std::vector<Span> places_;
  std::vector<Span> tokens_;
  std::vector<Span> overlaps_;
  Join join_ = Join::spaces;
  bool apart_ = false;
};

struct PairWriter {
  SideWriter source;
  SideWriter target;
  std::vector<Link> token_links;

  void write_unchanged(const AlignedPair& pair, Join source_join, Join target_join) {
    const auto write = [](SideWriter& side, const std::vector<std::string_view>& words, Join join) {
      side.begin(words.size(), join);
      for (uint32_t word = 0; word < words.size(); ++word) side.write(word, words[word]);
    };
    write(source, pair.source, source_join);
    write(target, pair.target, target_join);
  }

  void append_texts(std::string& out, const Fields& original, const Retokenizer& of_source,
                    const Retokenizer& of_target) {
    source.end(of_source);
    target.end(of_target);
    out.append(source.text(original.source)).append(1, field_separator).append(target.text(original.target));
  }

  /// Links each token of one word to each token of the other, for each of the group's links.
  void append_links(std::string& out, Group& group, const Retokenizer& of_source, const Retokenizer& of_target) {
    source.tokenize(*of_source.tokenizer, group.workspace);
    target.tokenize(*of_target.tokenizer, group.workspace);
    token_links.clear();
    for (const Link& link : group.pair.links) {
      const Span from = source.tokens_of(link.source);
      const Span to = target.tokens_of(link.target);
      for (uint32_t left = from.begin; left < from.end; ++left) {
        for (uint32_t right = to.begin; right < to.end; ++right) token_links.push_back({left, right});
      }
    }
    sort_links(token_links);
    append_alignment(out, token_links);
  }
};

class Retokenize final : public RecordModifier {
 public:
  Retokenize(Retokenizer source, Retokenizer target)
      : RecordModifier({.kind = "retokenize", .needed_fields = 3}, 1),
        source_(std::move(source)),
        target_(std::move(target)) {}

 private:
  void change(Record& record, Group& group, Dice /*dice*/) const override {
    const Fields fields(record.text);
    if (!group.read_or_drop(record, fields)) return;
    auto& writer = group.workspace.of<PairWriter>(this);
    writer.write_unchanged(group.pair, source_.join, target_.join);
    std::string& out = group.draft();
    writer.append_texts(out, fields, source_, target_);
    writer.append_links(out, group, source_, target_);
    out += fields.later;
    group.commit(record);
  }

  Retokenizer source_;
  Retokenizer target_;
};

class Tags final : public RecordModifier {
 public:
  Tags(double probability, TagOptions options)
      : RecordModifier({.kind = "tags", .needed_fields = 3, .most_fields = options.keeps_alignment ? 3U : 2U}, 1),
        word_probability_(probability),
        options_(std::move(options)) {}

 private:
  enum class Mode : std::uint8_t { augment, replace, tag };

  /// What is done at one link.
  struct Edit {
    Link link;
    Mode mode;
    Span noise{};        ///< Locates the edit's noise text in Memory::noise.
    size_t added = 1;    ///< How many words the source gains that have links: noise, or the hint.
    Link first_added{};  ///< Gives the number of the first added word on each side. A tag adds no word to the target.
  };

  struct Memory {
    PairWriter writer;
    std::vector<bool> chosen;          ///< Says for each source word whether it was chosen.
    std::vector<uint32_t> links_left;  ///< Counts the remaining links of each target word.
    std::vector<Edit> edits;
    std::string noise;
  };

  void change(Record& record, Group& group, Dice dice) const override {
    const Fields fields(record.text);
    if (!group.read_or_drop(record, fields)) return;
    auto& memory = group.workspace.of<Memory>(this);
    if (plan(group.pair, memory, dice)) {
      write_source(group.pair, memory);
      write_target(group.pair, memory);
      for (const Edit& edit : memory.edits) link_added(edit, group.pair.links);
    } else {
      memory.writer.write_unchanged(group.pair, options_.source.join, options_.target.join);
    }
    std::string& out = group.draft();
    memory.writer.append_texts(out, fields, options_.source, options_.target);
    if (options_.keeps_alignment) memory.writer.append_links(out, group, options_.source, options_.target);
    group.commit(record);
  }

  /// Lists the edits in the order of the source. Returns whether there are any.
  bool plan(AlignedPair& pair, Memory& memory, Dice& dice) const {
    // Words are chosen before candidates are sought, since in most records none is.
    memory.chosen.clear();
    for (size_t word = 0; word < pair.source.size(); ++word) {
      if (!dice.chance(word_probability_)) continue;
      memory.chosen.resize(pair.source.size());
      memory.chosen[word] = true;
    }
    if (memory.chosen.empty()) return false;

    memory.edits.clear();
    memory.noise.clear();
    for_each_candidate(pair, memory.links_left, [&](Link link) {
      if (!memory.chosen[link.source]) return;
      Edit& edit = memory.edits.emplace_back(Edit{.link = link, .mode = draw_mode(dice)});
      if (edit.mode == Mode::tag) return;
      edit.noise.begin = static_cast<uint32_t>(memory.noise.size());
      edit.added = append_noise(memory.noise, {.word_length = {2, 10}, .max_words = 3}, dice);
      edit.noise.end = static_cast<uint32_t>(memory.noise.size());
    });
    return !memory.edits.empty();
  }

  /// A candidate links two words that differ, and that no other link after the previous candidate touches.
  template <class Visit>
  static void for_each_candidate(AlignedPair& pair, std::vector<uint32_t>& links_left, const Visit& visit) {
    std::vector<Link>& links = pair.links;
    sort_links(links);
    links_left.assign(pair.target.size(), 0);
    for (const Link& link : links) ++links_left[link.target];
    for (size_t index = 0, passed = 0; index < links.size(); ++index) {
      const Link link = links[index];
      const bool shared = links_left[link.target] > 1 || (index > 0 && links[index - 1].source == link.source) ||
                          (index + 1 < links.size() && links[index + 1].source == link.source);
      if (shared || pair.source[link.source] == pair.target[link.target]) continue;
      for (; passed <= index; ++passed) --links_left[links[passed].target];
      visit(link);
    }
  }

  /// Weights that add up to less than 1 are scaled. Past 1, `tag` has what the others leave.
  Mode draw_mode(Dice& dice) const {
    const double noisy = options_.augment + options_.replace;
    const double roll = dice.uniform() * std::min(noisy + options_.tag, 1.0);
    return roll < options_.augment ? Mode::augment : roll < noisy ? Mode::replace : Mode::tag;
  }

  static void write_noise(SideWriter& side, uint32_t first, const Edit& edit, const Memory& memory) {
    const auto noise = std::string_view(memory.noise).substr(edit.noise.begin, edit.noise.end - edit.noise.begin);
    uint32_t number = first;
    for_each_part(noise, ' ', [&](std::string_view word) {
      if (number > first) side.write_text(" ");
      side.write_joined(number++, word, Join::spaces);
    });
  }

  void write_source(const AlignedPair& pair, Memory& memory) const {
    SideWriter& side = memory.writer.source;
    side.begin(pair.source.size(), options_.source.join);
    uint32_t word = 0;
    for (Edit& edit : memory.edits) {
      const uint32_t end = edit.link.source + (edit.mode == Mode::augment ? 1 : 0);
      for (; word < end; ++word) side.write(word, pair.source[word]);
      word = edit.link.source + 1;
      edit.first_added.source = side.add_words(edit.added);
      side.begin_insert();
      if (edit.mode == Mode::augment) {
        write_noise(side, edit.first_added.source, edit, memory);
      } else {
        write_tag(side, edit, pair, memory);
      }
    }
    for (; word < pair.source.size(); ++word) side.write(word, pair.source[word]);
  }

  void write_tag(SideWriter& side, const Edit& edit, const AlignedPair& pair, const Memory& memory) const {
    for (const Template::Part& part : options_.text.parts) {
      side.write_text(part.text);
      if (part.hole == Template::Hole::source) {
        side.write_joined(edit.link.source, pair.source[edit.link.source], options_.source.join);
      } else if (part.hole == Template::Hole::target && edit.mode == Mode::tag) {
        side.write_joined(edit.first_added.source, pair.target[edit.link.target], options_.target.join);
      } else if (part.hole == Template::Hole::target) {
        write_noise(side, edit.first_added.source, edit, memory);
      }
    }
  }

  void write_target(const AlignedPair& pair, Memory& memory) const {
    SideWriter& side = memory.writer.target;
    side.begin(pair.target.size(), options_.target.join);
    std::ranges::sort(memory.edits, {}, [](const Edit& edit) { return edit.link.target; });
    uint32_t word = 0;
    for (Edit& edit : memory.edits) {
      if (edit.mode == Mode::tag) continue;
      const uint32_t end = edit.link.target + (edit.mode == Mode::augment ? 1 : 0);
      for (; word < end; ++word) side.write(word, pair.target[word]);
      word = edit.link.target + 1;
      edit.first_added.target = side.add_words(edit.added);
      side.begin_insert();
      write_noise(side, edit.first_added.target, edit, memory);
    }
    for (; word < pair.target.size(); ++word) side.write(word, pair.target[word]);
  }

  static void link_added(const Edit& edit, std::vector<Link>& links) {
    if (edit.mode == Mode::tag) return links.push_back({edit.first_added.source, edit.link.target});
    for (uint32_t word = 0; word < edit.added; ++word) {
      links.push_back({edit.first_added.source + word, edit.first_added.target + word});
      if (edit.mode == Mode::replace) links.push_back({edit.link.source, edit.first_added.target + word});
    }
  }

  double word_probability_;
  TagOptions options_;
};

}  // namespace

ModifierPointer retokenize(Retokenizer source, Retokenizer target) {
  return std::make_shared<Retokenize>(std::move(source), std::move(target));
}
ModifierPointer tags(double probability, TagOptions options) {
  return std::make_shared<Tags>(probability, std::move(options));
}

}  // namespace flowtrain::modifiers
