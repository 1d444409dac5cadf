#include "gpu/models/inputs.h"

#include <algorithm>
#include <numeric>

namespace flowtrain::gpu {
namespace {

std::span<const int32_t> ids_in(const PackedTokens& side, Share share) {
  if (side.count() == 0) return {};
  return std::span(side.ids).subspan(side.offsets[share.first], side.offsets[share.last] - side.offsets[share.first]);
}

std::vector<int32_t> decoder_input(const TokenBatch& batch, Share share) {
  std::vector<int32_t> input;
  input.reserve(ids_in(batch.target, share).size());
  for (int64_t sequence = share.first; sequence < share.last; ++sequence) {
    const std::span<const int32_t> target = batch.target[sequence];
    input.push_back(batch.starts[sequence]);
    input.insert(input.end(), target.begin(), target.end() - 1);
  }
  return input;
}

void score_completions(Tape& tape, const TokenBatch& batch, Share share, Pass& pass) {
  const std::vector<int32_t>& offsets = batch.target.offsets;
  std::vector<int32_t> rows;
  for (int64_t sequence = share.first; sequence < share.last; ++sequence) {
    for (int32_t at = offsets[sequence]; at < offsets[sequence + 1]; ++at) {
      if (!batch.scores(sequence, at)) continue;
      rows.push_back(at - offsets[share.first]);
      pass.targets.push_back(batch.target.ids[at]);
    }
  }
  if (!rows.empty()) pass.rows = tape.upload(rows);
}

/// Spells out each word that a pass reads, once.
class Speller {
 public:
  Speller(const SpellingConfig& config, const Lexicon& lexicon, PackedTokens& words)
      : config_(config), lexicon_(lexicon), words_(words), numbers_(lexicon.spellings.count(), -1) {}

  /// Replaces the lexicon's numbers by those among the pass's words.
  std::span<const int32_t> renumber(std::vector<int32_t>& ids) {
    for (int32_t& id : ids) {
      if (numbers_[id] < 0) numbers_[id] = spell(id);
      id = numbers_[id];
    }
    return ids;
  }

 private:
  int32_t spell(int32_t word) {
    std::vector<int32_t>& characters = words_.ids;
    const std::span<const int32_t> bytes = lexicon_.spellings[word];
    characters.push_back(SpellingConfig::word_start);
    if (word == Lexicon::sentence_start) characters.push_back(SpellingConfig::sentence_start);
    if (word == Lexicon::sentence_end) characters.push_back(SpellingConfig::sentence_end);
    characters.insert(characters.end(), bytes.begin(),
                      bytes.begin() + std::min(std::ssize(bytes), config_.word_length - 2));
    characters.push_back(SpellingConfig::word_end);
    words_.end_sequence();
    return static_cast<int32_t>(words_.count() - 1);
  }

  const SpellingConfig& config_;
  const Lexicon& lexicon_;
  PackedTokens& words_;
  std::vector<int32_t> numbers_;
};

/// Between two sentences, the forward direction predicts an end and reads a start, and the backward one the reverse.
void read_both_ways(Tape& tape, const ModelConfig& config, const TokenBatch& batch, Share share, Pass& pass) {
  std::vector<int32_t> forward = decoder_input(batch, share);
  std::ranges::replace(forward, Lexicon::sentence_end, Lexicon::sentence_start);
  const auto forward_targets = std::ssize(pass.targets);
  std::vector<int32_t> backward;
  std::vector<int32_t> text;
  for (int64_t sequence = share.first; sequence < share.last; ++sequence) {
    if (batch.mirror.count() > 0) {
      text.assign(batch.mirror[sequence].begin(), batch.mirror[sequence].end());
    } else {
      text.assign(batch.target[sequence].rbegin(), batch.target[sequence].rend());
      text.push_back(batch.starts[sequence]);
    }
    backward.insert(backward.end(), text.begin(), text.end() - 1);
    pass.targets.insert(pass.targets.end(), text.begin() + 1, text.end());
  }
  std::replace(pass.targets.begin() + forward_targets, pass.targets.end(), Lexicon::sentence_end,
               Lexicon::sentence_start);
  for (int32_t& target : pass.targets) target = batch.words.tokens[target];

  Speller speller(config.spelling, batch.words, pass.words);
  const int64_t first_row = batch.target.offsets[share.first];
  pass.input = {.ids = tape.upload(speller.renumber(forward)), .first_row = first_row};
  pass.backward_input = {.ids = tape.upload(speller.renumber(backward)), .first_row = first_row};
}

}  // namespace

int64_t tokens_in(const TokenBatch& batch, Share share) {
  return std::max(std::ssize(ids_in(batch.source, share)), std::ssize(ids_in(batch.target, share)));
}

Pass pass_over(Tape& tape, const ModelConfig& config, const TokenBatch& batch, Share share, Carry& carry) {
  Pass pass;
  if (batch.unscored.empty() && batch.scored.empty()) {
    pass.targets.assign(ids_in(batch.target, share).begin(), ids_in(batch.target, share).end());
  } else {
    score_completions(tape, batch, share, pass);
  }
  if (config.has_source()) pass.source = upload_tokens(tape, ids_in(batch.source, share), batch.source, share);
  if (config.traits().reads_spelling) {
    read_both_ways(tape, config, batch, share, pass);
  } else {
    pass.input = upload_tokens(tape, decoder_input(batch, share), batch.target, share);
  }
  if (!config.recurrent()) return pass;

  Slots slots;
  if (batch.lanes > 0) {
    pass.states = carry.states(batch.lanes);
    slots.to.resize(share.last - share.first);
    std::iota(slots.to.begin(), slots.to.end(), share.first);
    if (batch.continues) slots.from = slots.to;
  }
  pass.timeline =
      Timeline(tape, std::span(batch.target.offsets).subspan(share.first, share.last - share.first + 1), slots);
  return pass;
}

Alignment links_of(Tape& tape, const TokenBatch& batch, Share share) {
  std::vector<int32_t> offsets{0};
  std::vector<int32_t> sources;
  for (int64_t sequence = share.first; sequence < share.last; ++sequence) {
    std::span<const int32_t> links = batch.links[sequence];
    for (int32_t place = 0; place < batch.target.length(sequence); ++place) {
      for (; !links.empty() && links[0] == place; links = links.subspan(2)) sources.push_back(links[1]);
      offsets.push_back(static_cast<int32_t>(sources.size()));
    }
  }
  if (sources.empty()) return {};
  return {.link_offsets = tape.upload(offsets), .links = tape.upload(sources)};
}

Pass pass_to_embed(Tape& tape, const ModelConfig& config, const PackedTokens& sentences, const Lexicon& words,
                   Carry* carry) {
  PackedTokens forward;
  std::vector<int32_t> backward;
  for (int64_t sentence = 0; sentence < sentences.count(); ++sentence) {
    forward.ids.push_back(Lexicon::sentence_start);
    forward.ids.insert(forward.ids.end(), sentences[sentence].begin(), sentences[sentence].end());
    forward.ids.push_back(Lexicon::sentence_end);
    backward.insert(backward.end(), forward.ids.rbegin(), forward.ids.rbegin() + sentences.length(sentence) + 2);
    if (carry == nullptr || sentence + 1 == sentences.count()) forward.end_sequence();
  }
  Pass pass{.timeline = Timeline(tape, forward.offsets, carry != nullptr ? Slots{{0}, {0}} : Slots{})};
  if (carry != nullptr) pass.states = carry->states(1);
  Speller speller(config.spelling, words, pass.words);
  pass.input.ids = tape.upload(speller.renumber(forward.ids));
  pass.backward_input.ids = tape.upload(speller.renumber(backward));
  return pass;
}

TokenBatch worst_batch(const ModelConfig& config, int64_t tokens, int64_t length) {
  TokenBatch worst;
  // One sequence is never cut, however small the micro-batch. A recurrent layer has a row more for each.
  const int64_t each = config.recurrent() ? std::min<int64_t>(length, 4) : length;
  for (int64_t left = std::max(tokens, length); left > 0; left -= each) {
    worst.target.add(std::vector<int32_t>(std::min(left, each)));
    worst.starts.push_back(0);
  }
  if (config.has_source()) {
    // The sides of a real batch differ in size, so one cannot reuse the other's tensors.
    for (int64_t sequence = 0; sequence < worst.target.count(); ++sequence)
      worst.source.add(worst.target[sequence].subspan(sequence == 0 && worst.target.length(0) > 1 ? 1 : 0));
    // A model that is guided holds the weights of a head, and a few links for each token.
    for (int64_t sequence = 0; sequence < worst.target.count(); ++sequence) {
      for (int32_t place = 0; place < worst.target.length(sequence); ++place) {
        for (int32_t source = 0; source < std::min<int64_t>(4, worst.source.length(sequence)); ++source)
          worst.links.ids.insert(worst.links.ids.end(), {place, source});
      }
      worst.links.end_sequence();
    }
  } else if (!config.traits().reads_spelling) {
    worst.unscored.resize(worst.starts.size());  // Setting the scored rows apart takes a copy of them.
  } else {
    // Text has far fewer distinct words than tokens, even when the two directions read different stretches of it.
    std::iota(worst.target.ids.begin(), worst.target.ids.end(), Lexicon::sentence_end + 1);
    worst.words.tokens.resize(worst.target.ids.size() + 2);
    for (size_t word = 0; word < worst.words.tokens.size(); ++word)
      worst.words.spellings.add(std::vector<int32_t>(word < 2 ? 0 : 8));
  }
  return worst;
}

}  // namespace flowtrain::gpu
