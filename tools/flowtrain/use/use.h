#pragma once

// These are the commands that use a saved model. Each returns the exit status, or throws.

#include <optional>

#include "nodes/job/settings/setting.h"

namespace flowtrain {

struct UseArguments {
  std::string run;
  std::string base;  ///< Where the frozen model of LoRA's adapters now lies.
  JobSource changes;
  bool json = false;
  std::optional<int> beam;
  bool allow_unknown = false;
  int64_t max_tokens = 0;  ///< 0 for what the model's length allows.

  // translate
  float length_penalty = 1;
  std::optional<int> n_best;  ///< 0 for as many as the beam finds.
  bool alignment = false;
  bool word_alignment = false;
  std::string source_prefix;
  std::string target_prefix;
  std::vector<std::string> inputs;
  std::string shortlist;

  // generate, and for its draws translate
  std::vector<std::string> prompts;
  std::optional<float> temperature;
  std::optional<float> top_p;
  int64_t top_k = 0;
  bool chat = false;
  uint64_t seed = 1;
  bool echo = false;
  bool keep_going = false;

  // eval
  std::vector<std::string> files;
  std::vector<std::string> source;
  std::vector<std::string> target;
  std::vector<std::string> references;
  std::string tokenize;
  std::string only;
  std::string outputs;
  std::string log_probabilities;
  bool no_decode = false;

  // embed
  bool carry_state = false;

  // average
  std::vector<std::string> runs;
  int64_t last = 0;
  std::string output;  ///< The folder that `average` writes, or the file that `embed` or `translate` writes.
};

int translate_command(const UseArguments& given);
int generate_command(const UseArguments& given);
int embed_command(const UseArguments& given);
int eval_command(const UseArguments& given);
int average_command(const UseArguments& given);

}  // namespace flowtrain
