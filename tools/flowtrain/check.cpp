#include "nodes/commands/inspect/check.h"

#include "nodes/common/log.h"
#include "tools/flowtrain/commands.h"

namespace flowtrain {

int check_command(const JobSource& source, bool json) {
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
