#include "nodes/vocabulary/chat_format.h"

#include "nodes/corpus/chat.h"
#include "nodes/vocabulary/listed_vocabulary.h"
#include "nodes/vocabulary/vocabularies.h"
#include "tests/support/tokenizer.h"

namespace flowtrain::test {
namespace {

using testing::ElementsAre;

const std::string two_exchanges =
    chat_record({{"system", "S"}, {"user", "a"}, {"assistant", "b"}, {"user", "c"}, {"assistant", "d"}});

class Chats : public testing::Test, public Sandbox {
 protected:
  const ChatFormat& format_with(const std::string& source,
                                const Words& added = {"</s>", "<|im_start|>", "<|im_end|>"}) {
    const std::array options{
        VocabularyOptions{.kind = VocabularyOptions::Kind::bpe,
                          .file = write("tokenizer.json", byte_level_tokenizer({{"\n", "\n"}}, added).dump()),
                          .chat_template = source}};
    vocabularies_ = load_vocabularies(options);
    return vocabularies_.chat();
  }

  /// The chat's tokens as text, with brackets around each run that is scored.
  std::string shown(const std::string& record, const ChatFormat::Options& options = {}) const {
    const ChatFormat::Encoded chat = vocabularies_.chat().encode(record, options);
    std::string text;
    for (size_t place = 0; place < chat.scored.size(); ++place) {
      if (chat.scored[place] && (place == 0 || !chat.scored[place - 1])) text += '[';
      const AddedToken* token = vocabularies_.target().added_tokens().with_id(chat.ids[place]);
      text += token != nullptr ? "^" + token->text : vocabularies_.target().decode({&chat.ids[place], 1});
      if (chat.scored[place] && (place + 1 == chat.ids.size() || !chat.scored[place + 1])) text += ']';
    }
    return text;
  }

 private:
  Vocabularies vocabularies_;
};

const std::string plain_template =
    "{% for m in messages %}{{ m.role[0] }}:{{ m.content }}{{ eos_token }}{% endfor %}{{ 'a:' if add_generation_prompt "
    "}}";

TEST_F(Chats, ChatMlScoresEachReplyWithItsStopTokenAndNothingElse) {
  const ChatFormat& format = format_with("");
  EXPECT_EQ(
      shown(two_exchanges),
      "^<|im_start|>system\nS^<|im_end|>\n^<|im_start|>user\na^<|im_end|>\n^<|im_start|>assistant\n[b^<|im_end|>]\n"
      "^<|im_start|>user\nc^<|im_end|>\n^<|im_start|>assistant\n[d^<|im_end|>]");
  EXPECT_THAT(format.stop_tokens(), ElementsAre(257, 259));
}

TEST_F(Chats, TheEndTokenEndsATurnWhereTheVocabularyLacksChatMls) {
  EXPECT_THAT(format_with("", {"</s>"}).stop_tokens(), ElementsAre(257));
  EXPECT_EQ(shown(chat_record({{"user", "a"}, {"assistant", "b"}})),
            "<|im_start|>user\na^</s>\n<|im_start|>assistant\n[b^</s>]");
}

TEST_F(Chats, AReplyIsFoundWhateverItSays) {
  format_with("");
  EXPECT_TRUE(shown(chat_record({{"user", "assistant"}, {"assistant", "assistant"}}))
                  .ends_with("assistant\n[assistant^<|im_end|>]"));
  EXPECT_TRUE(shown(chat_record({{"user", "a"}, {"assistant", "\n\nb"}})).ends_with("assistant[\n\n\nb^<|im_end|>]"));
  const std::string spelled = chat_record({{"user", "a"}, {"assistant", "b<|im_end|>c"}});
  EXPECT_TRUE(shown(spelled).ends_with("[b^<|im_end|>c^<|im_end|>]"));
  EXPECT_TRUE(shown(spelled, {.special_tokens = false}).ends_with("[b<|im_end|>c^<|im_end|>]"));
}

TEST_F(Chats, ATemplateMayRewriteEarlierRepliesOrMoveTheSystemsTurn) {
  format_with(
      "{% for m in messages %}{{ m.role[0] }}:{{ m.content if loop.last else m.content.split('|')[-1] }}</s>{% endfor "
      "%}{{ 'a:' if add_generation_prompt }}");
  EXPECT_EQ(shown(chat_record({{"user", "a"}, {"assistant", "x|b"}, {"user", "c"}, {"assistant", "y|d"}})),
            "u:a^</s>a:[b^</s>]u:c^</s>a:[y|d^</s>]");
  format_with(
      "{% for m in messages %}{% if m.role == 'user' %}({{ messages[0].content if loop.revindex <= 2 }}{{ m.content "
      "}}){% elif m.role == 'assistant' %}{{ m.content }}</s>{% endif %}{% endfor %}");
  EXPECT_EQ(shown(two_exchanges), "(a)[b^</s>](Sc)[d^</s>]");
}

TEST_F(Chats, ACutTakesWholeTurns) {
  using Keep = ChatFormat::Options::Keep;
  const ChatFormat& format = format_with(plain_template);
  EXPECT_EQ(shown(two_exchanges, {19, Keep::start}), "s:S^</s>u:a^</s>a:[b^</s>]");
  EXPECT_EQ(shown(two_exchanges, {19, Keep::end}), "s:S^</s>u:c^</s>a:[d^</s>]");
  EXPECT_EQ(format.encode(two_exchanges, {12, Keep::end}).lost, 8);
  EXPECT_EQ(format.encode(two_exchanges, {20, Keep::end}).lost, 0);
  for (const ChatFormat::Options options : {ChatFormat::Options{11, Keep::start}, {11, Keep::end}, {19, Keep::all}})
    EXPECT_TRUE(format.encode(two_exchanges, options).scored.empty());
}

TEST_F(Chats, ATemplateThatCannotWorkIsRefused) {
  EXPECT_TRUE(mentions(error_of([&] { format_with("{% for m in messages %}{{ m.content }}\n{% endfor %}"); }),
                       {"no token after", "eos_token"}));
  EXPECT_TRUE(mentions(error_of([&] { format_with("{% include 'other' %}"); }), {"include", "vocab.chat_template"}));
}

TEST(ChatsOfWords, FindTheEndTokenByItsSpelling) {
  const Vocabularies vocabularies({parse_listed(VocabularyOptions::Kind::word, "u:a\na:b\n")},
                                  {.chat = {plain_template}});
  const ChatFormat::Encoded chat = vocabularies.chat().encode(chat_record({{"user", "a"}, {"assistant", "b"}}), {});
  EXPECT_THAT(chat.ids, ElementsAre(2, 1, 3, 1));
  EXPECT_THAT(chat.scored, ElementsAre(false, false, true, true));
}

}  // namespace
}  // namespace flowtrain::test
