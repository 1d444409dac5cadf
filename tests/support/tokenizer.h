#pragma once

#include "nodes/vocabulary/bpe/tokenizer_json.h"
#include "tests/support/sandbox.h"

namespace flowtrain::test {

/// A tokenizer.json like GPT-2's. A byte's id is its value, the merges' results follow from 256, and then the added
/// tokens.
inline Json byte_level_tokenizer(const std::vector<std::pair<std::string, std::string>>& merges,
                                 const Words& added = {"<|endoftext|>"}) {
  Json tokenizer =
      Json::parse(R"({"normalizer": null, "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": false},
      "decoder": {"type": "ByteLevel"}, "added_tokens": [], "model": {"type": "BPE", "vocab": {}, "merges": []}})");
  Json& ids = tokenizer["model"]["vocab"];
  int32_t next = 0;
  for (; next < 256; ++next) ids[bpe::printable(std::string(1, static_cast<char>(next)))] = next;
  for (const auto& [left, right] : merges) {
    tokenizer["model"]["merges"].push_back(bpe::printable(left) + " " + bpe::printable(right));
    if (!ids.contains(bpe::printable(left + right))) ids[bpe::printable(left + right)] = next++;
  }
  for (const std::string& text : added) tokenizer["added_tokens"].push_back(bpe::added_token_json(next++, text));
  return tokenizer;
}

}  // namespace flowtrain::test
