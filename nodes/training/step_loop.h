#pragma once

// Training, a trial and the library's batch reader all take their steps through this one loop.

#include <functional>

#include "nodes/training/controller.h"
#include "nodes/training/train_nodes.h"

namespace flowtrain {

struct StepLoop {
  /// Sees each batch before the controller does, and null once there are no more. Returning false ends the loop.
  std::function<bool(const std::shared_ptr<const Batch>&)> admit;
  /// Takes a step that the controller has begun. Returning false ends the loop.
  std::function<bool(const Batch&, const Controller::Step&)> take_step;

  /// Runs until the controller has finished. `interrupt` ends a wait for a batch.
  void run(Controller& controller, const TrainNodes& nodes, const std::stop_token& interrupt) const {
    while (!controller.finished()) {
      const std::shared_ptr<const Batch> batch = nodes.next(interrupt);
      if (!admit(batch) || !batch) return;
      if (batch->empty()) {
        controller.pass(*batch);
      } else if (!take_step(*batch, controller.begin_step(*batch))) {
        return;
      }
    }
  }
};

}  // namespace flowtrain
