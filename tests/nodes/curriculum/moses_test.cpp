#include "nodes/curriculum/modifiers/moses.h"

#include "nodes/curriculum/prefixing.h"
#include "tests/nodes/curriculum/modifier_fixture.h"

namespace flowtrain::test::modifying {
namespace {

TEST(Moses, JoinsTokensAsSacremosesDoes) {
  for (const Words& each :
       std::vector<Words>{{"en", "Hello , world ! It &apos;s ( nearly ) $ 5 ...", "Hello, world! It's (nearly) $5..."},
                          {"en", "the cats ' \" well @-@ fed \" toys &amp;lt;", "the cats' \"well-fed\" toys &lt;"},
                          {"de", "Er sagt : „ Geht 's ? “ 5 %", "Er sagt: „Geht 's?“ 5%"},
                          {"fr", "l' eau est là ! Oui , oui", "l'eau est là ! Oui, oui"},
                          {"zh", "猫 在 A4 纸 上 ， 睡觉 。", "猫在 A4 纸上 ， 睡觉。"},
                          {"ko", "한국 말", "한국 말"}}) {
    std::vector<Span> places;
    EXPECT_EQ(detokenize_as_moses(each[1], each[0], places), each[2]);
  }
}

TEST(Moses, LinksFollowTheirWordsIntoTheJoinedText) {
  const Retokenizer moses{.join = Retokenizer::Join::moses, .language = "en"};
  const RecordBlock block = block_of({"&quot; a @-@ b &quot; , c\tw x y\t1-0 3-0 5-1 6-2"});
  EXPECT_EQ(lines_in(modify({retokenize(moses, {})}, seed, 0, block).block), Words{"\"a-b\", c\tw x y\t0-0 0-1 1-2"});
}

TEST(Prefixes, MoveTheLinksAndKeepTheOtherFields) {
  RecordBlock block = block_of({"a b\tc\t0-0 1-0\tmore", "a\tb", "a", "a\tb\t-x 9"});
  add_prefixes(block, Prefixes{"<s> <formal>", "<t>"});
  EXPECT_EQ(lines_in(block), (Words{"<s> <formal> a b\t<t> c\t2-1 3-1\tmore", "<s> <formal> a\t<t> b", "<s> <formal> a",
                                    "<s> <formal> a\t<t> b\t-x 11"}));
}

}  // namespace
}  // namespace flowtrain::test::modifying
