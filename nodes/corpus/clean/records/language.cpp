// The cleaner `language` drops a record with a text that is surely in another language than it should be.

#include <fmt/format.h>

#include "nodes/corpus/clean/rules.h"
#include "nodes/corpus/clean/text/languages.h"

namespace flowtrain {
namespace {

LanguageTest model_test(const std::shared_ptr<const Classifier>& model, const std::vector<std::string>& languages,
                        double sure) {
  std::vector<bool> wanted(model->labels().size());
  for (const std::string& language : languages) {
    bool known = false;
    for (size_t label = 0; label < wanted.size(); ++label) {
      const std::string& name = model->labels()[label];
      if (name == language || language_code(name) == language_code(language)) known = wanted[label] = true;
    }
    if (!known)
      throw std::invalid_argument(
          fmt::format("the model has no label for {}.\n  Give an ISO 639 code such as \"de\".", toml_string(language)));
  }
  return [=](std::string_view text) {
    const std::vector<Classifier::Guess> best = model->guess(text, 1);
    return !best.empty() && !wanted[best[0].label] && best[0].probability >= sure;
  };
}

}  // namespace

CleanerKind language_cleaner() {
  const auto make = [](CleanerTable& table) -> Cleaner::Function {
    const std::vector<std::string> languages = table.texts("is");
    const bool by_side = table.field_count() != 1;
    if (by_side && languages.size() > 2) table.fail("is", "it takes one language, or one for each side.");
    const bool has_model = table.has("model");
    const std::string path = has_model ? table.model("model") : "";
    const double sure = has_model ? table.real("confidence", 0.5, 0, 1) : 0;
    std::shared_ptr<const Classifier> model;
    try {
      if (!path.empty()) model = Classifier::load(path);
    } catch (const std::invalid_argument& error) {
      table.fail("model", error.what());
    }
    std::array<LanguageTest, 2> is_foreign;
    try {
      for (size_t side = 0; side < 2 && (model || !has_model); ++side) {
        const std::vector<std::string> own =
            by_side ? std::vector{side == 0 ? languages.front() : languages.back()} : languages;
        is_foreign[side] = model ? model_test(model, own, sure) : cld2_test(own);
      }
    } catch (const std::invalid_argument& error) {
      table.fail("is", error.what());
    }
    return drop_by_text(
        table, [is_foreign](std::string_view text, size_t side) { return is_foreign[side](text) ? "" : nullptr; });
  };
  return {.name = "language",
          .keys = {"is", "model", "confidence", "side"},
          .way_out = "Check that its `is` has the right languages, with the source's first.",
          .make = make};
}

}  // namespace flowtrain
