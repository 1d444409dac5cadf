#pragma once

// This header declares the error that tells a mistake in the program's use from any other failure.

#include <stdexcept>

namespace flowtrain {

/// A wrong command line or job file, or a path that matches nothing. The program exits with 2, where any other
/// exception gives 1. Like that of every error, its text gives the place, the cause and the way out.
class UsageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace flowtrain
