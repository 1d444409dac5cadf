#include <fmt/core.h>

#include "nodes/commands/opustrainer/launcher.h"
#include "nodes/common/errors.h"
#include "tools/flowtrain/commands.h"
#include "tools/flowtrain/signal_watcher.h"

namespace flowtrain {
namespace {

void open_log(std::string level, const Path& file) {
  std::ranges::transform(level, level.begin(), [](unsigned char letter) { return std::toupper(letter); });
  const auto is_one_of = [&](const Names& names) { return std::ranges::count(names, level) > 0; };
  const bool everything = is_one_of({"NOTSET", "DEBUG", "INFO"});
  const bool only_errors = is_one_of({"ERROR", "CRITICAL", "FATAL"});
  log::imitate_opustrainer(everything ? log::Level::info : only_errors ? log::Level::error : log::Level::warning);
  try {
    if (!file.empty()) log::copy_to(file);
  } catch (const std::exception& error) {
    throw UsageError(fmt::format("--log-file: {}", error.what()));
  }
  if (everything || only_errors || is_one_of({"WARN", "WARNING"})) return;
  log::warning(fmt::format("--log-level {} is not DEBUG, INFO, WARNING, ERROR or CRITICAL: taking WARNING", level));
}

}  // namespace

int opustrainer_command(const OpusTrainerArguments& given) {
  hold_signal(SIGUSR1);  // It would end the process.
  open_log(given.log_level, given.log_file);
  opustrainer::Launcher runner(given.flags, given.sets);
  if (given.print_job) {
    print(runner.to_toml());
    return 0;
  }
  Interruption interruption;
  const SignalWatcher watcher(interruption, [] { log::info(stopping_the_trainer); }, [&] { runner.log_position(); });
  const Path state = given.state.empty() ? given.flags.config.string() + ".state" : given.state;
  return runner.run(state, !given.do_not_resume, interruption);
}

}  // namespace flowtrain
