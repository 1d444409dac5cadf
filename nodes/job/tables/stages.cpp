#include <fmt/core.h>

#include <numeric>

#include "nodes/common/log.h"
#include "nodes/common/text/wording.h"
#include "nodes/job/tables/modifiers.h"
#include "nodes/job/tables/tables.h"

namespace flowtrain {
namespace {

Names dataset_names(const Job& job) {
  Names names;
  for (const Dataset& dataset : job.data) names.push_back(dataset.name);
  return names;
}

void require_model(const Section& table, const std::string& key, const Job& job) {
  if (job.model || !job.from.empty()) return;
  table.fail(key, "only a job with a [model] has tokens and steps.\n  Go by records or epochs.");
}

void read_mix(Section& parent, const Job& job, Stage& stage) {
  stage.names_unit = parent.has("mix_by");
  if (stage.names_unit) {
    stage.by_tokens = parent.choice("mix_by", "", {{"records", "tokens"}}) == 1;
    if (stage.by_tokens) require_model(parent, "mix_by", job);
  }
  if (!parent.has("mix") && job.data.size() == 1) {
    stage.shares = {1};
    return;
  }
  if (!parent.has("mix"))
    parent.fail("mix", "this key is missing.\n  Give weights, as mix = { news = 0.7, crawl = 0.3 }.");
  Section mix = parent.table("mix", {dataset_names(job)});
  for (const Dataset& dataset : job.data) stage.shares.push_back(mix.has(dataset.name) ? mix.real(dataset.name, 0) : 0);
  const double sum = std::accumulate(stage.shares.begin(), stage.shares.end(), 0.0);
  if (sum == 0) parent.fail("mix", "no dataset has a weight above 0.\n  Give one a weight, or remove the stage.");
  for (double& share : stage.shares) share /= sum;
  stage.leading = std::ranges::max_element(stage.shares) - stage.shares.begin();
}

void read_until(Section& table, const std::string& fallback, const Job& job, Stage& stage) {
  const std::string forms = R"(Write "2 epochs of NAME", "1e6 records", "1e9 tokens", "500 steps" or "forever".)";
  const std::string text = table.text("until", fallback);
  if (text == "forever") return;
  const size_t of = text.find(" of ");
  Interval length;
  try {
    length = Interval::parse(text.substr(0, of));
  } catch (const std::invalid_argument&) {
    table.fail("until", fmt::format("{} is not a stage's end.\n  {}", toml_string(text), forms));
  }
  if (length.amount == 0) table.fail("until", "it must be above 0.");
  if (length.unit == Interval::Unit::records && of == std::string::npos) {
    stage.records = static_cast<uint64_t>(length.amount);
    return;
  }
  if ((length.unit == Interval::Unit::tokens || length.unit == Interval::Unit::steps) && of == std::string::npos) {
    require_model(table, "until", job);
    (length.unit == Interval::Unit::tokens ? stage.tokens : stage.steps) = static_cast<uint64_t>(length.amount);
    return;
  }
  if (length.unit != Interval::Unit::epochs)
    table.fail("until", fmt::format("a stage cannot end after {}.\n  {} Time goes in train.until.", text, forms));
  stage.epochs = length.amount;
  if (of == std::string::npos) return;
  stage.leading = table.choice_of("until", text.substr(of + 4), {dataset_names(job)});
  // Not even a trillion records would bring one of its own.
  if (stage.shares[stage.leading] < 1e-12) {
    table.fail("until",
               fmt::format("it can never be reached, as the stage gives {} no weight.\n  Add that to the mix, or "
                           "name another dataset.",
                           job.data[stage.leading].name));
  }
}

void read_training_keys(Section& table, const Job& job, Stage& stage) {
  if (!job.model && job.from.empty()) return table.refuse_unread("to a job with no [model]");
  if (table.has("batch_tokens")) {
    stage.batch_tokens = table.integer("batch_tokens", 0, job.batch.joins_records() ? job.batch.length : 1, 1 << 28);
  }
  BatchOptions batch = job.batch;
  batch.tokens = stage.batch_tokens.value_or(batch.tokens);
  stage.tokens_a_step = batch.joins_records() ? batch.whole_sequences() * batch.length : batch.tokens;
  if (!batch.joins_records()) {
    stage.sequences_a_step = batch.sequences;
    stage.overflow = batch.too_long == BatchOptions::TooLong::drop ? Stage::Overflow::dropped : Stage::Overflow::cut;
  }
  if (table.has("dropout")) stage.dropout = static_cast<float>(table.real("dropout", 0, below_one));
  if (table.has("rate")) stage.rate = table.real("rate", 0, {.most = 3e38, .open_below = true});
}

/// As far as the job says how many fields its records have.
void check_needs(const Section& table, const std::string& key, const Job& job, const Stage& stage) {
  for (size_t index = 0; index < job.data.size(); ++index) {
    const size_t fields = job.data[index].field_count();
    if (stage.shares[index] == 0 || fields == 0) continue;
    if (const std::string need = unmet_need(stage.modifiers, fields); !need.empty()) {
      table.fail(
          key,
          fmt::format(
              "{}: {}.\n  Give the dataset that field, with `alignment` or `fields`, or move or remove the modifier.",
              job.data[index].key(), need));
    }
  }
}

void warn_of_unused(const Job& job) {
  for (size_t index = 0; index < job.data.size(); ++index) {
    if (std::ranges::any_of(job.plan.stages, [&](const Stage& stage) { return stage.shares[index] > 0; })) continue;
    log::warning(fmt::format("no stage gives {} a weight, so nothing trains on it", job.data[index].key()));
  }
}

}  // namespace

void read_stages(Section& top, Job& job) {
  const Modifiers common = read_modifiers(top, "modifier", job);
  std::vector<Section> tables =
      top.list("stage", {{"name", "mix", "mix_by", "until", "modifiers", "batch_tokens", "dropout", "rate"}});
  for (Section& table : tables) table.declare(Scope::ranks, {"rate"});
  std::vector<Stage>& stages = job.plan.stages;
  if (tables.empty()) {
    if (job.data.size() > 1) {
      top.fail("data",
               fmt::format("the job has {}, and no stage that mixes them.\n  Add a [[stage]], with weights such as "
                           "mix = {{ {} = 0.7, {} = 0.3 }}.",
                           counted(job.data.size(), "dataset"), job.data[0].name, job.data[1].name));
    }
    stages.front().modifiers = common;
    return check_needs(top, "modifier", job, stages.front());
  }

  const Setting* train = top.take("train");
  const bool bounded = train != nullptr && train->find("until") != nullptr;
  stages.clear();
  for (Section& table : tables) {
    Stage stage{.name = table.text("name", table.last_name())};
    if (stage.name != table.last_name())
      table.fail("name", "it cannot name a stage.\n  Use ASCII letters, digits, _ and -.");
    if (std::ranges::count(stages, stage.name, &Stage::name) > 0)
      table.fail("name", "an earlier stage has this name.\n  Rename one.");
    read_mix(table, job, stage);
    const bool last = &table == &tables.back();
    read_until(table, last && !bounded ? "1 epoch" : "forever", job, stage);
    if (!last && stage.endless()) {
      table.fail(
          "until",
          "this stage has no end, so the next can never be reached.\n  Give it one, such as \"2 epochs of NAME\".");
    }
    const bool own = table.has("modifiers");
    stage.modifiers = own ? read_modifiers(table, "modifiers", job) : common;
    check_needs(own ? table : top, own ? "modifiers" : "modifier", job, stage);
    read_training_keys(table, job, stage);
    stages.push_back(std::move(stage));
  }
  warn_of_unused(job);
}

}  // namespace flowtrain
