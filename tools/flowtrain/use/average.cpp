#include "nodes/commands/use/average.h"

#include <fmt/core.h>

#include "nodes/common/text/wording.h"
#include "tools/flowtrain/commands.h"
#include "tools/flowtrain/use/use.h"

namespace flowtrain {

int average_command(const UseArguments& given) {
  FileSystem file_system;
  const std::vector<Path> folders =
      average_checkpoints({given.runs.begin(), given.runs.end()}, given.last, given.output, file_system);
  print(fmt::format("averaged {} into {}: {}\n", counted(folders.size(), "checkpoint"), given.output,
                    listed({folders.begin(), folders.end()})));
  return 0;
}

}  // namespace flowtrain
