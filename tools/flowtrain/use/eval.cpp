#include <fmt/core.h>

#include "nodes/commands/use/evaluation.h"
#include "nodes/commands/use/given_files.h"
#include "nodes/common/errors.h"
#include "nodes/common/text/wording.h"
#include "nodes/store/report_json.h"
#include "tools/flowtrain/commands.h"
#include "tools/flowtrain/use/use.h"

namespace flowtrain {
namespace {

/// Files on the command line make a set named test.given, which `--set` can then change.
Evaluation::Options options_of(const UseArguments& given) {
  if (!given.references.empty() && given.source.empty())
    throw UsageError("--reference goes with --source and --target.\n  Give those too, or set `references` in the job.");
  if (given.no_decode && (!given.references.empty() || !given.tokenize.empty()))
    throw UsageError("--reference and --tokenize apply to decoded text.\n  Leave them out, or leave out --no-decode.");
  std::vector<std::string> sets;
  for (const auto& [key, paths] : {std::pair("files", given.files),
                                   {"source", given.source},
                                   {"target", given.target},
                                   {"references", given.references}}) {
    std::vector<std::string> quoted;
    std::ranges::transform(paths, std::back_inserter(quoted), toml_string);
    if (!paths.empty()) sets.push_back(fmt::format("test.given.{}=[{}]", key, listed(quoted)));
  }
  for (const auto& [side, prefix] : {std::pair("source", given.source_prefix), {"target", given.target_prefix}}) {
    if (prefix.empty()) continue;
    if (sets.empty())
      throw UsageError(
          fmt::format("--{}-prefix goes with files that you name.\n  The job's sets have their own.", side));
    sets.push_back(fmt::format("test.given.{}_prefix={}", side, toml_string(prefix)));
  }
  if (!sets.empty() && !given.only.empty())
    throw UsageError("--only chooses among the run's own sets.\n  Leave it out with files.");
  Evaluation::Options options{given.run, given.changes, sets.empty(), given.only, given.base};
  options.changes.sets.insert(options.changes.sets.begin(), sets.begin(), sets.end());
  if (!given.tokenize.empty()) options.changes.sets.push_back("validate.tokenize=" + toml_string(given.tokenize));
  return options;
}

}  // namespace

int eval_command(const UseArguments& given) {
  Evaluation model(options_of(given));
  if (model.job().held_out.empty())
    throw UsageError(given.run + " has no held-out set.\n  Give --files, or --source and --target.");
  ScoringOptions scoring{.decodes = model.has_pairs() && !given.no_decode,
                         .beam = given.beam.value_or(model.job().scoring.beam),
                         .allow_unknown = given.allow_unknown,
                         .tokenizer = model.job().scoring.tokenizer};
  std::string outputs_path = given.outputs;
  std::string scores_path = given.log_probabilities;
  if (!model.has_pairs() && scores_path.empty()) std::swap(outputs_path, scores_path);
  if (!outputs_path.empty() && !scoring.decodes) {
    throw UsageError(
        "--outputs: nothing is decoded, as that needs sets of two fields and no --no-decode.\n  Leave it out, or name "
        "`fields` with --set.");
  }
  scoring.by_record = !scores_path.empty();
  if (scoring.by_record) model.keep_every_given_line();
  std::optional<File> outputs;
  std::optional<File> by_record;
  const auto open_files = [&] {
    if (!outputs_path.empty() && !outputs) outputs.emplace(outputs_path, File::Mode::replace);
    if (scoring.by_record && !by_record) by_record.emplace(scores_path, File::Mode::replace);
  };
  for (const std::string& path : {outputs_path, scores_path}) refuse_to_overwrite(model.job().held_out, path);
  std::map<std::string, Scores> streamed;
  const auto stream = [&](HeldOutSets& all, const HeldOutInlet& inlet) {
    open_files();
    streamed[inlet.dataset->role][inlet.dataset->name] =
        all.score_in_parts(inlet, [&](const std::string& lines, const std::string& values) {
          if (outputs) outputs->write(lines);
          if (by_record) by_record->write(values);
        });
  };
  const HeldOutSets sets = scoring.by_record ? model.stream_sets(scoring, stream) : model.read_sets(scoring);
  open_files();  // Before the work, so that a path that cannot be written shows at once.

  ReportJson json = {{"format", 1}};
  std::string text;
  for (const std::string role : {"valid", "test"}) {
    std::string lines;
    const Scores scores = scoring.by_record ? streamed[role] : sets.score(role, true, &lines);
    if (outputs) outputs->write(lines);
    json[role] = json_of(scores);
    for (const auto& [name, score] : scores) {
      if (!std::isfinite(score.loss))
        throw std::runtime_error(
            fmt::format("the loss on {}.{} is not finite.\n  Try an earlier checkpoint.", role, name));
      text += fmt::format("{}.{}: {}\n", role, name, score.describe(", "));
    }
  }
  if (scoring.decodes) json["tokenize"] = sets.bleu_tokenizers();
  print(given.json ? text_of(json) : text);
  return 0;
}

}  // namespace flowtrain
