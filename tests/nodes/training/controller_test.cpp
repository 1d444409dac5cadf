#include "nodes/training/controller.h"

#include "nodes/common/text/quantities.h"
#include "tests/support/sandbox.h"

namespace flowtrain::test {
namespace {

using testing::ElementsAre;

TrainingPlan plan_until(const std::string& until) {
  return {.until = {Interval::parse(until)},
          .schedule = {.peak = 1},
          .log_every = Interval::parse("1000 steps"),
          .save_every = Interval::parse("1000 steps")};
}

/// The run of a plan on epochs of ten steps, each of 4 records and 100 tokens, and taking 2 seconds.
struct Course {
  explicit Course(const TrainingPlan& plan, RunState start = {}) : state(std::move(start)) {
    for (Controller controller(plan, state); !controller.finished();) {
      const auto step = static_cast<uint64_t>(state.progress.steps + 1);
      Batch batch{.next = {.epoch = step / 10},
                  .records = 4,
                  .records_into_epoch = 4 * ((step - 1) % 10 + 1),
                  .ends_epoch = step % 10 == 0,
                  .accounts = {{.read = 40, .whole = true}}};
      batch.tokens.target.ids.resize(100);
      rates[step] = controller.begin_step(batch).rate;
      if (controller.end_step(2.0 * static_cast<double>(step)).validate) validated.push_back(step);
    }
  }

  RunState state;
  std::map<uint64_t, double> rates;
  std::vector<uint64_t> validated;
};

TEST(Interval, ReadsEachSpellingAndWritesItBack) {
  const std::map<std::string, std::string> cases{{"500 steps", "500 steps"},
                                                 {"1\u00a0epoch", "1 epoch"},
                                                 {"0.5epochs", "0.5 epochs"},
                                                 {"2e9 tokens", "2000000000 tokens"},
                                                 {"1_000 records", "1000 records"},
                                                 {" 30 s ", "30 s"},
                                                 {"1.5 min", "90 s"},
                                                 {"2 h", "120 min"},
                                                 {"1 hour", "60 min"}};
  for (const auto& [text, plain] : cases) {
    EXPECT_EQ(Interval::parse(text).to_string(), plain);
    EXPECT_EQ(Interval::parse(plain).to_string(), plain);
  }
  for (const char* text : {"", "5", "steps", "-1 steps", "1.5 steps", "nan s", "1e99 tokens", "1,000 steps", "5 m"}) {
    EXPECT_THROW(Interval::parse(text), std::invalid_argument) << text;
  }
}

TEST(Size, ReadsBinaryAndDecimalUnits) {
  EXPECT_EQ(parse_size("1.5 GiB"), 3 << 29);
  EXPECT_EQ(parse_size("2MB"), 2000000);
  EXPECT_EQ(exact_size(3 << 29), "1536 MiB");
  for (const char* text : {"512", "0 B", "5 mib", "1e30 GiB"})
    EXPECT_THROW(parse_size(text), std::invalid_argument) << text;
}

TEST(Controller, StopsAtTheFirstStepThatReachesAnUntil) {
  const std::map<std::string, int64_t> cases{{"7 steps", 7},      {"2 epochs", 20},  {"0.3 epochs", 3},
                                             {"1.25 epochs", 13}, {"450 tokens", 5}, {"24 records", 6},
                                             {"1 min", 30}};
  for (const auto& [until, steps] : cases) EXPECT_EQ(Course(plan_until(until)).state.progress.steps, steps) << until;
  TrainingPlan either = plan_until("3 epochs");
  either.until.push_back(Interval::parse("11 s"));
  EXPECT_EQ(Course(either).state.progress.steps, 6);
}

TEST(Controller, ValidatesAtEachMultipleAndAtTheEndAndCountsOnAcrossResumes) {
  TrainingPlan plan = plan_until("11 steps");
  plan.validate_every = Interval::parse("0.3 epochs");
  EXPECT_THAT(Course(plan).validated, ElementsAre(3, 6, 9, 11));
  plan.validate_every = Interval::parse("450 tokens");
  const Course first(plan);
  EXPECT_THAT(first.validated, ElementsAre(5, 9, 11));
  plan.until = {Interval::parse("19 steps")};
  EXPECT_THAT(Course(plan, first.state).validated, ElementsAre(14, 18, 19));
}

TEST(Schedule, WarmsUpInALineThenFollowsItsKind) {
  TrainingPlan plan = plan_until("100 steps");
  plan.schedule.warmup = Interval::parse("4 steps");
  EXPECT_DOUBLE_EQ(Course(plan).rates[1], 0.25);
  EXPECT_DOUBLE_EQ(Course(plan).rates[50], 1);

  plan.schedule.kind = Schedule::Kind::inverse_sqrt;
  plan.schedule.min_rate = 0.25;
  EXPECT_DOUBLE_EQ(Course(plan).rates[16], 0.5);
  EXPECT_DOUBLE_EQ(Course(plan).rates[100], 0.25);

  plan.schedule.kind = Schedule::Kind::cosine;
  for (const char* warmup : {"4 steps", "400 tokens", "0.4 epochs"}) {
    plan.schedule.warmup = Interval::parse(warmup);
    Course course(plan);
    EXPECT_DOUBLE_EQ(course.rates[4], 1) << warmup;
    EXPECT_DOUBLE_EQ(course.rates[52], 0.625) << warmup;
    EXPECT_DOUBLE_EQ(course.rates[100], 0.25) << warmup;
  }
}

TEST(Schedule, StepsFallAtTheFirstStepAfterEachInterval) {
  TrainingPlan plan = plan_until("70 steps");
  plan.schedule = {.kind = Schedule::Kind::step,
                   .peak = 1,
                   .min_rate = 0.2,
                   .decay = 0.5,
                   .decay_after = Interval::parse("4 epochs"),
                   .decay_every = Interval::parse("1 epoch")};
  Course course(plan);
  for (const auto& [step, rate] : std::map<uint64_t, double>{{40, 1}, {41, 0.5}, {50, 0.5}, {51, 0.25}, {61, 0.2}}) {
    EXPECT_EQ(course.rates[step], rate) << step;
  }
}

TEST(Schedule, APlateauLowersTheRateAfterSoManyValidationsWithNoNewBest) {
  TrainingPlan plan = plan_until("99 steps");
  plan.validate_every = Interval::parse("1 step");
  plan.schedule = {.kind = Schedule::Kind::plateau, .peak = 8, .decay = 0.5, .decay_patience = 2};
  RunState state;
  Controller controller(plan, state);
  std::vector<double> rates;
  for (const double loss : {5, 6, 4, 4, 7, 7, 7, 3, 3}) {
    rates.push_back(controller.begin_step({}).rate);
    controller.end_step(0);
    controller.judge({{"a", {loss}}});
  }
  EXPECT_THAT(rates, ElementsAre(8, 8, 8, 8, 8, 4, 4, 2, 2));
}

TEST(Schedule, TheCosineKeepsItsFirstHorizonUnlessGivenAnother) {
  TrainingPlan plan = plan_until("10 steps");
  plan.schedule = {.kind = Schedule::Kind::cosine, .peak = 1, .min_rate = 0.2};
  const RunState first = Course(plan).state;
  plan.until = {Interval::parse("40 steps")};
  EXPECT_DOUBLE_EQ(Course(plan, first).rates[20], 0.2);
  plan.schedule.horizon = plan.until;
  EXPECT_DOUBLE_EQ(Course(plan, first).rates[20], 0.6);
}

TEST(TrainingPlan, CountsAnEpochAheadOnlyWhereASettingNeedsIt) {
  EXPECT_FALSE(plan_until("2 epochs").needs_epoch_length());
  EXPECT_TRUE(plan_until("0.5 epochs").needs_epoch_length());
  TrainingPlan cosine = plan_until("2 epochs");
  cosine.schedule.kind = Schedule::Kind::cosine;
  EXPECT_TRUE(cosine.needs_epoch_length());
  TrainingPlan warm = plan_until("9 steps");
  warm.schedule.warmup = Interval::parse("1 epoch");
  EXPECT_TRUE(warm.needs_epoch_length());
}

TEST(Controller, TheMetricChoosesTheBestStep) {
  const auto best_by = [](const Metric& metric) {
    TrainingPlan plan = plan_until("9 steps");
    plan.metric = metric;
    RunState state;
    Controller controller(plan, state);
    for (const Scores& scores : {Scores{{"a", {1, 0.1}}, {"b", {5, 0.1}}}, Scores{{"a", {4, 0.2}}, {"b", {1.5, 0.2}}},
                                 Scores{{"a", {3, 0.1}}, {"b", {3, 0.1}}}, Scores{{"a", {9, 0.5}}, {"b", {9, 0.0}}}}) {
      ++state.progress.steps;
      controller.judge(scores);
    }
    return state.best_step;
  };
  EXPECT_EQ(best_by({Metric::Kind::loss, "a"}), 1);
  EXPECT_EQ(best_by({Metric::Kind::loss}), 2);
  EXPECT_EQ(best_by({Metric::Kind::perplexity}), 3);
  EXPECT_EQ(best_by({Metric::Kind::accuracy}), 4);
}

}  // namespace
}  // namespace flowtrain::test
