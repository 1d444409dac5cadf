// Import against the other tool itself. A round trip through our own export would let two mistakes cancel.
// tests/references/make.py wrote each model, with the ids and the logits that `transformers` gave for a text.

#include "nodes/formats/saved_model.h"
#include "nodes/store/safetensors.h"
#include "tests/support/sandbox.h"
#include "tools/bench/programs/logits.h"

namespace flowtrain::test {
namespace {

/// Of the folder's text, after the end token, as the model reads it.
void expect_same_as_reference(const Path& folder, const SavedModel& saved) {
  const std::vector<gpu::HostTensor> expected = parse_safetensors(read_file(folder / "expected.safetensors"));
  std::vector<int32_t> ids{saved.vocabularies.target().end_token()};
  saved.vocabularies.target().encode(read_file(folder / "text.txt"), ids);
  ASSERT_EQ(std::vector<float>(ids.begin(), ids.end()), expected.at(0).values);

  const std::vector<float>& last_rows = expected.at(1).values;
  const std::vector<float> logits = logits_of(saved, ids);
  EXPECT_THAT(std::vector(logits.end() - std::ssize(last_rows), logits.end()),
              testing::Pointwise(testing::FloatNear(2e-5F), last_rows));
}

TEST(References, EachImportedArchitectureGivesTheIdsAndTheLogitsOfTransformers) {
  int models = 0;
  for (const auto& entry : std::filesystem::directory_iterator(source_path("tests/references"))) {
    if (!std::filesystem::exists(entry.path() / "config.json")) continue;
    SCOPED_TRACE(entry.path());
    expect_same_as_reference(entry.path(), load_saved_model(entry.path()));
    ++models;
  }
  EXPECT_GE(models, 7);
}

}  // namespace
}  // namespace flowtrain::test
