// The cleaner `classifier` keeps a record by the probability that a fastText model gives one of its labels.

#include <fmt/format.h>

#include "nodes/common/text/wording.h"
#include "nodes/corpus/clean/rules.h"
#include "nodes/corpus/clean/text/languages.h"

namespace flowtrain {

CleanerKind classifier_cleaner() {
  const auto make = [](CleanerTable& table) {
    const std::string path = table.model("model");
    if (!table.has("label")) table.fail("label", "this key is missing.\n  Name the label whose probability counts.");
    std::string label = table.text("label", "");
    if (constexpr std::string_view prefix = "__label__"; label.starts_with(prefix)) label.erase(0, prefix.size());
    const double least = table.real("min", table.has("max") ? 0 : 0.5, 0, 1);
    const double most = table.real("max", 1, least, 1);
    std::shared_ptr<const Classifier> model;
    try {
      if (!path.empty()) model = Classifier::load(path);
    } catch (const std::invalid_argument& error) {
      table.fail("model", error.what());
    }
    if (model && std::ranges::count(model->labels(), label) == 0)
      table.fail("label", fmt::format("the model has no label {}.\n  It has {}.", toml_string(label),
                                      listed(model->labels(), 20)));
    return drop_by_text(table, [=](std::string_view text, size_t /*side*/) -> Broken {
      double probability = 0;
      for (const Classifier::Guess& guess : model->guess(text, model->labels().size())) {
        if (model->labels()[guess.label] == label) probability = guess.probability;
      }
      if (probability < least) return "min";
      return probability > most ? "max" : nullptr;
    });
  };
  return {.name = "classifier",
          .keys = {"model", "label", "min", "max", "side"},
          .way_out = "Check its `label`, or lower its `min`.",
          .make = make};
}

}  // namespace flowtrain
