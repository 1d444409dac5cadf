#include <unicode/uchar.h>

#include <utility>

#include "nodes/common/text/utf8.h"
#include "nodes/curriculum/modifiers/kinds.h"
#include "nodes/curriculum/modifiers/modifier.h"

namespace flowtrain::modifiers {
namespace {

/// For each ASCII character, those that may be typed for it.
using Mistakes = std::array<std::string, 0x80>;

/// The keys that touch each key. With `staggered`, a row lies half a key to the right of the one above.
Mistakes touching(const std::vector<std::string_view>& rows, bool staggered) {
  Mistakes keys;
  for (int row = 0; row < std::ssize(rows); ++row) {
    for (int column = 0; column < std::ssize(rows[row]); ++column) {
      for (int down = std::max(row - 1, 0); down <= row + 1 && down < std::ssize(rows); ++down) {
        for (int along = std::max(column - 1, 0); along <= column + 1 && along < std::ssize(rows[down]); ++along) {
          const bool apart = down - row == along - column && (staggered || down == row);
          if (!apart) keys[rows[row][column]] += rows[down][along];
        }
      }
    }
  }
  return keys;
}

/// The pairs are those of the `typo` package, which OpusTrainer uses.
Mistakes look_alikes() {
  constexpr std::string_view mutual =
      "06 08 09 0o 0D 0O 0U 17 1I 27 2Q 2Z 35 38 39 49 4U 58 5S 68 6b 6G 7T 7Z 8B 8S 9g 9q "
      "ce gq iI mn np uv yz BP CG DO EF IL IT MN OU UV XY";
  constexpr std::string_view one_way = "F7 FR VW WU Y5";
  Mistakes letters;
  for_each_part(mutual, ' ', [&](std::string_view pair) {
    letters[pair[0]] += pair[1];
    letters[pair[1]] += pair[0];
  });
  for_each_part(one_way, ' ', [&](std::string_view pair) { letters[pair[0]] += pair[1]; });
  return letters;
}

struct Keyboard {
  Mistakes letters = touching({"qwertyuiop", "asdfghjkl", "zxcvbnm"}, true);
  Mistakes digit_row = touching({"1234567890"}, true);
  Mistakes number_pad = touching({"789", "456", "123", "0"}, false);
  Mistakes similar = look_alikes();
};

bool is_word_character(char32_t code) {
  if (code < 0x80) return ((code | 0x20) >= 'a' && (code | 0x20) <= 'z') || (code >= '0' && code <= '9') || code == '_';
  return (U_GET_GC_MASK(static_cast<UChar32>(code)) & (U_GC_L_MASK | U_GC_N_MASK)) != 0;
}

char32_t in_case_of(char32_t model, char32_t code) {
  return (u_isUUppercase(static_cast<UChar32>(model)) ? u_toupper : u_tolower)(static_cast<UChar32>(code));
}

/// Carries the number of the word that it began in through every typo, so that the links can follow it.
struct Letter {
  char32_t code;
  uint32_t word;
};

/// Makes typos in one text. Each is made at one of the places that allow it, or not at all if there is none.
class Typist {
 public:
  Typist(std::vector<Letter>& text, bool aligned, const Keyboard& keyboard, Dice& dice)
      : text_(text), aligned_(aligned), keyboard_(keyboard), dice_(dice) {}

  void char_swap() {
    const auto pair = [&](size_t place) { return place + 1 < text_.size() && in_word(place) && in_word(place + 1); };
    if (const auto place = choose(pair)) {
      const char32_t left = text_[*place].code;
      const char32_t right = text_[*place + 1].code;
      text_[*place].code = in_case_of(left, right);
      text_[*place + 1].code = in_case_of(right, left);
    }
  }

  /// Alignments come with tokenized text, in which a mark is a word like any other.
  void missing_char() {
    erase(choose([&](size_t place) { return aligned_ ? !in_space(place) : in_word(place); }, 2));
  }

  void extra_char() {
    if (const auto place = choose_in_word()) insert(*place, neighbour(text_[*place].code));
  }

  void nearby_char() {
    if (const auto place = choose_in_word()) text_[*place].code = neighbour(text_[*place].code);
  }

  void similar_char() {
    if (const auto place = choose_in_word()) text_[*place].code = mistake(keyboard_.similar, text_[*place].code);
  }

  void skipped_space() {
    erase(choose([&](size_t place) { return text_[place].code == ' '; }, text_.size() > 1 ? 1 : 2));
  }

  void random_space() {
    const auto place = choose([&](size_t at) { return !in_space(at) && (at > 0 || !aligned_); });
    if (place) insert(*place, ' ');
  }

  void repeated_char() {
    if (const auto place = choose_in_word()) insert(*place, text_[*place].code);
  }

  void unichar() {
    erase(choose([&](size_t place) {
      return place + 1 < text_.size() && text_[place].code == text_[place + 1].code && text_[place].code != '\n';
    }));
  }

 private:
  bool in_word(size_t place) const { return is_word_character(text_[place].code); }
  bool in_space(size_t place) const { return is_space(text_[place].code); }

  /// Returns a random place that `allows` accepts, or nullopt if there are fewer than `least` such places.
  template <class Allows>
  std::optional<size_t> choose(const Allows& allows, size_t least = 1) {
    size_t count = 0;
    for (size_t place = 0; place < text_.size(); ++place) count += allows(place) ? 1 : 0;
    if (count < least) return {};
    for (size_t place = 0, before = dice_.below(count);; ++place) {
      if (allows(place) && before-- == 0) return place;
    }
  }

  std::optional<size_t> choose_in_word() {
    return choose([&](size_t place) { return in_word(place); });
  }

  void insert(size_t place, char32_t code) {
    text_.insert(text_.begin() + static_cast<ptrdiff_t>(place), {code, text_[place].word});
  }

  void erase(std::optional<size_t> place) {
    if (place) text_.erase(text_.begin() + static_cast<ptrdiff_t>(*place));
  }

  /// Returns a mistyping of `code` from the table, or `code` itself if the table has none.
  char32_t mistake(const Mistakes& table, char32_t code) {
    if (code >= table.size() || table[code].empty()) return code;
    return static_cast<uint8_t>(table[code][dice_.below(table[code].size())]);
  }

  char32_t neighbour(char32_t code) {
    if (code >= '0' && code <= '9')
      return mistake(dice_.chance(0.5) ? keyboard_.number_pad : keyboard_.digit_row, code);
    if (code >= 'A' && code <= 'Z') return mistake(keyboard_.letters, code - 'A' + 'a') - 'a' + 'A';
    return mistake(keyboard_.letters, code);
  }

  std::vector<Letter>& text_;
  bool aligned_;
  const Keyboard& keyboard_;
  Dice& dice_;
};

/// Lists the function that makes each kind of typo, in the order of `typo_kinds`.
constexpr std::array<void (Typist::*)(), typo_kinds.size()> makers{
    &Typist::char_swap,     &Typist::missing_char, &Typist::extra_char,    &Typist::nearby_char, &Typist::similar_char,
    &Typist::skipped_space, &Typist::random_space, &Typist::repeated_char, &Typist::unichar};

void decode(std::string_view text, std::vector<Letter>& letters) {
  letters.resize(text.size());
  size_t size = 0;
  uint32_t word = 0;
  for (bool in_word = false; !text.empty();) {
    const char32_t code = take_character(text);
    const bool space = is_space(code);
    letters[size++] = {code, word};
    word += space && in_word ? 1 : 0;
    in_word = !space;
  }
  letters.resize(size);
}

class Typos final : public RecordModifier {
 public:
  Typos(double probability, const TypoChances& chances)
      : RecordModifier({.kind = "typos"}, probability), chances_(chances) {}

 private:
  struct Memory {
    std::vector<Letter> letters;
    std::vector<Span> heirs;  ///< For each word as it was, the words that now hold its letters.
    std::vector<Link> links;
  };

  void change(Record& record, Group& group, Dice dice) const override {
    const Fields fields(record.text);
    if (fields.aligned() && !group.read_or_drop(record, fields)) return;
    std::array<bool, typo_kinds.size()> made{};
    for (size_t kind = 0; kind < made.size(); ++kind) made[kind] = dice.chance(chances_[kind]);
    if (made == decltype(made){}) return;

    auto& memory = group.workspace.of<Memory>(this);
    decode(fields.source, memory.letters);
    Typist typist(memory.letters, fields.aligned(), keyboard_, dice);
    for (size_t kind = 0; kind < made.size(); ++kind) {
      if (made[kind]) (typist.*makers[kind])();
    }

    std::string& out = group.draft();
    for (const Letter& letter : memory.letters) append_character(out, letter.code);
    if (fields.aligned() && relink(group.pair, memory)) {
      out.append(1, field_separator).append(fields.target);
      append_alignment(out, memory.links);
      out += fields.later;
    } else {
      out += record.text.substr(fields.source.size());
    }
    group.commit(record);
  }

  /// Fills `memory.links` with the links renumbered after the typos. Returns false instead if each word kept its
  /// number.
  static bool relink(const AlignedPair& pair, Memory& memory) {
    memory.heirs.assign(pair.source.size(), {});
    uint32_t words = 0;
    bool moved = false;
    bool in_word = false;
    for (const Letter& letter : memory.letters) {
      const bool began = !std::exchange(in_word, !is_space(letter.code));
      if (!in_word) continue;
      words += began ? 1 : 0;
      Span& heirs = memory.heirs[letter.word];
      heirs = {heirs.end == 0 ? words - 1 : heirs.begin, words};
      moved = moved || letter.word != words - 1;
    }
    if (!moved && words == pair.source.size()) return false;
    memory.links.clear();
    for (const Link& link : pair.links) {
      const Span heirs = memory.heirs[link.source];
      for (uint32_t word = heirs.begin; word < heirs.end; ++word) memory.links.push_back({word, link.target});
    }
    sort_links(memory.links);
    return true;
  }

  TypoChances chances_;
  Keyboard keyboard_;
};

}  // namespace

ModifierPointer typos(double probability, const TypoChances& chances) {
  return std::make_shared<Typos>(probability, chances);
}

}  // namespace flowtrain::modifiers
