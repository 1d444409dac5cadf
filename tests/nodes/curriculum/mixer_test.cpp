#include <gmock/gmock.h>

#include <numeric>

#include "nodes/curriculum/seeker.h"
#include "tests/support/properties.h"

namespace flowtrain::test {
namespace {

/// A record of the mix.
struct Taken {
  size_t stage = 0;
  uint64_t epoch = 0;
  size_t dataset = 0;
  uint64_t number = 0;  ///< Among all that its dataset gives, epoch after epoch.

  bool operator==(const Taken&) const = default;
};

struct Curriculum {
  std::vector<uint64_t> lengths;
  std::vector<Stage> stages;
};

Curriculum random_curriculum() {
  Curriculum curriculum;
  for (int datasets = pick(1, 4); datasets > 0; --datasets) curriculum.lengths.push_back(pick(1, pick(1, 30)));
  for (int stages = pick(1, 3); stages > 0; --stages) {
    Stage stage{.name = "s", .leading = static_cast<size_t>(pick(1, static_cast<int>(curriculum.lengths.size())) - 1)};
    for (size_t dataset = 0; dataset < curriculum.lengths.size(); ++dataset) {
      stage.shares.push_back(dataset != stage.leading && pick(0, 2) == 0 ? 0 : pick(1, pick(1, 20)));
    }
    const double sum = std::accumulate(stage.shares.begin(), stage.shares.end(), 0.0);
    for (double& share : stage.shares) share /= sum;
    const int kind = pick(0, 2);
    if (kind == 0) stage.records = pick(1, 70);
    if (kind != 0) stage.epochs = kind == 1 ? pick(1, 2) : pick(1, 9) / 4.0;
    curriculum.stages.push_back(stage);
  }
  return curriculum;
}

/// Runs a Mixer as the graph does, on blocks of random sizes.
class Driver {
 public:
  Driver(const Curriculum& curriculum, const Bookmark& start, double epochs = INFINITY)
      : curriculum_(curriculum), datasets_(curriculum.lengths.size()), most_(pick(1, 40)) {
    Mixer::Options options{.start = start, .epochs = epochs, .block_bytes = sizeof(RecordBlock) + pick(1, 900)};
    options.start.lanes.resize(datasets_.size());
    const uint64_t end = std::isinf(epochs) ? UINT64_MAX : static_cast<uint64_t>(std::ceil(epochs));
    for (size_t dataset = 0; dataset < datasets_.size(); ++dataset) {
      options.known.push_back({.read = curriculum.lengths[dataset], .whole = true});
      const Bookmark::Lane& lane = options.start.lanes[dataset];
      inputs_.push_back(
          {lane.epoch, epochs_needed(curriculum.stages, start, dataset, end), 0, pick(0, 1) == 0 ? 0 : lane.record});
    }
    Mixer mixer(datasets_, curriculum.stages, options);
    Seeker seeker(start);
    for (;;) {
      while (std::optional<MixedBlock> block = mixer.pull()) note(*block, seeker.add(*block));
      if (!mixer.wanted()) break;
      mixer.push(*mixer.wanted(), next_block(*mixer.wanted()));
    }
  }

  std::vector<Taken> records;
  /// Each with how many of the records lie before it.
  std::vector<std::pair<Bookmark, size_t>> places;

 private:
  struct Input {
    uint64_t epoch = 0;
    uint64_t end = 0;
    uint64_t next = 0;
    uint64_t skip = 0;
  };

  RecordBlock next_block(size_t dataset) {
    Input& input = inputs_[dataset];
    RC_ASSERT(input.epoch < input.end);
    const uint64_t length = curriculum_.lengths[dataset];
    RecordBlock block{.epoch = input.epoch, .skipped = std::exchange(input.skip, 0)};
    for (input.next += block.skipped; input.next < length && block.size() < most_; ++input.next) {
      block.add(std::to_string(dataset), input.epoch * length + input.next);
    }
    // The end comes now with the last record, and now after it.
    block.ends_epoch = input.next == length && (block.size() == 0 || (input.epoch + most_) % 2 == 0);
    if (block.ends_epoch) input = {input.epoch + 1, input.end};
    return block;
  }

  void note(const MixedBlock& block, size_t first) {
    const Trail& trail = block.trail;
    for (size_t record = first; record < block.records.size(); ++record) {
      places.emplace_back(trail.at(record), records.size());
      records.push_back({trail.start.stage, block.records.epoch, std::stoul(std::string(block.records[record])),
                         block.records.numbers[record]});
    }
    places.emplace_back(trail.end.value_or(trail.at(block.records.size())), records.size());
  }

  const Curriculum& curriculum_;
  std::vector<Dataset> datasets_;
  size_t most_;
  std::vector<Input> inputs_;
};

TEST(Mixer, SharesAreWithinOneRecordAtEveryPointAndNoRecordIsSkippedOrRepeated) {
  check_property([] {
    const Curriculum curriculum = random_curriculum();
    std::vector<uint64_t> next(curriculum.lengths.size());
    std::map<size_t, std::vector<double>> counts;
    for (const Taken& record : Driver(curriculum, {}).records) {
      RC_ASSERT(record.number == next[record.dataset]++);
      std::vector<double>& taken = counts.try_emplace(record.stage, next.size()).first->second;
      ++taken[record.dataset];
      const double all = std::accumulate(taken.begin(), taken.end(), 0.0);
      for (size_t dataset = 0; dataset < taken.size(); ++dataset) {
        RC_ASSERT(std::abs(taken[dataset] - all * curriculum.stages[record.stage].shares[dataset]) < 1 + 1e-9);
      }
    }
  });
}

TEST(Mixer, AStageEndsOnItsRecordCountedFromWhereItsDatasetStood) {
  check_property([] {
    const Curriculum curriculum = random_curriculum();
    const std::vector<Taken> records = Driver(curriculum, {}).records;
    uint64_t epoch = 0;
    auto record = records.begin();
    for (size_t index = 0; index < curriculum.stages.size(); ++index, ++epoch) {
      const Stage& stage = curriculum.stages[index];
      const uint64_t length = curriculum.lengths[stage.leading];
      uint64_t all = 0;
      uint64_t leading = 0;
      const auto over = [&] {
        return all == stage.records || static_cast<double>(leading) >= stage.epochs * static_cast<double>(length);
      };
      while (!over()) {
        RC_ASSERT(record != records.end());
        RC_ASSERT(record->stage == index);
        RC_ASSERT(record->epoch == epoch);
        ++all;
        if ((record++)->dataset == stage.leading && ++leading % length == 0 && !over()) ++epoch;
      }
    }
    RC_ASSERT(record == records.end());
  });
}

TEST(Mixer, ResumingAnywhereGivesTheUnbrokenStream) {
  check_property([] {
    const Curriculum curriculum = random_curriculum();
    const Driver unbroken(curriculum, {});
    for (size_t index = 0; index < unbroken.places.size(); ++index) {
      const auto& [place, done] = unbroken.places[index];
      const bool at_an_end = place.position == 0 && place.skip == 0;
      if (!at_an_end && pick(0, 20) != 0) continue;
      RC_ASSERT(place.records + place.skip == done);
      RC_ASSERT(ends_curriculum(curriculum.stages, place) == (index + 1 == unbroken.places.size()));
      RC_ASSERT(std::ranges::equal(Driver(curriculum, place).records, std::span(unbroken.records).subspan(done)));
    }
  });
}

TEST(Mixer, ALimitInEpochsCutsTheStreamShortAndChangesNothingElse) {
  check_property([] {
    Curriculum curriculum = random_curriculum();
    curriculum.stages.back().records = UINT64_MAX;
    curriculum.stages.back().epochs = 4;
    const std::vector<Taken> whole = Driver(curriculum, {}).records;
    const int quarters = pick(1, 12);
    const std::vector<Taken> cut = Driver(curriculum, {}, quarters / 4.0).records;
    size_t count = 0;
    for (uint64_t leading = 0; std::cmp_less_equal(whole[count].epoch, quarters / 4); ++count) {
      if (std::cmp_less(whole[count].epoch, quarters / 4)) continue;
      const size_t dataset = curriculum.stages[whole[count].stage].leading;
      if (4 * leading >= quarters % 4 * curriculum.lengths[dataset]) break;
      leading += whole[count].dataset == dataset ? 1 : 0;
    }
    RC_ASSERT(std::ranges::equal(cut, std::span(whole).first(count)));
  });
}

TEST(Mixer, ATinyWeightStillEndsItsStage) {
  check_property([] {
    const Curriculum curriculum{{300, 2}, {{.shares = {0.999, 0.001}, .leading = 1, .epochs = 1}}};
    const std::vector<Taken> records = Driver(curriculum, {}).records;
    RC_ASSERT(std::ranges::count(records, 1, &Taken::dataset) == 2);
    RC_ASSERT(records.size() > 1000UL);
    RC_ASSERT(records.size() <= 2001UL);
  });
}

}  // namespace
}  // namespace flowtrain::test
