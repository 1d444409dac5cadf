#include "nodes/commands/write/write_run.h"

#include <fmt/format.h>

#include "graph/drawing.h"
#include "nodes/commands/common/life_cycle.h"
#include "nodes/commands/common/profiles.h"
#include "nodes/commands/write/corpus_writer.h"
#include "nodes/commands/write/division.h"
#include "nodes/commands/write/model_node.h"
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

/// Where the ranks of a divided job keep their states, their models' results, and their parts of a single file.
Path parts_folder(const Job& job) { return job.output / "checkpoints" / "ranks"; }

/// The sum of the ranks' states. It lists their files in order.
WriteState sum_of(const std::vector<std::string>& states) {
  WriteState sum;
  for (const std::string& text : states) {
    const WriteState part = parse_write_state(text);
    sum.accounts.resize(part.accounts.size());
    sum.targets.resize(part.targets.size());
    for (size_t index = 0; index < part.accounts.size(); ++index) sum.accounts[index] += part.accounts[index];
    for (size_t index = 0; index < part.targets.size(); ++index) {
      std::ranges::copy(part.targets[index].files, std::back_inserter(sum.targets[index].files));
      sum.targets[index].records += part.targets[index].records;
    }
    sum.flattened += part.flattened;
    sum.cut += part.cut;
    sum.found |= part.found;
    sum.seconds = std::max(sum.seconds, part.seconds);
  }
  return sum;
}

/// The sink of a job with a `[write]`. Of several ranks, each writes a part, and rank 0 then makes the whole of them.
class WriteSink final : public Sink {
 public:
  WriteSink(const Job& job, Interruption& interruption, FileSystem& file_system)
      : options_(job.write.value()),
        machines_(*job.devices.machines),
        interruption_(interruption),
        file_system_(file_system) {
    if (machines_.count() > 1) division_.emplace(job);
  }

  const RunOutcome& outcome() const { return outcome_; }

  /// Removes the files that the folder's earlier run made and that are in this one's way, for a restart.
  void clear_way(const Job& job, const RunFolder& folder) const {
    std::set<Path> earlier;
    add_files_in_way(job, folder.write_state(), earlier);
    std::error_code absent;
    for (const auto& entry : std::filesystem::directory_iterator(parts_folder(job), absent)) {
      if (entry.path().extension() == ".json") add_files_in_way(job, entry, earlier);
    }
    for (const WriteOptions::Target& target : options_.targets())
      refuse_foreign_files(target, options_.shard_size > 0, earlier);
    for (const Path& file : earlier) file_system_.remove(file);
    file_system_.remove(parts_folder(job));
    if (!earlier.empty())
      log::info(fmt::format("removed {} that the earlier run wrote", counted(earlier.size(), "file")));
  }

  void restore(JobStart& start) override {
    if (!start.folder) return;
    Job& job = start.job;
    const RunFolder& folder = *start.folder;
    job.observers.emplace_back([&folder](graph::Graph& graph) {
      show_live(graph, folder, [](graph::Profile profile) { return RunProfile{std::move(profile)}; });
    });
    std::optional<WriteState> state = load_state(job, folder);
    if (!state) {
      for (const WriteOptions::Target& target : options_.targets())
        refuse_foreign_files(target, options_.shard_size > 0, {});
      state = first_state(job);
      state->fingerprint = fingerprint_of(job);
      state->ranks = machines_.count();
    }
    const int ranks = state->ranks;
    whole_.emplace(options_, std::move(*state), folder.write_state(), file_system_);
    if (ranks != machines_.count() && !whole_->is_done())
      throw UsageError(fmt::format(
          "{} began on {}, which each have their own files, and this start has {}.\n  Start as many again, or begin {}",
          job.output.string(), counted(ranks, "rank"), machines_.count(), write_anew));
  }

  bool has_work(JobStart& start) override {
    if (whole_) whole_->recover();
    bool done = whole_ && whole_->is_done();
    machines_.share_value(done);
    outcome_.finished = done;
    if (!done || !start.folder) return !done;
    remove_what_resumes(start);
    // A kill or a failure may have come between the state and the report.
    Report report{.status = "finished", .reason = "until"};
    count(start, report);
    start.folder->write_report(to_json(report));
    outcome_.summary = fmt::format("already finished: {}--restart begins anew.\n", summary());
    return false;
  }

  void prepare(JobStart& start) override {
    if (start.folder) file_system_.make_folder(start.folder->checkpoints());
    if (division_) begin_part(start, *division_);
    const Job& job = own_job(start);
    if (const uint64_t records = records_in(division_ ? sum_of_parts() : own().state()); records > 0)
      log::info(fmt::format("resuming after {}", counted(records, "written record")));
    if (job.model_node)
      model_.emplace(job, *job.model_node,
                     division_ ? part_path(job, ".results") : start.folder.value().model_results());
    Job undivided = start.job;
    undivided.dedup_against.clear();
    find_held_out(undivided, start.workspace);
    find_record_hashes(job, start.workspace);
    if (division_) division_->connect(start.workspace, std::vector<uint64_t>(machines_.count()));
    if (model_) model_->find_least_score(start.workspace, machines_);
    if (!division_) return;
    std::vector<uint64_t> done;
    for (const std::string& count : machines_.gather(std::to_string(own().state().datasets_done)))
      done.push_back(std::stoull(count));
    division_->connect(start.workspace, done);
  }

  Report consume(JobStart& start) override {
    interruption_.begin_training();
    if (!own().is_done() || !start.workspace.served.empty()) run_graph(start);
    double unfinished = own().is_done() ? 0 : 1;
    machines_.sum(std::span(&unfinished, 1));
    if (division_) parts_ = sum_of_parts();
    // Another rank's signal may still be on its way.
    for (const std::string& signal : machines_.gather(std::to_string(interruption_.signal()))) {
      if (signal != "0") interruption_.request(std::stoi(signal));
    }
    if (unfinished > 0) {
      outcome_ = {false, fmt::format("stopped after {}. The same command goes on from there.\n",
                                     counted(records_in(counts()), "written record"))};
      return {.status = "interrupted", .reason = "signal"};
    }
    model_.reset();
    outcome_.finished = true;
    if (start.folder) end_job(start);
    return {.status = "finished", .reason = "until"};
  }

  void count(const JobStart& start, Report& report) const override {
    const WriteState state = counts();
    report.data = accounts_by_name(start.job, state.accounts);
    report.cut = state.cut;
    report.fed = {.records = static_cast<int64_t>(records_in(state)), .seconds = state.seconds};
    for (size_t index = 0; index < state.targets.size() && (!parts_ || options_.shard_size > 0); ++index) {
      const Path folder = options_.targets()[index].path.parent_path();
      for (const WrittenFile& file : state.targets[index].files)
        report.files.emplace_back(folder / file.path, file.records);
    }
  }

 private:
  CorpusWriter& own() { return part_ ? *part_ : whole_.value(); }
  const Job& own_job(const JobStart& start) const { return part_job_ ? *part_job_ : start.job; }
  WriteState counts() const { return parts_ ? *parts_ : whole_ ? whole_->progress() : WriteState(); }
  WriteState sum_of_parts() { return sum_of(machines_.gather(to_json(own().progress()))); }
  Path part_path(const Job& job, std::string_view suffix) const {
    return parts_folder(job) / fmt::format("{:05}{}", machines_.rank(), suffix);
  }

  WriteState first_state(const Job& job) const {
    return {.accounts = std::vector<Account>(job.data.size()),
            .targets = std::vector<WriteState::Target>(options_.targets().size())};
  }

  void begin_part(const JobStart& start, const Division& division) {
    if (whole_) {
      whole_->save();
      file_system_.make_folder(parts_folder(start.job));
    }
    machines_.gather({});
    if (!std::filesystem::exists(parts_folder(start.job)))
      throw UsageError(
          fmt::format("it cannot see {}, which rank 0 has made.\n  Put the output folder and write.path on a file "
                      "system that all nodes share.",
                      start.job.output.string()));
    Job& job = part_job_.emplace(division.own_part());
    job.observers = start.job.observers;
    log::info(fmt::format("{} divide the files", counted(machines_.count(), "rank")));
    if (const int idle = division.idle_ranks(); idle > 0 && machines_.leads())
      log::warning(
          fmt::format("{} of the {} ranks get no file. Give the job more files of about the same size, as a [write] "
                      "with a shard_size makes.",
                      idle, machines_.count()));

    WriteOptions files = job.write.value();
    const auto name = [&](WriteOptions::Target& target, std::string_view suffix) {
      target.prefix = fmt::format("{:05}-", machines_.rank());
      if (files.shard_size > 0) return;
      target.path = part_path(job, suffix);
      if (target.format == WriteOptions::Format::parquet) target.format = WriteOptions::Format::jsonl;
    };
    name(files.kept, ".kept");
    if (files.dropped) name(*files.dropped, ".dropped");
    const Path state_file = part_path(job, ".json");
    WriteState state = std::filesystem::exists(state_file)
                           ? read_write_state(state_file, fmt::format("Begin {}", write_anew))
                           : first_state(job);
    part_.emplace(std::move(files), std::move(state), state_file, file_system_).recover();
  }

  void run_graph(JobStart& start) {
    const Job& job = own_job(start);
    WriteStart from{.datasets_done = own().state().datasets_done, .interrupt = interruption_.token()};
    for (const WriteState::Target& target : own().state().targets) from.places.push_back(target.place);
    const auto write_all = [&](const graph::Inlet<Frame>& frames) {
      try {
        own().write(job, frames, interruption_.token());
      } catch (const std::system_error& error) {
        throw std::runtime_error(fmt::format(
            "{}.\n  Give the job room and the right to write there. The same command then goes on.", error.what()));
      }
    };
    const auto pipeline =
        wire_writing(job, start.workspace, from, write_all, [this](Portion portion, const std::stop_token& interrupt) {
          return model_.value().apply(std::move(portion), interrupt);
        });
    const auto keep_profile = [&] {
      start.profile = {.graph = pipeline->graph().profile(), .job = signature_of(start.job)};
    };
    try {
      pipeline->graph().run();
    } catch (...) {
      keep_profile();
      throw;
    }
    keep_profile();
    log::verbatim("\n" + describe(start.profile.value()));
  }

  void end_job(const JobStart& start) {
    if (const std::optional<WriteState> parts = parts_) {
      for (const size_t index : options_.order)
        Tally(start.job.data[index], !start.job.model_node, true).add({.account = parts->accounts[index]});
      whole_.value().adopt(*parts, parts_folder(start.job));
      parts_.reset();
    }
    remove_what_resumes(start);
    warn_of_losses(counts());
    if (start.job.model_node) describe_model_node(start.job, counts());
    outcome_.summary = summary();
  }

  void remove_what_resumes(const JobStart& start) const {
    file_system_.remove(start.folder.value().model_results());
    file_system_.remove(parts_folder(start.job));
  }

  /// Adds the files that a state lists, and that this job would write again.
  void add_files_in_way(const Job& job, const Path& state_file, std::set<Path>& files) const {
    WriteState earlier;
    try {
      earlier = read_write_state(state_file, "");
    } catch (const std::runtime_error&) {
      return;  // Without a sound state, no file is known to be the run's.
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
  }

  static bool is_input(const Job& job, const Path& path) {
    std::error_code absent;
    const auto is_it = [&](const Input& input) { return std::filesystem::equivalent(input.path, path, absent); };
    const auto in_side = [&](const Side& side) { return std::ranges::any_of(side.files, is_it); };
    const auto in_dataset = [&](const Dataset& dataset) { return std::ranges::any_of(dataset.sides, in_side); };
    return std::ranges::any_of(job.data, in_dataset) || std::ranges::any_of(job.held_out, in_dataset);
  }

  /// Returns none if there is nothing to go on from.
  static std::optional<WriteState> load_state(Job& job, const RunFolder& folder) {
    if (!std::filesystem::exists(folder.write_state())) {
      const auto is_shown = [](const auto& entry) { return !entry.path().filename().string().starts_with('.'); };
      if (std::filesystem::is_directory(folder.checkpoints()) &&
          std::ranges::any_of(std::filesystem::directory_iterator(folder.checkpoints()), is_shown))
        throw UsageError(
            fmt::format("{} has the run of a job with no [write].\n  Begin {}", job.output.string(), write_anew));
      return std::nullopt;
    }
    WriteState state = read_write_state(folder.write_state(), fmt::format("Begin {}", write_anew));
    keep_earlier_defaults(state.fingerprint, job);
    check_unchanged(state.fingerprint, fingerprint_of(job), {}, job.output);
    if (const Dataset* streamed = job.streamed(); streamed != nullptr)
      throw UsageError(fmt::format("{} can be read only once, so this job cannot resume.\n  Begin {}",
                                   streamed->stream(), write_anew));
    return state;
  }

  void warn_of_losses(const WriteState& state) const {
    if (state.flattened > 0)
      log::warning(fmt::format("in {}, a line break or a tab became a space. JSONL and Parquet would keep them.",
                               counted(state.flattened, "record")));
    const std::vector<LineFormat::Choice>& choices = options_.choices.front();
    for (size_t index = 0; index < std::min<size_t>(choices.size(), 64); ++index) {
      if ((state.found >> index & 1) == 0)
        log::warning(
            fmt::format("write.fields: no record has {}, so it is empty throughout", toml_string(choices[index].name)));
    }
  }

  static void describe_model_node(const Job& job, const WriteState& state) {
    for (size_t index = 0; index < state.accounts.size(); ++index) {
      const Account& account = state.accounts[index];
      const uint64_t too_long = account.dropped_as({"too_long"}) + account.dropped_as({"output_too_long"});
      const std::string line = fmt::format("{}, after the model: {}", job.data[index].key(), describe(account));
      too_long > 0 ? log::warning(line) : log::info(line);
    }
    if (state.cut > 0)
      log::warning(fmt::format("in {}, the source or the output was cut for its length", counted(state.cut, "record")));
  }

  std::string summary() const {
    const WriteState state = counts();
    std::string text;
    for (size_t index = 0; index < state.targets.size(); ++index) {
      const std::vector<WrittenFile>& files = state.targets[index].files;
      uint64_t bytes = 0;
      for (const WrittenFile& file : files) bytes += file.bytes;
      text += fmt::format("wrote {} to {}: {}{}\n",
                          counted(records_in(state, index), index == 0 ? "record" : "dropped record"),
                          options_.targets()[index].path.string(), graph::format_bytes(bytes),
                          options_.shard_size > 0 ? " in " + counted(files.size(), "shard") : "");
    }
    return text;
  }

  WriteOptions options_;
  gpu::Machines& machines_;
  Interruption& interruption_;
  FileSystem& file_system_;
  std::optional<CorpusWriter> whole_;  // Only rank 0 has it.
  // These four are for several ranks.
  std::optional<Division> division_;
  std::optional<Job> part_job_;
  std::optional<CorpusWriter> part_;
  std::optional<WriteState> parts_;  // The sum of all parts, from the end of the graph until they are made one.
  std::optional<ModelNode> model_;
  RunOutcome outcome_;
};

}  // namespace

RunOutcome run_write_job(const Job& job, bool restart, Interruption& interruption, FileSystem& file_system) {
  // Whatever can be refused is refused before the folder is touched.
  const WriteOptions& options = job.write.value();
  for (const WriteOptions::Target& target : options.targets()) {
    if (target.format == WriteOptions::Format::parquet) require_parquet();
  }
  wire_writing(job, {}, {}, nullptr);
  WriteSink sink(job, interruption, file_system);
  LifeCycle cycle(job, sink, {.file_system = &file_system, .restart = restart});
  if (const std::optional<RunFolder>& folder = cycle.start().folder; folder && restart) sink.clear_way(job, *folder);
  cycle.run();
  return sink.outcome();
}

}  // namespace flowtrain
