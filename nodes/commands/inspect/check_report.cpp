#include <fmt/core.h>

#include "graph/drawing.h"
#include "nodes/commands/inspect/check.h"
#include "nodes/common/json.h"
#include "nodes/common/text/utf8.h"
#include "nodes/common/text/wording.h"
#include "nodes/corpus/tally.h"
#include "nodes/store/report_json.h"

namespace flowtrain {
namespace {

using graph::format_bytes;

const char* field_name(const Survey& survey, size_t field) {
  return survey.fields().size() == 1 ? "text" : field == 0 ? "source" : "target";
}

/// Puts a text in quotes, with its line ends as \n.
std::string quoted_example(std::string_view text) {
  std::string result;
  for_each_part(text, '\n', [&](std::string_view line) {
    const std::string spelled = toml_string(line);
    result += (result.empty() ? "\"" : "\\n") + spelled.substr(1, spelled.size() - 2);
  });
  return result + '"';
}

/// Shows what each reason leaves of a dataset, with its examples.
std::string text_of_funnel(const Dataset& dataset, const Account& account) {
  std::string text;
  uint64_t left = account.read;
  for (const Account::Dropped& step : funnel_of(dataset, account)) {
    left -= step.records;
    text += fmt::format("  {} drops {} ({:.1f}%), and leaves {}\n", step.reason.name, grouped(step.records),
                        100 * static_cast<double>(step.records) / static_cast<double>(account.read), grouped(left));
    for (const Account::Example& example : step.first_examples()) {
      std::vector<std::string> fields;
      for_each_part(example.text, '\t', [&](std::string_view field) { fields.push_back(quoted_example(field)); });
      text += fmt::format("    {}{}{}\n", example.rule, example.rule.empty() ? "" : ": ", listed(fields));
    }
  }
  return text;
}

std::string text_of(const Job& job, const Dataset& dataset, const Survey& survey) {
  std::string text = fmt::format("{}: {}; {} of text\n", dataset.key(), describe(survey.accounts.account),
                                 format_bytes(survey.text_bytes));
  for (size_t index = 0; index < survey.fields().size(); ++index) {
    const Lengths& lengths = survey.fields()[index].lengths;
    text +=
        fmt::format("  {}: {}; mean {:.1f}, median {}, 99% within {}, longest {}", field_name(survey, index),
                    counted(lengths.total(), job.model ? "token" : "word"), lengths.mean(),
                    grouped(lengths.percentile(0.5)), grouped(lengths.percentile(0.99)), grouped(lengths.longest()));
    text += job.model ? fmt::format("; {:.2f}% unknown\n", 100 * survey.fields()[index].coverage.unknown_rate()) : "\n";
  }
  text += text_of_funnel(dataset, survey.accounts.account);
  if (!dataset.held_out() && survey.census.lost_tokens > 0) {
    text += fmt::format("  too_long for batch.length ({}) or batch.tokens: {}, which loses {}\n", job.batch.length,
                        counted(survey.census.dropped + survey.census.cut, "record"),
                        counted(survey.census.lost_tokens, "token"));
  }
  for (size_t set = 0; set < survey.overlap.size(); ++set) {
    text += fmt::format("  overlap with {}: {}{}\n", job.held_out[set].key(), counted(survey.overlap[set], "record"),
                        survey.overlap[set] > 0 ? ", which exclude_held_out = true would drop" : "");
  }
  return text;
}

/// Shows a chat on indented lines, with each scored part between marks. The middle of a long part is left out.
std::string text_of_example(const std::vector<std::string>& parts) {
  constexpr size_t most_parts = 8;
  constexpr size_t kept_bytes = 200;
  std::string shown;
  for (size_t index = 0; index < std::min(parts.size(), most_parts); ++index) {
    std::string part = parts[index];
    if (part.size() > 3 * kept_bytes)
      part = repair_utf8(part.substr(0, kept_bytes) + " … " + part.substr(part.size() - kept_bytes));
    shown += index % 2 == 0 ? part : "⟦" + part + "⟧";
  }
  std::string text = "  its first chat, which is scored between ⟦ and ⟧:\n";
  for_each_part(shown, '\n', [&](std::string_view line) { text += fmt::format("    {}\n", line); });
  return parts.size() > most_parts ? text + "    …\n" : text;
}

/// The keys of `memory` in the JSON that are about the model.
ReportJson json_of(const ModelMemory& memory) {
  const gpu::MemoryPlan& plan = memory.plan;
  return {{"model", plan.total()},
          {"plan",
           {{"devices", memory.devices},
            {"device_bytes", memory.device.memory},
            {"fits", plan.fits},
            {"sharded", memory.sharded},
            {"weights_bytes", plan.weights},
            {"activations_bytes", plan.activations},
            {"micro_tokens", memory.pass.tokens},
            {"recompute", memory.pass.recompute},
            {"would_fit_with", memory.remedies}}}};
}

std::string text_of(const Findings::Training& training) {
  std::string text = fmt::format("steps: about {} an epoch", grouped(std::llround(training.steps_an_epoch)));
  if (training.steps) text += fmt::format(", and {} in all", grouped(std::llround(*training.steps)));
  if (!training.steps && training.tokens_per_s > 0) return text + "\nexpected time: the job has no end\n";
  if (!training.seconds) return fmt::format("{}\nexpected time: not known here: {}\n", text, training.device);
  return fmt::format("{}\nexpected time: about {} of training on this machine's {}, at {} tokens/s\n", text,
                     format_duration(*training.seconds), training.device, grouped(std::llround(training.tokens_per_s)));
}

ReportJson json_of_examples(const Dataset& dataset, const Account& account) {
  ReportJson json = ReportJson::object();
  for (const Account::Dropped& step : funnel_of(dataset, account)) {
    for (const Account::Example& example : step.first_examples())
      json[std::string(step.reason.name)].push_back({{"rule", example.rule}, {"text", example.text}});
  }
  return json;
}

ReportJson json_of(const Job& job, const Dataset& dataset, const Survey& survey) {
  ReportJson json = json_of(survey.accounts.account);
  json["bytes"] = survey.text_bytes;
  for (size_t index = 0; index < survey.fields().size(); ++index) {
    const Lengths& lengths = survey.fields()[index].lengths;
    ReportJson& field = json["lengths"][field_name(survey, index)];
    field = {{"unit", job.model ? "tokens" : "words"}, {"total", lengths.total()},        {"mean", lengths.mean()},
             {"median", lengths.percentile(0.5)},      {"p99", lengths.percentile(0.99)}, {"max", lengths.longest()}};
    if (job.model) json["unknown_rate"][field_name(survey, index)] = survey.fields()[index].coverage.unknown_rate();
  }
  if (dataset.held_out()) return json;
  if (job.model) json["too_long"] = survey.census.dropped + survey.census.cut;
  if (job.model) json["too_long_tokens"] = survey.census.lost_tokens;
  json["overlap"] = ReportJson::object();
  for (size_t set = 0; set < survey.overlap.size(); ++set)
    json["overlap"][job.held_out[set].key()] = survey.overlap[set];
  return json;
}

}  // namespace

std::string to_text(const ModelMemory& memory) { return "the model's memory: " + memory.describe() + "\n"; }

std::string to_json(const ModelMemory& memory) {
  return text_of(ReportJson{{"format", 1}, {"memory", json_of(memory)}});
}

std::string to_text(const Job& job, const Findings& findings) {
  std::string text;
  for (size_t index = 0; index < job.data.size(); ++index) {
    text += text_of(job, job.data[index], findings.data[index]);
    if (const auto example = findings.examples.find(job.data[index].key()); example != findings.examples.end())
      text += text_of_example(example->second);
  }
  for (size_t set = 0; set < job.held_out.size(); ++set)
    text += text_of(job, job.held_out[set], findings.held_out[set]);
  text += fmt::format("memory: {} is set; the job needs at least {}, and about {} to use no scratch\n",
                      format_bytes(job.memory), format_bytes(findings.memory.least),
                      format_bytes(findings.memory.without_scratch));
  if (findings.model_memory) text += to_text(*findings.model_memory);
  const Findings::Room& room = findings.scratch;
  text += room.needed == 0
              ? "scratch: none\n"
              : fmt::format("scratch: about {} in {}, which has {}{} free\n", format_bytes(room.needed),
                            room.folder.string(), room.needed > room.free ? "only " : "", format_bytes(room.free));
  text += fmt::format("input: one pass over the training data took {}\n", format_duration(findings.pass_seconds));
  if (findings.training && !job.plan.stages.front().name.empty()) text += describe(findings.training->stages);
  return findings.training ? text + text_of(*findings.training) : text;
}

std::string to_json(const Job& job, const Findings& findings) {
  ReportJson json = {
      {"format", 1}, {"data", ReportJson::object()}, {"valid", ReportJson::object()}, {"test", ReportJson::object()}};
  for (size_t index = 0; index < job.data.size(); ++index) {
    json["data"][job.data[index].name] = json_of(job, job.data[index], findings.data[index]);
    const auto example = findings.examples.find(job.data[index].key());
    for (size_t part = 0; example != findings.examples.end() && part < example->second.size(); ++part)
      json["data"][job.data[index].name]["example"].push_back(
          {{"text", example->second[part]}, {"scored", part % 2 == 1}});
  }
  for (size_t set = 0; set < job.held_out.size(); ++set) {
    const Dataset& dataset = job.held_out[set];
    json[dataset.role][dataset.name] = json_of(job, dataset, findings.held_out[set]);
  }
  for (size_t index = 0; index < job.data.size(); ++index)
    json["clean"][job.data[index].name] = json_of_examples(job.data[index], findings.data[index].accounts.account);
  json["memory"] = {{"budget_bytes", job.memory},
                    {"least_bytes", findings.memory.least},
                    {"without_scratch_bytes", findings.memory.without_scratch}};
  if (findings.model_memory) json["memory"].update(json_of(*findings.model_memory));
  json["scratch"] = {{"folder", findings.scratch.folder.string()},
                     {"needed_bytes", findings.scratch.needed},
                     {"free_bytes", findings.scratch.free}};
  ReportJson& expected = json["expected"] = {{"pass_seconds", findings.pass_seconds}};
  if (const std::optional<Findings::Training>& training = findings.training) {
    expected["steps_per_epoch"] = std::llround(training->steps_an_epoch);
    if (training->steps) expected["steps"] = std::llround(*training->steps);
    if (training->seconds) {
      expected.update(
          {{"device", training->device}, {"tokens_per_s", training->tokens_per_s}, {"seconds", *training->seconds}});
    }
  }
  if (findings.training) json["stages"] = json_of(findings.training->stages);
  return text_of(json);
}

}  // namespace flowtrain
