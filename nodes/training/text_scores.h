#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "nodes/training/scores.h"

namespace flowtrain {

/// Compares a corpus of outputs with one reference each. BLEU and chrF are those that sacreBLEU 2 gives by default:
/// `nrefs:1|case:mixed|eff:no|tok:13a|smooth:exp` and `nrefs:1|case:mixed|eff:yes|nc:6|nw:0|space:no`.
class TextScorer {
 public:
  /// Both are valid UTF-8.
  void add(std::string_view output, std::string_view reference);
  TextScore score() const;

  /// Of the n-grams of one length.
  struct Counts {
    uint64_t output = 0;
    uint64_t reference = 0;
    uint64_t shared = 0;
  };

 private:
  double bleu() const;
  double chrf() const;

  std::array<Counts, 4> words_{};
  std::array<Counts, 6> characters_{};
  uint64_t pairs_ = 0;
  uint64_t matches_ = 0;
};

}  // namespace flowtrain
