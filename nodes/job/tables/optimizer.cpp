// The `[optimizer]` table is read here: the rule of the updates, and the schedule of their rate.

#include <fmt/core.h>

#include <cmath>

#include "nodes/common/log.h"
#include "nodes/job/tables/tables.h"

namespace flowtrain {
namespace {

using OptimizerKind = gpu::OptimizerConfig::Kind;

constexpr Bounds rate_bounds{.most = 3e38, .open_below = true};

void read_betas(Section& table, gpu::OptimizerConfig& config) {
  if (table.has("betas")) {
    const std::vector<const Setting*> betas = table.one_or_more("betas");
    if (betas.size() != 2) table.fail("betas", "it must be a list of two numbers, as [0.9, 0.98].");
    config.beta1 = table.real_of("betas", *betas[0], below_one);
    config.beta2 = table.real_of("betas", *betas[1], below_one);
  }
  table.note("betas", fmt::format("[{}, {}]", config.beta1, config.beta2));
}

void read_muon(Section& table, Job& job) {
  if (job.model && (job.model->recurrent() || job.model->lora.rank > 0))
    table.fail("kind",
               fmt::format("Muon takes the matrices inside a Transformer's layers, and {}.\n  Choose \"adamw\".",
                           job.model->recurrent() ? "a recurrent model has none" : "LoRA freezes them all"));
  gpu::OptimizerConfig& config = job.optimizer;
  config.momentum = table.real("momentum", config.momentum, below_one);
  // A wider model's logits move further for the same change in each weight.
  const double peak = job.plan.schedule.peak;
  const double by_width = 10 / std::sqrt(static_cast<double>(job.model ? job.model->dim : 100));
  const double adamw_rate = table.real("adamw_rate", std::stod(fmt::format("{:.2g}", peak * by_width)), rate_bounds);
  config.adamw_share = adamw_rate / peak;
  config.vector_share = table.real("vector_rate", table.has("adamw_rate") ? adamw_rate : peak / 5, rate_bounds) / peak;
  config.beta2 = 0.95;
  if (!job.origin) return;
  const auto kind = job.origin->fingerprint.find("optimizer.kind");
  const bool is_known = kind != job.origin->fingerprint.end();
  if (is_known && kind->second == R"("muon")") return;
  log::warning(
      fmt::format("optimizer.kind is \"muon\", and {} was {}. Muon is known to fine-tune such a model worse than "
                  "\"adamw\" does, and "
                  "its default rate is meant for pretraining",
                  job.from.string(), is_known ? "trained with " + kind->second : "most likely pretrained with Adam"));
}

void read_rule(Section& table, Job& job) {
  gpu::OptimizerConfig& config = job.optimizer;
  job.plan.schedule.peak = table.real("rate", config.kind == OptimizerKind::muon ? 0.02 : 5e-4, rate_bounds);
  if (config.kind == OptimizerKind::muon) read_muon(table, job);
  if (config.kind == OptimizerKind::adagrad) {
    config.initial_accumulator = table.real("initial_accumulator", 0);
    config.epsilon = table.real("epsilon", 1e-10, {.least = 1e-30});
  } else if (config.kind != OptimizerKind::sgd) {
    read_betas(table, config);
    if (table.has("state") && config.kind != OptimizerKind::muon)
      config.narrow_state = table.choice("state", "", {{"fp32", "bf16"}}) == 1;
    config.epsilon = table.real("epsilon", config.epsilon, {.least = 1e-30});
  }
  config.weight_decay = table.real("weight_decay", 0);
  config.clip = table.real("clip", 0);
  config.ema = table.real("ema", 0, below_one);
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

void read_cooldown(Section& table, const std::vector<Interval>& ends, Schedule& schedule) {
  if (!table.has("cooldown") || table.take("cooldown")->type != Setting::Type::text) {
    schedule.cooldown_share = table.real("cooldown", 0.3, {.open_below = true});
    if (schedule.cooldown_share <= 1) return;
    table.fail("cooldown",
               "a number is a share of the run, so this is longer than the run.\n  Give at most 1, or an interval such "
               "as \"500 steps\".");
  }
  schedule.cooldown = table.interval("cooldown", "");
  const auto end = std::ranges::find(ends, schedule.cooldown.unit, &Interval::unit);
  if (end == ends.end())
    table.fail("cooldown", fmt::format("the run ends at {}, which is in another unit.\n  Give it in that unit, or as a "
                                       "share of the run, such as 0.3.",
                                       ends.front().to_string()));
  if (schedule.cooldown.amount > end->amount)
    table.fail("cooldown",
               fmt::format("it is longer than the run, which ends at {}.\n  Shorten it, or train for longer.",
                           end->to_string()));
}

void read_horizon(Section& table, TrainingPlan& plan) {
  Schedule& schedule = plan.schedule;
  if (table.has("decay_until")) schedule.horizon = table.intervals("decay_until", "");
  const std::vector<Interval> ends = schedule.horizon.empty() ? plan.ends() : schedule.horizon;
  if (ends.empty())
    table.fail("schedule", fmt::format("{} needs to know where the run ends, and these stages do not say it in one "
                                       "unit.\n  Set optimizer.decay_until or train.until.",
                                       schedule.kind == Schedule::Kind::cosine ? "a cosine" : "it"));
  if (schedule.kind == Schedule::Kind::wsd) read_cooldown(table, ends, schedule);
}

void read_schedule(Section& table, Job& job) {
  Schedule& schedule = job.plan.schedule;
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
  if (schedule.has_horizon()) read_horizon(table, job.plan);
  for (const Stage& stage : job.plan.stages) {
    if (stage.rate.value_or(schedule.peak) >= schedule.min_rate) continue;
    table.fail("min_rate",
               fmt::format("it is above stage.{}.rate ({}), which is that stage's peak.", stage.name, *stage.rate));
  }
}

}  // namespace

void read_optimizer(Section& top, Job& job) {
  const Names free{"rate",
                   "adamw_rate",
                   "vector_rate",
                   "momentum",
                   "betas",
                   "epsilon",
                   "initial_accumulator",
                   "weight_decay",
                   "clip",
                   "ema",
                   "schedule",
                   "warmup",
                   "min_rate",
                   "decay",
                   "decay_after",
                   "decay_every",
                   "decay_patience",
                   "decay_until",
                   "cooldown"};
  Choices keys{{"kind"}};
  keys.known.insert(keys.known.end(), free.begin(), free.end());
  keys.known.emplace_back("state");
  Section table = top.table("optimizer", keys);
  table.declare(Scope::model, {"kind", "state"});
  table.declare(Scope::ranks, free);
  const Choices kinds{{"adam", "adamw", "sgd", "adagrad", "muon"}};
  const size_t kind = table.choice("kind", "adam", kinds);
  job.optimizer.kind = static_cast<OptimizerKind>(kind);
  read_rule(table, job);
  const Choices shapes{{"constant", "inverse_sqrt", "cosine", "step", "plateau", "linear", "wsd"}};
  const size_t shape = table.choice("schedule", "constant", shapes);
  job.plan.schedule.kind = static_cast<Schedule::Kind>(shape);
  read_schedule(table, job);
  table.refuse_unread(fmt::format("to {} with the {} schedule", kinds.known[kind], shapes.known[shape]));
}

}  // namespace flowtrain
