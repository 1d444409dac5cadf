#include "nodes/vocabulary/sentencepiece/splitter.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "nodes/common/text/utf8.h"
#include "nodes/vocabulary/sentencepiece/normalizer.h"

namespace flowtrain::pieces {
namespace {

using Type = ModelFile::Piece::Type;
constexpr float infinity = std::numeric_limits<float>::infinity();

/// The library sums a sentence's scores in single precision, so where two paths nearly tie, the choice depends on the
/// score so far. This rounds each sum just as it does.
class UnigramSplitter final : public Splitter {
 public:
  explicit UnigramSplitter(const PieceTable& table) : table_(table) {
    for (const PieceTable::Entry& entry : table.entries) largest_ = std::max(largest_, std::abs(entry.score));
  }

  float split(std::string_view word, float score, std::vector<int32_t>& ids) const override {
    ThreadMemory<std::vector<Path>> scratch(word.size());
    std::vector<Path>& paths = *scratch;  // By where they end.
    paths.assign(word.size() + 1, {});
    paths[0].score = score;
    for (size_t start = 0, step = 0; start < word.size(); start += step) {
      const std::string_view rest = word.substr(start);
      step = character_length(rest);
      const double before = paths[start].score;
      bool known = false;
      table_.trie.for_each_prefix(rest, [&](int32_t id, size_t length) {
        paths[start + length].offer(before + table_.entries[id].score, id, length);
        known |= length == step;
      });
      if (known) continue;
      paths[start + step].offer(static_cast<float>(before + table_.entries[table_.unknown].score), table_.unknown,
                                step);
    }

    ids.clear();
    float lead = infinity;
    for (size_t end = word.size(); end > 0; end -= paths[end].length) {
      ids.push_back(paths[end].id);
      lead = std::min(lead, paths[end].score - paths[end].second);
    }
    std::ranges::reverse(ids);

    // Each addition errs by at most 2^-24 of its sum. The choice stands while the lead is above the errors of both
    // paths, both here and after the other score. That bound is doubled.
    const auto additions = static_cast<double>(word.size() + 1);
    return static_cast<float>(lead / (4 * additions * 0x1p-24) - std::abs(score) - 2 * additions * largest_);
  }

  /// Sums the weights of the splits of each of the word's ends, and then draws the pieces from its start.
  void sample(std::string_view word, PieceSampler& sampler, std::vector<int32_t>& ids) const override {
    ThreadMemory<std::vector<double>> scratch(word.size());
    std::vector<double>& rests = *scratch;  // The logarithm of that sum, by where the end starts.
    rests.assign(word.size() + 1, 0);
    const auto weight = [&](size_t start, int32_t id, size_t length) {
      return sampler.alpha() * table_.entries[id].score + rests[start + length];
    };
    bool has_symbol = false;
    for (size_t start = word.size(); start-- > 0;) {
      if (continues_character(word[start])) continue;
      double sum = -std::numeric_limits<double>::infinity();
      for_each_piece(word.substr(start), [&](int32_t id, size_t length) {
        has_symbol |= table_.entries[id].user_defined;
        const double term = weight(start, id, length);
        sum = std::max(sum, term) + std::log1p(std::exp(-std::abs(sum - term)));
      });
      rests[start] = sum;
    }
    if (has_symbol) return static_cast<void>(split(word, 0, ids));

    ids.clear();
    for (size_t start = 0, step = 0; start < word.size(); start += step) {
      double left = sampler.uniform();
      ids.emplace_back();
      for_each_piece(word.substr(start), [&](int32_t id, size_t length) {
        if (left < 0) return;
        left -= std::exp(weight(start, id, length) - rests[start]);
        ids.back() = id;
        step = length;
      });
    }
  }

 private:
  /// Calls `visit(id, length)` with each piece that begins the text, and with the unknown one if none is one character.
  template <class Visit>
  void for_each_piece(std::string_view text, const Visit& visit) const {
    const size_t step = character_length(text);
    bool known = false;
    table_.trie.for_each_prefix(text, [&](int32_t id, size_t length) {
      visit(id, length);
      known |= length == step;
    });
    if (!known) visit(table_.unknown, step);
  }

  /// The best way to reach a place, by its last piece.
  struct Path {
    float score = -infinity;
    float second = -infinity;  ///< The score of the best way with another last piece.
    int32_t id = 0;
    uint32_t length = 0;

    void offer(double other, int32_t other_id, size_t other_length) {
      const auto rounded = static_cast<float>(other);
      const bool better = other > score || length == 0;
      second = std::max(second, std::min(score, rounded));
      score = std::max(score, rounded);
      id = better ? other_id : id;
      length = better ? static_cast<uint32_t>(other_length) : length;
    }
  };

  const PieceTable& table_;
  double largest_ = 0;
};

class BpeSplitter final : public Splitter {
 public:
  explicit BpeSplitter(const PieceTable& table)
      : table_(table), any_user_defined_(std::ranges::any_of(table.entries, &PieceTable::Entry::user_defined)) {}

  float split(std::string_view word, float /*score*/, std::vector<int32_t>& ids) const override {
    join_all(word, nullptr, ids);
    return infinity;
  }

  void sample(std::string_view word, PieceSampler& sampler, std::vector<int32_t>& ids) const override {
    join_all(word, &sampler, ids);
  }

 private:
  void join_all(std::string_view word, PieceSampler* sampler, std::vector<int32_t>& ids) const {
    ThreadMemory<Work> scratch(word.size());
    Work& work = *scratch;
    std::vector<Symbol>& symbols = work.symbols;
    symbols.resize(word.size());
    for (uint32_t start = 0, previous = 0; start < word.size(); previous = std::exchange(start, symbols[start].end)) {
      symbols[start] = first_symbol(word, start, previous);
      if (start > 0) consider(word, previous, work);
    }
    while (!work.joins.empty()) {
      std::ranges::pop_heap(work.joins, std::less());
      const Join join = work.joins.back();
      work.joins.pop_back();
      Symbol& left = symbols[join.start];
      const bool outdated = left.end == 0 || left.end == word.size() || symbols[left.end].end != join.end;
      if (outdated || (sampler != nullptr && sampler->uniform() < sampler->alpha())) continue;
      symbols[left.end].end = 0;
      left.end = join.end;
      left.node = join.node;
      if (join.start > 0) consider(word, left.previous, work);
      if (join.end == word.size()) continue;
      symbols[join.end].previous = join.start;
      consider(word, join.start, work);
    }

    ids.clear();
    for (uint32_t start = 0; start < word.size(); start = symbols[start].end) {
      const int32_t id = table_.trie.id_at(symbols[start].node);
      ids.push_back(id == Trie::none ? table_.unknown : id);
    }
  }

  struct Symbol {
    uint32_t previous = 0;  ///< Where the one before it starts.
    uint32_t end = 0;       ///< 0 once it is part of another.
    int32_t node = Trie::none;
    bool whole = false;  ///< A user's symbol joins no other.
  };

  /// Two neighbours that make a piece. The greatest goes first.
  struct Join {
    float score = 0;
    uint32_t start = 0;
    uint32_t end = 0;
    int32_t node = 0;

    bool operator<(const Join& other) const { return score != other.score ? score < other.score : start > other.start; }
  };

  struct Work {
    std::vector<Symbol> symbols;  ///< By where they start.
    std::vector<Join> joins;      ///< A heap.
  };

  Symbol first_symbol(std::string_view word, uint32_t start, uint32_t previous) const {
    word.remove_prefix(start);
    size_t length = character_length(word);
    bool whole = false;
    if (any_user_defined_) {
      table_.trie.for_each_prefix(word, [&](int32_t id, size_t found) {
        if (!table_.entries[id].user_defined) return;
        length = found;
        whole = true;
      });
    }
    return {previous, static_cast<uint32_t>(start + length), table_.trie.follow(Trie::root, word.substr(0, length)),
            whole};
  }

  /// The symbol at `start`, and the next.
  void consider(std::string_view word, uint32_t start, Work& work) const {
    const Symbol& left = work.symbols[start];
    const Symbol& right = work.symbols[left.end];
    if (left.whole || right.whole) return;
    const int32_t node = table_.trie.follow(left.node, word.substr(left.end, right.end - left.end));
    const int32_t id = table_.trie.id_at(node);
    if (id == Trie::none) return;
    work.joins.push_back({static_cast<float>(table_.entries[id].score), start, right.end, node});
    std::ranges::push_heap(work.joins, std::less());
  }

  const PieceTable& table_;
  bool any_user_defined_;
};

}  // namespace

std::vector<Trie::Key> matching_pieces(const ModelFile& model) {
  std::vector<Trie::Key> keys;
  for (int32_t id = 0; id < std::ssize(model.pieces); ++id) {
    const ModelFile::Piece& piece = model.pieces[id];
    const bool is_text = piece.type == Type::normal || piece.type == Type::user_defined;
    // To the library every space is a mark by then, so a piece with a plain one matches nothing.
    if (is_text && piece.text.find(' ') == std::string::npos) keys.push_back({with_plain_spaces(piece.text), id});
  }
  return keys;
}

PieceTable::PieceTable(const ModelFile& model) : trie(matching_pieces(model)) {
  float least = std::numeric_limits<float>::max();
  float most = std::numeric_limits<float>::min();  // Just above 0, as in the library.
  for (const ModelFile::Piece& piece : model.pieces) {
    if (piece.type != Type::normal) continue;
    least = std::min(least, piece.score);
    most = std::max(most, piece.score);
  }
  for (const ModelFile::Piece& piece : model.pieces) {
    Entry entry{piece.score, static_cast<uint32_t>(with_plain_spaces(piece.text).size()),
                piece.type == Type::user_defined};
    if (entry.user_defined && model.type == ModelFile::Type::unigram) {
      entry.score = static_cast<float>(piece.text.size()) * most - 0.1;
    }
    if (piece.type == Type::unknown) {
      unknown = static_cast<int32_t>(entries.size());
      entry.score = least - 10;
    }
    entries.push_back(entry);
  }
}

std::unique_ptr<Splitter> make_unigram_splitter(const PieceTable& table) {
  return std::make_unique<UnigramSplitter>(table);
}

std::unique_ptr<Splitter> make_bpe_splitter(const PieceTable& table) { return std::make_unique<BpeSplitter>(table); }

}  // namespace flowtrain::pieces
