// The cleaner `sentences` makes one record of each sentence of a text.

#include <stdexcept>

#include "nodes/corpus/chat.h"
#include "nodes/corpus/clean/rules.h"

namespace flowtrain {

CleanerKind sentences_cleaner() {
  const auto make = [](CleanerTable& table) -> Cleaner::Function {
    static constexpr std::string_view refusal =
        "it splits plain texts, and no pairs or chats.\n  Remove it, or choose one of the `fields`.";
    if (table.field_count() > 1) table.fail("kind", std::string(refusal));
    return [language = table.text("language", "en"), name = table.name(), reason = table.reason()](RecordBlock& block) {
      const RecordBlock input = take_records(block);
      for (size_t record = 0; record < input.size(); ++record) {
        const Texts texts(input[record]);
        if (texts.size() > 1 || is_chat(texts[0])) throw std::runtime_error(name + ": " + std::string(refusal));
        const std::vector<std::string_view> sentences = sentences_of(texts[0], language);
        if (sentences.empty()) {
          block.drop(reason.by("empty"), input[record], input.numbers[record]);
          continue;
        }
        block.account.read += sentences.size() - 1;
        for (const std::string_view sentence : sentences) {
          block.text.append(sentence).append(input[record].substr(texts[0].size()));
          end_cleaned_record(block, input.numbers[record]);
        }
      }
      block.trim();
    };
  };
  return {.name = "sentences",
          .keys = {"language"},
          .way_out = "Check that these are the right files.",
          .splits = true,
          .make = make};
}

}  // namespace flowtrain
