// translate and generate.

#include <fmt/core.h>

#include <csignal>

#include "nodes/common/errors.h"
#include "nodes/common/log.h"
#include "nodes/common/wording.h"
#include "nodes/job/loaded_model.h"
#include "nodes/training/report_json.h"
#include "tools/flowtrain/commands.h"
#include "tools/flowtrain/use.h"

namespace flowtrain {
namespace {

/// Standard input's lines: many at once while they come quickly, and each as it comes while they do not.
class InputLines {
 public:
  /// Empty at the end.
  std::vector<std::string> next() {
    constexpr size_t enough = 4096;
    constexpr std::chrono::milliseconds patience{10};
    std::vector<std::string> lines;
    while (!ended_ && lines.size() < enough) {
      const std::optional<size_t> count = input_.read_within(lines.empty() ? 100 * patience : patience, buffer_);
      if (!count && !lines.empty()) break;
      ended_ = count == 0;
      std::string_view bytes(buffer_.data(), count.value_or(0));
      for (size_t end = 0; (end = bytes.find('\n')) != std::string_view::npos; bytes.remove_prefix(end + 1)) {
        append(bytes.substr(0, end));
        lines.push_back(take_line());
      }
      append(bytes);
      if (ended_ && !line_.empty()) lines.push_back(take_line());
    }
    return lines;
  }

 private:
  /// Far more than any model takes, so that a line with no end cannot fill the memory.
  static constexpr size_t longest = 16 << 20;

  void append(std::string_view bytes) { line_ += bytes.substr(0, longest - line_.size()); }

  std::string take_line() {
    std::string line = std::exchange(line_, {});
    if (++number_ == 1) {
      if (line.starts_with("\xef\xbb\xbf")) line.erase(0, 3);
      if (line.starts_with("\xff\xfe") || line.starts_with("\xfe\xff") || line.starts_with("\x1f\x8b")) {
        throw std::runtime_error(
            "standard input is UTF-16, or compressed.\n  Give plain UTF-8, as `iconv -f UTF-16 -t UTF-8` or `zcat` "
            "writes.");
      }
    }
    if (line.ends_with('\r')) line.pop_back();
    return line;
  }

  File input_ = File::stream("/dev/fd/0");
  std::vector<char> buffer_ = std::vector<char>(64 << 10);
  std::string line_;
  uint64_t number_ = 0;
  bool ended_ = false;
};

using Format = std::function<std::string(std::string)>;

/// `done` counts the lines before these.
void answer(const TextDecoder& decoder, const TextDecoder::Options& options, std::vector<std::string> lines,
            uint64_t& done, const Format& format) {
  for (size_t index = 0; index < lines.size(); ++index) {
    std::string& line = lines[index];
    if (!is_utf8(line)) {
      log::warning(
          fmt::format("line {} is not UTF-8, so its stray bytes are read as U+FFFD", grouped(done + index + 1)));
      line = Json::parse(text_of(line));
    }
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
    text += format(std::move(output.text)) + '\n';
  }
  print(text);
}

int answer_all(const TextDecoder& decoder, const TextDecoder::Options& options, const std::vector<std::string>& given,
               const Format& format) try {
  uint64_t done = 0;
  if (!given.empty()) {
    answer(decoder, options, given, done, format);
    return 0;
  }
  InputLines input;
  for (std::vector<std::string> lines; !(lines = input.next()).empty();) answer(decoder, options, lines, done, format);
  return 0;
} catch (const std::system_error& error) {
  if (error.code() != std::errc::broken_pipe) throw;
  return 128 + SIGPIPE;
}

}  // namespace

int translate_command(const UseArguments& given) {
  constexpr int usual_beam = 4;
  const LoadedModel model({given.run, given.changes});
  if (!model.decoder().translates()) throw UsageError(given.run + " is a language model.\n  Use `flowtrain generate`.");
  return answer_all(
      model.decoder(),
      {{.beam = given.beam.value_or(usual_beam), .length_penalty = given.length_penalty}, given.max_tokens}, {},
      on_one_line);
}

int generate_command(const UseArguments& given) {
  const float temperature = given.temperature.value_or(given.top_p ? 1 : 0);
  if (temperature > 0 && given.beam.value_or(1) > 1) {
    throw UsageError(
        "--beam searches for the likeliest text, and --temperature and --top-p draw at random.\n  Choose one.");
  }
  if (given.top_p == 0.0F) throw UsageError("--top-p must be above 0.\n  Leave it out to take the likeliest tokens.");
  const LoadedModel model({given.run, given.changes});
  if (model.decoder().translates())
    throw UsageError(given.run + " is a translation model.\n  Use `flowtrain translate`.");
  const gpu::SearchOptions search{.beam = given.beam.value_or(1),
                                  .temperature = temperature,
                                  .top_p = given.top_p.value_or(1),
                                  .random = Random(given.seed, "generate"),
                                  .stop_at_end = !given.keep_going};
  return answer_all(model.decoder(), {search, given.max_tokens, given.echo}, given.prompts, [&](std::string text) {
    if (given.json) return Json(text).dump(-1, ' ', false, Json::error_handler_t::replace);
    return given.keep_going || !given.prompts.empty() ? text : on_one_line(std::move(text));
  });
}

}  // namespace flowtrain
