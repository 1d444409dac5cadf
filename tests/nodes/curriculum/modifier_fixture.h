#pragma once

#include <sentencepiece_trainer.h>

#include "nodes/common/text/utf8.h"
#include "nodes/curriculum/modifiers/kinds.h"
#include "nodes/curriculum/modifiers/words.h"
#include "nodes/curriculum/modify.h"
#include "tests/support/corpora.h"

namespace flowtrain::test::modifying {

using namespace modifiers;

inline constexpr Random seed(1, "modify");

/// From lines with tabs between their fields. A record's number is its place.
inline RecordBlock block_of(const Words& lines) {
  RecordBlock block;
  for (std::string line : lines) {
    std::ranges::replace(line, '\t', field_separator);
    block.add(line, block.size());
  }
  return block;
}

inline Words lines_in(const RecordBlock& block) {
  Words lines;
  for (size_t record = 0; record < block.size(); ++record) {
    std::ranges::replace(lines.emplace_back(block[record]), field_separator, '\t');
  }
  return lines;
}

inline Words parts_of(const std::string& text, char separator) {
  Words parts;
  for_each_part(text, separator, [&](std::string_view part) { parts.emplace_back(part); });
  return parts;
}

/// Trains a model on random words, and gives its file.
inline std::string train_pieces(const std::string& flags) {
  const Sandbox sandbox;
  const auto status = sentencepiece::SentencePieceTrainer::Train(
      "--minloglevel=2 --num_threads=1 --hard_vocab_limit=false --vocab_size=320 --input=" +
      sandbox.write("text", random_lines(200, 1) + "é, 猫 fi カ\n").string() +
      " --character_coverage=1 --model_prefix=" + sandbox.path("m").string() + " " + flags);
  if (!status.ok()) throw std::runtime_error(status.ToString());
  return sandbox.read("m.model");
}

}  // namespace flowtrain::test::modifying
