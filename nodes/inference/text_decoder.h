#pragma once

// The decoder joins the vocabularies to the replicas' search, so that its callers deal only in text.

#include "nodes/batching/tokenize.h"
#include "nodes/inference/shortlist_table.h"
#include "nodes/replicas/replicas.h"

namespace flowtrain {

/// Text in, text out: translates sources, completes prompts, or answers chats.
class TextDecoder {
 public:
  struct Options {
    gpu::SearchOptions search;  ///< Its end token, stop tokens and banned tokens are filled in.
    /// The most new tokens. 0 for the trained length, or less for a source that is too short to need that.
    int64_t most_tokens = 0;
    bool echo = false;  ///< An output begins with its prompt.
    bool allow_unknown = false;
    Prefixes prefixes;  ///< The source's goes before each input. Each output follows the target's, and is without it.
    LinkUnit links = LinkUnit::none;  ///< What a translation's links number. Tokens count the prefixes and the ends.
    bool skips_too_long = false;      ///< A source that would be cut gets no output.
    std::shared_ptr<const ShortlistTable> shortlist;  ///< Null for the whole vocabulary.
  };

  struct Hypothesis {
    std::string text;  ///< An end token inside it is a line break.
    double log_probability = 0;
    double score = 0;   ///< The log-probability over the length's penalty.
    std::string links;  ///< Such as "0-0 2-1", if the options ask for them.
    int64_t limit = 0;  ///< The limit on its tokens, if it reached that before it ended.
  };

  struct Output {
    std::vector<Hypothesis> found{1};  ///< From one to `n_best` hypotheses, the best first.
    int64_t cut = 0;                   ///< How many tokens of the input were left out for its length.
  };

  struct Likelihood {
    double log_probability = 0;  ///< In nats.
    int64_t tokens = 0;          ///< How many were scored, the end token among them. 0 for a record that is too long.
    int64_t length = 0;          ///< For a record that is too long, the tokens of its longer side.
  };

  /// `length` is the longest sequence that the model was trained on. `replicas` and `vocabularies` must outlive the
  /// decoder.
  TextDecoder(Replicas& replicas, const Vocabularies& vocabularies, const gpu::ModelConfig& model, int64_t length)
      : replicas_(replicas),
        vocabularies_(vocabularies),
        model_(model),
        length_(model.recurrent() ? std::max(length, BatchOptions{}.length) : length) {}

  bool translates() const { return model_.has_source(); }
  int64_t length() const { return length_; }
  /// The likelihood of each record's target, as a sequence of its own. The records are of `dataset`, and get its
  /// prefixes. One with more than `most_tokens` tokens a side is not scored.
  std::vector<Likelihood> likelihoods(std::span<const std::string> records, const Dataset& dataset,
                                      int64_t most_tokens) const;
  /// The log-probability of each continuation of a language model's context, with no end token. Each has the tokens of
  /// the joined text, beyond as many as the context has alone. A text that is too long loses its start.
  std::vector<double> continuation_scores(std::string_view context, std::span<const std::string> continuations) const;
  /// The longest sequence that the model can take.
  int64_t most_tokens() const { return model_.most_tokens() != 0 ? model_.most_tokens() : INT64_MAX; }

  /// One output for each input, which is valid UTF-8. A source that is too long loses its end, and a prompt its start.
  /// An input that is a chat's record gets the next reply. A source of no tokens gives no text. Random draws go by an
  /// input's place, counted from `first_number`.
  std::vector<Output> decode(std::span<const std::string_view> inputs, Options options,
                             uint64_t first_number = 0) const;

 private:
  gpu::SearchRequest request_for(std::string_view input, const Options& options, int64_t& cut) const;
  /// Takes the request's start from the model's conventions, or else out of its prompt.
  void choose_start(bool is_chat, gpu::SearchRequest& request) const;
  std::string text_of(std::span<const int32_t> tokens) const;
  /// A prompt as it was typed, with the text of the tokens that continue it.
  std::string echoed(std::string_view input, const gpu::SearchRequest& request, std::vector<int32_t> tokens) const;
  /// Fills in the end token, the stop tokens and the banned tokens.
  void choose_tokens(bool for_chats, Options& options) const;
  /// The links of each result in turn.
  std::vector<std::string> links_of(std::span<const gpu::SearchRequest> requests,
                                    std::span<const gpu::SearchResults> results, const Options& options) const;

  Replicas& replicas_;
  const Vocabularies& vocabularies_;
  gpu::ModelConfig model_;
  int64_t length_;
};

Reading reading_of(const gpu::ModelConfig& model);

/// Returns `text` with a space for each line break.
std::string on_one_line(std::string text);

}  // namespace flowtrain
