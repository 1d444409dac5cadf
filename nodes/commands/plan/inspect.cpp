#include "nodes/commands/plan/inspect.h"

#include <fmt/format.h>

#include <set>

#include "nodes/commands/inspect/check.h"
#include "nodes/commands/use/exporting.h"
#include "nodes/common/errors.h"
#include "nodes/common/io/address.h"
#include "nodes/common/process/child.h"
#include "nodes/common/text/wording.h"
#include "nodes/corpus/source/find.h"
#include "nodes/job/refusals.h"
#include "nodes/store/report_json.h"

namespace flowtrain {
namespace {

/// The pending step before `reader` that makes the input, or null.
const Step* pending_maker(const Plan& plan, const std::vector<bool>& pending, const Step& reader,
                          const Step::Input& input) {
  for (size_t index = 0; &plan.steps[index] != &reader; ++index) {
    if (pending[index] && plan.steps[index].makes(input)) return &plan.steps[index];
  }
  return nullptr;
}

bool is_ready(const Plan& plan, const std::vector<bool>& pending, const Step& step) {
  return std::ranges::none_of(
      step.inputs, [&](const Step::Input& input) { return pending_maker(plan, pending, step, input) != nullptr; });
}

void check_step_input(const Step& step, const Step::Input& input, const Step* maker) {
  if (!input.is_model) {
    if (maker == nullptr && input.pattern.starts_with('/')) find_inputs(input.pattern);
    return;
  }
  if (maker != nullptr && maker->kind == Step::Kind::job && !Step{.outputs = {maker->run_folder}}.makes(input))
    throw UsageError(fmt::format(
        "it takes a model from step {}, which trains none.\n  Name the output folder of one that does.", maker->name));
  const std::optional<gpu::ModelConfig> model =
      maker != nullptr ? maker->model : read_model_info(input.pattern).spec.model;
  if (model && step.kind == Step::Kind::exported) check_export_shape(step.exported.to, *model);
  if (model && step.translates && !model->has_source())
    throw UsageError("translate.from is a language model.\n  Name a translation model.");
}

void check_step(const Plan& plan, const std::vector<bool>& pending, const Step& step, bool has_begun) {
  if (step.kind == Step::Kind::exported) {
    const Step::Export& exported = step.exported;
    check_export(
        {.format = exported.to, .dtype = exported.dtype, .folder = exported.path, .shortlist = exported.shortlist});
    if (!has_begun) check_free(exported.path);
  }
  for (const Step::Input& input : step.inputs) check_step_input(step, input, pending_maker(plan, pending, step, input));
  if (step.kind == Step::Kind::command &&
      pending_maker(plan, pending, step, {(plan.folder / step.command[0]).lexically_normal()}) == nullptr)
    find_program(step.command[0], "command");
  if (step.kind != Step::Kind::job || !is_ready(plan, pending, step)) return;
  if (const Job job = load_job(step.job); job.model) refuse_impossible_training(job);
}

/// Calls `action`, and puts the step before its refusal.
template <class Action>
void in_step(const Step& step, const Action& action) try {
  action();
} catch (const UsageError& error) {
  throw UsageError(fmt::format("{}: step {}: {}", step.place, step.name, error.what()));
}

std::string what_runs(const Step& step) {
  if (step.kind == Step::Kind::job) return step.job.file;
  return step.kind == Step::Kind::command ? step.command[0] : "export to " + step.exported.to;
}

/// Quotes text for Graphviz.
std::string dot_text(const std::string& text) {
  std::string quoted = "\"";
  for (const char byte : text)
    quoted += byte == '\n' ? "\\n" : std::string(byte == '"' || byte == '\\' ? "\\" : "") + byte;
  return quoted + '"';
}

/// The files that an input stands for in a drawing: the outputs that it finds, or else itself.
std::vector<std::string> drawn_files(const Plan& plan, const Step::Input& input) {
  std::vector<std::string> files;
  for (const Step& step : plan.steps) {
    for (const Path& output : step.outputs) {
      if (Step{.outputs = {output}}.makes(input)) files.push_back(plan.shown(output));
    }
  }
  if (files.empty()) files.push_back(plan.shown(without_credentials(input.pattern)));
  return files;
}

}  // namespace

void check_pending_steps(const Plan& plan, const std::vector<bool>& pending, PlanProgress& progress) {
  for (size_t index = 0; index < plan.steps.size(); ++index) {
    const Step& step = plan.steps[index];
    if (pending[index]) in_step(step, [&] { check_step(plan, pending, step, !progress.of(step).status.empty()); });
  }
}

std::string check_plan(const Plan& plan, bool json) {
  PlanProgress progress(plan);
  progress.refuse_stale(std::vector<bool>(plan.steps.size()));
  std::vector<bool> pending;
  pending.reserve(plan.steps.size());
  for (const Step& step : plan.steps) pending.push_back(!progress.is_finished(step));
  check_pending_steps(plan, pending, progress);

  std::string text;
  ReportJson all{{"format", 1}, {"steps", ReportJson::array()}};
  for (const Step& step : plan.steps) {
    const bool ready = !progress.is_finished(step) && is_ready(plan, pending, step);
    const char* status = progress.is_finished(step) ? "finished" : ready ? "ready" : "waiting";
    ReportJson entry{{"name", step.name}, {"status", status}};
    text += fmt::format("step {} ({}): {}{}\n", step.name, what_runs(step), status,
                        ready || progress.is_finished(step) ? "" : " for earlier steps; its keys are sound");
    // A step that is to be redone still has its earlier run in the way.
    if (ready && step.kind == Step::Kind::job && progress.of(step).status != "redo") {
      in_step(step, [&] {
        const Job job = load_job(step.job);
        const Findings findings = check_job(job);
        text += "\n" + to_text(job, findings) + "\n";
        entry["check"] = ReportJson::parse(to_json(job, findings));
      });
    }
    all["steps"].push_back(entry);
  }
  return json ? text_of(all) : text;
}

std::string draw_plan(const Plan& plan, bool dot) {
  std::string text = dot ? "digraph plan {\n  node [shape=note];\n" : "";
  for (const Step& step : plan.steps) {
    std::set<std::string> inputs;
    for (const Step::Input& input : step.inputs)
      std::ranges::copy(drawn_files(plan, input), std::inserter(inputs, inputs.end()));
    const std::string node = dot_text("step " + step.name);
    text += dot ? fmt::format("  {} [shape=box, style=rounded, label={}];\n", node,
                              dot_text(step.name + "\n" + what_runs(step)))
                : fmt::format("{} ({})\n", step.name, what_runs(step));
    for (const std::string& input : inputs)
      text += dot ? fmt::format("  {} -> {};\n", dot_text(input), node) : fmt::format("  reads   {}\n", input);
    for (const Path& output : step.outputs)
      text += dot ? fmt::format("  {} -> {};\n", node, dot_text(plan.shown(output)))
                  : fmt::format("  writes  {}\n", plan.shown(output));
  }
  return dot ? text + "}\n" : text;
}

}  // namespace flowtrain
