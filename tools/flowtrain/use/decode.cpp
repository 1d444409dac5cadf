// translate and generate.

#include <fmt/core.h>

#include <csignal>

#include "nodes/commands/use/loaded_model.h"
#include "nodes/common/errors.h"
#include "nodes/common/log.h"
#include "nodes/common/text/wording.h"
#include "nodes/store/report_json.h"
#include "tools/flowtrain/commands.h"
#include "tools/flowtrain/use/input_lines.h"
#include "tools/flowtrain/use/use.h"

namespace flowtrain {
namespace {

using Format = std::function<std::string(std::string)>;

/// Of the lines so far.
struct Counts {
  static constexpr uint64_t most_named = 5;

  uint64_t done = 0;
  uint64_t at_limit = 0;
};

void answer(const TextDecoder& decoder, const TextDecoder::Options& options, std::vector<std::string> lines,
            Counts& counts, const Format& format) {
  uint64_t& done = counts.done;
  for (std::string& line : lines) {
    if (decoder.translates() && is_blank(line)) line.clear();
  }
  std::string text;
  const std::vector<std::string_view> inputs(lines.begin(), lines.end());
  for (TextDecoder::Output& output : decoder.decode(inputs, options, done)) {
    ++done;
    if (output.cut > 0) {
      log::warning(fmt::format("line {} is too long for the model's batch.length ({}), so it goes without its {} {}",
                               grouped(done), decoder.length(), decoder.translates() ? "last" : "first",
                               counted(output.cut, "token")));
    }
    if (output.limit > 0 && counts.at_limit++ < Counts::most_named) {
      log::warning(
          fmt::format("the output for line {} is cut at the length limit of {}. --max-tokens sets that, as far as the "
                      "model has positions",
                      grouped(done), counted(output.limit, "token")));
    }
    text += format(std::move(output.text)) + '\n';
  }
  print_text(text);
}

int answer_all(const TextDecoder& decoder, const TextDecoder::Options& options, const std::vector<std::string>& given,
               const Format& format) try {
  Counts counts;
  if (given.empty()) {
    InputLines input;
    for (std::vector<std::string> lines; !(lines = input.next()).empty();)
      answer(decoder, options, lines, counts, format);
  } else {
    std::vector<std::string> lines;
    lines.reserve(given.size());
    for (const std::string& line : given) lines.push_back(as_utf8(line, lines.size() + 1));
    answer(decoder, options, lines, counts, format);
  }
  if (counts.at_limit > Counts::most_named)
    log::warning(
        fmt::format("{} of {} are cut at the length limit", grouped(counts.at_limit), counted(counts.done, "output")));
  return 0;
} catch (const std::system_error& error) {
  if (error.code() != std::errc::broken_pipe) throw;
  return 128 + SIGPIPE;
}

}  // namespace

int translate_command(const UseArguments& given) {
  constexpr int usual_beam = 4;
  const LoadedModel model(given.run, given.changes);
  if (!model.decoder().translates()) throw UsageError(given.run + " is a language model.\n  Use `flowtrain generate`.");
  return answer_all(model.decoder(),
                    {{.beam = given.beam.value_or(usual_beam), .length_penalty = given.length_penalty},
                     given.max_tokens,
                     false,
                     given.allow_unknown},
                    {}, on_one_line);
}

int generate_command(const UseArguments& given) {
  const float temperature = given.temperature.value_or(given.top_p ? 1 : 0);
  if (temperature > 0 && given.beam.value_or(1) > 1) {
    throw UsageError(
        "--beam searches for the likeliest text, and --temperature and --top-p draw at random.\n  Choose one.");
  }
  if (given.top_p == 0.0F) throw UsageError("--top-p must be above 0.\n  Leave it out to take the likeliest tokens.");
  const LoadedModel model(given.run, given.changes);
  if (model.decoder().translates())
    throw UsageError(given.run + " is a translation model.\n  Use `flowtrain translate`.");
  if (!model.config().traits().writes_text)
    throw UsageError(given.run + " is an ELMo, which writes no text.\n  Use `flowtrain embed`.");
  const gpu::SearchOptions search{.beam = given.beam.value_or(1),
                                  .temperature = temperature,
                                  .top_p = given.top_p.value_or(1),
                                  .random = Random(given.seed, "generate"),
                                  .stop_at_end = !given.keep_going};
  return answer_all(model.decoder(), {search, given.max_tokens, given.echo, given.allow_unknown}, given.prompts,
                    [&](std::string text) {
                      if (given.json)
                        return ReportJson(text).dump(-1, ' ', false, ReportJson::error_handler_t::replace);
                      return given.keep_going || !given.prompts.empty() ? text : on_one_line(std::move(text));
                    });
}

}  // namespace flowtrain
