#include <fmt/core.h>

#include "nodes/job/plan_warnings.h"
#include "nodes/job/tables/tables.h"

namespace flowtrain {
namespace {

void read_betas(Section& table, gpu::OptimizerConfig& config) {
  if (table.has("betas")) {
    const std::vector<const Setting*> betas = table.one_or_more("betas");
    if (betas.size() != 2) table.fail("betas", "it must be a list of two numbers, as [0.9, 0.98].");
    config.beta1 = table.real_of("betas", *betas[0], below_one);
    config.beta2 = table.real_of("betas", *betas[1], below_one);
  }
  table.note("betas", fmt::format("[{}, {}]", config.beta1, config.beta2));
}

void read_decay(Section& table, Schedule& schedule) {
  schedule.decay = table.real("decay", 0.5, {.most = 1, .open_below = true});
  if (schedule.kind == Schedule::Kind::plateau) {
    schedule.decay_after = table.interval("decay_after", "0 steps", true);
    schedule.decay_patience = table.integer("decay_patience", 1);
    return;
  }
  schedule.decay_every = table.interval("decay_every", "1 epoch");
  schedule.decay_after = table.interval("decay_after", schedule.decay_every.to_string(), true);
  if (schedule.decay_after.unit == schedule.decay_every.unit) return;
  table.fail("decay_after", fmt::format("it must have the unit of optimizer.decay_every, which is \"{}\".",
                                        schedule.decay_every.to_string()));
}

void read_optimizer(Section& top, Job& job) {
  Section table = top.table("optimizer", {{"kind", "rate", "betas", "epsilon", "initial_accumulator", "weight_decay",
                                           "clip", "ema", "schedule", "warmup", "min_rate", "decay", "decay_after",
                                           "decay_every", "decay_patience", "decay_until", "state"}});
  table.declare(Scope::model, {"kind", "state"});
  table.declare(Scope::ranks,
                {"rate", "betas", "epsilon", "initial_accumulator", "weight_decay", "clip", "ema", "schedule", "warmup",
                 "min_rate", "decay", "decay_after", "decay_every", "decay_patience", "decay_until"});
  gpu::OptimizerConfig& config = job.optimizer;
  const Choices kinds{{"adam", "adamw", "sgd", "adagrad"}};
  const size_t kind = table.choice("kind", "adam", kinds);
  config.kind = static_cast<gpu::OptimizerConfig::Kind>(kind);
  Schedule& schedule = job.plan.schedule;
  schedule.peak = table.real("rate", 5e-4, {.most = 3e38, .open_below = true});
  if (config.kind == gpu::OptimizerConfig::Kind::adagrad) {
    config.initial_accumulator = table.real("initial_accumulator", 0);
    config.epsilon = table.real("epsilon", 1e-10, {.least = 1e-30});
  } else if (config.kind != gpu::OptimizerConfig::Kind::sgd) {
    read_betas(table, config);
    if (table.has("state")) config.narrow_state = table.choice("state", "", {{"fp32", "bf16"}}) == 1;
    config.epsilon = table.real("epsilon", config.epsilon, {.least = 1e-30});
  }
  config.weight_decay = table.real("weight_decay", 0);
  config.clip = table.real("clip", 0);
  config.ema = table.real("ema", 0, below_one);

  const Choices shapes{{"constant", "inverse_sqrt", "cosine", "step", "plateau"}};
  const size_t shape = table.choice("schedule", "constant", shapes);
  schedule.kind = static_cast<Schedule::Kind>(shape);
  // The inverse square root takes its scale from `decay_after`, or else from the warm-up, which it must then have.
  const bool inverse = schedule.kind == Schedule::Kind::inverse_sqrt;
  schedule.warmup = table.interval("warmup", inverse ? "4000 steps" : "0 steps", !inverse || table.has("decay_after"));
  if (inverse && table.has("decay_after")) schedule.decay_after = table.interval("decay_after", "");
  if (schedule.kind != Schedule::Kind::constant) {
    schedule.min_rate = table.real("min_rate", 0);
    if (schedule.min_rate > schedule.peak) {
      table.fail("min_rate", fmt::format("it is above optimizer.rate ({}), which is the peak.", schedule.peak));
    }
  }
  if (schedule.kind == Schedule::Kind::step || schedule.kind == Schedule::Kind::plateau) read_decay(table, schedule);
  if (schedule.kind == Schedule::Kind::plateau && std::ranges::count(job.held_out, "valid", &Dataset::role) == 0) {
    table.fail("schedule",
               "a plateau shows only in validation, and the job has no [valid] table.\n  Add one, or choose \"step\".");
  }
  if (schedule.kind == Schedule::Kind::cosine && table.has("decay_until")) {
    schedule.horizon = table.intervals("decay_until", "");
  }
  if (schedule.kind == Schedule::Kind::cosine && schedule.horizon.empty() && job.plan.ends().empty()) {
    table.fail("schedule",
               "a cosine needs to know where the run ends, and these stages do not say it in one unit.\n  Set "
               "optimizer.decay_until or train.until.");
  }
  for (const Stage& stage : job.plan.stages) {
    if (stage.rate.value_or(schedule.peak) >= schedule.min_rate) continue;
    table.fail("min_rate",
               fmt::format("it is above stage.{}.rate ({}), which is that stage's peak.", stage.name, *stage.rate));
  }
  table.refuse_unread(fmt::format("to {} with the {} schedule", kinds.known[kind], shapes.known[shape]));
}

void read_train(Section& top, Job& job) {
  Section table = top.table("train", {{"until", "label_smoothing", "precision", "log_every", "normalize", "recompute",
                                       "guided_alignment", "links"}});
  table.declare(Scope::model, {"guided_alignment", "links"});
  read_guided_alignment(table, job);
  table.declare(Scope::ranks, {"until", "label_smoothing", "precision", "log_every", "normalize", "recompute"});
  if (const Setting* recompute = table.has("recompute") ? table.take("recompute") : nullptr) {
    if (recompute->type == Setting::Type::boolean) {
      job.recompute = table.flag("recompute", false);
    } else if (recompute->type != Setting::Type::text || table.text("recompute", "") != "auto") {
      table.fail("recompute", "it must be true, false or \"auto\".");
    }
  }
  if (table.has("until") || job.plan.stages.front().name.empty()) job.plan.until = table.intervals("until", "1 epoch");
  for (const Interval& until : job.plan.until) check_piped_interval(table, "until", job, until);
  job.label_smoothing = static_cast<float>(table.real("label_smoothing", 0, below_one));
  if (job.label_smoothing > 0 && job.model && job.model->traits().samples_softmax && job.model->negatives != 0) {
    table.fail("label_smoothing",
               "it needs the whole softmax, and ELMo samples it.\n  Remove it, or set model.negatives = 0.");
  }
  job.normalize_by_sequences = table.choice("normalize", "tokens", {{"tokens", "sequences"}}) == 1;
  read_precision(table, job.devices);
  job.plan.log_every = table.interval("log_every", job.pipe ? "1 min" : "100 steps");
  check_piped_interval(table, "log_every", job, job.plan.log_every);
}

/// One that the metric can reach.
double read_target(Section& table, Metric::Kind kind) {
  using Kind = Metric::Kind;
  if (kind == Kind::loss || kind == Kind::perplexity)
    return table.real("target", 0, {.least = kind == Kind::loss ? 0.0 : 1.0});
  return table.real("target", 0, {.most = kind == Kind::bleu || kind == Kind::chrf ? 100.0 : 1.0});
}

void read_validate(Section& top, Job& job) {
  Section table = top.table("validate", {{"every", "metric", "patience", "target", "max_records", "max_length", "beam",
                                          "tokenize", "samples"}});
  table.declare(Scope::ranks,
                {"every", "metric", "patience", "target", "max_records", "max_length", "beam", "tokenize", "samples"});
  Names sets;
  for (const Dataset& dataset : job.held_out) {
    if (dataset.role == "valid") sets.push_back(dataset.name);
  }
  ScoringOptions& scoring = job.scoring;
  scoring.max_length = std::max<int64_t>(8192, 4 * job.batch.length);
  if (!job.held_out.empty() && table.has("max_length")) scoring.max_length = table.integer("max_length", 0, 2);
  if (sets.empty()) {
    table.refuse_unread("to a job with no [valid] table");
    return;
  }
  job.plan.validate_every = table.interval("every", "1000 steps");
  std::string metric = table.text("metric", "loss");
  if (const size_t slash = metric.find('/'); slash != std::string::npos) {
    job.plan.metric.set = sets[table.choice_of("metric", metric.substr(0, slash), {sets})];
    metric.erase(0, slash + 1);
  }
  const size_t kind = table.choice_of("metric", metric, {{Metric::names.begin(), Metric::names.end()}});
  job.plan.metric.kind = static_cast<Metric::Kind>(kind);
  scoring.decodes = job.plan.metric.needs_text();
  for (const Dataset& dataset : job.held_out) {
    const bool may_be_chat =
        dataset.episodes_are_chats || (dataset.reads_chats && !dataset.keys.empty() && dataset.keys[0] != "text");
    if (!scoring.decodes || dataset.field_count() != 1 || dataset.split_off || may_be_chat) continue;
    table.fail("metric", fmt::format("{} compares outputs with targets, and {} is text alone.\n  Choose \"loss\", or "
                                     "give the set prompts and completions.",
                                     metric, dataset.key()));
  }
  if (table.has("patience")) job.plan.patience = table.integer("patience", 0);
  if (table.has("target")) job.plan.target = read_target(table, job.plan.metric.kind);
  if (table.has("max_records")) scoring.max_records = table.integer("max_records", 0, 1, INT64_MAX);
  scoring.beam = static_cast<int>(table.integer("beam", 1, 1, ScoringOptions::widest_beam));
  read_tokenize(table, scoring);
  const bool writes = !job.model || job.model->traits().writes_text;
  scoring.samples = table.integer("samples", writes ? 3 : 0, 0, writes ? 1000 : 0);
}

}  // namespace

void read_tokenize(Section& table, ScoringOptions& scoring) {
  if (!table.has("tokenize")) return;
  scoring.tokenizer = static_cast<BleuTokenizer>(
      table.choice("tokenize", "", {{bleu_tokenizer_names.begin(), bleu_tokenizer_names.end()}}));
}

void read_precision(Section& table, DeviceOptions& devices) {
  const size_t precision = table.choice("precision", "auto", {{"auto", "fp32", "bf16"}});
  if (precision != 0) devices.precision = precision == 1 ? gpu::DType::f32 : gpu::DType::bf16;
}

void read_training(Section& top, Job& job) {
  read_train(top, job);
  warn_of_unreached_stage(job.plan, first_unreachable_stage(job.plan), true);
  read_optimizer(top, job);
  read_validate(top, job);
  Section checkpoint = top.table("checkpoint", {{"every", "keep"}});
  checkpoint.declare(Scope::ranks, {"every", "keep"});
  job.plan.save_every = checkpoint.interval("every", "10 min");
  check_piped_interval(checkpoint, "every", job, job.plan.save_every);
  job.keep_checkpoints = checkpoint.integer("keep", job.keep_checkpoints);
}

}  // namespace flowtrain
