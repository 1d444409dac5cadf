// translate and generate.

#include <fmt/core.h>

#include <csignal>

#include "nodes/commands/use/given_files.h"
#include "nodes/commands/use/loaded_model.h"
#include "nodes/commands/use/shortlist_file.h"
#include "nodes/common/errors.h"
#include "nodes/common/log.h"
#include "nodes/common/text/wording.h"
#include "nodes/corpus/chat.h"
#include "nodes/corpus/parse/json_fields.h"
#include "nodes/corpus/source/chunk.h"
#include "nodes/corpus/source/names.h"
#include "nodes/corpus/write/compression.h"
#include "nodes/store/report_json.h"
#include "nodes/vocabulary/chat_format.h"
#include "nodes/vocabulary/prefix_check.h"
#include "tools/flowtrain/commands.h"
#include "tools/flowtrain/use/input_lines.h"
#include "tools/flowtrain/use/use.h"

namespace flowtrain {
namespace {

/// How lines are read and written.
struct Format {
  /// Gives the line for a hypothesis of the input with this index.
  std::function<std::string(uint64_t index, TextDecoder::Hypothesis)> output;
  const ChatFormat* chat = nullptr;  ///< Set if each line is a chat.
  std::function<void(std::string_view)> write = print_text;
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
  uint64_t too_long = 0;
  uint64_t empty = 0;  ///< Translations with no text, of lines that had some.
};

void answer(const TextDecoder& decoder, const TextDecoder::Options& options, std::vector<std::string> lines,
            Counts& counts, const Format& format) {
  uint64_t& done = counts.done;
  for (std::string& line : lines) {
    if (decoder.translates() && is_blank(line)) line.clear();
    if (format.chat != nullptr) line = chat_of_line(*format.chat, line, done + 1 + (&line - lines.data()));
  }
  std::string text;
  const uint64_t before = done;
  const std::vector<std::string_view> inputs(lines.begin(), lines.end());
  for (TextDecoder::Output& output : decoder.decode(inputs, options, done)) {
    ++done;
    if (output.cut > 0 && counts.too_long++ < Counts::most_named) {
      log::warning(fmt::format("line {} is too long for the model's batch.length ({}), so it goes without its {} {}",
                               grouped(done), decoder.length(), decoder.translates() ? "last" : "first",
                               counted(output.cut, "token")));
    }
    if (output.found[0].limit > 0 && counts.at_limit++ < Counts::most_named) {
      log::warning(
          fmt::format("the output for line {} is cut at the length limit of {}. --max-tokens sets that, as far as the "
                      "model has positions",
                      grouped(done), counted(output.found[0].limit, "token")));
    }
    if (decoder.translates() && !inputs[done - 1 - before].empty() && is_blank(output.found[0].text)) ++counts.empty;
    for (TextDecoder::Hypothesis& found : output.found) text += format.output(done - 1, std::move(found)) + '\n';
  }
  format.write(text);
}

using TakeLines = std::function<void(std::vector<std::string>)>;
/// Passes all the inputs on, some at a time.
using LineSource = std::function<void(const TakeLines&)>;

void lines_of_standard_input(const TakeLines& take) {
  InputLines input;
  for (std::vector<std::string> lines; !(lines = input.next()).empty();) take(std::move(lines));
}

/// Passes on the first field of each record of the job's dataset.
void lines_of_files(const Job& job, const TakeLines& take) {
  constexpr size_t most_lines = 4096;
  constexpr size_t most_bytes = 4 << 20;
  std::vector<std::string> lines;
  size_t bytes = 0;
  read_given_files(job, [&](const RecordBlock& block) {
    for (size_t index = 0; index < block.size(); ++index) {
      bytes += lines.emplace_back(Texts(block[index])[0]).size();
      if (lines.size() < most_lines && bytes < most_bytes) continue;
      take(std::exchange(lines, {}));
      bytes = 0;
    }
  });
  take(std::move(lines));
}

int answer_all(const TextDecoder& decoder, const TextDecoder::Options& options, const LineSource& source,
               const Format& format) try {
  Counts counts;
  source([&](std::vector<std::string> lines) { answer(decoder, options, std::move(lines), counts, format); });
  if (counts.too_long > Counts::most_named)
    log::warning(
        fmt::format("{} of {} were too long, and are cut", grouped(counts.too_long), counted(counts.done, "line")));
  if (counts.at_limit > Counts::most_named)
    log::warning(
        fmt::format("{} of {} are cut at the length limit", grouped(counts.at_limit), counted(counts.done, "output")));
  if (counts.empty > 0)
    log::warning(fmt::format(
        "there is an empty translation for {} with text. If the model has barely trained, train it for longer",
        counted(counts.empty, "line")));
  return 0;
} catch (const std::system_error& error) {
  if (error.code() != std::errc::broken_pipe) throw;
  return 128 + SIGPIPE;
}

/// The search that the flags ask for. `usual_beam` applies unless they draw at random.
gpu::SearchOptions search_of(const UseArguments& given, int usual_beam, std::string_view purpose) {
  const float temperature = given.temperature.value_or(given.top_p || given.top_k > 0 ? 1 : 0);
  if (temperature > 0 && given.beam.value_or(1) > 1) {
    throw UsageError(
        "--beam searches for the likeliest text, and --temperature, --top-p and --top-k draw at random.\n  Choose "
        "one.");
  }
  if (given.top_p == 0.0F) throw UsageError("--top-p must be above 0.\n  Leave it out to take the likeliest tokens.");
  const int beam = given.beam.value_or(temperature > 0 ? 1 : std::max(usual_beam, given.n_best.value_or(0)));
  if (given.n_best.value_or(0) > beam)
    throw UsageError(fmt::format(
        "--n-best: a search with a beam of {} finds no more than that.\n  Raise --beam, and draw nothing at random.",
        beam));
  return {.beam = beam,
          .length_penalty = given.length_penalty,
          .temperature = temperature,
          .top_p = given.top_p.value_or(1),
          .random = Random(given.seed, purpose),
          .stop_at_end = !given.keep_going,
          .top_k = given.top_k,
          .n_best = given.n_best == 0 ? beam : given.n_best.value_or(1),
          .needs_scores = given.n_best.has_value()};
}

void warn_of_missing_prefix(const Fingerprint& run, const Prefixes& prefixes) {
  for (const auto& [key, value] : run) {
    const bool source = key.ends_with(".source_prefix");
    if (!key.starts_with("data.") || (!source && !key.ends_with(".target_prefix")) || !prefixes.empty()) continue;
    return log::warning(fmt::format("the model was trained with {} = {}, and no --{}-prefix is given", key, value,
                                    source ? "source" : "target"));
  }
}

}  // namespace

int translate_command(const UseArguments& given) {
  constexpr int usual_beam = 4;
  TextDecoder::Options options{.search = search_of(given, usual_beam, "translate"),
                               .most_tokens = given.max_tokens,
                               .allow_unknown = given.allow_unknown,
                               .prefixes = {given.source_prefix, given.target_prefix},
                               .links = given.word_alignment ? LinkUnit::words
                                        : given.alignment    ? LinkUnit::tokens
                                                             : LinkUnit::none};
  std::optional<Job> files;
  if (!given.inputs.empty()) files = load_job_of_files(given.changes, given.inputs, GivenRecords::every_line);
  if (files) refuse_to_overwrite(files->data, given.output);
  if (const std::string_view format = format_by_name(given.output); format != "text" && format != "tsv")
    throw UsageError(fmt::format(
        "--output: it gets lines of text, and its name says {}.\n  Rename it, or write that with a [translate] job.",
        format));
  const LoadedModel model(given.run, given.changes, given.base);
  if (!model.decoder().translates()) throw UsageError(given.run + " is a language model.\n  Use `flowtrain generate`.");
  check_prefixes(model.vocabularies(), options.prefixes, Prefixes{"--source-prefix", "--target-prefix"});
  warn_of_missing_prefix(model.fingerprint(), options.prefixes);
  if (!given.shortlist.empty())
    options.shortlist = read_shortlist(given.shortlist, model.vocabularies(), model.vocabulary_options());

  Format format{[&](uint64_t index, TextDecoder::Hypothesis found) {
    std::string line = on_one_line(std::move(found.text));
    if (options.links != LinkUnit::none) line += " ||| " + found.links;
    return given.n_best
               ? fmt::format("{} ||| {} ||| F0= {:.6f} ||| {:.6f}", index, line, found.log_probability, found.score)
               : line;
  }};
  std::optional<File> output;
  if (!given.output.empty() && given.output != "-") {
    output.emplace(given.output, File::Mode::replace);
    format.write = [&output, suffix = Path(given.output).extension().string()](std::string_view text) {
      output->write(is_compression(suffix) ? compress(suffix, text) : std::string(text));
    };
  }
  return answer_all(
      model.decoder(), options,
      [&](const TakeLines& take) { files ? lines_of_files(*files, take) : lines_of_standard_input(take); }, format);
}

int generate_command(const UseArguments& given) {
  const gpu::SearchOptions search = search_of(given, 1, "generate");
  const LoadedModel model(given.run, given.changes, given.base, LoadedModel::Weights::mapped);
  if (model.decoder().translates())
    throw UsageError(given.run + " is a translation model.\n  Use `flowtrain translate`.");
  if (!model.config().traits().writes_text)
    throw UsageError(given.run + " is an ELMo, which writes no text.\n  Use `flowtrain embed`.");
  const auto output = [&](uint64_t /*index*/, TextDecoder::Hypothesis found) {
    model.check_weights();
    if (given.json) return ReportJson(found.text).dump(-1, ' ', false, ReportJson::error_handler_t::replace);
    return given.keep_going || !given.prompts.empty() ? found.text : on_one_line(std::move(found.text));
  };
  const auto source = [&](const TakeLines& take) {
    if (given.prompts.empty()) {
      return lines_of_standard_input([&](std::vector<std::string> lines) {
        model.check_weights();
        take(std::move(lines));
      });
    }
    std::vector<std::string> lines;
    lines.reserve(given.prompts.size());
    for (const std::string& line : given.prompts) lines.push_back(as_utf8(line, lines.size() + 1));
    take(std::move(lines));
  };
  return answer_all(model.decoder(), {search, given.max_tokens, given.echo, given.allow_unknown}, source,
                    {output, given.chat ? &model.vocabularies().chat() : nullptr});
}

}  // namespace flowtrain
