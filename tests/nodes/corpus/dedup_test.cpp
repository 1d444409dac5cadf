#include "nodes/corpus/clean/dedup.h"

#include <set>
#include <unordered_set>

#include "nodes/corpus/hash_set.h"
#include "tests/nodes/corpus/record_graph.h"
#include "tests/support/properties.h"
#include "tests/support/sandbox.h"

namespace flowtrain::test {
namespace {

using testing::ElementsAre;

Records first_occurrences(Records records) {
  std::unordered_set<std::string> seen;
  std::erase_if(records, [&](const Record& record) { return !seen.insert(record.text).second; });
  return records;
}

/// About this share of the records become copies of earlier ones.
Records with_copies(Records records, double share) {
  const Random random(1, "copies");
  for (size_t index = 1; index < records.size(); ++index) {
    if (random.uniform(index) < share) records[index].text = records[random.fork("of").below(index, index)].text;
  }
  return records;
}

class Dedup : public testing::Test, public Sandbox {
 public:
  Dataset dataset{.name = "d"};
  Scratch scratch{path("scratch")};
  DedupOptions options{
      .dataset = dataset, .scratch = scratch, .block_bytes = 4096, .memory = DedupOptions::least_memory};
  RecordGraph graph;
  size_t records_a_block = 100;
  double share_a_block = 0;

  /// Withdrawn records are taken out of the result.
  std::vector<Epoch> dedup(const Records& records, uint64_t epochs = 1) {
    graph.source = [&](const graph::Outlet<RecordBlock>& outlet) {
      for (uint64_t epoch = 0; epoch < epochs; ++epoch) {
        for (RecordBlock& block : blocks_of(records, records_a_block, epoch)) {
          block.account.share = share_a_block;
          outlet.put(std::move(block));
        }
      }
    };
    graph.body = [&](const RecordPorts& ports) { deduplicate(options, ports); };
    std::vector<Epoch> result = graph.run();
    for (Epoch& epoch : result) {
      const std::set<uint64_t> withdrawn(epoch.withdrawn.begin(), epoch.withdrawn.end());
      const size_t erased =
          std::erase_if(epoch.records, [&](const Record& one) { return withdrawn.contains(one.number); });
      EXPECT_EQ(erased, epoch.withdrawn.size());
    }
    return result;
  }
};

TEST_F(Dedup, TheFirstStaysAndFieldsAreNotRunTogether) {
  const std::string bar(1, field_separator);
  const Records distinct{{0, "ab" + bar + "c"}, {1, "a" + bar + "bc"}, {2, "abc"}, {3, "abc" + bar}, {4, "ABC"},
                         {5, "abc "},           {6, {"abc\0", 4}},     {7, ""}};
  Records twice = distinct;
  for (const Record& record : distinct) twice.push_back({record.number + 8, record.text});
  const Epoch epoch = dedup(twice).at(0);
  EXPECT_TRUE(epoch.records == distinct);
  EXPECT_EQ(epoch.account.dropped_as(Drop::duplicate), 8);
  EXPECT_FALSE(exists("scratch"));
}

TEST_F(Dedup, EachEpochKeepsTheSameRecordsInAnyMemoryAndAccountsForTheRest) {
  check_property([&] {
    const Records records =
        with_copies(awkward_records(pick(0, 1 << pick(0, 13)), pick(0, 99), pick_or_zero(20000)), pick(0, 6) / 10.0);
    options.memory = DedupOptions::least_memory << pick_or_zero(6);
    options.may_withdraw = pick(0, 1) == 1;
    records_a_block = pick(1, 3000);
    const Records expected = first_occurrences(records);
    const std::vector<Epoch> epochs = dedup(records, 2);
    RC_ASSERT(epochs.size() == 2U);
    for (const Epoch& epoch : epochs) {
      RC_ASSERT(&epoch == &epochs.at(epoch.number));
      RC_ASSERT(std::ranges::equal(epoch.records, expected));
      RC_ASSERT(epoch.account.whole && epoch.account.read == records.size());
      RC_ASSERT(epoch.account.kept() == expected.size());
      RC_ASSERT(options.may_withdraw || epoch.withdrawn.empty());
    }
  });
  EXPECT_THAT(list("scratch"), ElementsAre());
}

TEST_F(Dedup, PartsThatStillDoNotFitArePartedAgain) {
  // The table takes 2,688 hashes, and there are 16 parts. The numbers span more than one bit map of that size too.
  Records records = with_copies(awkward_records(80000, 1), 0.2);
  for (Record& record : records) record.number *= 20;
  const Records expected = first_occurrences(records);
  for (const bool may_withdraw : {false, true}) {
    options.may_withdraw = may_withdraw;
    const Epoch epoch = dedup(records).at(0);
    EXPECT_TRUE(epoch.records == expected);
    EXPECT_EQ(epoch.withdrawn.empty(), !may_withdraw);
  }
}

TEST_F(Dedup, TheMemoryThatItAsksForNeedsNoScratch) {
  const Records records = awkward_records(40000, 1);
  options.memory = memory_for_dedup(records.size()) + 64;
  EXPECT_TRUE(dedup(records).at(0).records == records);
  EXPECT_FALSE(exists("scratch"));
  options.memory -= options.memory / 100;
  EXPECT_TRUE(dedup(records).at(0).records == records);
  EXPECT_TRUE(exists("scratch"));
}

TEST_F(Dedup, TooLittleRoomIsRefusedWhenTheTableFills) {
  share_a_block = 1e-14;  // So the corpus has petabytes.
  EXPECT_TRUE(mentions(error_of([&] { dedup(awkward_records(4000, 1)); }),
                       {"the dedup of data.d needs about", scratch.folder(), "resources.scratch"}));
}

TEST(TextHashes, NeverChangeSinceTheyChooseWhatIsHeldOut) {
  // As `xxhsum -H2` gives them, but for the one bit.
  EXPECT_EQ(TextHash::of("abc"), (TextHash{0x06b05ab6733a6185, 0x78af5f94892f3950}));
  EXPECT_EQ(TextHash::of(""), (TextHash{0x99aa06d3014798d8 | 1, 0x6001c324468d497f}));
}

}  // namespace
}  // namespace flowtrain::test
