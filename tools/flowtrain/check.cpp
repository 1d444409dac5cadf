#include "nodes/commands/inspect/check.h"

#include "nodes/commands/plan/inspect.h"
#include "nodes/common/errors.h"
#include "nodes/common/log.h"
#include "nodes/common/text/quantities.h"
#include "tools/flowtrain/commands.h"

namespace flowtrain {

int check_command(const JobSource& given, bool json, const PlannedHardware& hardware) {
  const JobSource source = with_content(given);
  if (is_plan(source)) {
    if (!hardware.memory.empty())
      throw UsageError("--device-memory plans one model, and this is a plan.\n  Name the job of one step.");
    print(check_plan(enter_plan(source), json));
    return 0;
  }
  if (!hardware.memory.empty()) {
    uint64_t bytes = 0;
    try {
      bytes = parse_size(hardware.memory);
    } catch (const std::invalid_argument& error) {
      throw UsageError(std::string("--device-memory: ") + error.what());
    }
    const ModelMemory memory = plan_job(load_job_shape(source), std::max(1, hardware.devices),
                                        static_cast<int64_t>(std::min<uint64_t>(bytes, INT64_MAX)));
    print(json ? to_json(memory) : to_text(memory));
    return 0;
  }
  const Job job = load_job(source);
  const Findings findings = check_job(job);
  print(json ? to_json(job, findings) : to_text(job, findings));
  if (findings.scratch.needed > findings.scratch.free) {
    log::warning("the scratch does not fit in " + findings.scratch.folder.string() +
                 ". Make room there, or name another folder in resources.scratch.");
  }
  return 0;
}

}  // namespace flowtrain
