// Bits for each byte, and multiple choice.

#include <numbers>

#include "tests/support/corpora.h"

namespace flowtrain::test {
namespace {

class Measures : public testing::Test, public Sandbox {
 protected:
  Measures() {
    std::string text;
    for (int line = 0; line < 100; ++line) text += "ash is a tree\né is a letter\n";
    write("train.txt", text);
    write("valid.txt", "é is a tree\nash is a letter\n");
    write("quiz.jsonl", R"({"q": "ash is a", "c": ["letter", "tree"], "a": 1}
{"q": "é is a", "c": ["tree", "ash", "letter"], "a": "2"}
{"q": "ash", "c": ["is a tree", "tree a is"], "a": "is a tree"}
{"q": "é is a", "c": ["tree", "letter"], "a": 0}
)");
    write("job.toml", R"(
data.text.files = "train.txt"
valid.text.files = "valid.txt"
valid.quiz = { files = "quiz.jsonl", fields = ["q"], choices = "c", answer = "a" }
vocab.kind = "char"
batch = { tokens = 128, length = 32 }
model = { preset = "llama", layers = 1, dim = 32 }
optimizer.kind = "muon"
train.until = "60 steps"
validate.metric = "choice_accuracy"
)");
  }

  Json eval(const std::string& file, const Words& keys) const {
    Words command{"eval", "runs/job", "--json", "--files", file};
    for (const std::string& key : keys) command.insert(command.end(), {"--set", "test.given." + key});
    return Json::parse(succeed(command).out)["test"]["given"];
  }
};

TEST_F(Measures, BitsAreDividedByTheFilesBytesWhateverTheVocabulary) {
  for (const auto& [kind, tokens] : {std::pair("char", 28), {"word", 10}}) {
    succeed(with_settings({"run", "--restart"},
                          {std::string("vocab.kind=") + kind, "validate.metric=text/bits_per_byte", until(3)}));
    const Json score = report()["valid"]["text"];
    EXPECT_NEAR(score["bits_per_byte"], score["loss"].get<double>() * tokens / 29 / std::numbers::ln2, 1e-9);
    EXPECT_NEAR(eval("valid.txt", {})["bits_per_byte"], score["bits_per_byte"], 1e-5);
  }
}

TEST_F(Measures, TheLikeliestChoiceIsTheAnswerInValidationAndInEvalFromAnyTable) {
  succeed({"run"});
  EXPECT_EQ(report()["valid"]["quiz"]["choice_accuracy"], 0.75);
  EXPECT_EQ(report()["valid"]["quiz"]["choice_accuracy_norm"], 0.75);
  EXPECT_FALSE(report()["valid"]["text"].contains("choice_accuracy"));
  EXPECT_EQ(Json::parse(succeed({"eval", "runs/job", "--json"}).out)["valid"]["quiz"]["choice_accuracy"], 0.75);
  write("quiz.csv", "\xef\xbb\xbfquestion,A,B,label\r\nash is a,tree,letter,0\r\né is a,tree,letter,0\r\n");
  EXPECT_EQ(eval("quiz.csv", {"fields=['question']", "choices=['A', 'B']", "answer=label"})["choice_accuracy"], 0.5);
  write("nested.jsonl", R"({"q": "ash is a", "c": {"text": ["letter", "tree"]}, "a": 1})");
  EXPECT_EQ(eval("nested.jsonl", {"fields=['q']", "choices=c.text", "answer=a"})["choice_accuracy"], 1);
}

TEST_F(Measures, ARowThatIsNoQuestionIsRefusedWithItsPlaceBeforeTheFirstStep) {
  const std::string good = lines_of(read("quiz.jsonl"))[0] + "\n";
  for (const Words& each : {Words{R"("c": ["x", "y"], "a": 2)", "outside its 2 choices"},
                            {R"("c": ["x", "y"], "a": -1)", "outside its 2 choices"},
                            {R"("c": ["x", "y"], "a": "B")", "counted from 0"},
                            {R"("c": ["1", "2"], "a": "1")", "one choice's index and another's text"},
                            {R"("c": ["x", "y"])", "lacks \"a\""},
                            {R"("c": "x", "a": 0)", "no list of two or more"},
                            {R"("c": ["x", null], "a": 0)", "empty or no text"}}) {
    write("quiz.jsonl", good + R"({"q": "ash", )" + each[0] + "}\n");
    for (const char* command : {"check", "run"})
      EXPECT_TRUE(fails_with(run({command}), 2, {"valid.quiz", "quiz.jsonl", "2", each[1]}));
    EXPECT_EQ(newest_step(), 0);
  }
  EXPECT_TRUE(fails_with(run({"run", "--unset", "valid.quiz"}), 2, {"validate.metric", "multiple choice"}));
  EXPECT_TRUE(fails_with(run({"run", "--unset", "valid.quiz.answer"}), 2, {"needs both keys"}));
}

}  // namespace
}  // namespace flowtrain::test
