// Chats, prompts and special tokens, from a file to a trained model's answer.

#include "nodes/job/job.h"
#include "nodes/library/open_batches.h"
#include "tests/support/tokenizer.h"

namespace flowtrain::test {
namespace {

using testing::ElementsAre;

class Chat : public testing::Test, public Sandbox {
 protected:
  Chat() {
    write("tokenizer.json", byte_level_tokenizer({{"a", "b"}}, {"</s>", "<s>"}).dump());
    write("template.jinja",
          "{% for m in messages %}{{ raise_exception('no tools') if m.role == 'tool' }}{{ m.role[0] }}{{ m.content "
          "}}</s>{% endfor %}{{ 'a' if add_generation_prompt }}");
    write("job.toml", R"(data.d = { files = "d.jsonl", fields = ["messages"], shuffle = "none" }
vocab = { kind = "bpe", file = "tokenizer.json", chat_template = "template.jinja" }
model = { kind = "transformer-lm", layers = 1, dim = 32, heads = 2, activation = "gelu", dropout = 0 }
optimizer.rate = 0.01
resources.threads = 1
)");
  }

  /// A line of turns that are the user's and the assistant's by turns.
  static std::string line_of(const Words& contents) {
    Json turns = Json::array();
    for (const std::string& content : contents)
      turns.push_back({{"role", turns.size() % 2 == 0 ? "user" : "assistant"}, {"content", content}});
    return Json{{"messages", turns}}.dump() + "\n";
  }

  /// Each sequence of an epoch, after its start and a colon. An unscored token is a dot, and a special one `$` or `^`.
  std::vector<Words> batches(const Words& settings = {}) const {
    BatchReader reader = open_batches(load_job({path("job.toml"), settings}), "");
    const auto name = [&](int32_t id) {
      return id == 257 ? "$" : id == 258 ? "^" : id == 256 ? "(ab)" : reader.decode_target({&id, 1});
    };
    std::vector<Words> all;
    while (const std::optional<TrainingBatch> batch = reader.next()) {
      Words& sequences = all.emplace_back();
      for (size_t index = 0; index < batch->target.size(); ++index) {
        std::string& text = sequences.emplace_back(name(batch->starts[index]) + ":");
        const int32_t first = batch->target.offsets[index];
        for (int32_t place = first; place < batch->target.offsets[index + 1]; ++place) {
          const bool scored = !batch->scored.empty()
                                  ? batch->scored[place] != 0
                                  : batch->unscored.empty() || place - first >= batch->unscored[index];
          text += scored ? name(batch->target.ids[place]) : ".";
        }
      }
    }
    return all;
  }
};

TEST_F(Chat, EachFormOfTurnsGivesTheSameRecord) {
  write("d.jsonl", line_of({"Hi", "Yo", "left out"}) +
                       R"({"messages": [{"from": "human", "value": "Hi"}, {"from": "gpt", "value": "Yo"}]}
{"messages": [{"content": [{"type": "text", "text": "Hi"}], "role": "User", "name": null}, {"role": "assistant", "content": "Yo"}]}
)");
  const std::string record = R"([{"role":"user","content":"Hi"},{"role":"assistant","content":"Yo"}])";
  EXPECT_EQ(lines_of(succeed({"feed"}).out), Words(3, record));
  write("d.txt", "text:Hi\tlabels:Yo|Hello\tepisode_done:True\ntext:Hi\tlabels:Yo\ntext:left out\n");
  EXPECT_EQ(lines_of(succeed({"feed", "--set", "data.d={files='d.txt', format='parlai'}"}).out), Words(2, record));
  EXPECT_EQ(lines_of(succeed({"feed", "--set", "data.d={files='d.txt', format='parlai', chat=false}"}).out),
            Words(2, "Hi\tYo"));
}

TEST_F(Chat, AChatThatCannotTrainIsACountedDrop) {
  write("d.jsonl", line_of({"a", "b"}) + line_of({"a"}) + line_of({"a", " "}) + line_of(Words(1002, "a")) +
                       R"({"messages": [{"role": "robot", "content": "a"}]}
{"messages": [{"role": "tool", "content": "a"}, {"role": "assistant", "content": "b"}]}
{"messages": [{"role": "user", "content": [{"type": "image"}]}]}
)");
  EXPECT_TRUE(
      mentions(succeed({"feed", "--report", "report.json"}).err, {"no tools", "d.jsonl:6 (template_rejected)"}));
  EXPECT_EQ(
      json("report.json")["data"]["d"]["dropped"],
      Json::parse(
          R"({"no_assistant_turn": 1, "empty": 1, "too_many_turns": 1, "unknown_role": 1, "template_rejected": 1, "missing_field": 1})"));
}

TEST_F(Chat, ASystemPromptMayHaveItsOwnKeyAndTurnsMayBeInAString) {
  const Json turns{{{"from", "human"}, {"value", "Hi"}}, {{"from", "gpt"}, {"value", "Yo"}}};
  write("d.jsonl", Json{{"system", "Be brief"}, {"conversations", turns}}.dump() + "\n" +
                       Json{{"conversations", turns.dump()}}.dump() + "\n");
  const std::string rest = R"({"role":"user","content":"Hi"},{"role":"assistant","content":"Yo"}])";
  EXPECT_THAT(lines_of(succeed({"feed", "--set", "data.d.fields=['system', 'conversations']"}).out),
              ElementsAre(R"([{"role":"system","content":"Be brief"},)" + rest, "[" + rest));
}

TEST_F(Chat, AReplyOfWeightZeroIsReadAndNotScored) {
  Json chat = Json::parse(line_of({"1", "2", "3", "4"}));
  chat["messages"][1]["weight"] = 0;
  write("d.jsonl", chat.dump() + "\n");
  EXPECT_THAT(batches(), ElementsAre(ElementsAre("u:.........4$")));
}

TEST_F(Chat, ATemplateThatLeavesOutACallOrAsksWithOtherTokensIsNotPassedInSilence) {
  Json chat = Json::parse(line_of({"1", "2"}));
  chat["messages"][1]["tool_calls"] = Json::array({Json{{"name", "f"}}});
  write("d.jsonl", line_of({"1", "2"}) + chat.dump() + "\n");
  EXPECT_TRUE(mentions(succeed({"feed"}).err, {"leaves out a turn's tool_calls", "d.jsonl:2 (template_rejected)"}));

  write("tokenizer.json", byte_level_tokenizer({{" ", "F"}}, {"</s>", "<s>"}).dump());
  write("template.jinja",
        "{% for m in messages %}{{ m.role }}: {{ m.content }}</s>{% endfor %}{{ 'assistant: ' if add_generation_prompt "
        "}}");
  EXPECT_TRUE(mentions(succeed({"check"}).err, {"ends in a space"}));
}

TEST_F(Chat, AFieldTemplateJoinsKeys) {
  write("d.jsonl", R"({"i": "Add", "in": {"x": 12}, "o": "3"}
{"i": "Go", "in": {"x": ""}, "o": "4"}
{"i": "Go", "o": "5"}
)");
  EXPECT_EQ(succeed({"feed", "--set", "data.d.fields=['{{{i}}} {in.x}', 'o']"}).out, "{Add} 12\t3\n{Go} \t4\n");
  EXPECT_TRUE(fails_with(run({"feed", "--set", "data.d.fields=['{i} {o']"}), 2, {"a brace has no partner"}));
}

TEST_F(Chat, EveryReplyIsScoredInOneSequenceAndALongChatLosesWholeTurns) {
  write("d.jsonl", line_of({"1", "2", "3", "4"}));
  EXPECT_THAT(batches(), ElementsAre(ElementsAre("u:...2$....4$")));
  EXPECT_THAT(batches({"batch={length=10, too_long='keep_start'}"}), ElementsAre(ElementsAre("u:...2$")));
  EXPECT_THAT(batches({"batch={length=10, too_long='keep_end'}"}), ElementsAre(ElementsAre("u:...4$")));
  EXPECT_TRUE(mentions(error_of([&] { batches({"batch={length=4, too_long='keep_end'}"}); }), {"too_long"}));
  EXPECT_TRUE(mentions(error_of([&] { batches({"batch.layout=blocks"}); }), {"has chats", "\"packed\""}));
}

TEST_F(Chat, PackedBatchesAreFullOfWholeRecordsOfMixedLengths) {
  std::string text;
  for (size_t line = 0; line < 200; ++line) text += line_of({"1", std::string(1 + line * 7 % 20, 'x')});
  write("d.jsonl", text);
  const std::vector<Words> all = batches({"batch={layout='packed', tokens=64, length=32, pool=1000}"});
  size_t records = 0;
  for (const Words& batch : all) {
    records += batch.size();
    for (const std::string& sequence : batch) EXPECT_THAT(sequence, testing::MatchesRegex(R"(u:\.\.\.x+\$)"));
  }
  EXPECT_EQ(records, 200);
  EXPECT_LE(all.size(), 200 * 14.5 / 64 * 1.1);
}

TEST_F(Chat, APromptAndItsCompletionHaveTheTokensOfTheirJoinedText) {
  write("d.jsonl", R"({"p": "<s>xa", "c": "by</s>"})");
  const std::string pairs = "data.d.fields=['p', 'c']";
  EXPECT_THAT(batches({pairs}), ElementsAre(ElementsAre("$:..(ab)y$")));
  EXPECT_THAT(batches({pairs, "vocab.start_token=''"}), ElementsAre(ElementsAre("^:.(ab)y$")));
  EXPECT_THAT(batches({pairs, "vocab.start_token=<s>", "data.d.special_tokens=false"}),
              ElementsAre(ElementsAre("^:....(ab)y</s>$")));
  EXPECT_TRUE(
      fails_with(run({"run", "--set", pairs, "--set", "vocab.start_token=<x>"}), 2, {"vocab.start_token", "<x>"}));
}

TEST_F(Chat, InPlainTextASpecialTokenStaysTextWithAWarning) {
  write("d.jsonl", "{\"text\": \"x</s>y\"}\n{\"text\": \"z\"}\n");
  const Words blocks{"data.d.fields=['text']", "batch.layout=blocks"};
  EXPECT_THAT(batches(blocks), ElementsAre(ElementsAre("$:x</s>y$z$")));
  EXPECT_TRUE(mentions(succeed(with_settings({"check"}, blocks)).err, {"warning", "\"</s>\"", "special_tokens"}));
  EXPECT_THAT(batches({blocks[0], blocks[1], "data.d.special_tokens=true", "vocab.start_token=<s>"}),
              ElementsAre(ElementsAre("^:x$y$^z$")));
  EXPECT_THAT(batches({blocks[0], blocks[1], "data.d.special_tokens=true", "vocab.start_token=''"}),
              ElementsAre(ElementsAre("x:$y$z$")));
}

TEST_F(Chat, AModelOfEachVocabularyLearnsToAnswerAndToStop) {
  write("d.jsonl", line_of({"Hi", "Yo there", "Bye", "So long"}) + line_of({"Who", "Me"}));
  for (const std::string kind : {"sentencepiece", "word", "char"}) {
    const Words settings{"vocab={kind='" + kind + "'}", "output=" + kind,
                         "valid.d={files='d.jsonl', fields=['messages']}", "validate.metric=exact_match", until(120)};
    succeed(with_settings({"run"}, settings));
    EXPECT_EQ(report(kind)["valid"]["d"]["exact_match"], 1) << kind;
    write("asked", "Hi\nWho\n" + line_of({"Hi", "Yo there", "Bye"}));
    EXPECT_EQ(shell("$FLOWTRAIN generate " + kind + " --chat < asked").out, "Yo there\nMe\nSo long\n") << kind;
    EXPECT_EQ(Json::parse(succeed({"eval", kind, "--json"}).out)["valid"]["d"]["loss"],
              report(kind)["valid"]["d"]["loss"]);
  }
  EXPECT_TRUE(
      fails_with(run({"generate", "word", "--chat", "--prompt", R"([{"role": 1}])"}), 1, {"line 1", "list of turns"}));
  succeed({"export", "sentencepiece", "--to", "huggingface", "hf"});
  EXPECT_EQ(succeed({"generate", "hf", "--chat", "--prompt", "Who"}).out, "Me\n");
  EXPECT_TRUE(fails_with(run({"export", "sentencepiece", "--to", "gguf", "out"}), 2, {"unigram"}));
}

TEST_F(Chat, CheckShowsWhatIsScored) {
  write("d.jsonl", line_of({"1", "2\x1b[2J", "3", "4"}));
  const std::string text = succeed({"check"}).out;
  EXPECT_TRUE(mentions(text, {"u1</s>a⟦2", "</s>⟧u3</s>a⟦4</s>⟧"}));
  EXPECT_EQ(text.find('\x1b'), std::string::npos);
  EXPECT_EQ(Json::parse(succeed({"check", "--json"}).out)["data"]["d"]["example"][3],
            Json::parse(R"({"text": "4</s>", "scored": true})"));
}

TEST_F(Chat, ARunResumesExactlyAndKnowsItsTemplateByItsText) {
  std::string text;
  for (size_t line = 0; line < 40; ++line) text += line_of({std::to_string(line), std::string(1 + line % 9, 'x')});
  write("d.jsonl", text);
  const std::string batch = "batch={layout='packed', tokens=32, length=16, pool=100}";
  succeed(with_settings({"run"}, {batch, until(20), "output=whole"}));
  for (const int steps : {5, 20}) succeed(with_settings({"run"}, {batch, until(steps)}));
  EXPECT_TRUE(read("runs/job/checkpoints/last/model.safetensors") == read("whole/checkpoints/last/model.safetensors"));
  write("template.jinja", read("template.jinja") + " ");
  EXPECT_TRUE(fails_with(run(with_settings({"run"}, {batch, until(21)})), 2, {"vocab.chat_template"}));
}

}  // namespace
}  // namespace flowtrain::test
