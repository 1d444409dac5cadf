// The `[translate]` and `[score]` tables are read here.

#include <fmt/format.h>

#include "nodes/common/errors.h"
#include "nodes/formats/hugging_face/cache.h"
#include "nodes/formats/saved_model.h"
#include "nodes/job/tables/tables.h"

namespace flowtrain {
namespace {

void read_search(Section& table, ModelNodeOptions& options) {
  if (table.has("top_k")) options.top_k = table.integer("top_k", 0, 1, 1 << 24);
  options.temperature = static_cast<float>(table.real("temperature", options.top_k > 0 ? 1 : 0, {.most = 1000}));
  const bool samples = options.temperature > 0;
  const int64_t n_best = table.has("n_best") ? table.integer("n_best", 0, 1, ScoringOptions::widest_beam) : 0;
  options.beam = static_cast<int>(
      table.integer("beam", samples ? 1 : std::max<int64_t>(4, n_best), 1, ScoringOptions::widest_beam));
  if (samples && options.beam > 1)
    table.fail("beam", "it searches for the likeliest text, and top_k and temperature draw at random.\n  Choose one.");
  if (n_best > options.beam)
    table.fail(
        "n_best",
        fmt::format(
            "a search with a beam of {} finds no more than that.\n  Raise translate.beam, and draw nothing at random.",
            options.beam));
  options.picks_by_chrf = table.has("pick") && table.choice("pick", "", {{"first", "chrf"}}) == 1;
  options.n_best = n_best > 0 ? static_cast<int>(n_best) : options.picks_by_chrf ? options.beam : 1;
  options.length_penalty = static_cast<float>(table.real("length_penalty", 1, {.most = 10}));
  options.alignment = table.flag("alignment", false);
  options.cuts_too_long = table.choice("too_long", "drop", {{"drop", "cut"}}) == 1;
}

void read_shortlist_key(Section& table, Job& job, ModelNodeOptions& options) {
  table.declare(Scope::nothing, {"shortlist"});  // The fingerprint has its content, so the file may move.
  options.shortlist = table.path("shortlist", {});
  if (!job.has_inputs) return;
  if (!std::filesystem::is_regular_file(options.shortlist))
    table.fail("shortlist", "there is no such file.\n  `flowtrain export --shortlist` writes one.");
  job.modifier_files["translate.shortlist"] = describe_file(options.shortlist);
}

void check_model_node(const Section& table, const Job& job, ModelNodeOptions& options) {
  ModelInfo info;
  try {
    read_beside_live_runs({options.from}, [&] { info = read_model_info(options.from); });
  } catch (const UsageError& error) {
    table.fail("from", error.what());
  }
  options.weights_hash = info.weights_hash;
  const gpu::ModelConfig& model = info.spec.model;
  if (options.translates && !model.has_source())
    table.fail("from", "it is a language model.\n  Name a translation model.");
  if (!model.traits().writes_text) table.fail("from", "it is an ELMo.\n  Name a translation or a language model.");
  const int64_t most = model.positions == gpu::ModelConfig::Positions::learned && model.length == 0
                           ? info.spec.batch.length
                           : model.most_tokens();
  if (most != 0 && options.length > most)
    table.fail("length", fmt::format("the model has only {} positions.\n  Lower it.", most));
  for (const Dataset& dataset : job.data) {
    if (!options.translates && model.has_source() && dataset.field_count() == 1)
      table.fail("from",
                 fmt::format("it scores pairs, and {} has one field.\n  Give the dataset `source` and `target`, or two "
                             "`fields`. Those of a [translate] job's JSON are such as [\"text\", \"output\"].",
                             dataset.key()));
    if (!model.has_source() && !dataset.prefixes.empty())
      table.fail("from", fmt::format("it is a language model, and {} has a prefix.\n  Remove that.", dataset.key()));
  }
}

}  // namespace

void read_model_node(Section& top, Job& job) {
  if (!top.has("translate") && !top.has("score")) return;
  ModelNodeOptions& options = job.model_node.emplace(ModelNodeOptions{.translates = top.has("translate")});
  const std::string name = options.name();
  if (options.translates && top.has("score"))
    top.fail(
        "score",
        "a job has either [translate] or [score].\n  Score the translations in a second job, as a plan's next step.");
  if (!top.has("write")) top.fail(name, "it needs a [write], to say where the records go.\n  Add one, with a `path`.");
  Names keys{"from", "precision", "length"};
  const Names own = options.translates ? Names{"beam",           "top_k",     "temperature", "n_best",   "pick",
                                               "length_penalty", "alignment", "too_long",    "shortlist"}
                                       : Names{"reverse", "keep"};
  keys.insert(keys.end(), own.begin(), own.end());
  top.declare(Scope::model, {name});
  Section table = top.table(name, {keys});
  table.declare(Scope::nothing, {"from"});  // The fingerprint has its weights, so the model may move.
  if (!table.has("from")) table.fail("from", "this key is missing.\n  Name the model, such as \"runs/teacher\".");
  options.from = table.path("from", {});
  if (const Path named = table.text_of("from", *table.take("from")); hugging_face::names_cached_model(named)) {
    options.from = named;
    job.resolved.back().value = toml_string(named.string());
  }
  read_precision(table, job.devices);
  if (table.has("length")) options.length = table.integer("length", 0, 2, 1 << 20);
  if (options.translates) {
    read_search(table, options);
    if (table.has("shortlist")) read_shortlist_key(table, job, options);
  } else {
    options.reverse = table.flag("reverse", false);
    options.keep = table.real("keep", 1, {.most = 1, .open_below = true});
  }
  for (const Dataset& dataset : job.data) {
    if ((options.picks_by_chrf || options.reverse) && dataset.field_count() == 1)
      table.fail(options.reverse ? "reverse" : "pick",
                 fmt::format("it needs a target, and {} has one field.\n  Remove it, or give the dataset pairs.",
                             dataset.key()));
    if (options.keep < 1 && !dataset.stream().empty())
      table.fail(
          "keep",
          fmt::format("finding the best share takes two passes, and {} can be read only once.\n  Save it to a file.",
                      dataset.stream()));
  }
  if (job.has_inputs) check_model_node(table, job, options);
}

}  // namespace flowtrain
