#pragma once

// Every kind of job tells its command in the same way how a start has ended.

#include <string>

namespace flowtrain {

struct RunOutcome {
  bool finished = false;  ///< If false, a signal has stopped the job, and it has saved.
  std::string summary;    ///< A few lines for the user.
};

}  // namespace flowtrain
