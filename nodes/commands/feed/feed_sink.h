#pragma once

// `flowtrain feed`, and a trial of a job with no model, end in this sink.

#include "nodes/commands/common/life_cycle.h"
#include "nodes/commands/feed/feeder.h"

namespace flowtrain {

/// Hands a job's records on as lines, from its beginning, and keeps no state.
class FeedSink : public Sink {
 public:
  /// `interrupt` ends a wait for records.
  explicit FeedSink(Feeder::Write write, std::stop_token interrupt = {})
      : write_(std::move(write)), interrupt_(std::move(interrupt)) {}

  void prepare(JobStart& start) override {
    feeder_.emplace(start.job, start.workspace, Feeder::Options{.interrupt = interrupt_}).prepare();
  }

  Report consume(JobStart& start) override {
    const bool finished = feeder_->run(write_);
    if (feeder_->profile()) start.profile = {*feeder_->profile()};
    return {.status = finished ? "finished" : "interrupted"};
  }

  void count(const JobStart& start, Report& report) const override {
    report.data = accounts_by_name(start.job, feeder_ ? feeder_->accounts() : std::vector<Account>());
    report.dropped_later = {{"bad_alignment", feeder_ ? feeder_->bad_alignments() : 0}};
  }

  uint64_t records() const { return feeder_->records(); }

 private:
  Feeder::Write write_;
  std::stop_token interrupt_;
  std::optional<Feeder> feeder_;
};

}  // namespace flowtrain
