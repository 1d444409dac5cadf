#pragma once

// A language model answers a multiple-choice question with the choice that it finds likeliest, as lm-eval has it.

#include <span>
#include <stop_token>
#include <string>

#include "nodes/inference/text_decoder.h"

namespace flowtrain {

/// Adds up a set's right answers, a part at a time. Every rank must make the same calls.
class ChoiceCounter {
 public:
  /// `records` are questions, as corpus/choices.h makes them. Throws gpu::Interrupted once `interrupt` is requested.
  void add(const TextDecoder& decoder, gpu::Machines& machines, std::span<const std::string> records,
           const std::stop_token& interrupt);
  ChoiceScore score() const { return {right_ / questions_, right_by_length_ / questions_}; }

 private:
  double questions_ = 0;
  double right_ = 0;
  double right_by_length_ = 0;
};

}  // namespace flowtrain
