// flowtrain-tokenize MODEL: does what `spm_encode --output_format=id` does, on one thread, with flowtrain's tokenizer.
// With `word` after it, MODEL is a list of words, and with `bpe` a tokenizer.json.

#include <fmt/format.h>

#include <cstdio>
#include <exception>

#include "nodes/vocabulary/vocabulary.h"

namespace {

using namespace flowtrain;

void encode_lines(const Vocabulary& vocabulary) {
  File input("/dev/stdin", File::Mode::read);
  File output = File::standard_output();
  std::string text;
  std::string printed;
  std::vector<int32_t> ids;
  for (std::string chunk; !(chunk = input.read(size_t{1} << 16)).empty();) {
    text += chunk;
    const size_t whole = text.rfind('\n');
    if (whole == std::string::npos) continue;
    for_each_part(std::string_view(text).substr(0, whole), '\n', [&](std::string_view line) {
      ids.clear();
      vocabulary.encode(line, ids);
      for (const int32_t id : ids) {
        const fmt::format_int digits(id);
        printed.append(digits.data(), digits.size()) += ' ';
      }
      if (!ids.empty()) printed.pop_back();
      printed += '\n';
    });
    text.erase(0, whole + 1);
    output.write(printed);
    printed.clear();
  }
}

}  // namespace

int main(int count, char** arguments) try {
  if (count < 2) throw std::runtime_error("usage: flowtrain-tokenize MODEL [word|bpe] < lines, each with its LF");
  using Kind = VocabularyOptions::Kind;
  const std::string_view kind = count > 2 ? arguments[2] : "";
  encode_lines(*load_vocabulary(kind == "bpe"    ? Kind::bpe
                                : kind == "word" ? Kind::word
                                                 : Kind::sentencepiece,
                                arguments[1]));
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
