#include "nodes/corpus/clean/command/filter_program.h"

#include <fmt/format.h>

#include <chrono>

#include "nodes/common/json.h"
#include "nodes/common/process/child.h"
#include "nodes/common/text/wording.h"
#include "nodes/corpus/chat.h"
#include "nodes/corpus/parse/parse.h"
#include "nodes/corpus/riders.h"
#include "nodes/corpus/source/chunk.h"
#include "nodes/corpus/write/line_format.h"

namespace flowtrain {
namespace {

/// One pass through one start of the program.
class FilterPass {
 public:
  FilterPass(const FilterProgram& program, const RecordPorts& ports, uint64_t epoch)
      : program_(program), ports_(ports), epoch_(epoch), child_(program.command, Child::Output::captured, "filter") {}

  /// Writes the block's records to the program, and sends the rest of the block on.
  void add(const RecordBlock& block) {
    const std::string lines = lines_of(block);
    RecordBlock rest{.epoch = epoch_};
    rest.add_account_of(block);
    rest.account.whole = false;
    ports_.send(std::move(rest));
    last_sign_ = Clock::now();
    for (std::string_view left = lines; !left.empty();) {
      if (const std::optional<Child::Exit> exit = child_.await_exit(0)) refuse_exit(*exit);
      child_.await_output(true, tick);
      const size_t written = child_.write(left, 0);
      left.remove_prefix(written);
      take_output(written > 0);
    }
  }

  void finish() {
    child_.close_input();
    last_sign_ = Clock::now();
    while (take_output(false)) child_.await_output(false, tick);
    std::optional<Child::Exit> exit;
    for (; !exit; exit = child_.await_exit(tick)) take_output(false);
    if (exit->status() != 0 || child_.unread() > 0) refuse_exit(*exit);
    if (!output_.empty()) send_lines(output_ += '\n');
    RecordBlock last{.epoch = epoch_,
                     .ends_epoch = true,
                     .account = {.read = received_ - std::min(received_, sent_), .whole = true}};
    last.account.drop(program_.reason, sent_ - std::min(received_, sent_));
    ports_.send(std::move(last));
  }

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr double tick = 0.1;

  [[noreturn]] void fail(const std::string& cause, std::string_view way_out) const {
    throw std::runtime_error(
        fmt::format("{}: the filter {} {}.\n  {}", program_.table, toml_string(program_.command[0]), cause, way_out));
  }

  [[noreturn]] void refuse_exit(const Child::Exit& exit) const {
    if (exit.status() != 0) fail(exit.describe(), "What it wrote to standard error is above.");
    fail("exited before the end of its input", "It must read all of it.");
  }

  std::string lines_of(const RecordBlock& block) {
    static constexpr std::string_view use_json = "Set format = \"jsonl\", if the program can take that.";
    LineFormat format(program_.json ? LineFormat::Style::json : LineFormat::Style::tsv, {},
                      {.aligned = program_.aligned});
    std::string lines;
    std::vector<std::string_view> fields;
    for (size_t index = 0; index < block.size(); ++index) {
      const std::string_view record = block[index];
      fields.clear();
      for_each_part(own_fields(record), field_separator, [&](std::string_view field) { fields.push_back(field); });
      for (size_t field = 0; sent_ == 0 && field < fields.size(); ++field)
        names_.push_back(name_of_field(field, fields, program_.aligned));
      ++sent_;
      if (fields.size() != names_.size())
        fail(fmt::format("would get records of {} and of {}", names_.size(), counted(fields.size(), "field")),
             "Choose the dataset's `fields`.");
      if (!program_.json && !riders_of(record).empty())
        fail("takes lines of TSV, which cannot carry a record's other keys",
             std::string(use_json) +
                 " Or put each `threshold` before it, and name only the record's own fields in write.fields.");
      if (!program_.json && names_.size() == 1 && !is_chat(record) &&
          record.find_first_of("\r\n") == std::string_view::npos) {
        has_tabs_ = has_tabs_ || record.find('\t') != std::string_view::npos;
        lines.append(record) += '\n';
        continue;
      }
      format.append(lines, &record);
      if (!program_.json && (is_chat(record) || format.flattened() > 0))
        fail("takes lines of TSV, which cannot hold a chat, or a field with a tab or a line break", use_json);
    }
    return lines;
  }

  /// Sends on the whole lines that have come. Returns false at the output's end.
  bool take_output(bool has_written) {
    ports_.throw_if_unwanted();
    const size_t before = output_.size();
    const size_t unread = child_.unread();
    const bool open = child_.read(output_);
    const bool alive = has_written || output_.size() > before || std::exchange(unread_, unread) != unread;
    if (const size_t end = std::string_view(output_).substr(before).rfind('\n'); end != std::string_view::npos) {
      send_lines(std::string_view(output_).substr(0, before + end + 1));
      output_.erase(0, before + end + 1);
    }
    if (output_.size() > Chunk::longest_line)
      fail("wrote a line of over 64 MiB", "It must end each record with a newline.");
    if (alive) last_sign_ = Clock::now();
    if (std::chrono::duration<double>(Clock::now() - last_sign_).count() > program_.timeout)
      fail(fmt::format("has neither read nor written for {} s", program_.timeout),
           "If it is only slow, raise its `timeout`.");
    return open;
  }

  void send_lines(std::string_view lines) {
    RecordBlock block{.epoch = epoch_};
    for_each_part(lines.substr(0, lines.size() - 1), '\n', [&](std::string_view line) {
      if (sent_ == 0 || !is_utf8(line)) refuse_line(line, sent_ == 0 ? "comes from no input" : "is not UTF-8");
      const std::string record = program_.json ? record_of_json(line) : record_of_tsv(without_crs(line));
      bool has_blank = false;
      for_each_part(own_fields(record), field_separator,
                    [&](std::string_view field) { has_blank = has_blank || is_blank(field); });
      if (has_blank && !program_.keeps_empty) {
        block.drop(program_.reason.by("empty"), record, received_++);
      } else {
        block.add(record, received_++);
      }
    });
    ports_.send(std::move(block));
  }

  [[noreturn]] void refuse_line(std::string_view line, const std::string& cause) const {
    fail(fmt::format("wrote {} as its line {}, which {}", toml_string(line.substr(0, 80)), grouped(received_ + 1),
                     cause),
         "It may drop and edit lines, but must keep their form.");
  }

  std::string record_of_tsv(std::string_view line) const {
    std::string record(line);
    if (names_.size() == 1 && has_tabs_) return record;
    const size_t columns = std::ranges::count(line, '\t') + 1;
    if (columns != names_.size())
      refuse_line(line, fmt::format("has {}, where its input has {}", counted(columns, "column"), names_.size()));
    std::ranges::replace(record, '\t', field_separator);
    return record;
  }

  std::string record_of_json(std::string_view line) const {
    std::string record;
    for (const std::string& name : names_) {
      const auto value = nlohmann::ordered_json::parse(find_member(line, name).value_or(""), nullptr, false);
      const auto is_turn = [](const auto& turn) {
        return turn.is_object() && turn.value("role", nlohmann::ordered_json()).is_string() &&
               turn.value("content", nlohmann::ordered_json()).is_string();
      };
      const bool chat =
          name == "messages" && value.is_array() && !value.empty() && std::all_of(value.begin(), value.end(), is_turn);
      if (!chat && !value.is_string()) refuse_line(line, fmt::format("is no JSON object with its \"{}\"", name));
      if (&name != names_.data()) record += field_separator;
      record += chat ? std::string(chat_mark) + value.dump() : value.get<std::string>();
    }
    std::string riders = "{";
    for_each_member(line, [&](std::string_view key, std::string_view value) {
      if (std::ranges::find(names_, key) != names_.end()) return;
      append_json_key(riders, key);
      riders += value;
    });
    return riders.size() == 1 ? record : record + rider_separator + riders + '}';
  }

  const FilterProgram& program_;
  const RecordPorts& ports_;
  uint64_t epoch_;
  Child child_;
  std::vector<std::string> names_;  ///< The names of the records' own fields.
  bool has_tabs_ = false;           ///< A record of one field has had a tab, so that tabs are text.
  std::string output_;              ///< The start of a line that the program is writing.
  uint64_t sent_ = 0;
  uint64_t received_ = 0;
  size_t unread_ = 0;
  Clock::time_point last_sign_;
};

}  // namespace

void filter_through(const FilterProgram& program, const RecordPorts& ports) {
  std::optional<FilterPass> pass;
  for (std::optional<RecordBlock> block = ports.receive(); block; block = ports.receive()) {
    if (!pass) pass.emplace(program, ports, block->epoch);
    pass->add(*block);
    if (!block->ends_epoch) continue;
    pass->finish();
    pass.reset();
  }
}

}  // namespace flowtrain
