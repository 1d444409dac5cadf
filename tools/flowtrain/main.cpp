#include <fmt/core.h>
#include <malloc.h>

#include <CLI/CLI.hpp>
#include <csignal>

#include "nodes/common/errors.h"
#include "nodes/common/log.h"
#include "nodes/common/wording.h"
#include "tools/flowtrain/commands.h"

namespace flowtrain {
namespace {

struct Arguments {
  JobSource job;
  bool restart = false;
  bool dot = false;
  bool json = false;
  bool input_only = false;
  std::string duration = "30 s";
  std::string profile;
  std::string report;
  std::string folder = ".";
};

CLI::App* add_job_command(CLI::App& app, const std::string& name, const std::string& description, JobSource& job) {
  CLI::App* command = app.add_subcommand(name, description);
  command
      ->add_option_function<std::string>(
          "JOB", [&job](const std::string& file) { job.file = file; }, "The job file (job.toml)")
      ->type_name("");
  command->add_option("--set", job.sets, "Set a dotted key, to TOML or a bare string; may be repeated")
      ->type_name("KEY=VALUE")
      ->allow_extra_args(false);
  command->add_option("--unset", job.unsets, "Remove a key; may be repeated")
      ->type_name("KEY")
      ->allow_extra_args(false);
  return command;
}

/// `status` receives the result of the command that the parse then runs.
void add_commands(CLI::App& app, Arguments& given, int& status) {
  CLI::App* run = add_job_command(app, "run", "Train the job's model, or resume it", given.job);
  run->add_flag("--restart", given.restart, "Move the earlier run aside, and begin anew");
  run->callback([&] { status = run_command(given.job, given.restart); });

  CLI::App* graph = add_job_command(app, "graph", "Print the graph that `run` would wire", given.job);
  graph->add_flag("--dot", given.dot, "Print it for Graphviz");
  graph->add_option("--profile", given.profile, "Show how busy each node was in this profile.json")->type_name("FILE");
  graph->callback([&] { status = graph_command(given.job, given.dot, given.profile); });

  CLI::App* feed = add_job_command(app, "feed", "Write the training records as tab-separated lines", given.job);
  feed->add_option("--report", given.report, "Write the counts of records to this JSON file")->type_name("FILE");
  feed->callback([&] { status = feed_command(given.job, given.report); });

  CLI::App* check =
      add_job_command(app, "check", "Read all the data, and say what training on it would take", given.job);
  check->add_flag("--json", given.json, "Print it as JSON");
  check->callback([&] { status = check_command(given.job, given.json); });

  CLI::App* profile = add_job_command(app, "profile", "Try the job for a while, and show what limits it", given.job);
  profile->add_option("--for", given.duration, "How long to try (30 s)")->type_name("DURATION");
  profile->add_flag("--input-only", given.input_only, "Discard the batches instead of training");
  profile->add_flag("--json", given.json, "Print it as JSON");
  profile->callback([&] { status = profile_command(given.job, given.duration, given.input_only, given.json); });

  CLI::App* init = app.add_subcommand("init", "Write a commented job.toml and a sample corpus");
  init->add_option("DIR", given.folder, "Where to write them (the working folder)")->type_name("");
  init->callback([&] { status = init_command(given.folder); });

  app.add_subcommand("doctor", "List the devices, and check each GPU against the CPU")->callback([&] {
    status = doctor_command();
  });
}

void refuse_unknown(CLI::App& app, const std::string& word) {
  std::vector<std::string> names;
  for (const CLI::App* command : app.get_subcommands({})) names.push_back(command->get_name());
  if (word.starts_with('-') || std::ranges::count(names, word) > 0) return;
  const std::vector<std::string> unsupported{"eval",  "average", "translate",  "generate",
                                             "embed", "export",  "opustrainer"};
  const std::string cause = std::ranges::count(unsupported, word) > 0
                                ? fmt::format("this version of flowtrain does not support `{}`.", word)
                                : fmt::format("unknown command `{}`. Did you mean `{}`?", word,
                                              word.ends_with(".toml") ? "run " + word : nearest(word, names));
  throw UsageError(fmt::format("{}\n  The commands are {}.", cause, listed(names)));
}

int dispatch(int count, char** words) {
  CLI::App app("Trains a translation or language model straight from raw, compressed text.", "flowtrain");
  app.set_version_flag("--version", "flowtrain " FLOWTRAIN_VERSION);
  app.require_subcommand(1);
  app.footer("Exit status: 0 finished; 1 failed; 2 a wrong command line or job; 128+N stopped by signal N.");
  Arguments given;
  int status = 0;
  add_commands(app, given, status);
  if (count < 2) {
    log::verbatim(app.help());
    return 2;
  }
  refuse_unknown(app, words[1]);
  try {
    app.parse(count, words);
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    throw UsageError(fmt::format("{}\n  --help lists the commands, and after a command its flags.", error.what()));
  }
  return status;
}

}  // namespace
}  // namespace flowtrain

int main(int count, char** words) {
  // A write that cannot be made should fail as a write, and not end the process before it has saved.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  // Blocks come and go by the thousand. Left to itself, the allocator would hand each back and fault it in again.
  mallopt(M_MMAP_THRESHOLD, 4 << 20);
  mallopt(M_TRIM_THRESHOLD, 16 << 20);
  try {
    return flowtrain::dispatch(count, words);
  } catch (const flowtrain::UsageError& error) {
    flowtrain::log::error(error.what());
    return 2;
  } catch (const std::bad_alloc&) {
    flowtrain::log::error("the machine is out of memory.\n  Make the model smaller, or lower resources.memory.");
  } catch (const std::exception& error) {
    flowtrain::log::error(error.what());
  }
  return 1;
}
