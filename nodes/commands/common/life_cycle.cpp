#include "nodes/commands/common/life_cycle.h"

#include "gpu/collective/machines.h"
#include "nodes/commands/common/profiles.h"
#include "nodes/common/log.h"
#include "nodes/job/fingerprint.h"

namespace flowtrain {

LifeCycle::LifeCycle(Job job, Sink& sink, Options options)
    : start_{std::move(job)}, sink_(sink), options_(std::move(options)) {
  if (options_.file_system != nullptr && start_.job.devices.machines->leads())
    start_.folder.emplace(*options_.file_system, start_.job.output);
}

bool LifeCycle::prepare() {
  const Job& job = start_.job;
  std::optional<RunFolder>& folder = start_.folder;
  const std::optional<Path> previous = folder && options_.restart ? folder->move_run_aside() : std::nullopt;
  sink_.restore(start_);
  start_.workspace =
      options_.file_system != nullptr ? run_workspace(job, fingerprint_of(job)) : temporary_workspace(job);
  if (folder) folder->open_log();
  if (previous) log::info("moved the earlier run to " + previous->string());
  if (!sink_.has_work(start_)) {
    start_.workspace.scratch.clear();
    return false;
  }
  guarded([&] {
    if (folder) {
      folder->remove_reports();
      folder->write_job(to_toml(job.resolved));
    }
    sink_.prepare(start_);
  });
  return true;
}

Report LifeCycle::consume() {
  Report report;
  guarded([&] {
    report = sink_.consume(start_);
    // A trainer that stops early finishes a start, but the job can go on from there.
    const bool done = report.status == "finished" && report.reason != "trainer";
    if (done && options_.file_system != nullptr) start_.workspace.scratch.clear();
    publish(report);
  });
  return report;
}

void LifeCycle::guarded(const std::function<void()>& action) {
  try {
    action();
  } catch (const std::exception& error) {
    Report report{.status = "failed", .reason = start_.folder ? "error" : "", .error = error.what()};
    sink_.fail(error, report.error);
    try {
      publish(report);
    } catch (const std::exception& second) {
      log::warning(second.what());  // The first failure is the one to pass on.
    }
    if (report.error != error.what()) throw std::runtime_error(report.error);
    throw;
  }
}

void LifeCycle::publish(Report& report) {
  sink_.count(start_, report);
  if (options_.on_report) options_.on_report(report);
  if (!start_.folder) return;
  if (start_.profile)
    write_profile(start_.job, *start_.folder, *options_.file_system, *std::exchange(start_.profile, std::nullopt),
                  report);
  // The report comes last, so that it vouches for all the rest.
  start_.folder->write_report(to_json(report));
}

}  // namespace flowtrain
