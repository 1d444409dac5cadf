#include "nodes/commands/feed/piping.h"

#include <fmt/core.h>

#include <csignal>

#include "nodes/common/errors.h"
#include "nodes/common/log.h"
#include "nodes/common/text/wording.h"
#include "nodes/job/fingerprint.h"
#include "nodes/profile/run_profile.h"

namespace flowtrain {
namespace {

/// The longest wait before we look for a signal or the trainer's end.
constexpr double glance_seconds = 0.05;
/// For what is left when the trainer ends, such as a `tee` with lines to write, and for a trial's trainer.
constexpr double short_grace_seconds = 2;
/// How long a trainer has to end by itself after Ctrl-C, at most, before it gets SIGTERM.
constexpr double patience_seconds = 10;
/// A tiny dataset makes a block of each epoch, and the pipe would hold more than we can afford bookmarks for.
constexpr size_t most_unread_blocks = 1024;
constexpr uint64_t bookmarks_in_a_rewind = 256;

std::string until_of(const Job& job) {
  std::vector<std::string> texts(job.plan.until.size());
  std::ranges::transform(job.plan.until, texts.begin(), &Interval::to_string);
  return listed(texts);
}

Progress progress_of(const PipeState& state, const Job& job) {
  const Bookmark& place = state.position;
  Progress progress{.records = static_cast<int64_t>(place.records_before()),
                    .epochs = static_cast<double>(place.epoch),
                    .seconds = state.seconds};
  const Stage& stage = job.plan.stages[place.stage];
  if (stage.leading < place.lanes.size() && place.lanes[stage.leading].length > 0) {
    const double leading = stage.shares[stage.leading] * static_cast<double>(place.position + place.skip);
    progress.epochs += std::min(1.0, leading / static_cast<double>(place.lanes[stage.leading].length));
  }
  return progress;
}

}  // namespace

std::string changes_since(const PipeState& state, const Job& job) {
  const Fingerprint now = fingerprint_of(job);
  // A rewind goes through earlier stages again.
  for (size_t stage = state.seek_point(job.pipe->rewind).stage; stage <= state.position.stage; ++stage) {
    std::string changes = list_changes(state.fingerprint, now, {stage, stage == state.position.stage});
    if (!changes.empty()) return changes;
  }
  return "";
}

Piping::Piping(const Job& job, Workspace& workspace, PipeState& state, Interruption& interruption, Options options)
    : job_(job),
      pipe_(*job.pipe),
      state_(state),
      interruption_(interruption),
      options_(std::move(options)),
      first_record_(state.next_record(pipe_.rewind)),
      feeder_(job, workspace, {state.seek_point(pipe_.rewind), state.accounts, state.seconds, stop_.get_token()}) {
  for (const Dataset& dataset : job.data) {
    if (dataset.stream() != Side::standard_input || state.at_beginning() || already_finished()) continue;
    throw UsageError(
        fmt::format("{}: standard input cannot resume, and an earlier start fed {}.\n  Begin anew with "
                    "--restart, or choose another folder with --set output=DIR.",
                    dataset.key(), counted(state.position.records_before(), "record")));
  }
}

bool Piping::already_finished() const {
  if (!state_.finished) return false;
  return feeder_.begins_at_end() || (state_.until == until_of(job_) && state_.fingerprint == fingerprint_of(job_));
}

Piping::End Piping::run() {
  start();
  const std::stop_callback on_signal(interruption_.token(), [&] { stop_.request_stop(); });
  const std::stop_callback on_exit(child_->ended(), [&] { stop_.request_stop(); });
  try {
    const bool complete = feed();
    if (interruption_.signal() == 0) {
      child_->close_input();
      attend();
      options_.save();
      if (complete) log::info("the records have ended: waiting for the trainer");
      while (!stop_.stop_requested()) child_->await_exit(glance_seconds);
    }
    return conclude(complete);
  } catch (...) {
    // The signal comes first, so that the trainer does not take the end of its input for the end of the data.
    child_->signal(SIGTERM);
    stop_trainer(0);
    try {
      follow();
      options_.save();
    } catch (const std::exception& error) {
      log::warning(error.what());  // The first failure is the one to pass on.
    }
    throw;
  }
}

void Piping::prepare() {
  const uint64_t read = state_.position.records_before();
  if (read > 0) {
    log::info(
        fmt::format("resuming after {}{}", counted(first_record_, "record"),
                    first_record_ < read ? fmt::format(", having rewound {}", grouped(read - first_record_)) : ""));
  }
  if (feeder_.begins_at_end()) log::warning("no record is left to feed: an earlier trainer read them all");
  if (std::exchange(state_.finished, false)) state_.began = state_.rewound = state_.position;
  state_.fingerprint = fingerprint_of(job_);
  options_.save();  // If it cannot be saved, that should show before any training.
  feeder_.prepare();
}

void Piping::start() {
  interruption_.begin_training();
  child_.emplace(pipe_.command, options_.trial ? Child::Output::our_errors : Child::Output::ours);
  delivery_.emplace(*child_);
  log::info(fmt::format("started the trainer {}", toml_string(pipe_.command[0])));
  attended_ = logged_ = progress_of(state_, job_);
  attended_.records = logged_.records = static_cast<int64_t>(first_record_);
}

bool Piping::feed() {
  // The input stays open until it is read, so that a signal can still cut it at a record's end.
  const auto drain = [&] { write_until([&] { return unread_.empty(); }); };
  if (feeder_.run([&](const Feeder::Lines& lines) { return send(lines); }, drain) && unread_.empty()) return true;

  delivery_->cut_short();
  for (int glances = 0; !delivery_->write(glance_seconds) && !child_->ended().stop_requested();) {
    if (stop_.stop_requested() && ++glances * glance_seconds > short_grace_seconds) break;
  }
  return time_is_up() && !stop_.stop_requested();
}

bool Piping::send(Feeder::Lines lines) {
  if (!clock_) clock_ = Clock::now();
  if (passed_.empty()) {
    // The seek point may lie before the first record.
    const uint64_t before = lines.trail.start.records + lines.first;
    const uint64_t early = first_record_ - std::min(first_record_, before);
    if (early > 0 && early >= lines.count) return true;
    lines.skip(early);
    state_.position = state_.began = state_.rewound = passed_.emplace_back(lines.trail.at(lines.first));
    state_.bad_alignments = lines.bad_alignments_after(0);
  }
  delivery_->add(std::exchange(lines.text, {}));
  unread_.push_back(std::move(lines));
  return write_until([&] { return delivery_->written() && unread_.size() < most_unread_blocks; });
}

bool Piping::write_until(const std::function<bool()>& done) {
  // Nothing tells a writer that its pipe has been emptied, so that is polled for, less and less often.
  for (double pause = 1e-4;; pause = std::min(2 * pause, glance_seconds)) {
    if (stop_.stop_requested() || time_is_up()) {
      follow();
      return done();
    }
    const bool written = delivery_->write(glance_seconds);
    attend();
    if (done()) return true;
    if (written) child_->await_exit(pause);
  }
}

void Piping::follow() {
  if (clock_) {
    const Clock::time_point now = Clock::now();
    state_.seconds += std::chrono::duration<double>(now - *std::exchange(clock_, now)).count();
  }
  state_.accounts = feeder_.accounts();
  const uint64_t read = first_record_ + delivery_->lines_read();
  for (; !unread_.empty(); unread_.pop_front()) {
    Feeder::Lines& lines = unread_.front();
    const uint64_t before = lines.trail.start.records + lines.first;
    const size_t count = std::min<uint64_t>(lines.count, read - before);
    if (count == 0 && lines.count > 0) break;
    if (std::exchange(lines.begins_stage, false)) {
      options_.add_metric(fmt::format(R"({{"event": "stage", "records": {}, "stage": "{}"}})", before,
                                      job_.plan.stages[lines.trail.start.stage].name));
    }
    state_.position = lines.after(count);
    state_.bad_alignments = lines.bad_alignments_after(count);
    if (count < lines.count) break;
    if (before + count - passed_.back().records_before() > pipe_.rewind / bookmarks_in_a_rewind) {
      passed_.push_back(state_.position);
    }
  }
  while (passed_.size() > 1 && passed_[1].records_before() + pipe_.rewind <= read) passed_.pop_front();
  if (!passed_.empty()) state_.rewound = passed_.front();
  options_.moved();
}

void Piping::attend() {
  follow();
  const Progress before = std::exchange(attended_, progress_of(state_, job_));
  if (job_.plan.log_every.recurs(before, attended_)) log_progress();
  if (job_.plan.save_every.recurs(before, attended_)) options_.save();
}

void Piping::log_progress() {
  const Progress now = progress_of(state_, job_);
  const Progress before = std::exchange(logged_, now);
  if (passed_.empty() || options_.trial) return;
  const double speed = static_cast<double>(now.records - before.records) / std::max(now.seconds - before.seconds, 1e-9);
  const std::string& stage = job_.plan.stages[state_.position.stage].name;
  options_.add_metric(
      fmt::format(R"({{"event": "feed", "records": {}, "epoch": {}, "seconds": {:.3f}, "records_per_s": {:.1f}{}}})",
                  now.records, now.epochs, now.seconds, speed, stage.empty() ? "" : R"(, "stage": ")" + stage + '"'));
  log::info(fmt::format("fed {}  {} records/s  epoch {:.2f}{}", counted(now.records, "record"),
                        grouped(std::llround(speed)), now.epochs, stage.empty() ? "" : "  stage " + stage));
}

/// The wait is for all its descendants: a wrapper may die at once, while the real trainer saves its model.
void Piping::stop_trainer(int signal) {
  child_->close_input();
  if (signal != 0) child_->signal(signal);
  const double grace = options_.trial ? std::min(pipe_.grace, short_grace_seconds) : pipe_.grace;
  if (!child_->await_descendants(grace)) {
    log::warning(fmt::format("the trainer's processes have not all ended in {} s: killing them", grace));
  }
  child_->kill();
}

void Piping::interrupt_trainer() {
  child_->close_input();
  if (options_.passes_sigint_on && !child_->heeds_only_sigterm()) child_->signal(SIGINT);
  stop_trainer(child_->await_descendants(std::min(pipe_.grace / 2, patience_seconds)) ? 0 : SIGTERM);
}

Piping::End Piping::conclude(bool complete) {
  if (interruption_.signal() != 0) {
    follow();
    options_.save();
    if (interruption_.signal() == SIGINT) {
      interrupt_trainer();
    } else {
      stop_trainer(SIGTERM);
    }
  } else if (!child_->await_descendants(std::min(pipe_.grace, short_grace_seconds))) {
    log::warning("the trainer has left processes behind: killing them");
  }
  child_->kill();
  const Child::Exit exit = *child_->await_exit(0);
  const int signal = interruption_.signal();
  follow();
  log_progress();
  state_.finished = complete && signal == 0 && exit.status() == 0;
  state_.until = until_of(job_);
  options_.save();

  const std::string records = counted(state_.position.records_before(), "record");
  if (signal != 0 && exit.signal != 0 && !options_.trial) {
    log::warning(
        fmt::format("the trainer {}, so it may not have saved what it had read.\n  To feed that again, set pipe.rewind "
                    "before the next start.",
                    exit.describe()));
  }
  if (signal != 0) {
    return {End::Reason::signal, 128 + signal,
            fmt::format("interrupted and saved after {}: the same command resumes", records)};
  }
  if (state_.finished) {
    return {End::Reason::until, 0, fmt::format("finished: fed {} in {}", records, format_duration(state_.seconds))};
  }
  return {
      End::Reason::trainer, exit.status(),
      fmt::format("the trainer {} after {}{}", exit.status() == 0 ? "stopped early, with status 0," : exit.describe(),
                  records, options_.trial ? "" : ": the same command goes on from there")};
}

bool Piping::time_is_up() const {
  return std::ranges::any_of(job_.plan.until, [&](const Interval& until) {
    return until.unit == Interval::Unit::seconds && state_.seconds >= until.amount;
  });
}

void Piping::log_profile() const {
  if (!profile()) return;
  log::verbatim("\n" + describe(RunProfile{*profile()}));
}

}  // namespace flowtrain
