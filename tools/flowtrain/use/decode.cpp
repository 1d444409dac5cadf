// translate and generate.

#include <fmt/core.h>

#include <csignal>

#include "nodes/commands/use/loaded_model.h"
#include "nodes/common/errors.h"
#include "nodes/common/log.h"
#include "nodes/common/text/wording.h"
#include "nodes/corpus/chat.h"
#include "nodes/corpus/parse/json_fields.h"
#include "nodes/corpus/source/chunk.h"
#include "nodes/store/report_json.h"
#include "nodes/vocabulary/chat_format.h"
#include "tools/flowtrain/commands.h"
#include "tools/flowtrain/use/input_lines.h"
#include "tools/flowtrain/use/use.h"

namespace flowtrain {
namespace {

/// How lines are read and written.
struct Format {
  std::function<std::string(std::string)> output;
  const ChatFormat* chat = nullptr;  ///< Set if each line is a chat.
};

/// Returns the record of the chat that a line stands for: a user's turn, or in JSON a list of turns or an object with
/// such a list under `messages` or `conversations`, or one turn.
std::string chat_of_line(const ChatFormat& format, const std::string& line, uint64_t number) {
  std::string marks = line.substr(0, 64);
  std::erase_if(marks, is_ascii_space);
  std::string record = chat_record({{"user", line}});
  const bool one_turn = marks.starts_with(R"({"role":)") || marks.starts_with(R"({"from":)");
  const bool share_gpt = marks.starts_with(R"({"conversations":)");
  if (one_turn || share_gpt || marks.starts_with("[{\"") || marks.starts_with(R"({"messages":)")) {
    const std::string json = one_turn          ? R"({"messages":[)" + line + "]}"
                             : marks[0] == '[' ? R"({"messages":)" + line + "}"
                                               : line;
    const std::string padded = json + std::string(Bytes::spare, ' ');
    const std::vector<std::string> keys{share_gpt ? "conversations" : "messages"};
    JsonFields reader(keys, {.mends = false, .reads_chats = true, .keeps_empty = true, .is_prompt = true});
    std::vector<std::string_view> fields;
    const std::optional<Drop> fault = reader.read({padded.data(), json.size()}, fields);
    if (fault || !is_chat(fields[0]))
      throw std::runtime_error(
          fmt::format("line {} begins as JSON, and is no list of turns ({}).\n  Write it as [{{\"role\": \"user\", "
                      "\"content\": \"Hello\"}}]. The roles are system, user, assistant and tool.",
                      grouped(number), fault.value_or(Drop::missing_field).name));
    record = fields[0];
  }
  try {
    std::vector<int32_t> ids;
    format.encode_prompt(record, ids);
  } catch (const jinja::Rejected& error) {
    throw std::runtime_error(fmt::format("line {}: the model's chat template rejects it: {}.\n  Change its turns.",
                                         grouped(number), error.what()));
  }
  return record;
}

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
    if (format.chat != nullptr) line = chat_of_line(*format.chat, line, done + 1 + (&line - lines.data()));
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
    text += format.output(std::move(output.text)) + '\n';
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
  const LoadedModel model(given.run, given.changes, given.base);
  if (!model.decoder().translates()) throw UsageError(given.run + " is a language model.\n  Use `flowtrain generate`.");
  return answer_all(model.decoder(),
                    {{.beam = given.beam.value_or(usual_beam), .length_penalty = given.length_penalty},
                     given.max_tokens,
                     false,
                     given.allow_unknown},
                    {}, {on_one_line});
}

int generate_command(const UseArguments& given) {
  const float temperature = given.temperature.value_or(given.top_p || given.top_k > 0 ? 1 : 0);
  if (temperature > 0 && given.beam.value_or(1) > 1) {
    throw UsageError(
        "--beam searches for the likeliest text, and --temperature, --top-p and --top-k draw at random.\n  Choose "
        "one.");
  }
  if (given.top_p == 0.0F) throw UsageError("--top-p must be above 0.\n  Leave it out to take the likeliest tokens.");
  const LoadedModel model(given.run, given.changes, given.base);
  if (model.decoder().translates())
    throw UsageError(given.run + " is a translation model.\n  Use `flowtrain translate`.");
  if (!model.config().traits().writes_text)
    throw UsageError(given.run + " is an ELMo, which writes no text.\n  Use `flowtrain embed`.");
  const gpu::SearchOptions search{.beam = given.beam.value_or(1),
                                  .temperature = temperature,
                                  .top_p = given.top_p.value_or(1),
                                  .random = Random(given.seed, "generate"),
                                  .stop_at_end = !given.keep_going,
                                  .top_k = given.top_k};
  const auto output = [&](std::string text) {
    if (given.json) return ReportJson(text).dump(-1, ' ', false, ReportJson::error_handler_t::replace);
    return given.keep_going || !given.prompts.empty() ? text : on_one_line(std::move(text));
  };
  return answer_all(model.decoder(), {search, given.max_tokens, given.echo, given.allow_unknown}, given.prompts,
                    {output, given.chat ? &model.vocabularies().chat() : nullptr});
}

}  // namespace flowtrain
