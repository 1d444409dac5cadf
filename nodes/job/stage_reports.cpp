#include "nodes/job/stage_reports.h"

namespace flowtrain {

StageReport stage_report(const Job& job, size_t stage, const DatasetUses& uses, const std::vector<Account>& accounts) {
  const std::string& name = job.plan.stages.at(stage).name;
  StageReport report{.name = name.empty() ? "1" : name};
  const double all = tokens_of(uses);
  for (size_t index = 0; index < uses.size(); ++index) {
    if (uses[index].records == 0 && job.plan.stages[stage].shares[index] == 0) continue;
    StageReport::Part& part = report.data.emplace_back(StageReport::Part{
        .dataset = job.data.at(index).name, .share_of_tokens = all > 0 ? uses[index].tokens / all : 0});
    if (index < accounts.size() && accounts[index].whole)
      part.epochs = uses[index].records / static_cast<double>(accounts[index].kept());
  }
  return report;
}

std::vector<StageReport> stage_reports(const Job& job, const RunState& state) {
  std::vector<StageReport> reports;
  for (size_t stage = 0; stage < std::min(state.stage_uses.size(), job.plan.stages.size()); ++stage) {
    const RunState::StageUse& use = state.stage_uses[stage];
    if (use.steps == 0) continue;
    StageReport& report = reports.emplace_back(stage_report(job, stage, use.data, state.accounts));
    report.steps = use.steps;
    report.tokens = use.tokens;
  }
  return reports;
}

}  // namespace flowtrain
