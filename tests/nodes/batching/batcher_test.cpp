#include "nodes/batching/batcher.h"

#include <algorithm>
#include <set>

#include "nodes/vocabulary/listed_vocabulary.h"
#include "tests/support/properties.h"
#include "tests/support/sandbox.h"

namespace flowtrain::test {
namespace {

using Ids = std::vector<int32_t>;
using Layout = BatchOptions::Layout;

constexpr int32_t end_token = 0;
constexpr uint64_t epochs = 2;

struct Record {
  Ids source;
  Ids target;
};

/// Apart from the end token, no id comes twice.
std::vector<Record> random_records(bool pairs, int longest) {
  std::vector<Record> records(pick(1, 80));
  int32_t next = 1;
  const auto fill = [&](Ids& ids, int length) {
    while (std::ssize(ids) < length - 1) ids.push_back(next++);
    ids.push_back(end_token);
  };
  for (Record& record : records) {
    // The first is short, so that there is always one to keep.
    const int most = &record == records.data() ? 2 : longest;
    if (pairs) fill(record.source, pick(1, most));
    fill(record.target, pick(1, most));
  }
  return records;
}

std::vector<Batch> make_batches(const std::vector<Record>& records, const Batcher::Options& options, size_t per_block) {
  // Only the training data must fill its lanes.
  const Dataset dataset{
      .role = options.batch.layout == Layout::stream ? "valid" : "data", .name = "d", .sides = {{"", {Path("file")}}}};
  Batcher batcher({&dataset, 1}, options);
  std::vector<Batch> batches;
  for (uint64_t epoch = options.start.epoch; epoch < epochs; ++epoch) {
    size_t next = epoch == options.start.epoch ? options.start.record : 0;
    for (bool ended = false; !ended && batcher.wanted();) {
      TokenBlock block;
      for (; next < records.size() && block.numbers.size() < per_block; ++next) {
        if (!records[next].source.empty()) block.source.add(records[next].source);
        block.target.add(records[next].target);
        block.numbers.push_back(next);
      }
      ended = block.ends_epoch = block.numbers.size() < per_block;
      batcher.push(0, std::move(block));
      while (std::optional<Batch> batch = batcher.pull()) batches.push_back(std::move(*batch));
    }
  }
  return batches;
}

BatchOptions random_options(Layout layout) {
  BatchOptions options{.layout = layout, .length = pick(2, 12), .pool = pick(1, 150)};
  const int caps = pick(0, 2);
  if (caps != 0) options.tokens = pick(layout == Layout::sentences ? 2 : 12, 40);
  if (caps != 1) options.sequences = pick(1, 6);
  return options;
}

/// All of a batch that a run depends on.
std::vector<std::vector<uint64_t>> facts_of(std::span<const Batch> batches) {
  std::vector<std::vector<uint64_t>> facts;
  for (const Batch& batch : batches) {
    const Cursor& next = batch.next;
    facts.push_back({batch.digest, batch.records, batch.records_into_epoch, batch.too_long, batch.ends_epoch,
                     next.epoch, next.record, next.token, next.batches, next.too_long});
  }
  return facts;
}

Ids ids_of(std::span<const int32_t> ids) { return {ids.begin(), ids.end()}; }

TEST(Batcher, SentencesUseEachRecordOnceAnEpochOrCountIt) {
  check_property([] {
    const std::vector<Record> records = random_records(true, 14);
    const BatchOptions options = random_options(Layout::sentences);
    std::vector<std::pair<Ids, Ids>> expected;
    for (const auto& [source, target] : records) {
      if (std::max(std::ssize(source), std::ssize(target)) > options.length || std::ssize(target) > options.tokens)
        continue;
      expected.emplace_back(source, target);
    }
    std::ranges::sort(expected);

    std::vector<std::pair<Ids, Ids>> seen;
    uint64_t ended = 0;
    for (const Batch& batch : make_batches(records, {.batch = options}, 7)) {
      const gpu::TokenBatch& tokens = batch.tokens;
      RC_ASSERT(tokens.target_tokens() <= options.tokens && tokens.target.count() <= options.sequences);
      RC_ASSERT(tokens.starts == Ids(tokens.target.count(), end_token));
      for (int64_t i = 0; i < tokens.target.count(); ++i)
        seen.emplace_back(ids_of(tokens.source[i]), ids_of(tokens.target[i]));
      if (!batch.ends_epoch) continue;
      std::ranges::sort(seen);
      RC_ASSERT(seen == expected);
      RC_ASSERT(batch.records_into_epoch == records.size());
      RC_ASSERT(batch.too_long == ++ended * (records.size() - expected.size()));
      seen.clear();
    }
    RC_ASSERT(ended == epochs && seen.empty());
  });
}

TEST(Batcher, ACutKeepsEveryRecordWithItsStartOrItsEndAndTheEndToken) {
  check_property([] {
    const std::vector<Record> records = random_records(true, 20);
    Batcher::Options options{.batch = random_options(Layout::sentences)};
    const bool keep_start = pick(0, 1) == 0;
    const bool held_out = pick(0, 1) == 0;
    options.batch.too_long = keep_start ? BatchOptions::TooLong::keep_start : BatchOptions::TooLong::keep_end;
    if (held_out) options.too_long = Batcher::TooLong::refuse;
    const auto cut = [&](Ids ids, int64_t most) {
      while (std::ssize(ids) > most) ids.erase(keep_start ? ids.end() - 2 : ids.begin());
      return ids;
    };
    const int64_t length = options.batch.length;
    std::multiset<std::pair<Ids, Ids>> expected;
    for (uint64_t epoch = 0; epoch < epochs; ++epoch) {
      for (const auto& [source, target] : records) {
        expected.emplace(cut(source, length), cut(target, held_out ? length : std::min(length, options.batch.tokens)));
      }
    }
    std::multiset<std::pair<Ids, Ids>> seen;
    for (const Batch& batch : make_batches(records, options, 7)) {
      RC_ASSERT(batch.too_long == 0U);
      for (int64_t i = 0; i < batch.tokens.target.count(); ++i) {
        seen.emplace(ids_of(batch.tokens.source[i]), ids_of(batch.tokens.target[i]));
      }
    }
    RC_ASSERT(seen == expected);
  });
}

TEST(Batcher, BlocksScoreEachTokenOnceAnEpochAfterTheOneBeforeIt) {
  check_property([] {
    const std::vector<Record> records = random_records(false, 40);
    const BatchOptions options = random_options(Layout::blocks);
    Ids text{end_token};
    for (const Record& record : records) text.insert(text.end(), record.target.begin(), record.target.end());
    std::vector<Ids> expected;
    for (size_t start = 0; start + 1 < text.size(); start += options.length) {
      expected.push_back(
          ids_of(std::span(text).subspan(start, std::min<size_t>(options.length + 1, text.size() - start))));
    }
    std::ranges::sort(expected);

    std::vector<Ids> seen;
    uint64_t ended = 0;
    for (const Batch& batch : make_batches(records, {.batch = options}, 7)) {
      const gpu::TokenBatch& tokens = batch.tokens;
      for (int64_t i = 0; i < tokens.target.count(); ++i) {
        Ids& sequence = seen.emplace_back(ids_of(tokens.target[i]));
        sequence.insert(sequence.begin(), tokens.starts[i]);
      }
      if (!batch.ends_epoch) {
        RC_ASSERT(tokens.target.count() == std::min(options.sequences, options.tokens / options.length));
        continue;
      }
      std::ranges::sort(seen);
      RC_ASSERT(seen == expected);
      RC_ASSERT(batch.records_into_epoch == records.size());
      ++ended;
      seen.clear();
    }
    RC_ASSERT(ended == epochs && seen.empty());
  });
}

TEST(Batcher, AStreamsLanesAreThePoolsTextInOrder) {
  check_property([] {
    const std::vector<Record> records = random_records(false, 40);
    Ids expected;
    for (uint64_t epoch = 0; epoch < epochs; ++epoch) {
      for (const Record& record : records) expected.insert(expected.end(), record.target.begin(), record.target.end());
    }
    const BatchOptions options = random_options(Layout::stream);
    std::vector<Ids> lanes;
    size_t first_lane = 0;
    for (const Batch& batch : make_batches(records, {.batch = options}, 7)) {
      const gpu::TokenBatch& tokens = batch.tokens;
      if (!tokens.continues) first_lane = lanes.size();
      lanes.resize(first_lane + tokens.lanes);
      RC_ASSERT(batch.ends_epoch || tokens.target_tokens() == options.whole_sequences() * options.length);
      for (int64_t i = 0; i < tokens.target.count(); ++i) {
        Ids& lane = lanes[first_lane + i];
        if (lane.empty()) lane.push_back(tokens.starts[i]);
        RC_ASSERT(lane.back() == tokens.starts[i]);
        lane.insert(lane.end(), tokens.target[i].begin(), tokens.target[i].end());
      }
    }
    Ids seen{end_token};
    for (const Ids& lane : lanes) {
      RC_ASSERT(lane.front() == seen.back());
      seen.insert(seen.end(), lane.begin() + 1, lane.end());
    }
    RC_ASSERT(ids_of(std::span(seen).subspan(1)) == expected);
  });
}

TEST(Batcher, ElmoReadsEveryWordsSpellingInBothDirections) {
  check_property([] {
    const Vocabularies vocabularies(
        {make_listed(VocabularyOptions::Kind::word, std::vector<std::string_view>{"w0", "w1"}, true)});
    const Dataset dataset{.role = "valid", .name = "d"};
    Batcher batcher({&dataset, 1}, {.batch = random_options(Layout::stream), .spelled = &vocabularies});
    Words expected;
    std::vector<std::array<Words, 2>> lanes;  // As read forwards, and backwards.
    size_t first_lane = 0;
    for (int left = pick(1, 30); left > 0; --left) {
      std::string line;
      for (int words = pick(0, 30); words > 0; --words)
        line += expected.emplace_back("w" + std::to_string(pick(0, 9))) + " ";
      expected.emplace_back();
      TokenBlock block{.numbers = {0}, .ends_epoch = left == 1};
      tokenize_record(vocabularies, {Reading::spelling}, line, block);
      batcher.push(0, std::move(block));
      while (const std::optional<Batch> batch = batcher.pull()) {
        const gpu::TokenBatch& tokens = batch->tokens;
        const auto spelled = [&](int32_t id) {
          const std::string word(tokens.words.spellings[id].begin(), tokens.words.spellings[id].end());
          RC_ASSERT(vocabularies.target().decode({&tokens.words.tokens[id], 1}) == (word < "w2" ? word : "<UNK>"));
          return word;
        };
        if (!tokens.continues) first_lane = lanes.size();
        lanes.resize(first_lane + tokens.lanes);
        for (int64_t i = 0; i < tokens.target.count(); ++i) {
          std::ranges::transform(tokens.target[i], std::back_inserter(lanes[first_lane + i][0]), spelled);
          std::ranges::transform(tokens.mirror[i].first(tokens.target.length(i)),
                                 std::back_inserter(lanes[first_lane + i][1]), spelled);
        }
      }
    }
    Words seen;
    for (const auto& [forward, backward] : lanes) {
      RC_ASSERT(Words(backward.rbegin(), backward.rend()) == forward);
      seen.insert(seen.end(), forward.begin(), forward.end());
    }
    RC_ASSERT(seen == expected);
  });
}

TEST(Batcher, EveryCursorGivesTheRestOfTheStreamWhateverTheBlocks) {
  check_property([] {
    const auto layout = static_cast<Layout>(pick(0, 2));
    const std::vector<Record> records =
        random_records(layout == Layout::sentences, layout == Layout::sentences ? 14 : 40);
    Batcher::Options options{.batch = random_options(layout), .seed = 5};
    if (layout == Layout::sentences) {
      options.batch.too_long = static_cast<BatchOptions::TooLong>(pick(0, 2));
      options.batch.sortagrad = pick(0, 2);
    }
    const std::vector<Batch> whole = make_batches(records, options, 1000);
    RC_ASSERT(facts_of(make_batches(records, options, 1)) == facts_of(whole));
    for (int trial = 0; trial < 4; ++trial) {
      const int done = pick(1, static_cast<int>(whole.size()));
      options.start = whole[done - 1].next;
      RC_ASSERT(facts_of(make_batches(records, options, pick(1, 9))) == facts_of(std::span(whole).subspan(done)));
    }
  });
}

std::vector<Record> records_of_lengths(int count, int kinds) {
  std::vector<Record> records;
  for (int record = 0; record < count; ++record) {
    Ids& target = records.emplace_back().target;
    target.assign(1 + record % kinds, record + 1);
    target.push_back(end_token);
  }
  return records;
}

TEST(Batcher, OnlyAnEpochsLastPoolHasAShortBatch) {
  const auto batches = make_batches(records_of_lengths(1003, 5), {.batch = {.sequences = 10, .pool = 333}}, 64);
  EXPECT_EQ(batches.size(), epochs * 101);
}

TEST(Batcher, RecordsOfLikeLengthShareABatchAndTheBatchesAreShuffledAnewEachEpoch) {
  const auto batches = make_batches(records_of_lengths(400, 4), {.batch = {.sequences = 10}}, 64);
  std::array<std::vector<int64_t>, epochs> lengths;
  for (const Batch& batch : batches) {
    EXPECT_EQ(batch.tokens.target.length(0), batch.tokens.target.length(9));
    lengths.at(batch.next.epoch - (batch.ends_epoch ? 1 : 0)).push_back(batch.tokens.target.length(0));
  }
  EXPECT_FALSE(std::ranges::is_sorted(lengths[0]));
  EXPECT_NE(lengths[0], lengths[1]);
}

TEST(Batcher, SortagradGivesTheShortestFirstInItsEpochsAndLeavesTheRestAlone) {
  const std::vector<Record> records = records_of_lengths(400, 4);
  const auto sorted = make_batches(records, {.batch = {.sequences = 10, .sortagrad = 1}}, 64);
  const auto shuffled = make_batches(records, {.batch = {.sequences = 10}}, 64);
  EXPECT_TRUE(std::ranges::is_sorted(std::span(sorted).first(40), {},
                                     [](const Batch& batch) { return batch.tokens.target_tokens(); }));
  EXPECT_EQ(facts_of(std::span(sorted).subspan(40)), facts_of(std::span(shuffled).subspan(40)));
}

TEST(Batcher, StopsAtItsLimit) {
  EXPECT_EQ(make_batches(records_of_lengths(400, 4), {.batch = {.sequences = 10}, .most_batches = 7}, 64).size(), 7);
}

}  // namespace
}  // namespace flowtrain::test
