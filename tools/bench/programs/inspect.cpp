// flowtrain-inspect RUN ids|specials|logits: shows what a language model makes of the texts on standard input, which
// NUL bytes divide. `ids` prints a line for each, and so does `specials`, with the start token and with special tokens
// found by their spelling. `logits` writes f32 [1 + tokens, vocabulary] for each, from the end token on.

#include <fmt/format.h>

#include <cstdio>
#include <exception>
#include <iostream>

#include "nodes/common/io/checksum.h"
#include "nodes/formats/saved_model.h"
#include "tools/bench/programs/logits.h"

using namespace flowtrain;

int main(int count, char** arguments) try {
  if (count != 3) throw std::runtime_error("usage: flowtrain-inspect RUN ids|specials|logits < texts");
  const SavedModel saved = load_saved_model(arguments[1]);
  const bool logits = std::string_view(arguments[2]) == "logits";
  const bool specials = std::string_view(arguments[2]) == "specials";
  std::string output;
  for (std::string text; std::getline(std::cin, text, '\0');) {
    std::vector<int32_t> ids;
    const int32_t start = logits     ? saved.vocabularies.target().end_token()
                          : specials ? saved.vocabularies.start_token()
                                     : -1;
    if (start >= 0) ids.push_back(start);
    saved.vocabularies.target().encode_special(text, specials ? Specials::tokens : Specials::text, ids);
    output += logits ? std::string(bytes_of(logits_of(saved, ids))) : fmt::format("{}\n", fmt::join(ids, " "));
  }
  File::standard_output().write(output);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
