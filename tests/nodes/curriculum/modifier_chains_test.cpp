#include <set>

#include "tests/nodes/curriculum/modifier_fixture.h"
#include "tests/support/properties.h"

namespace flowtrain::test::modifying {
namespace {

// The properties' words are each written with a letter of their own, from a block that has no case, no key and no
// noise.

constexpr char32_t first_letter = 0x3400;
constexpr char32_t last_letter = 0x4dbf;
/// Stands for any other character.
constexpr char32_t other = '*';

using Letters = std::set<char32_t>;
using LetterPairs = std::set<std::pair<char32_t, char32_t>>;

Letters letters_of(std::string_view word) {
  Letters letters;
  while (!word.empty()) {
    const char32_t code = take_character(word);
    letters.insert(code >= first_letter && code <= last_letter ? code : other);
  }
  return letters;
}

Words random_pairs(int count) {
  char32_t letter = first_letter;
  const auto side = [&](int words) {
    std::string text;
    for (int word = 0; word < words; ++word, ++letter) {
      text += word > 0 ? " " : "";
      for (int length = pick(1, 3); length > 0; --length) append_character(text, letter);
    }
    return text + Words{"", ".", " ."}[pick(0, 2)];
  };
  Words lines;
  for (int line = 0; line < count; ++line) {
    const std::string source = side(pick(1, 5));
    const std::string target = side(pick(1, 5));
    const auto word_of = [](const std::string& text) {
      return std::to_string(pick(1, static_cast<int>(count_words(text))) - 1);
    };
    std::string links;
    for (int link = pick(0, 5); link > 0; --link) links += word_of(source) + "-" + word_of(target) + " ";
    lines.emplace_back(source).append("\t").append(target).append("\t").append(links);
  }
  return lines;
}

ModifierPointer random_modifier(int kind) {
  const double probability = pick(1, 4) / 4.0;
  const auto side = [] {
    return Retokenizer{.join = pick(0, 3) == 0 ? Retokenizer::Join::icu : Retokenizer::Join::spaces};
  };
  TypoChances chances{};
  chances.fill(0.5);
  switch (kind) {
    case 0: return upper_case(probability);
    case 1: return title_case(probability);
    case 2: return remove_end_punct(probability);
    case 3: return typos(probability, chances);
    case 4: return noise(probability, {});
    case 5: return merge(probability, {1, 4});
    case 6: return prefix(probability, {1, 3}, Template(pick(0, 1) == 0 ? "< {trg} > " : "{trg}:"));
    case 7: return retokenize(side(), side());
    default:
      return tags(probability,
                  {side(), side(), true, Template(pick(0, 1) == 0 ? "< {src} | {trg} >" : "{trg}({src})"), 0.3, 0.3});
  }
}
constexpr int tags_kind = 8;

/// Calls `visit` with the letters of the two words, and whether they are linked, for each two words of each record.
template <class Visit>
void for_each_two_words(const RecordBlock& block, const Visit& visit) {
  for (size_t record = 0; record < block.size(); ++record) {
    AlignedPair pair;
    RC_ASSERT(pair.read(Fields(block[record])) && !pair.source.empty() && !pair.target.empty());
    const std::set<Link> links(pair.links.begin(), pair.links.end());
    std::vector<Letters> targets(pair.target.size());
    std::ranges::transform(pair.target, targets.begin(), letters_of);
    for (uint32_t source = 0; source < pair.source.size(); ++source) {
      const Letters letters = letters_of(pair.source[source]);
      for (uint32_t target = 0; target < targets.size(); ++target) {
        visit(letters, targets[target], links.contains({source, target}));
      }
    }
  }
}

template <class Holds>
bool any_two(const Letters& source, const Letters& target, const Holds& holds) {
  for (const char32_t left : source) {
    if (std::ranges::any_of(target, [&](char32_t right) { return holds(left, right); })) return true;
  }
  return false;
}

LetterPairs linked_letters(const RecordBlock& block) {
  LetterPairs pairs;
  for_each_two_words(block, [&](const Letters& source, const Letters& target, bool linked) {
    if (!linked) return;
    for (const char32_t left : source) {
      for (const char32_t right : target) pairs.emplace(left, right);
    }
  });
  return pairs;
}

TEST(ModifierChains, AlignmentsStillLinkTheSameWords) {
  check_property([] {
    const RecordBlock input = block_of(random_pairs(pick(1, 6)));
    const LetterPairs original = linked_letters(input);
    LetterPairs before = original;
    Modifiers chain;
    for (int length = pick(1, 6); length > 0; --length) {
      const int kind = pick(0, tags_kind);
      chain.push_back(random_modifier(kind));
      const Modified result = modify(chain, seed, 0, input);
      RC_ASSERT(result.dropped.empty());
      // A link may also join a copy to its model, and a word to the noise that replaced its translation.
      const auto may_link = [&](char32_t left, char32_t right) {
        return before.contains({left, right}) || left == right || (kind == tags_kind && right == other);
      };
      const auto must_link = [&](char32_t left, char32_t right) {
        return left != other && right != other && original.contains({left, right});
      };
      for_each_two_words(result.block, [&](const Letters& source, const Letters& target, bool linked) {
        if (linked ? !any_two(source, target, may_link) : any_two(source, target, must_link)) {
          RC_FAIL(testing::PrintToString(lines_in(input)) + " became " +
                  testing::PrintToString(lines_in(result.block)));
        }
      });
      before = linked_letters(result.block);
    }
  });
}

TEST(ModifierChains, TheOutputDoesNotDependOnWhereBlocksAreCut) {
  check_property([] {
    Words lines = random_pairs(pick(1, 50));
    lines[pick(1, static_cast<int>(lines.size())) - 1] += "9-9";
    Modifiers chain;
    for (int length = pick(1, 5); length > 0; --length) chain.push_back(random_modifier(pick(0, tags_kind)));
    const uint64_t first = modifier_group * pick(0, 1000);
    const RecordBlock input = block_of(lines);

    Modified joined;
    for (size_t start = 0, end = 0; start < input.size(); start = end) {
      end = std::min(start + modifier_group * pick(0, 2), input.size());
      RecordBlock block;
      for (size_t record = start; record < end; ++record) block.add(input[record], record);
      const Modified part = modify(chain, seed, first + start, block);
      for (const uint32_t place : part.dropped) joined.dropped.push_back(joined.block.size() + place);
      for (size_t record = 0; record < part.block.size(); ++record) {
        joined.block.add(part.block[record], part.block.numbers[record]);
      }
    }
    const Modified whole = modify(chain, seed, first, input);
    RC_ASSERT(lines_in(joined.block) == lines_in(whole.block));
    RC_ASSERT(joined.block.numbers == whole.block.numbers && joined.dropped == whole.dropped);
  });
}

}  // namespace
}  // namespace flowtrain::test::modifying
