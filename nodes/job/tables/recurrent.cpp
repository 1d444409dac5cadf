// The keys of `[model]` for "lstm", "gru" and "elmo".

#include <fmt/core.h>

#include "nodes/job/tables/tables.h"

namespace flowtrain {
namespace {

using Config = gpu::ModelConfig;

void read_filters(Section& model, gpu::SpellingConfig& spelling) {
  const bool given = model.has("filters");
  if (!given) spelling.filters = {{1, 32}, {2, 32}, {3, 64}, {4, 128}, {5, 256}, {6, 512}, {7, 1024}};
  for (const Setting* filter : given ? model.one_or_more("filters") : std::vector<const Setting*>{}) {
    if (filter->type != Setting::Type::list || filter->items.size() != 2) {
      model.fail("filters", "it must list a width and a count for each, as [[1, 32], [2, 64]].");
    }
    spelling.filters.push_back({model.integer_of("filters", filter->items[0], 1, gpu::SpellingConfig::longest_word),
                                model.integer_of("filters", filter->items[1], 1, 1 << 16)});
  }
  Names noted;
  for (const auto& [width, count] : spelling.filters) {
    noted.push_back(fmt::format("[{}, {}]", width, count));
    if (width <= spelling.word_length) continue;
    model.fail(given ? "filters" : "word_length",
               fmt::format("a filter of width {} is wider than model.word_length ({}).", width, spelling.word_length));
  }
  model.note_list("filters", noted);
}

void read_elmo(Section& model, Config& config) {
  const int64_t projection = model.integer("projection_dim", std::min<int64_t>(512, config.dim), 1, config.dim);
  config.projection_dim = projection == config.dim ? 0 : projection;
  config.tie_embeddings = false;
  gpu::SpellingConfig& spelling = config.spelling;
  spelling.dim = model.integer("character_dim", spelling.dim, 1, 1024);
  spelling.word_length = model.integer("word_length", spelling.word_length, 3, gpu::SpellingConfig::longest_word);
  read_filters(model, spelling);
  spelling.tanh = model.choice("activation", "relu", {{"relu", "tanh"}}) == 1;
  spelling.highways = model.integer("highways", spelling.highways, 0, most_layers);
  config.negatives = model.has("negatives") ? model.integer("negatives", 0, 0, 1 << 24) : -1;
}

void read_word_model(Section& model, Config& config) {
  if (model.has("projection_dim")) config.projection_dim = model.integer("projection_dim", 0, 1, most_width);

  config.embedding_dim = model.integer("embedding_dim", config.output_dim(), 1, most_width);
  const bool can_tie = config.embedding_dim == config.output_dim();
  config.tie_embeddings = model.flag("tie_embeddings", can_tie);
  if (!config.tie_embeddings || can_tie) return;
  model.fail("tie_embeddings", fmt::format("the embeddings have {0} channels, but the softmax reads {1}.\n  Set "
                                           "model.projection_dim = {0}, or model.embedding_dim = {1}.",
                                           config.embedding_dim, config.output_dim()));
}

}  // namespace

void read_recurrent_shape(Section& model, Config& config) {
  const bool elmo = config.traits().reads_spelling;
  config.layers = model.integer("layers", 2, 1, most_layers);
  config.dim = model.integer("dim", elmo ? 2048 : 512, 1, most_width);
  (elmo ? read_elmo : read_word_model)(model, config);
  config.skip_connections = model.flag("skip_connections", elmo);
  if (!config.traits().has_cell) return;
  config.cell_clip = static_cast<float>(model.real("cell_clip", elmo ? 3 : 0));
  if (!elmo && config.projection_dim == 0 && model.has("projection_clip"))
    model.fail("projection_clip", "it applies only with model.projection_dim.");
  if (elmo || config.projection_dim != 0)
    config.projection_clip = static_cast<float>(model.real("projection_clip", elmo ? 3 : 0));
}

}  // namespace flowtrain
