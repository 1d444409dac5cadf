#include "tests/support/corpora.h"

#include <sstream>

#include "gpu/random.h"

namespace flowtrain::test {
namespace {

const std::string shared_tables = R"(layers = 1
dim = 16
heads = 2
ffn = 32
dropout = 0.1
attention_dropout = 0.1

[optimizer]
rate = 0.01
clip = 1.0

[train]
until = "20 steps"
log_every = "5 steps"

[resources]
threads = 2
)";

std::string reversed_words(const std::string& text) {
  std::string result;
  for (const std::string& line : lines_of(text)) {
    std::istringstream words(line);
    std::string reversed;
    for (std::string word; words >> word;) reversed.insert(0, reversed.empty() ? word : word + " ");
    result += reversed + "\n";
  }
  return result;
}

}  // namespace

std::string random_lines(int count, uint64_t seed) {
  static const Words words{"ash",  "birch", "cedar", "elm",   "fir", "hazel",  "larch", "lime",   "maple", "oak",
                           "palm", "pine",  "plum",  "rowan", "yew", "érable", "ива",   "willow", "松",    "beech"};
  std::string text;
  for (int line = 0; line < count; ++line) {
    const Random random = Random(seed, "lines").fork(line);
    for (uint64_t left = 2 + random.below(0, 8); left > 0; --left) {
      text += words[random.below(left, words.size())] + (left > 1 ? " " : "\n");
    }
  }
  return text;
}

void write_translation_job(const Sandbox& sandbox) {
  for (const auto& [name, count] : {std::pair<std::string, int>("train", 200), {"valid", 20}}) {
    const std::string source = random_lines(count, count);
    sandbox.write(name + ".src", source);
    sandbox.write(name + ".tgt", reversed_words(source));
  }
  sandbox.write("job.toml", R"([data.pairs]
source = "train.src"
target = "train.tgt"

[valid.pairs]
source = "valid.src"
target = "valid.tgt"

[vocab]
kind = "word"

[batch]
tokens = 64
length = 32
pool = 400

[model]
kind = "transformer"
)" + shared_tables);
}

void write_language_model_job(const Sandbox& sandbox) {
  sandbox.write("train.txt", random_lines(60, 1));
  sandbox.write("valid.txt", random_lines(10, 2));
  sandbox.write("job.toml", R"([data.text]
files = "train.txt"
shuffle = "none"

[valid.text]
files = "valid.txt"

[vocab]
kind = "char"

[batch]
sequences = 4
length = 16
pool = 400

[model]
kind = "transformer-lm"
positions = "learned"
)" + shared_tables);
}

}  // namespace flowtrain::test
