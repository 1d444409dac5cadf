#pragma once

// Starts the program on several ranks of this machine.

#include "tests/support/sandbox.h"

namespace flowtrain::test {

/// Starts a rank for each command. Rank N notes its process in pid-N, and runs in the folder rank-N if there is one.
inline Process launch_ranks(const Sandbox& sandbox, const std::vector<Words>& commands) {
  Words words{"mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none"};
  for (const auto& [key, value] : {std::pair("mpi_yield_when_idle", "1"), {"pml", "ob1"}, {"btl", "self,vader"}})
    words.insert(words.end(), {"--mca", key, value});
  for (const Words& own : commands) {
    if (&own != commands.data()) words.emplace_back(":");
    words.insert(words.end(),
                 {"-n", "1", "bash", "-c",
                  R"(echo $$ > pid-$OMPI_COMM_WORLD_RANK; cd rank-$OMPI_COMM_WORLD_RANK 2> /dev/null; exec "$0" "$@")",
                  program_path()});
    words.insert(words.end(), own.begin(), own.end());
  }
  return sandbox.spawn(words, {{"TMPDIR", sandbox.path("")}});
}

inline Process launch_ranks(const Sandbox& sandbox, size_t ranks, const Words& command) {
  return launch_ranks(sandbox, std::vector(ranks, command));
}

inline Outcome succeed_on(const Sandbox& sandbox, size_t ranks, const Words& command) {
  Outcome outcome = launch_ranks(sandbox, ranks, command).wait();
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  return outcome;
}

}  // namespace flowtrain::test
