#include "nodes/store/metrics.h"

#include <fmt/core.h>

#include <utility>

#include "nodes/common/log.h"
#include "nodes/common/text/wording.h"

namespace flowtrain {
namespace {

std::string summary(const Metrics::Step& step, double loss, double tokens_per_s) {
  return fmt::format("step {}  loss {:.4f}  {} tokens/s{}", step.progress.steps, loss,
                     grouped(std::llround(tokens_per_s)),
                     step.seconds_left ? "  " + format_duration(*step.seconds_left) + " left" : "");
}

}  // namespace

double Metrics::Pace::tokens_per_s(const Step& step) {
  const auto trained = static_cast<double>(step.progress.tokens - std::exchange(tokens, step.progress.tokens));
  return trained / std::max(1e-9, step.train_seconds - std::exchange(seconds, step.train_seconds));
}

Metrics::Metrics(const RunFolder& folder, RunState& state)
    : file_(folder.metrics(), state.metrics_bytes),
      state_(state),
      logged_{state.progress.tokens, state.train_seconds},
      shown_(logged_) {
  tensorboard_.attempt([&] { events_.emplace(folder.tensorboard(), state.events_bytes); });
}

Metrics::~Metrics() { log::progress(""); }

void Metrics::add(const Step& step) {
  if (step.begins_stage && !step.stage.empty()) {
    file_.add(fmt::format(R"({{"event": "stage", "step": {}, "stage": "{}"}})", step.progress.steps, step.stage));
    log::info(fmt::format("step {}  stage {} begins", step.progress.steps, step.stage));
  }
  if (step.skipped) {
    file_.add(fmt::format(R"({{"event": "skipped", "step": {}}})", step.progress.steps));
    return;
  }
  state_.unlogged_loss += step.loss;
  state_.unlogged_tokens += step.tokens;
  if (log::shows_progress()) show_progress(step);
  if (!step.log) return;

  const double loss =
      std::exchange(state_.unlogged_loss, 0) / static_cast<double>(std::exchange(state_.unlogged_tokens, 0));
  const double speed = logged_.tokens_per_s(step);
  const Progress& progress = step.progress;
  file_.add(fmt::format(R"({{"event": "train", "step": {}, "loss": {}, "rate": {}, "gradient_norm": {}, "epoch": {}, )"
                        R"("tokens": {}, "records": {}, "seconds": {:.3f}, "tokens_per_s": {:.1f}{}}})",
                        progress.steps, loss, step.rate, step.gradient_norm, progress.epochs, progress.tokens,
                        progress.records, progress.seconds, speed,
                        step.stage.empty() ? "" : fmt::format(R"(, "stage": "{}")", step.stage)));
  add_event(progress.steps, {{"train/loss", loss},
                             {"train/rate", step.rate},
                             {"train/gradient_norm", step.gradient_norm},
                             {"train/epoch", progress.epochs},
                             {"train/tokens_per_s", speed}});
  log::routine(fmt::format("{}  rate {:.3g}  epoch {:.2f}", summary(step, loss, speed), step.rate, progress.epochs));
}

void Metrics::add(std::string_view event, int64_t step, const Scores& scores, bool best) {
  for (const auto& [name, score] : scores) {
    // A set's name has no character that JSON would escape.
    std::string line = fmt::format(R"({{"event": "{}", "step": {}, "set": "{}")", event, step, name);
    EventFile::Scalars scalars;
    for (const auto& [figure, value] : score.figures()) {
      line += fmt::format(R"(, "{}": {})", figure, value);
      scalars.emplace_back(fmt::format("{}/{}/{}", event, name, figure), value);
    }
    file_.add(line + "}");
    add_event(step, scalars);
    log::info(
        fmt::format("step {}  {}.{}  {}{}", step, event, name, score.describe("  "), best ? "  (best so far)" : ""));
  }
}

void Metrics::sync(FileSystem& file_system) const {
  file_.sync(file_system);
  if (events_) tensorboard_.attempt([&] { file_system.sync(events_->path()); });
}

void Metrics::add_event(int64_t step, const EventFile::Scalars& scalars) {
  if (events_) tensorboard_.attempt([&] { events_->add(step, scalars); });
}

void Metrics::show_progress(const Step& step) {
  constexpr double redraw_seconds = 0.5;
  shown_loss_ += step.loss;
  if (step.train_seconds < shown_.seconds + redraw_seconds && !step.log) return;
  const double loss = std::exchange(shown_loss_, 0) / static_cast<double>(step.progress.tokens - shown_.tokens);
  log::progress(summary(step, loss, shown_.tokens_per_s(step)));
}

}  // namespace flowtrain
