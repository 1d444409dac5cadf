#include <fmt/core.h>
#include <malloc.h>

#include <CLI/CLI.hpp>
#include <csignal>

#include "nodes/commands/use/exporting.h"
#include "nodes/common/errors.h"
#include "nodes/common/log.h"
#include "nodes/common/text/utf8.h"
#include "nodes/common/text/wording.h"
#include "nodes/scoring/scores.h"
#include "tools/flowtrain/commands.h"
#include "tools/flowtrain/help_files.h"
#include "tools/flowtrain/use/use.h"

namespace flowtrain {
namespace {

constexpr const char* opustrainer_description = "Feed an outside trainer, with the flags and YAML of opustrainer-train";

struct Arguments {
  JobSource job;
  UseArguments use;
  OpusTrainerArguments opustrainer;
  bool restart = false;
  bool dot = false;
  bool json = false;
  bool input_only = false;
  std::string duration = "30 s";
  std::string profile;
  std::string report;
  std::string folder = ".";
  std::string completion_form;
  std::string sample = "translation";
  std::vector<std::string> redo;
  ExportRequest exported;
  PlannedHardware hardware;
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

void add_trace_option(CLI::App& command, JobSource& job) {
  command
      .add_option_function<std::string>(
          "--trace", [&job](const std::string& file) { job.sets.push_back("profile.trace=" + toml_string(file)); },
          "Write a trace for Perfetto")
      ->type_name("FILE");
}

void add_base_option(CLI::App& command, std::string& base) {
  command.add_option("--base", base, "The frozen model of RUN's adapters, if it has moved")->type_name("RUN");
}

CLI::App* add_model_command(CLI::App& app, const std::string& name, const std::string& description,
                            UseArguments& given) {
  CLI::App* command = app.add_subcommand(name, description);
  command->add_option("RUN", given.run, "An output folder, a checkpoint, another tool's files, or hf:OWNER/NAME")
      ->type_name("")
      ->required();
  command->add_option("--set", given.changes.sets, "Set a key such as resources.threads; may be repeated")
      ->type_name("KEY=VALUE")
      ->allow_extra_args(false);
  if (name == "embed") return command;
  add_base_option(*command, given.base);
  command
      ->add_option_function<std::string>(
          "--precision", [&given](const std::string& type) { given.changes.sets.push_back("train.precision=" + type); },
          "The type of the products: auto, fp32, bf16, or on a CPU int8")
      ->type_name("TYPE")
      ->check(CLI::IsMember({"auto", "fp32", "bf16", "int8"}).description(""));
  command->add_option("--beam", given.beam, name == "translate" ? "The search's width (4)" : "The search's width")
      ->type_name("N")
      ->check(CLI::Range(1, ScoringOptions::widest_beam));
  command->add_flag("--allow-unknown", given.allow_unknown, "Let an output hold the unknown token");
  if (name == "eval") return command;
  command->add_option("--max-tokens", given.max_tokens, "The longest output")
      ->type_name("N")
      ->check(CLI::Range(1, 1 << 20));
  return command;
}

/// A range that a NaN is not in.
CLI::Validator within(double least, double most) {
  const auto check = [=](const std::string& text) {
    const double value = std::strtod(text.c_str(), nullptr);
    return value >= least && value <= most ? "" : fmt::format("it must be from {} to {}, and is {}", least, most, text);
  };
  return {check, ""};
}

void add_sampling_options(CLI::App& command, UseArguments& given) {
  command.add_option("--temperature", given.temperature, "Draw at random; 0 takes the likeliest (0)")
      ->type_name("T")
      ->check(within(0, 1000));
  command.add_option("--top-p", given.top_p, "Draw among the likeliest tokens that have this share")
      ->type_name("P")
      ->check(within(0, 1));
  command.add_option("--top-k", given.top_k, "Draw among so many of the likeliest tokens")
      ->type_name("K")
      ->check(CLI::Range(1, 1 << 24));
  command.add_option("--seed", given.seed, "Fixes the draws (1)")->type_name("N");
}

void add_translate_command(CLI::App& app, UseArguments& given, int& status) {
  CLI::App* translate =
      add_model_command(app, "translate", "Translate each line of standard input, or of files", given);
  translate->add_option("--input", given.inputs, "Read these files instead; may be repeated")
      ->type_name("PATH")
      ->allow_extra_args(false);
  translate->add_option("--output", given.output, "Write to this file, compressed if its name says so")
      ->type_name("FILE");
  translate->add_option("--source-prefix", given.source_prefix, "Put this before each source, such as a language token")
      ->type_name("TEXT");
  translate->add_option("--target-prefix", given.target_prefix, "Begin each translation with this, and leave it out")
      ->type_name("TEXT");
  translate
      ->add_option("--shortlist", given.shortlist,
                   "Choose only among the tokens that this lex.s2t or vmap.txt gives a source")
      ->type_name("FILE");
  translate->add_option("--n-best", given.n_best, "Write so many translations in Marian's format (the beam's)")
      ->type_name("N")
      ->expected(0, 1)
      ->default_str("0")
      ->check(CLI::Range(0, ScoringOptions::widest_beam));
  translate->add_flag("--alignment", given.alignment, "Add the links between tokens, as Marian does")
      ->excludes(translate->add_flag("--word-alignment", given.word_alignment, "Add the links between words"));
  add_sampling_options(*translate, given);
  translate->add_option("--length-penalty", given.length_penalty, "The power of the length that divides a score (1)")
      ->type_name("A")
      ->check(within(0, 10));
  translate->callback([&] { status = translate_command(given); });
}

void add_model_commands(CLI::App& app, UseArguments& given, int& status) {
  add_translate_command(app, given, status);
  CLI::App* generate = add_model_command(app, "generate", "Continue each line of standard input", given);
  generate->add_option("--prompt", given.prompts, "Continue this instead; may be repeated")
      ->type_name("TEXT")
      ->allow_extra_args(false);
  add_sampling_options(*generate, given);
  generate->add_flag("--chat", given.chat, "Answer each line as a user's turn, or as a JSON list of turns");
  generate->add_flag("--keep-going", given.keep_going, "Go on past the end of a record");
  generate->add_flag("--echo", given.echo, "Write the prompt too");
  generate->add_flag("--json", given.json, "Write each output as a JSON string");
  generate->callback([&] { status = generate_command(given); });

  CLI::App* eval = add_model_command(app, "eval", "Score a model on its job's held-out sets, or on files", given);
  eval->add_option("--files", given.files, "Score on these instead; may be repeated")
      ->type_name("PATH")
      ->allow_extra_args(false);
  eval->add_option("--source", given.source, "Or on these sources,")->type_name("PATH")->allow_extra_args(false);
  eval->add_option("--target", given.target, "and their targets")->type_name("PATH")->allow_extra_args(false);
  eval->add_option("--reference", given.references, "A further target for those sources; may be repeated")
      ->type_name("PATH")
      ->allow_extra_args(false);
  eval->add_option("--source-prefix", given.source_prefix, "Put this before each of those sources")->type_name("TEXT");
  eval->add_option("--target-prefix", given.target_prefix, "Put this before each of those targets")->type_name("TEXT");
  eval->add_option("--tokenize", given.tokenize, "BLEU's tokenizer: 13a, zh, intl or char (by the targets)")
      ->type_name("NAME");
  eval->add_option("--only", given.only, "Score one of the job's sets, such as test.news")->type_name("SET");
  eval->add_option("--outputs", given.outputs, "Write the decoded text here; for plain text, as --log-probs")
      ->type_name("FILE");
  eval->add_option("--log-probs", given.log_probabilities, "Write each record's log-probability here")
      ->type_name("FILE");
  eval->add_flag("--no-decode", given.no_decode, "Give only loss, perplexity and accuracy");
  eval->add_flag("--json", given.json, "Print it as JSON");
  eval->callback([&] { status = eval_command(given); });

  CLI::App* embed = add_model_command(app, "embed", "Write ELMo's vectors for each line of standard input", given);
  embed->add_option("--output", given.output, "The HDF5 file to write")->type_name("FILE")->required();
  embed->add_flag("--carry-state", given.carry_state, "Begin each line with the state that the last one left");
  embed->callback([&] { status = embed_command(given); });

  CLI::App* average = app.add_subcommand("average", "Average checkpoints into one");
  average->add_option("RUN", given.runs, "Output folders or checkpoints")->type_name("")->required();
  average->add_option("--last", given.last, "Take each output folder's newest so many")
      ->type_name("N")
      ->check(CLI::Range(1, 1 << 20));
  average->add_option("--output", given.output, "The folder to write")->type_name("DIR")->required();
  average->callback([&] { status = average_command(given); });
}

void add_opustrainer_options(CLI::App& app, OpusTrainerArguments& given) {
  app.footer("The trainer's command follows the flags. Without one, it is the YAML's `trainer`.");
  app.option_defaults()->multi_option_policy(CLI::MultiOptionPolicy::TakeLast);
  opustrainer::Flags& flags = given.flags;
  app.add_option_function<std::string>(
         "-c,--config", [&](const std::string& file) { flags.config = file; }, "The curriculum")
      ->type_name("YAML")
      ->required();
  app.add_option("-s,--state", given.state, "The state file (the YAML's path, with .state added)")->type_name("FILE");
  app.add_option_function<std::string>(
         "-T,--temporary-directory", [&](const std::string& folder) { flags.temporary_directory = folder; },
         "Where a shuffle goes that does not fit in memory")
      ->type_name("DIR");
  app.add_flag("-d,--do-not-resume", given.do_not_resume, "Begin anew, and overwrite the state file");
  app.add_flag_callback("-n,--no-shuffle", [&] { flags.shuffle = false; }, "Keep the files' order");
  app.add_option_function<int>(
      "-j,--workers", [&](int workers) { flags.workers = workers; }, "Threads for the modifiers (all)");
  app.add_option("--log-level", given.log_level, "DEBUG, INFO, WARNING, ERROR or CRITICAL (INFO)")->type_name("LEVEL");
  app.add_option("-l,--log-file", given.log_file, "Also append the log to this file")->type_name("FILE");
  app.add_option_function<int>("-b,--batch-size", [](int /*size*/) {}, "No effect: shares are exact at every record");
  app.add_option_function<int>("-B,--chunk-size", [](int /*size*/) {}, "No effect");
  app.add_flag("--sync")->description("No effect");
  app.add_option("--set", given.sets, "Set a dotted key of the translated job; may be repeated")
      ->type_name("KEY=VALUE")
      ->allow_extra_args(false)
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
  app.add_flag("--print-job", given.print_job, "Print the translated job as TOML, and run nothing");
  app.prefix_command();
}

CommandHelp help_of(const CLI::App& command) {
  CommandHelp help{command.get_name(), command.get_description()};
  for (const CLI::Option* option : command.get_options()) {
    std::vector<std::string> names;
    for (const std::string& name : option->get_snames()) names.push_back("-" + name);
    for (const std::string& name : option->get_lnames()) names.push_back("--" + name);
    const bool takes_value = !names.empty() && option->get_items_expected_max() > 0;
    if (names.empty()) names.push_back(option->get_name());
    const std::string type = option->get_type_name();  // What its checks allow follows a colon.
    help.options.push_back(
        {names, takes_value ? type.substr(0, type.find(':')) : "", option->get_description(), option->get_required()});
  }
  return help;
}

void add_completion_command(CLI::App& app, std::string& form) {
  CLI::App* completion = app.add_subcommand("completion", "Print a shell's completion script, or the manual page");
  completion->add_option("FORM", form, "bash, zsh, fish or man")
      ->type_name("")
      ->required()
      ->check(CLI::IsMember({"bash", "zsh", "fish", "man"}).description(""));
  completion->callback([&] {
    std::vector<CommandHelp> commands;
    for (const CLI::App* command : std::as_const(app).get_subcommands({})) commands.push_back(help_of(*command));
    print(help_file(form, help_of(app), commands));
  });
}

/// `status` receives the result of the command that the parse then runs.
void add_commands(CLI::App& app, Arguments& given, int& status) {
  CLI::App* run = add_job_command(app, "run", "Run a job or a plan, or resume it", given.job);
  run->add_flag("--restart", given.restart, "Move the earlier run aside, and begin anew");
  run->add_option("--redo", given.redo, "Begin this step of a plan anew, with those that depend on it")
      ->type_name("STEP")
      ->allow_extra_args(false);
  add_trace_option(*run, given.job);
  run->callback([&] { status = run_command(given.job, given.restart, given.redo); });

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
  check->add_option("--devices", given.hardware.devices, "Only plan the memory, for so many GPUs")
      ->type_name("N")
      ->check(CLI::Range(1, 1 << 20))
      ->needs(check->add_option("--device-memory", given.hardware.memory, "Only plan the memory, for GPUs of this size")
                  ->type_name("SIZE"));
  check->callback([&] { status = check_command(given.job, given.json, given.hardware); });

  CLI::App* profile =
      add_job_command(app, "profile", "Try a job, or look at a run's folder, and show what limits it", given.job);
  profile->add_option("--for", given.duration, "How long to try (30 s)")->type_name("DURATION");
  profile->add_flag("--input-only", given.input_only, "Discard the batches instead of training");
  profile->add_flag("--json", given.json, "Print it as JSON");
  add_trace_option(*profile, given.job);
  profile->callback([&] { status = profile_command(given.job, given.duration, given.input_only, given.json); });

  add_model_commands(app, given.use, status);
  CLI::App* exporter = app.add_subcommand("export", "Write a trained model for other tools");
  exporter
      ->add_option("RUN", given.exported.run, "An output folder, a checkpoint, another tool's files, or hf:OWNER/NAME")
      ->type_name("")
      ->required();
  exporter->add_option("--to", given.exported.format, "huggingface, peft, gguf, ctranslate2, marian or elmo")
      ->type_name("FORMAT")
      ->required();
  exporter->add_option("--dtype", given.exported.dtype, "The weights' type: fp32, bf16, f16 or int8 (fp32)")
      ->type_name("TYPE");
  exporter
      ->add_option("--shortlist", given.exported.shortlist,
                   "Add a shortlist, from these aligned pairs; may be repeated")
      ->type_name("PATH")
      ->allow_extra_args(false);
  add_base_option(*exporter, given.exported.base);
  exporter->add_option("DIR", given.exported.folder, "A new or empty folder")->type_name("")->required();
  exporter->callback([&] { print(export_model(given.exported)); });

  CLI::App* init = app.add_subcommand("init", "Write a commented job.toml and a sample corpus");
  init->add_option("DIR", given.folder, "Where to write them (the working folder)")->type_name("");
  init->add_option("--for", given.sample, "translation, pretraining, chat, cleaning or distillation (translation)")
      ->type_name("KIND")
      ->check(CLI::IsMember(sample_kinds()).description(""));
  init->callback([&] { status = init_command(given.folder, given.sample); });

  // For the help: `dispatch_opustrainer` parses it.
  add_opustrainer_options(*app.add_subcommand("opustrainer", opustrainer_description), given.opustrainer);
  add_completion_command(app, given.completion_form);

  app.add_subcommand("doctor", "List the devices, and check each GPU against the CPU")->callback([&] {
    status = doctor_command();
  });
}

void refuse_unknown(CLI::App& app, const std::string& word) {
  std::vector<std::string> names;
  for (const CLI::App* command : app.get_subcommands({})) names.push_back(command->get_name());
  if (word.starts_with('-') || std::ranges::count(names, word) > 0) return;
  throw UsageError(fmt::format("unknown command `{}`.{}\n  The commands are {}.", word,
                               word.ends_with(".toml") ? " Did you mean `run " + shell_word(word) + "`?"
                                                       : did_you_mean(word == "train" ? "run" : word, names, "`"),
                               listed(names)));
}

/// Gives the exit status if that is all, as after --help.
std::optional<int> parse(CLI::App& app, int count, char** words) {
  try {
    app.parse(count, words);
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    throw UsageError(fmt::format("{}\n  --help lists the commands, and after a command its flags.", error.what()));
  }
  return std::nullopt;
}

/// It has a parser of its own, so that no word of the trainer's is taken for a flag or a command of ours.
int dispatch_opustrainer(int count, char** words) {
  CLI::App app(opustrainer_description, "flowtrain opustrainer");
  OpusTrainerArguments given;
  add_opustrainer_options(app, given);
  if (const std::optional<int> status = parse(app, count, words)) return *status;

  opustrainer::Flags& flags = given.flags;
  flags.trainer = app.remaining();
  if (!flags.trainer.empty() && flags.trainer[0] == "--") {
    flags.trainer.erase(flags.trainer.begin());
  } else if (!flags.trainer.empty() && flags.trainer[0].starts_with('-')) {
    throw UsageError(
        fmt::format("unknown flag {}.\n  `flowtrain opustrainer --help` lists the flags.", flags.trainer[0]));
  }
  return opustrainer_command(given);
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
  if (words[1] == std::string_view("opustrainer")) return dispatch_opustrainer(count - 1, words + 1);
  const std::optional<int> answered = parse(app, count, words);
  return answered.value_or(status);
}

}  // namespace
}  // namespace flowtrain

int main(int count, char** words) {
  flowtrain::occupy_standard_descriptors();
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
