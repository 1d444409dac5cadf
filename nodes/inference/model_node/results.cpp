#include "nodes/inference/model_node/results.h"

#include <fmt/format.h>

#include <cmath>

#include "nodes/common/text/json_string.h"
#include "nodes/common/text/wording.h"
#include "nodes/corpus/riders.h"
#include "nodes/scoring/text_scores.h"

namespace flowtrain {
namespace {

// The letters that begin a record's line.
constexpr char is_whole = 'w';
constexpr char was_cut = 'c';
constexpr char is_too_long = 'l';
constexpr char has_no_end = 'e';

constexpr Drop too_long_for_model{"too_long",
                                  "Raise `length` in the model's table, or split the texts into sentences."};
constexpr Drop output_too_long{"output_too_long",
                               "The model ends too few of its outputs. Check that it has trained enough."};
constexpr Drop low_score{"score", "Raise score.keep."};

Texts pair_of(const Dataset& dataset, const RecordBlock& block, size_t index) {
  const Texts texts(block[index]);
  if (texts.size() > 1) return texts;
  throw std::runtime_error(fmt::format(
      "{}: record {} has no target, and the model needs pairs.\n  Name two `fields`, so that such records are dropped.",
      dataset.key(), grouped(block.numbers[index] + 1)));
}

std::string score_text(double score) {
  if (std::isfinite(score)) return fmt::format("{:.4f}", score);
  throw std::runtime_error("the model gives a score that is not finite.\n  Try an earlier checkpoint.");
}

double chrf_of(const TextDecoder::Hypothesis& found, std::string_view reference) {
  TextScorer scorer;
  scorer.add(found.text, reference);
  return scorer.score().chrf;
}

void append_translation(std::string& results, const TextDecoder::Hypothesis& found,
                        const std::vector<std::string>& names) {
  results += "\t{";
  for (const std::string& name : names) {
    append_json_key(results, name);
    if (name == "score") {
      results += score_text(found.score);
    } else {
      append_json_string(results, name == "output" ? found.text : found.links);
    }
  }
  results += '}';
}

std::string translations_of(const TextDecoder& decoder, const ModelNodeOptions& options, const Dataset& dataset,
                            const Portion& portion, const Random& random,
                            const std::shared_ptr<const ShortlistTable>& shortlist, const std::stop_token& interrupt) {
  const RecordBlock& block = portion.records.block;
  std::vector<std::string_view> sources;
  sources.reserve(block.size());
  for (size_t index = 0; index < block.size(); ++index) sources.push_back(Texts(block[index])[0]);
  const TextDecoder::Options decoding{.search = {.beam = options.beam,
                                                 .length_penalty = options.length_penalty,
                                                 .temperature = options.temperature,
                                                 .random = random,
                                                 .interrupt = interrupt,
                                                 .top_k = options.top_k,
                                                 .n_best = options.n_best,
                                                 .needs_scores = options.n_best > 1},
                                      .prefixes = dataset.prefixes,
                                      .links = options.alignment ? LinkUnit::words : LinkUnit::none,
                                      .skips_too_long = !options.cuts_too_long,
                                      .shortlist = shortlist};
  std::vector<TextDecoder::Output> outputs = decoder.decode(sources, decoding, portion.first);
  const std::vector<std::string> names = options.added_fields();
  std::string results;
  for (size_t index = 0; index < outputs.size(); ++index) {
    auto& [found, cut] = outputs[index];
    const auto is_endless = [](const TextDecoder::Hypothesis& each) { return each.limit > 0; };
    if (!options.cuts_too_long) std::erase_if(found, is_endless);
    if (found.empty() || (cut > 0 && !options.cuts_too_long)) {
      (results += cut > 0 ? is_too_long : has_no_end) += '\n';
      continue;
    }
    if (options.picks_by_chrf) {
      const std::string_view target = pair_of(dataset, block, index)[1];
      std::vector<double> scores;
      scores.reserve(found.size());
      for (const TextDecoder::Hypothesis& each : found) scores.push_back(chrf_of(each, target));
      found = {found[std::ranges::max_element(scores) - scores.begin()]};
    }
    results += cut > 0 || std::ranges::any_of(found, is_endless) ? was_cut : is_whole;
    for (const TextDecoder::Hypothesis& each : found) append_translation(results, each, names);
    results += '\n';
  }
  return results;
}

std::string scores_of(const TextDecoder& decoder, const ModelNodeOptions& options, const Dataset& dataset,
                      const RecordBlock& block, const std::stop_token& interrupt) {
  constexpr size_t records_at_once = 512;
  std::string results;
  for (size_t first = 0; first < block.size(); first += records_at_once) {
    if (interrupt.stop_requested()) throw gpu::Interrupted();
    std::vector<std::string> records;
    for (size_t index = first; index < std::min(block.size(), first + records_at_once); ++index) {
      const Texts texts =
          decoder.translates() || options.reverse ? pair_of(dataset, block, index) : Texts(block[index]);
      std::string& record = records.emplace_back(texts[options.reverse ? 1 : 0]);
      if (texts.size() > 1) (record += field_separator) += texts[options.reverse ? 0 : 1];
    }
    for (const auto& [sum, tokens, length] : decoder.likelihoods(records, dataset, decoder.length()))
      results += tokens == 0
                     ? fmt::format("{}\n", is_too_long)
                     : fmt::format("{}\t{{\"score\":{}}}\n", is_whole, score_text(sum / static_cast<double>(tokens)));
  }
  return results;
}

int64_t score_in(std::string_view line) {
  return std::llround(score_parts * std::stod(std::string(line.substr(line.rfind(':') + 1))));
}

/// Appends the record with the members of `added` as its first riders. A rider that has the name of one is renamed.
void append_with_riders(std::string& out, std::string_view record, std::string_view added, bool replaces_alignment) {
  std::string_view own = own_fields(record);
  if (const Texts texts(record); replaces_alignment && texts.size() > 1)
    own = own.substr(0, texts[0].size() + 1 + texts[1].size());
  (out += own) += rider_separator;
  out += added.substr(0, added.size() - 1);
  const std::string_view riders = riders_of(record);
  for_each_member(riders, [&](std::string_view key, std::string_view value) {
    std::string name(key);
    for (bool taken = find_member(added, name).has_value(); taken; taken = find_member(riders, name).has_value())
      name.insert(0, LineFormat::renamed_prefix);
    append_json_key(out, name);
    out += value;
  });
  out += '}';
}

}  // namespace

std::string results_of(const TextDecoder& decoder, const ModelNodeOptions& options, const Dataset& dataset,
                       const Portion& portion, const Random& random,
                       const std::shared_ptr<const ShortlistTable>& shortlist, const std::stop_token& interrupt) {
  return options.translates ? translations_of(decoder, options, dataset, portion, random, shortlist, interrupt)
                            : scores_of(decoder, options, dataset, portion.records.block, interrupt);
}

void for_each_score(std::string_view results, const std::function<void(int64_t)>& visit) {
  for_each_part(results, '\n', [&](std::string_view line) {
    if (line.starts_with(is_whole)) visit(score_in(line));
  });
}

DatasetBlock with_results(DatasetBlock records, std::string_view results, const ModelNodeOptions& options,
                          int64_t least_score) {
  RecordBlock& block = records.block;
  const RecordBlock given = take_records(block);
  for (size_t index = 0; index < given.size(); ++index) {
    const std::string_view line = results.substr(0, results.find('\n'));
    results.remove_prefix(line.size() + 1);
    if (line[0] == is_too_long || line[0] == has_no_end) {
      block.drop(line[0] == is_too_long ? too_long_for_model : output_too_long, given[index], given.numbers[index]);
      continue;
    }
    const bool is_low = !options.translates && score_in(line) < least_score;
    records.cut += line[0] == was_cut ? 1 : 0;
    for_each_part(line.substr(2), '\t', [&](std::string_view added) {
      std::string record;
      append_with_riders(record, given[index], added, options.alignment);
      is_low ? block.drop(low_score, record, given.numbers[index]) : block.add(record, given.numbers[index]);
    });
  }
  return records;
}

}  // namespace flowtrain
