#include <fmt/core.h>

#include "nodes/job/plan_warnings.h"
#include "nodes/job/tables/tables.h"

namespace flowtrain {
namespace {

void read_train(Section& top, Job& job) {
  Section table = top.table("train", {{"until", "label_smoothing", "precision", "log_every", "normalize", "recompute",
                                       "guided_alignment", "links", "branch_from"}});
  table.declare(Scope::nothing, {"branch_from"});  // It matters only until the run has a checkpoint.
  if (table.has("branch_from")) {
    if (!job.model && job.from.empty()) table.fail("branch_from", "it goes on training a [model].\n  Remove it.");
    job.branch_from = table.path("branch_from", {});
  }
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
  read_precision(table, job.devices, true);
  job.plan.log_every = table.interval("log_every", job.pipe ? "1 min" : "100 steps");
  check_piped_interval(table, "log_every", job, job.plan.log_every);
}

/// One that the metric can reach.
double read_target(Section& table, Metric::Kind kind) {
  using Kind = Metric::Kind;
  if (!Metric{kind}.rises()) return table.real("target", 0, {.least = kind == Kind::perplexity ? 1.0 : 0.0});
  return table.real("target", 0, {.most = kind == Kind::bleu || kind == Kind::chrf ? 100.0 : 1.0});
}

void require_set_for_metric(const Section& table, const Job& job) {
  const Metric& metric = job.plan.metric;
  const auto has_it = [&](const Dataset& set) {
    return set.role == "valid" && (metric.set.empty() || set.name == metric.set) &&
           (set.has_choices() ? !metric.needs_text() : !metric.needs_choices());
  };
  if (std::ranges::any_of(job.held_out, has_it)) return;
  table.fail("metric", metric.needs_choices()
                           ? "it needs a validation set of multiple choice.\n  Give one `choices` and `answer`."
                           : "a set of multiple choice has no outputs to compare.\n  Choose \"choice_accuracy\".");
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
  require_set_for_metric(table, job);
  for (const Dataset& dataset : job.held_out) {
    const bool may_be_chat =
        dataset.episodes_are_chats || (dataset.reads_chats && !dataset.keys.empty() && dataset.keys[0] != "text");
    if (!scoring.decodes || dataset.field_count() != 1 || dataset.split_off || may_be_chat || dataset.has_choices())
      continue;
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

void read_precision(Section& table, DeviceOptions& devices, bool trains) {
  const size_t precision = table.choice("precision", "auto", {{"auto", "fp32", "bf16", "int8"}});
  if (precision != 0)
    devices.precision = std::array{gpu::DType::f32, gpu::DType::bf16, gpu::DType::i8}.at(precision - 1);
  if (trains && devices.precision == gpu::DType::i8)
    table.fail("precision",
               "int8 is for using a model, and cannot train one.\n  Choose \"auto\", and pass --precision int8 to "
               "`translate`.");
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
