#pragma once

// A job with a `[write]` may pass its records through a model, which adds fields to them.

#include <string>
#include <vector>

#include "nodes/common/io/file.h"

namespace flowtrain {

/// The `[translate]` or the `[score]` table.
struct ModelNodeOptions {
  bool translates = true;
  Path from;
  std::string weights_hash;  ///< Empty where the job's inputs were not looked at.
  int64_t length = 0;        ///< The most tokens a side, or 0 for the length that the model was trained on.

  int beam = 4;
  int n_best = 1;
  int64_t top_k = 0;
  float temperature = 0;
  float length_penalty = 1;
  Path shortlist;  ///< Empty for the whole vocabulary.
  bool picks_by_chrf = false;
  bool alignment = false;
  bool cuts_too_long = false;  ///< If false, a record whose source or output passes its limit is dropped.

  bool reverse = false;  ///< The model reads the target, and scores the source.
  double keep = 1;

  /// The name of its table, and the kind of its node.
  std::string name() const { return translates ? "translate" : "score"; }
  /// The names of the fields that it adds, in their order.
  std::vector<std::string> added_fields() const {
    std::vector<std::string> names;
    if (translates) names.emplace_back("output");
    if (alignment) names.emplace_back("alignment");
    if (!translates || (n_best > 1 && !picks_by_chrf)) names.emplace_back("score");
    return names;
  }
};

}  // namespace flowtrain
