#include "nodes/commands/launch/launch.h"

#include <fmt/format.h>

#include "gpu/collective/nccl_settings.h"
#include "gpu/devices/cuda_loader.h"
#include "nodes/commands/train/ranks.h"
#include "nodes/commands/train/run.h"
#include "nodes/commands/write/write_run.h"
#include "nodes/common/errors.h"
#include "nodes/common/log.h"
#include "nodes/common/text/wording.h"
#include "nodes/common/version.h"

namespace flowtrain {
namespace {

int status_of(const std::exception& error) { return dynamic_cast<const UsageError*>(&error) != nullptr ? 2 : 1; }

}  // namespace

Launch::Launch(Interruption& interruption, double patience) : interruption_(interruption) {
  // MPI starts threads of its own, after which the environment must not change.
  if (gpu::launched_ranks() > 1 && gpu::may_have_gpu()) gpu::prefer_repeatable_nccl();
  joined_ = gpu::join_machines(patience);
  if (!joined_) return;
  if (!joined_->leads()) log::speak_as(joined_->name(joined_->rank()));
  joined_->hear_signals([this](int signal) { interruption_.request(signal); });
  relay_.emplace(interruption_.token(), [this] { joined_->pass_on_signal(interruption_.signal()); });
}

Launch::~Launch() = default;

void Launch::agree(const std::exception_ptr& failure, const std::string& context) {
  // A failure travels as its status and its message.
  std::string own;
  try {
    if (failure) std::rethrow_exception(failure);
  } catch (const std::exception& error) {
    if (!joined_) throw;
    own = std::to_string(status_of(error)) + error.what();
  }
  const std::vector<std::string> all = machines().gather(own);
  const auto first = std::ranges::find_if_not(all, &std::string::empty);
  if (first == all.end()) return;
  const int64_t alike = std::ranges::count(all, *first);
  std::string place = joined_->name(static_cast<int>(first - all.begin()));
  if (alike > 1) place += " and " + counted(alike - 1, "other rank");
  if (joined_->leads()) log::error(context + (alike == joined_->count() ? "" : place + ": ") + first->substr(1));
  finish();
  std::_Exit(first->front() - '0');
}

void Launch::guard(const std::function<void()>& work, const std::string& context) const {
  try {
    work();
  } catch (const std::exception& error) {
    if (joined_) joined_->fail(status_of(error), context + error.what());
    throw;
  }
}

RunOutcome Launch::run(Job job, bool restart, const std::string& context) const {
  RunOutcome outcome;
  guard(
      [&] {
        FileSystem file_system;
        if (job.model && gpu::may_have_gpu()) gpu::prefer_repeatable_nccl();
        if (joined_) join_ranks(job, *joined_, program_version());
        outcome = (job.write ? run_write_job : run_job)(job, restart, interruption_, file_system);
      },
      context);
  machines().listen(nullptr);
  return outcome;
}

void Launch::finish() {
  relay_.reset();
  machines().finish();
}

}  // namespace flowtrain
