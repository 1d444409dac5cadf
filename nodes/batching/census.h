#pragma once

// A census counts what tokenizing and the limits on length make of some records, and its judge tells the user what is
// wrong. A run judges its records as they come, and `check` all of them, by the same rules.

#include <array>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "nodes/batching/length_rule.h"
#include "nodes/vocabulary/vocabulary.h"

namespace flowtrain {

/// Counts how well a vocabulary covers some texts.
struct Coverage {
  uint64_t tokens = 0;   ///< The texts' tokens, without end tokens.
  uint64_t unknown = 0;  ///< How many of `tokens` are unknown.
  uint64_t bytes = 0;
  Vocabulary::Loss loss;
  std::vector<std::string> examples;  ///< A few words or characters that the vocabulary lacks.

  std::string spelled_special;  ///< A special token whose spelling was taken as text, though the job did not say so.

  /// Counts one text and its ids. A word that ELMo reads by its spelling has a negative id, and counts as unknown.
  void add(const Vocabulary& vocabulary, std::string_view text, std::span<const int32_t> ids);
  /// Adds the other's counts, as if its texts came `weight` times.
  void add(const Coverage& other, double weight = 1);

  double unknown_rate() const;
};

struct Census {
  std::array<Coverage, 2> sides;  ///< The sources or the prompts, and the targets.

  uint64_t records = 0;
  uint64_t prompts = 0;  ///< Records that have a prompt.
  uint64_t dropped = 0;
  uint64_t cut = 0;
  uint64_t without_completion = 0;
  uint64_t shared_tokens = 0;  ///< Records in which one token has the prompt's end and the completion's start.
  uint64_t long_outputs = 0;   ///< Targets that pass `most_output_tokens`.
  // The counts of tokens include end tokens.
  uint64_t source_tokens = 0;  ///< `source_tokens` and `target_tokens` count only what is kept.
  uint64_t target_tokens = 0;
  uint64_t scored_tokens = 0;
  uint64_t lost_tokens = 0;

  void add(const Fit& fit, bool has_prompt);
  void add(const Census& other, double weight = 1);
};

/// Warns of what a census shows, or refuses the data. It gives each warning once.
class CensusJudge {
 public:
  struct Options {
    double max_unknown = 0.5;
    std::string against_unknown;  ///< The way out of unknown tokens, as a sentence.
    std::string length_limit;     ///< What a held-out record is cut to, if that is not `batch.length`.
    bool bounds_outputs_by_source = false;
    bool may_join = false;  ///< The model could take its records in blocks.
  };

  /// `name` is such as "data.news".
  CensusJudge(std::string name, const Options& options) : name_(std::move(name)), options_(options) {}

  /// Throws if more than `max_unknown` of a side is unknown. Call it before the first step.
  void refuse_unknown(const Census& census) const;
  /// Throws that no record is left, as all of so many were too long.
  [[noreturn]] void refuse_all_dropped(uint64_t records, const BatchOptions& batch) const;
  /// Throws if the layout is a stream, and so many tokens, which are all that there are, cannot fill its lanes.
  void check_lanes(uint64_t tokens, const BatchOptions& batch) const;
  /// Logs the warnings that the census calls for. Set `whole` if the census is of a whole epoch. A part must be large
  /// enough to judge by.
  void warn(const Census& census, const BatchOptions& batch, bool whole);

 private:
  std::string describe_unknown(const Census& census, size_t side) const;
  void warn_of_lengths(const Census& census, const BatchOptions& batch, bool whole, bool enough);
  void warn_once(const char* kind, const std::string& message);

  std::string name_;
  Options options_;
  std::set<std::string> warned_;
};

}  // namespace flowtrain
