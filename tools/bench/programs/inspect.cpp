// flowtrain-inspect RUN ids|logits: shows import_export.py what a language model makes of the texts on standard input,
// which NUL bytes divide. `ids` prints a line for each. `logits` writes f32 [1 + tokens, vocabulary] for each, from the
// end token on.

#include <fmt/format.h>

#include <cstdio>
#include <exception>
#include <iostream>

#include "gpu/cpu/cpu_backend.h"
#include "gpu/models/model.h"
#include "nodes/common/io/checksum.h"
#include "nodes/formats/saved_model.h"

namespace {

using namespace flowtrain;

std::vector<float> logits_of(const SavedModel& saved, const std::vector<int32_t>& ids) {
  const auto backend = gpu::make_cpu_backend(1);
  gpu::Parameters parameters;
  const auto model = gpu::make_model(saved.config, parameters);
  parameters.allocate(*backend);
  parameters.load(saved.weights);

  gpu::PackedTokens input{.ids = {saved.vocabularies.target().end_token()}};
  input.add(ids);
  gpu::Arena arena(*backend);
  gpu::Tape tape(*backend, arena, {});
  const gpu::Tensor logits = model->predict(tape, {.input = gpu::upload_tokens(tape, input.ids, input, {0, 1})});
  std::vector<float> values(logits.rows * logits.cols);
  backend->download(values.data(), logits);
  return values;
}

}  // namespace

int main(int count, char** arguments) try {
  if (count != 3) throw std::runtime_error("usage: flowtrain-inspect RUN ids|logits < texts");
  const SavedModel saved = load_saved_model(arguments[1]);
  const bool logits = std::string_view(arguments[2]) == "logits";
  std::string output;
  for (std::string text; std::getline(std::cin, text, '\0');) {
    std::vector<int32_t> ids;
    saved.vocabularies.target().encode(text, ids);
    output += logits ? std::string(bytes_of(logits_of(saved, ids))) : fmt::format("{}\n", fmt::join(ids, " "));
  }
  File::standard_output().write(output);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
