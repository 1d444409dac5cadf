#pragma once

// FLOWTRAIN_EMULATOR="key=value,..." shapes the emulated device:
//
//   capability=90, driver=13000, gpus=1, memory=MiB   what it claims to be
//   first_uuid=0                                      which GPUs of the machine it has
//   order=0|1                                         which launches run their blocks and threads backwards
//   trace=FILE                                        gets a line for each cuDNN graph that is validated or run
//   peak=FILE                                         gets the most bytes that all the GPUs have held at once
//   upload_stream|cublaslt|cudnn|nccl|plain=FAULT     makes that path fail by error, crash, hang or wrong
//   nccl_fails_at=N                                   makes NCCL fail at its Nth collective
//   nccl_version=N                                    the version that NCCL claims, as in 22809
//   plant=barrier|overrun|leading_dimension|stream_wait|shared_memory
//                                                     acts as if the back end had that bug

#include <cstdint>
#include <cstdio>
#include <string>

namespace flowtrain::emulator {

/// Empty when the key is not set.
std::string setting(const std::string& key);
int64_t number(const std::string& key, int64_t otherwise);
bool planted(const char* bug);

/// Crashes or hangs if `path` is set to. Returns whether it should report an error.
bool injected_error(const std::string& path);
/// What a result of `path` is multiplied by.
float injected_factor(const std::string& path);

/// For what a real device would do something undefined about.
[[noreturn]] void die(const std::string& why);
/// Prints the rule that a call broke, and gives back its status.
template <class Status>
Status refuse(Status status, const char* rule) {
  std::fprintf(stderr, "emulated device: %s\n", rule);
  return status;
}

}  // namespace flowtrain::emulator
