#include "nodes/commands/write/write_run.h"

#include <fmt/format.h>

#include <chrono>
#include <list>

#include "graph/drawing.h"
#include "nodes/commands/common/life_cycle.h"
#include "nodes/commands/common/profiles.h"
#include "nodes/commands/write/model_node.h"
#include "nodes/commands/write/target_writer.h"
#include "nodes/common/errors.h"
#include "nodes/common/log.h"
#include "nodes/common/text/wording.h"
#include "nodes/corpus/columnar/parquet_writer.h"
#include "nodes/job/fingerprint.h"
#include "nodes/job/revision.h"
#include "nodes/profile/verdict.h"
#include "nodes/wiring/writing.h"

namespace flowtrain {
namespace {

constexpr std::string_view write_anew = "anew with --restart, or choose another folder with --set output=DIR.";

/// The sink of a job with a `[write]`.
class WriteSink final : public Sink {
 public:
  WriteSink(WriteOptions options, Interruption& interruption, FileSystem& file_system)
      : options_(std::move(options)), interruption_(interruption), file_system_(file_system) {}

  const WriteOutcome& outcome() const { return outcome_; }

  /// Removes the files that the folder's earlier run made and that are in this one's way, for a restart.
  void clear_way(const Job& job, const RunFolder& folder) const {
    const std::set<Path> earlier = files_in_way(job, folder);
    for (const WriteOptions::Target& target : options_.targets())
      refuse_foreign_files(target, options_.shard_size > 0, earlier);
    for (const Path& file : earlier) file_system_.remove(file);
    if (!earlier.empty())
      log::info(fmt::format("removed {} that the earlier run wrote", counted(earlier.size(), "file")));
  }

  void restore(JobStart& start) override {
    Job& job = start.job;
    const RunFolder& folder = start.folder.value();
    job.observers.emplace_back([&folder](graph::Graph& graph) {
      show_live(graph, folder, [](graph::Profile profile) { return RunProfile{std::move(profile)}; });
    });
    state_file_ = folder.write_state();
    if (!load_state(job, folder)) {
      for (const WriteOptions::Target& target : options_.targets())
        refuse_foreign_files(target, options_.shard_size > 0, {});
      state_ = {.fingerprint = fingerprint_of(job),
                .accounts = std::vector<Account>(job.data.size()),
                .targets = std::vector<WriteState::Target>(options_.targets().size())};
    }
    for (const WriteOptions::Target& target : options_.targets())
      writers_.emplace_back(target, options_.shard_size > 0, state_.targets.at(writers_.size()), file_system_,
                            [this] { save(); });
  }

  bool has_work(JobStart& start) override {
    for (const TargetWriter& writer : writers_) writer.recover();
    if (!is_done()) return true;
    file_system_.remove(start.folder.value().model_results());
    // A kill or a failure may have come between the state and the report.
    Report report{.status = "finished", .reason = "until"};
    count(start, report);
    start.folder.value().write_report(to_json(report));
    outcome_ = {true, fmt::format("already finished: {}--restart begins anew.\n", summary())};
    return false;
  }

  void prepare(JobStart& start) override {
    file_system_.make_folder(start.folder.value().checkpoints());
    if (records() > 0) log::info(fmt::format("resuming after {}", counted(records(), "written record")));
    if (start.job.model_node) model_.emplace(start.job, *start.job.model_node, start.folder.value().model_results());
    find_held_out(start.job, start.workspace);
    if (model_) model_->find_least_score(start.workspace);
  }

  Report consume(JobStart& start) override {
    WriteStart from{state_.datasets_done};
    for (const WriteState::Target& target : state_.targets) from.places.push_back(target.place);
    const auto write_all = [&](const graph::Inlet<Frame>& frames) {
      try {
        write(start.job, frames);
      } catch (const std::system_error& error) {
        throw std::runtime_error(fmt::format(
            "{}.\n  Give the job room and the right to write there. The same command then goes on.", error.what()));
      }
    };
    const auto pipeline = wire_writing(start.job, start.workspace, from, write_all,
                                       [this](Portion portion, const std::stop_token& interrupt) {
                                         return model_.value().apply(std::move(portion), interrupt);
                                       });
    const auto keep_profile = [&] {
      start.profile = {.graph = pipeline->graph().profile(), .job = signature_of(start.job)};
    };
    interruption_.begin_training();
    try {
      pipeline->graph().run();
    } catch (...) {
      keep_profile();
      throw;
    }
    keep_profile();
    log::verbatim("\n" + describe(start.profile.value()));
    if (!is_done()) {
      outcome_ = {false, fmt::format("stopped after {}. The same command goes on from there.\n",
                                     counted(records(), "written record"))};
      return {.status = "interrupted", .reason = "signal"};
    }
    warn_of_losses();
    if (model_) end_model_node(start);
    outcome_ = {true, summary()};
    return {.status = "finished", .reason = "until"};
  }

  void count(const JobStart& start, Report& report) const override {
    std::vector<Account> accounts = state_.accounts;
    if (state_.datasets_done < options_.order.size() && !accounts.empty())
      accounts[options_.order[state_.datasets_done]] = current_;
    report.data = accounts_by_name(start.job, accounts);
    report.cut = state_.cut + cut_;
    report.fed = {.records = static_cast<int64_t>(records()), .seconds = state_.seconds};
    for (size_t index = 0; index < state_.targets.size(); ++index) {
      const Path folder = options_.targets()[index].path.parent_path();
      for (const WrittenFile& file : state_.targets[index].files)
        report.files.emplace_back(folder / file.path, file.records);
    }
  }

 private:
  using Clock = std::chrono::steady_clock;

  bool is_done() const { return state_.datasets_done == options_.order.size(); }

  uint64_t records(size_t target = 0) const {
    if (target >= state_.targets.size()) return 0;
    uint64_t sum = state_.targets[target].records;
    for (const WrittenFile& file : state_.targets[target].files) sum += file.records;
    return sum;
  }

  std::set<Path> files_in_way(const Job& job, const RunFolder& folder) const {
    std::set<Path> files;
    WriteState earlier;
    try {
      earlier = read_write_state(folder.write_state(), "");
    } catch (const std::runtime_error&) {
      return files;  // Without a sound state, no file is known to be the run's.
    }
    for (const WriteOptions::Target& target : options_.targets()) {
      for (const WriteState::Target& written : earlier.targets) {
        for (const WrittenFile& file : written.files) {
          const Path path = target.path.parent_path() / file.path;
          const bool is_in_way = target.path == path || target.path == path.parent_path();
          if (is_in_way && is_unchanged(path, file) && !is_input(job, path)) files.insert(path);
        }
      }
    }
    return files;
  }

  static bool is_input(const Job& job, const Path& path) {
    std::error_code absent;
    const auto is_it = [&](const Input& input) { return std::filesystem::equivalent(input.path, path, absent); };
    const auto in_side = [&](const Side& side) { return std::ranges::any_of(side.files, is_it); };
    const auto in_dataset = [&](const Dataset& dataset) { return std::ranges::any_of(dataset.sides, in_side); };
    return std::ranges::any_of(job.data, in_dataset) || std::ranges::any_of(job.held_out, in_dataset);
  }

  /// Returns false if there is nothing to go on from.
  bool load_state(Job& job, const RunFolder& folder) {
    if (!std::filesystem::exists(state_file_)) {
      const auto is_shown = [](const auto& entry) { return !entry.path().filename().string().starts_with('.'); };
      if (std::filesystem::is_directory(folder.checkpoints()) &&
          std::ranges::any_of(std::filesystem::directory_iterator(folder.checkpoints()), is_shown))
        throw UsageError(
            fmt::format("{} has the run of a job with no [write].\n  Begin {}", job.output.string(), write_anew));
      return false;
    }
    state_ = read_write_state(state_file_, fmt::format("Begin {}", write_anew));
    keep_earlier_defaults(state_.fingerprint, job);
    check_unchanged(state_.fingerprint, fingerprint_of(job), {}, job.output);
    if (const Dataset* streamed = job.streamed(); streamed != nullptr)
      throw UsageError(fmt::format("{} can be read only once, so this job cannot resume.\n  Begin {}",
                                   streamed->stream(), write_anew));
    return true;
  }

  /// The body of the write node.
  void write(const Job& job, const graph::Inlet<Frame>& frames) {
    const Clock::time_point began = Clock::now();
    const double seconds_before = state_.seconds;
    Progress now{.records = static_cast<int64_t>(records()), .seconds = state_.seconds};
    Progress saved = now;
    double logged = now.seconds;
    while (!is_done() && !interruption_.token().stop_requested()) {
      const std::optional<Frame> frame = frames.next(interruption_.token());
      if (!frame) break;
      now.seconds = state_.seconds = seconds_before + std::chrono::duration<double>(Clock::now() - began).count();
      if (frame->news) {
        take_news(*frame->news, frame->fills);
      } else {
        std::next(writers_.begin(), static_cast<ptrdiff_t>(frame->target))->add(*frame);
        if (frame->target == 0) now.records += static_cast<int64_t>(frame->records);
      }
      if (job.plan.save_every.recurs(std::exchange(saved, now), now) && now.records > 0) save();
      if (constexpr double log_seconds = 10; now.seconds - logged >= log_seconds && !is_done()) {
        logged = now.seconds;
        log::info(fmt::format(
            "{}: {}{}; {} written", job.data[options_.order[state_.datasets_done]].key(), describe(current_),
            current_.share > 0 ? fmt::format(", about {:.0f}% of its files", 100 * std::min(1.0, current_.share)) : "",
            grouped(now.records)));
      }
    }
    if (now.records > 0 || is_done()) save();
  }

  void take_news(const BlockNews& news, const std::array<uint64_t, 2>& fills) {
    current_ += news.account;
    flattened_ += news.flattened;
    cut_ += news.cut;
    state_.found |= news.found;
    if (!news.ends_dataset) return;
    state_.accounts[news.dataset] = std::exchange(current_, {});
    state_.flattened += std::exchange(flattened_, 0);
    state_.cut += std::exchange(cut_, 0);
    ++state_.datasets_done;
    for (size_t target = 0; target < state_.targets.size(); ++target)
      state_.targets[target].place = {.first_fill = fills[target]};
  }

  void save() {
    for (TargetWriter& writer : writers_) writer.sync();
    file_system_.replace(state_file_, to_json(state_));
  }

  void warn_of_losses() const {
    if (state_.flattened > 0)
      log::warning(fmt::format("in {}, a line break or a tab became a space. JSONL and Parquet would keep them.",
                               counted(state_.flattened, "record")));
    const std::vector<LineFormat::Choice>& choices = options_.choices.front();
    for (size_t index = 0; index < std::min<size_t>(choices.size(), 64); ++index) {
      if ((state_.found >> index & 1) == 0)
        log::warning(
            fmt::format("write.fields: no record has {}, so it is empty throughout", toml_string(choices[index].name)));
    }
  }

  void end_model_node(const JobStart& start) {
    model_.reset();
    file_system_.remove(start.folder.value().model_results());
    for (size_t index = 0; index < state_.accounts.size(); ++index) {
      const Account& account = state_.accounts[index];
      const uint64_t too_long = account.dropped_as({"too_long"}) + account.dropped_as({"output_too_long"});
      const std::string line = fmt::format("{}, after the model: {}", start.job.data[index].key(), describe(account));
      too_long > 0 ? log::warning(line) : log::info(line);
    }
    if (state_.cut > 0)
      log::warning(
          fmt::format("in {}, the source or the output was cut for its length", counted(state_.cut, "record")));
  }

  std::string summary() const {
    std::string text;
    for (size_t index = 0; index < state_.targets.size(); ++index) {
      const std::vector<WrittenFile>& files = state_.targets[index].files;
      uint64_t bytes = 0;
      for (const WrittenFile& file : files) bytes += file.bytes;
      text += fmt::format("wrote {} to {}: {}{}\n", counted(records(index), index == 0 ? "record" : "dropped record"),
                          options_.targets()[index].path.string(), graph::format_bytes(bytes),
                          options_.shard_size > 0 ? " in " + counted(files.size(), "shard") : "");
    }
    return text;
  }

  WriteOptions options_;
  Interruption& interruption_;
  FileSystem& file_system_;
  Path state_file_;
  WriteState state_;
  std::list<TargetWriter> writers_;
  std::optional<ModelNode> model_;
  // These three are of the dataset that is being written, which a resume reads again.
  Account current_;
  uint64_t flattened_ = 0;
  uint64_t cut_ = 0;
  WriteOutcome outcome_;
};

}  // namespace

WriteOutcome run_write_job(const Job& job, bool restart, Interruption& interruption, FileSystem& file_system) {
  // Whatever can be refused is refused before the folder is touched.
  const WriteOptions& options = job.write.value();
  for (const WriteOptions::Target& target : options.targets()) {
    if (target.format == WriteOptions::Format::parquet) require_parquet();
  }
  wire_writing(job, {}, {}, nullptr);
  WriteSink sink(options, interruption, file_system);
  LifeCycle cycle(job, sink, {.file_system = &file_system, .restart = restart});
  if (restart) sink.clear_way(job, cycle.start().folder.value());
  cycle.run();
  return sink.outcome();
}

}  // namespace flowtrain
