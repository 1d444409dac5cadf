#include "nodes/corpus/parse/parlai.h"

#include <fmt/core.h>

#include "nodes/corpus/tally.h"
#include "nodes/wiring/files.h"
#include "tests/support/corpora.h"
#include "tests/support/properties.h"

namespace flowtrain::test {
namespace {

using testing::ElementsAre;
using Pair = std::pair<std::string, std::string>;

class Dialogues : public testing::Test, public Sandbox {
 protected:
  /// One file for each content.
  std::vector<Pair> pairs_of(const Words& contents, size_t block_bytes = 1024, int threads = 2) {
    dataset.sides = {{}};
    for (const std::string& content : contents) {
      dataset.sides[0].files.emplace_back(write(fmt::format("{}.txt", dataset.sides[0].files.size()), content));
    }
    const Job job{{.threads = threads, .memory = 1 << 30, .nodes = {{"decompress", {}}, {"parse", {}}}}};
    Pipeline pipeline(job, block_bytes);
    const Workspace workspace = temporary_workspace(job);
    std::vector<Pair> pairs;
    all = {};
    const auto records = wire_files(pipeline, workspace, dataset, std::make_shared<PassGate>(Epochs{}));
    graph::sink(pipeline.graph(), {"collect"}, records, [&](const graph::Inlet<RecordBlock>& blocks) {
      while (const std::optional<RecordBlock> block = blocks.next()) {
        for (size_t record = 0; record < block->size(); ++record) {
          const Texts texts((*block)[record]);
          pairs.emplace_back(texts[0], texts[1]);
          all.numbers.push_back(block->numbers[record]);
        }
        all.add_account_of(*block);
        largest_block = std::max(largest_block, block->text.size());
      }
    });
    pipeline.graph().run();
    return pairs;
  }

  Dataset dataset{.name = "chat", .format = Dataset::Format::parlai};
  RecordBlock all;  ///< The numbers, account and examples of the last reading.
  size_t largest_block = 0;
};

TEST_F(Dialogues, EachLineBecomesItsEpisodesHistoryAndTheFirstLabel) {
  EXPECT_THAT(pairs_of({"text:hi\tlabels:hello|hey\tlabel_candidates:hello|no\r\n"
                        "id:x\tlabels:at 10:30\ttext:when?\treward:1\tepisode_done:True\n"
                        "text:new\teval_labels:yes\t"}),
              ElementsAre(Pair("hi", "hello"), Pair("hi\nhello\nwhen?", "at 10:30"), Pair("new", "yes")));
  EXPECT_TRUE(all.account.whole);
  EXPECT_NEAR(all.account.share, 1, 1e-9);
}

TEST_F(Dialogues, EscapesAreUndoneAfterTheLabelsAreDivided) {
  EXPECT_THAT(pairs_of({"text:a\\nb\\tc|d \\x __e__ \\\tlabels:f___PIPE__g|h\n"}),
              ElementsAre(Pair("a\nb\tc|d \\x __e__ \\", "f_|g")));
}

TEST_F(Dialogues, AnyValueOfEpisodeDoneEndsAnEpisodeAndSoDoesTheFile) {
  EXPECT_THAT(pairs_of({"text:a\tlabels:b\tepisode_done:False\ntext:c\tlabels:d\tepisode_done:\ntext:e\tlabels:f\n", "",
                        "text:g\tlabels:h\n"}),
              ElementsAre(Pair("a", "b"), Pair("c", "d"), Pair("c\nd\ne", "f"), Pair("g", "h")));
}

TEST_F(Dialogues, BadLinesAreCountedAndStillEndTheirEpisode) {
  const std::string text =
      "text:context\n\ntext:\tlabels:a\ntext:b\tlabels: \ntext:c\tstray\tlabels:d\nplain text\ntext:e\tlabels:f\n"
      "text:\xff\tlabels:g\tepisode_done:True\ntext:h\tlabels:i\ntext:j\tlabels:k\rtext:l\tlabels:m\n";
  EXPECT_THAT(pairs_of({text}), ElementsAre(Pair("context", "a"), Pair("context\na\nb\ne", "f"), Pair("h", "i")));
  EXPECT_THAT(all.numbers, ElementsAre(2, 6, 8));
  EXPECT_EQ(describe(all.account),
            "read 10 records, kept 3, dropped 1 bad_utf8, 2 empty, 2 missing_field, 2 extra_field");
  dataset.fail_on_bad_record = true;
  EXPECT_TRUE(mentions(error_of([&] { pairs_of({text}); }), {"data.chat: ", "0.txt:1 lacks `text:` or `labels:`"}));
}

TEST_F(Dialogues, AnEpisodeWithNoEndKeepsHistoryAndBlocksBounded) {
  std::string text;
  for (int line = 1000; line < 3000; ++line) text += fmt::format("text:q\\n{0}\tlabels:answer {0}\n", line);
  const std::vector<Pair> pairs = pairs_of({text}, 1 << 16);
  ASSERT_EQ(pairs.size(), 2000U);
  const std::string& history = pairs.back().first;
  EXPECT_NEAR(history.size(), DialogueParser::longest_history, 20);
  EXPECT_TRUE(history.starts_with("q\n") || history.starts_with("answer")) << "a turn was cut";
  EXPECT_TRUE(history.ends_with("answer 2998\nq\n2999"));
  EXPECT_LT(largest_block, (1 << 16) + 2 * DialogueParser::longest_history);
}

TEST_F(Dialogues, PairsDoNotDependOnBlocksOrThreads) {
  check_property([&] {
    Words files(pick(1, 3));
    std::vector<Pair> expected;
    for (std::string& file : files) {
      std::string history;
      for (int line = pick(0, 40); line > 0; --line) {
        const std::string text = fmt::format("{}{}", expected.size(), std::string(pick(0, 150), 'x'));
        const bool done = pick(0, 9) == 0;
        file += fmt::format("text:{}\tlabels:r{}{}\n", text, line, done ? "\tepisode_done:True" : "");
        expected.emplace_back(history + text, fmt::format("r{}", line));
        history = done ? "" : fmt::format("{}{}\nr{}\n", history, text, line);
      }
    }
    RC_ASSERT(pairs_of(files, size_t{1024} << pick(0, 4), pick(1, 4)) == expected);
    RC_ASSERT(all.account.read == expected.size());
  });
}

TEST_F(Dialogues, TrainATranslationModel) {
  write_translation_job(*this);
  std::string text;
  for (const std::string& line : lines_of(random_lines(150, 1))) {
    text += fmt::format("text:{}\tlabels:say which\ntext:that\tlabels:{}\tepisode_done:True\n", line,
                        line.substr(0, line.find(' ')));
  }
  write("chat.txt", text);
  succeed(with_settings({"run", "--unset", "data", "--unset", "valid"},
                        {"data.chat.files=chat.txt", "data.chat.format=parlai", "train.until=3 epochs"}));
  EXPECT_EQ(report()["data"]["chat"]["kept"], 300);
  EXPECT_EQ(report()["records"], 900);
  EXPECT_LT(metrics("train").back()["loss"], 0.6 * metrics("train").front()["loss"].get<double>());
}

}  // namespace
}  // namespace flowtrain::test
