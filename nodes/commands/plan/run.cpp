#include "nodes/commands/plan/run.h"

#include <fmt/format.h>

#include <chrono>

#include "nodes/commands/plan/inspect.h"
#include "nodes/common/errors.h"
#include "nodes/common/log.h"
#include "nodes/common/process/child.h"
#include "nodes/common/text/wording.h"
#include "nodes/store/run_folder.h"

namespace flowtrain {
namespace {

namespace fs = std::filesystem;

std::vector<std::string> command_of(const Plan& plan, const Step& step) {
  if (step.kind == Step::Kind::command) return step.command;
  std::vector<std::string> words{fs::read_symlink("/proc/self/exe")};
  if (step.kind == Step::Kind::job) {
    words.insert(words.end(),
                 {"run", plan.shown(step.job.file).insert(0, step.job.file.native().starts_with('-') ? "./" : "")});
    for (const std::string& key : step.job.unsets) words.insert(words.end(), {"--unset", key});
    for (const std::string& assignment : step.job.sets) words.insert(words.end(), {"--set", assignment});
    return words;
  }
  const Step::Export& exported = step.exported;
  words.insert(words.end(), {"export", exported.from, exported.path, "--to", exported.to, "--dtype", exported.dtype});
  for (const std::string& pattern : exported.shortlist) words.insert(words.end(), {"--shortlist", pattern});
  return words;
}

/// Moves the step's run and its other outputs out of the way. Their new names are hidden, so that no pattern finds
/// them.
void move_outputs_aside(const Plan& plan, const Step& step, FileSystem& file_system) {
  if (fs::exists(step.run_folder)) {
    if (const std::optional<Path> previous = RunFolder(file_system, step.run_folder).move_run_aside())
      log::info("moved the earlier run to " + plan.shown(*previous));
  }
  for (const Path& output : step.outputs) {
    if (output == step.run_folder || !fs::exists(fs::symlink_status(output)) ||
        (fs::is_directory(output) && fs::is_empty(output)))
      continue;
    Path target;
    for (int number = 1; target.empty() || fs::exists(target); ++number)
      target = output.parent_path() / fmt::format(".{}.previous-{}", output.filename().string(), number);
    file_system.rename(output, target);
    log::info(fmt::format("moved the earlier {} to {}", plan.shown(output), plan.shown(target)));
  }
}

Child::Exit run_process(const Plan& plan, const Step& step, const Interruption& interruption) {
  std::vector<std::string> command = command_of(plan, step);
  // The step is no rank, though it has the launcher's variables.
  if (gpu::launched_ranks() > 1)
    command.insert(command.begin(), {"sh", "-c", R"(export FLOWTRAIN_MPI=0; exec "$@")", "sh"});
  Child child(command, Child::Output::ours, "step " + step.name);
  child.close_input();
  for (bool told = false;;) {
    if (const std::optional<Child::Exit> exit = child.await_exit(0.05)) return *exit;
    if (interruption.signal() != 0 && !std::exchange(told, true)) child.signal(interruption.signal());
  }
}

/// What rank 0 tells the other ranks: the step whose job they are to run with it, or else the plan's exit status.
struct PlanOrder {
  int64_t step = -1;
  int status = 0;
};

Child::Exit run_on_ranks(const Step& step, Interruption& interruption, Launch& launch) {
  const std::string context = "step " + step.name + ": ";
  Job job;
  std::exception_ptr failure;
  try {
    job = load_job(step.job);
  } catch (const std::exception&) {
    failure = std::current_exception();
  }
  launch.agree(failure, context);
  interruption.end_training();
  const RunOutcome outcome = launch.run(std::move(job), false, context);
  interruption.begin_training();
  log::stop_copying();
  if (launch.machines().leads()) File::standard_output().write(outcome.summary);
  launch.machines().gather({});  // Every rank's files are closed before the next step reads them.
  return {outcome.finished ? 0 : 128 + interruption.signal()};
}

Child::Exit carry_out(const Plan& plan, const Step& step, Interruption& interruption, Launch& launch) {
  if (launch.machines().count() == 1 || step.kind != Step::Kind::job || step.pipes)
    return run_process(plan, step, interruption);
  PlanOrder order{&step - plan.steps.data()};
  launch.machines().share_value(order);
  return run_on_ranks(step, interruption, launch);
}

/// Returns once the step's outputs are on disk. Throws if one is missing.
void sync_outputs(const Plan& plan, const Step& step, FileSystem& file_system) {
  for (const Path& output : step.outputs) {
    if (!fs::exists(output))
      throw std::runtime_error(fmt::format("step {} has ended well, but has not written {}.\n  Check its `outputs`.",
                                           step.name, plan.shown(output)));
    if (step.kind != Step::Kind::command) continue;
    for (const fs::directory_entry& entry :
         fs::is_directory(output) ? fs::recursive_directory_iterator(output) : fs::recursive_directory_iterator()) {
      if (entry.is_regular_file()) file_system.sync(entry);
    }
    file_system.sync(output);
    file_system.sync(output.parent_path());
  }
}

/// When each output that is a file was last written, or else the earliest time there is.
std::vector<fs::file_time_type> times_written(const Step& step) {
  std::vector<fs::file_time_type> times;
  times.reserve(step.outputs.size());
  for (const Path& output : step.outputs)
    times.push_back(fs::is_regular_file(output) ? fs::last_write_time(output) : fs::file_time_type::min());
  return times;
}

/// A command may resume its own work, so what an earlier start left is neither moved nor refused.
void warn_of_unwritten(const Plan& plan, const Step& step, const std::vector<fs::file_time_type>& before) {
  const std::vector<fs::file_time_type> now = times_written(step);
  for (size_t index = 0; index < now.size(); ++index) {
    if (now[index] != before[index] || now[index] == fs::file_time_type::min()) continue;
    log::warning(
        fmt::format("step {0} has ended well, but has left {1} as it found it. If a failed start wrote that, pass "
                    "--redo {0}",
                    step.name, plan.shown(step.outputs[index])));
  }
}

/// Returns the step's exit status.
int run_step(const Plan& plan, const Step& step, PlanProgress& progress, Interruption& interruption, Launch& launch) {
  FileSystem file_system;
  const PlanState::Origin origin = progress.origin_of(step);
  PlanState::Step& state = progress.of(step);
  const bool only_goes_on = origin.until != state.origin.until &&
                            origin == PlanState::Origin{state.origin.settings, origin.until, state.origin.inputs};
  // An export writes only into an empty folder, and a kill may have come just after it filled that.
  if ((state.status == "redo" && !only_goes_on) || (state.status == "started" && step.kind == Step::Kind::exported)) {
    move_outputs_aside(plan, step, file_system);
    state.seconds = 0;
  }
  state.status = "started";
  state.origin = origin;
  progress.save();

  const std::vector<fs::file_time_type> written = times_written(step);
  const auto began = std::chrono::steady_clock::now();
  const Child::Exit exit = carry_out(plan, step, interruption, launch);
  state.seconds += std::chrono::duration<double>(std::chrono::steady_clock::now() - began).count();
  // A command that is told to stop may end well with its work half done. A job's status can be trusted.
  const bool finished = exit.status() == 0 && (interruption.signal() == 0 || step.kind != Step::Kind::command);
  if (finished) {
    sync_outputs(plan, step, file_system);
    if (step.kind == Step::Kind::command) warn_of_unwritten(plan, step, written);
    state.status = "finished";
  }
  progress.save();
  if (finished) return 0;
  if (interruption.signal() != 0) return 128 + interruption.signal();
  log::error(
      fmt::format("step {0} {1}, so the plan ends here.\n  Mend the cause, and the same command goes on from that "
                  "step. With --redo {0}, the step begins anew.",
                  step.name, exit.describe()));
  return exit.status();
}

std::vector<bool> steps_to_redo(const Plan& plan, const Redo& redo) {
  std::vector<bool> marked(plan.steps.size(), redo.all);
  std::vector<std::string> names;
  names.reserve(plan.steps.size());
  for (const Step& step : plan.steps) names.push_back(step.name);
  for (const std::string& name : redo.names) {
    const auto found = std::ranges::find(names, name);
    if (found == names.end())
      throw UsageError(fmt::format("--redo {}: the plan has no such step.{}\n  It has {}.", name,
                                   did_you_mean(name, names), listed(names)));
    marked[found - names.begin()] = true;
  }
  plan.add_dependents(marked);
  return marked;
}

std::string times_of(const Plan& plan, PlanProgress& progress) {
  size_t width = 3;
  for (const Step& step : plan.steps) width = std::max(width, step.name.size());
  std::string text = "the plan is finished, and its steps have taken:\n";
  double all = 0;
  for (const Step& step : plan.steps) {
    text += fmt::format("  {:{}}  {}\n", step.name, width, format_duration(progress.of(step).seconds));
    all += progress.of(step).seconds;
  }
  return text + fmt::format("  {:{}}  {}\n", "all", width, format_duration(all));
}

int lead_plan(const Plan& plan, const Redo& redo, Interruption& interruption, Launch& launch) {
  const std::vector<bool> redone = steps_to_redo(plan, redo);
  FileSystem().make_folder(plan.output);
  // A step's job may have this very folder as its own, and lock that.
  File lock(plan.output / ".plan.lock", File::Mode::append);
  if (!lock.try_lock())
    throw std::runtime_error(
        fmt::format("another process is running {}.\n  Wait for it, or stop it.", plan.file.string()));
  PlanProgress progress(plan);
  std::vector<bool> pending = redone;
  for (size_t index = 0; index < pending.size(); ++index)
    pending[index] = pending[index] || !progress.is_finished(plan.steps[index]);
  progress.refuse_stale(redone);
  for (size_t index = 0; index < redone.size(); ++index) {
    // The outputs of a step that the plan has never run are moved aside too, as its job may have been run alone.
    if (redone[index]) progress.of(plan.steps[index]).status = "redo";
  }
  check_pending_steps(plan, pending, progress);
  progress.save();

  interruption.begin_training();
  for (size_t index = 0; index < plan.steps.size(); ++index) {
    const Step& step = plan.steps[index];
    if (interruption.signal() != 0) return 128 + interruption.signal();
    log::info(fmt::format("step {} of {}: {}{}", index + 1, plan.steps.size(), step.name,
                          pending[index] ? "" : " is already finished"));
    if (!pending[index]) continue;
    if (const int status = run_step(plan, step, progress, interruption, launch); status != 0) return status;
    // A step that was added to the plan may have changed what a finished one had read.
    std::vector<bool> excused(pending.size());
    for (size_t other = 0; other < excused.size(); ++other) excused[other] = !plan.steps[other].reads_from(step);
    progress.refuse_stale(excused);
  }
  File::standard_output().write(times_of(plan, progress));
  return 0;
}

}  // namespace

int run_plan(const Plan& plan, const Redo& redo, Interruption& interruption, Launch& launch) {
  gpu::Machines& machines = launch.machines();
  PlanOrder order;
  if (machines.leads()) {
    launch.guard([&] { order.status = lead_plan(plan, redo, interruption, launch); });
    machines.share_value(order);
    return order.status;
  }
  interruption.begin_training();
  for (machines.share_value(order); order.step >= 0; machines.share_value(order))
    launch.guard([&] { run_on_ranks(plan.steps.at(order.step), interruption, launch); });
  return order.status;
}

}  // namespace flowtrain
