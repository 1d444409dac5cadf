#include "nodes/corpus/shuffle/shuffle.h"

#include "tests/nodes/corpus/record_graph.h"
#include "tests/support/properties.h"
#include "tests/support/sandbox.h"

namespace flowtrain::test {
namespace {

using testing::ElementsAre;

/// Pearson's statistic, against equal counts.
double chi_square(const std::map<std::string, int>& counts, size_t cells) {
  double total = 0;
  double squares = 0;
  for (const auto& entry : counts) {
    total += entry.second;
    squares += static_cast<double>(entry.second) * entry.second;
  }
  return squares * static_cast<double>(cells) / total - total;
}

class Shuffle : public testing::Test, public Sandbox {
 public:
  Dataset dataset{.name = "d"};
  Scratch scratch{path("scratch")};
  ShuffleOptions options{
      .dataset = dataset, .scratch = scratch, .seed = 9, .block_bytes = 4096, .memory = ShuffleOptions::least_memory};
  Records records = awkward_records(6000, 1);
  std::vector<uint64_t> withdrawn;
  RecordGraph graph;
  int passes_made = 0;  ///< By the latest shuffle.

  std::vector<Epoch> shuffle() {
    PassGate passes;
    passes_made = 0;
    graph.source = [&](const graph::Outlet<RecordBlock>& outlet) {
      for (; passes.await(passes_made); ++passes_made) {
        std::vector<RecordBlock> blocks = blocks_of(records, 100);
        blocks.back().withdrawn = withdrawn;
        for (RecordBlock& block : blocks) outlet.put(std::move(block));
      }
    };
    graph.body = [&](const RecordPorts& ports) { shuffle_globally(options, passes, ports); };
    return graph.run();
  }

  std::vector<Epoch> shuffle_windows() {
    graph.source = [&](const graph::Outlet<RecordBlock>& outlet) {
      for (uint64_t epoch = options.epochs.first; epoch < options.epochs.end; ++epoch) {
        for (RecordBlock& block : blocks_of(records, 100, epoch)) outlet.put(std::move(block));
      }
    };
    graph.body = [&](const RecordPorts& ports) { shuffle_in_windows(options, ports); };
    return graph.run();
  }

  /// The order that checkpoints rely on.
  Records expected(uint64_t epoch) const {
    Records order = records;
    std::erase_if(order, [&](const Record& record) { return std::ranges::binary_search(withdrawn, record.number); });
    const Random keys = Random(options.seed, "shuffle").fork(dataset.name).fork(epoch);
    const auto window = static_cast<ptrdiff_t>(dataset.window > 0 ? dataset.window : order.size());
    for (auto start = order.begin(); start != order.end();) {
      const auto end = start + std::min(window, order.end() - start);
      std::ranges::sort(std::exchange(start, end), end, {}, [&](const Record& one) { return keys.bits(one.number); });
    }
    return order;
  }

  testing::AssertionResult in_order(const std::vector<Epoch>& epochs) const {
    if (epochs.size() != options.epochs.end - options.epochs.first) {
      return testing::AssertionFailure() << epochs.size() << " epochs came";
    }
    for (uint64_t number = options.epochs.first; number < options.epochs.end; ++number) {
      const Epoch& epoch = epochs[number - options.epochs.first];
      Records wanted = expected(number);
      const uint64_t skipped = number == options.epochs.first ? options.first_record : 0;
      wanted.erase(wanted.begin(), wanted.begin() + static_cast<ptrdiff_t>(skipped));
      if (epoch.number != number || epoch.skipped != skipped || epoch.records != wanted ||
          epoch.account.read != records.size() || !epoch.account.whole) {
        return testing::AssertionFailure() << "epoch " << number << " read " << epoch.account.read << ", skipped "
                                           << epoch.skipped << " and gave " << epoch.records.size();
      }
    }
    return testing::AssertionSuccess();
  }

  /// From sizes that fit in the least memory to those whose ranges must be split, with records larger than it too.
  void pick_case() {
    const int count = pick(0, 7) == 0 ? pick(15000, 20000) : pick(0, 1) == 0 ? pick(0, 5) : pick(1, 3000);
    records = awkward_records(count, pick(0, 99), pick_or_zero(100000));
    options.seed = pick(0, 99);
    options.memory = ShuffleOptions::least_memory << pick_or_zero(8);
    options.block_bytes = size_t{1} << pick(10, 20);
    options.epochs.first = pick(0, 3);
    options.epochs.end = options.epochs.first + pick(1, 2);
    graph.threads = pick(1, 4);
  }
};

TEST_F(Shuffle, TheGlobalOrderIsByTheHashOfSeedDatasetEpochAndNumberInAnyMemory) {
  check_property([&] {
    pick_case();
    withdrawn.clear();
    const size_t stride = pick(0, 1) == 0 ? SIZE_MAX / 2 : pick(1, 9);
    for (size_t index = 1; index < records.size(); index += stride) withdrawn.push_back(records[index].number);
    options.first_record = pick_or_zero(static_cast<int>(records.size() - withdrawn.size()));
    RC_ASSERT(in_order(shuffle()).message() == std::string());
    RC_ASSERT(passes_made == 1);
  });
  EXPECT_THAT(list("scratch"), ElementsAre());
}

TEST_F(Shuffle, EachWindowIsInThatOrderInAnyMemory) {
  check_property([&] {
    pick_case();
    dataset.window = pick(1, 1 << pick(0, 14));
    options.first_record = pick_or_zero(static_cast<int>(records.size()));
    RC_ASSERT(in_order(shuffle_windows()).message() == std::string());
  });
  EXPECT_THAT(list("scratch"), ElementsAre());
}

// A fair shuffle passes each bound 999 times in 1,000. The lower ones show an order that is too even to be random.

TEST_F(Shuffle, EveryOrderOfFourRecordsIsAsLikelyWhateverTheOneBefore) {
  records = {{0, "a"}, {1, "b"}, {2, "c"}, {3, "d"}};
  options.epochs.end = 12000;
  std::map<std::string, int> orders;
  std::map<std::string, int> successions;
  std::string before;
  for (const Epoch& epoch : shuffle()) {
    std::string order;
    for (const Record& record : epoch.records) order += record.text;
    ++orders[order];
    if (epoch.number % 2 == 1) ++successions[before + order];
    before = order;
  }
  EXPECT_THAT(chi_square(orders, 24), testing::AllOf(testing::Gt(7), testing::Lt(50)));
  EXPECT_THAT(chi_square(successions, size_t{24} * 24), testing::AllOf(testing::Gt(475), testing::Lt(686)));
}

TEST_F(Shuffle, ThroughScratchARecordsPlaceSaysNothingOfWhereItOrItsNeighbourWas) {
  records = awkward_records(30000, 1);
  const Records order = shuffle().at(0).records;
  const auto tenth = [&](size_t place) {
    return std::to_string(order[place].number * 10 / (records.back().number + 1));
  };
  std::map<std::string, int> moves;
  std::map<std::string, int> neighbours;
  for (size_t place = 0; place < order.size(); ++place) {
    ++moves[tenth(place) + std::to_string(place * 10 / order.size())];
    if (place % 2 == 1) ++neighbours[tenth(place - 1) + tenth(place)];
  }
  EXPECT_THAT(chi_square(moves, 100), testing::AllOf(testing::Gt(47), testing::Lt(127)));
  EXPECT_THAT(chi_square(neighbours, 100), testing::AllOf(testing::Gt(54), testing::Lt(138)));
}

TEST_F(Shuffle, WhatFitsInMemoryMakesNoScratch) {
  uint64_t bytes = 0;
  for (const Record& record : records) bytes += record.text.size();
  options.identity = 1;
  options.memory = memory_for_shuffle(records.size(), bytes) + 4;
  EXPECT_TRUE(in_order(shuffle()));
  EXPECT_FALSE(exists("scratch"));
  options.memory -= options.memory / 100;
  EXPECT_TRUE(in_order(shuffle()));
  EXPECT_NEAR(read("scratch/d.even.scratch").size(), scratch_for_shuffle(records.size(), bytes), bytes / 20.0);
}

TEST_F(Shuffle, KeptScratchServesAnyEpochAndBudgetButNoOtherData) {
  options.identity = 1;
  shuffle();
  for (const uint64_t epoch : {2, 0, 1, 4, 3, 3}) {
    options.epochs = {epoch, epoch + 2};
    options.first_record = 1000 * epoch;
    options.memory = ShuffleOptions::least_memory << epoch;
    EXPECT_TRUE(in_order(shuffle()));
    EXPECT_EQ(passes_made, 0);
  }
  options.identity = 2;
  records = awkward_records(5000, 2);
  EXPECT_TRUE(in_order(shuffle()));
  EXPECT_EQ(passes_made, 1);
}

TEST_F(Shuffle, AResumeReadsNoRangeBeforeItsPlace) {
  options.identity = 1;
  const Records order = shuffle().at(0).records;
  std::string file = read("scratch/d.even.scratch");
  for (const Record& record : std::span(order).first(order.size() * 9 / 10)) {
    if (record.text.size() > 20) file.at(file.find(record.text)) ^= 1;
  }
  write("scratch/d.even.scratch", file);
  options.first_record = order.size() * 99 / 100;
  EXPECT_TRUE(in_order(shuffle()));
  EXPECT_EQ(passes_made, 0);
  options.first_record = order.size() / 2;
  EXPECT_TRUE(in_order(shuffle()));
  EXPECT_EQ(passes_made, 1);
}

TEST_F(Shuffle, ScratchThatIsChangedOrCutAnywhereIsRebuiltAndNothingComesTwice) {
  records.resize(1500);
  options.identity = 1;
  shuffle();
  const std::string whole = read("scratch/d.even.scratch");
  const int size = static_cast<int>(whole.size());
  check_property([&] {
    std::string file = whole;
    const size_t place = pick(0, 3) == 0 ? size - pick(1, 1000) : pick(0, size - 1);
    file[place] = static_cast<char>(file[place] ^ 1 << pick(0, 7));
    if (pick(0, 4) == 0) file.resize(place);
    scratch.clear();
    write("scratch/d.even.scratch", file);
    options.epochs.first = pick(0, 1);
    options.epochs.end = 2;
    options.first_record = pick_or_zero(1500);
    RC_ASSERT(in_order(shuffle()).message() == std::string());
    RC_ASSERT(passes_made == 1);
  });
}

TEST_F(Shuffle, ScratchThatIsEmptiedWhileItIsReadIsRebuilt) {
  options.identity = 1;
  options.epochs.end = 3;
  bool emptied = false;
  graph.watch = [&](const RecordBlock& block) {
    if (block.epoch == 1 && !std::exchange(emptied, true)) write("scratch/d.odd.scratch", "");
    return true;
  };
  EXPECT_TRUE(in_order(shuffle()));
  EXPECT_EQ(passes_made, 2);
}

TEST_F(Shuffle, ScratchHoldsTwoEpochsAtMostWithOrWithoutNames) {
  namespace fs = std::filesystem;
  options.memory *= 2;  // No range needs splitting.
  options.identity = 1;
  shuffle();
  const size_t one_epoch = read("scratch/d.even.scratch").size();
  options.epochs.end = 8;
  uint64_t most = 0;
  graph.watch = [&](const RecordBlock&) {
    // By name and size, since a file may be both open and listed, or may go at any moment.
    std::map<Path, uint64_t> files;
    for (const Path& folder : {Path("/proc/self/fd"), scratch.folder()}) {
      for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
        std::error_code gone;
        const Path name = folder == scratch.folder() ? entry.path() : fs::read_symlink(entry, gone);
        const uint64_t size = gone || name.parent_path() != scratch.folder() ? 0 : fs::file_size(entry, gone);
        if (!gone) files[name] = size;
      }
    }
    uint64_t total = 0;
    for (const auto& file : files) total += file.second;
    most = std::max(most, total);
    return true;
  };
  for (const std::optional<uint64_t> identity : {options.identity, {}}) {
    options.identity = identity;
    most = 0;
    EXPECT_TRUE(in_order(shuffle()));
    EXPECT_THAT(most, testing::AllOf(testing::Gt(0.9 * one_epoch), testing::Lt(2.1 * one_epoch)));
    scratch.clear();
    std::filesystem::create_directory(scratch.folder());
  }
}

TEST_F(Shuffle, AnEndlessShuffleEndsWhenItsReaderDoesAndLeavesScratchThatServes) {
  options.identity = 1;
  for (int wanted = 0; wanted < 150; wanted += 13) {
    options.epochs.end = UINT64_MAX;
    graph.watch = [left = wanted](const RecordBlock&) mutable { return left-- > 0; };
    shuffle();
    graph = {};
    options.epochs.end = 1;
    EXPECT_TRUE(in_order(shuffle()));
    EXPECT_EQ(passes_made, 0);
  }
}

TEST_F(Shuffle, TooLittleRoomIsRefusedBeforeAnyIsUsed) {
  PassGate passes;
  graph.source = [&](const graph::Outlet<RecordBlock>& outlet) {
    for (RecordBlock& block : blocks_of(records, 100)) {
      block.account.share = 1e-14;  // So the corpus has petabytes.
      outlet.put(std::move(block));
    }
  };
  graph.body = [&](const RecordPorts& ports) { shuffle_globally(options, passes, ports); };
  EXPECT_TRUE(mentions(error_of([&] { graph.run(); }),
                       {"shuffling data.d needs about", scratch.folder(), " free.", "resources.scratch"}));
  EXPECT_FALSE(exists("scratch"));
}

}  // namespace
}  // namespace flowtrain::test
