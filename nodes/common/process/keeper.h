#pragma once

// The keeper is the process between flowtrain and an outside program. It is there to outlive flowtrain by a moment: a
// process that gets SIGKILL can end nothing itself, and the kernel's parent-death signal reaches only a direct child.

#include <cstdint>

namespace flowtrain {

/// What the keeper writes to its socket: `started` or `not_started`, and later `exited`.
struct KeeperNews {
  enum class Kind : std::uint8_t { started, not_started, exited };

  Kind kind = Kind::started;
  int value = 0;  ///< The child's id, errno, or the status from waitpid.
};

struct KeeperOrders {
  const char* program = nullptr;
  char* const* arguments = nullptr;
  int input = -1;  ///< The child's standard input.
  /// A SOCK_SEQPACKET. Each int that comes is a signal for the child's group. At its end, everything is killed.
  int socket = -1;
  int output = 1;  ///< The child's standard output.
};

/// Turns the calling process, fresh from fork and with every signal blocked, into the keeper. The keeper adopts every
/// orphan below it, so neither a new session nor a double fork escapes it. It exits when none is left.
[[noreturn]] void become_keeper(const KeeperOrders& orders);

}  // namespace flowtrain
