#pragma once

// Every kind of modifier implements the `Modifier` interface. It works on a group of records at a time, with random
// draws that are keyed by the record.

#include <deque>

#include "nodes/curriculum/modifiers/memory.h"
#include "nodes/curriculum/modifiers/words.h"
#include "nodes/curriculum/modify.h"

namespace flowtrain::modifiers {

/// The draws of one modifier for one record.
class Dice {
 public:
  Dice(const Random& random, uint64_t key) : random_(random.fork(key)) {}

  uint64_t bits() { return random_.bits(drawn_++); }
  double uniform() { return random_.uniform(drawn_++); }
  bool chance(double probability) { return uniform() < probability; }
  size_t below(size_t bound) { return random_.below(drawn_++, bound); }
  /// A random number from `least` to `most`, both included.
  size_t between(size_t least, size_t most) { return least + below(most - least + 1); }

 private:
  Random random_;
  uint64_t drawn_ = 0;
};

struct Record {
  std::string_view text;       ///< The text lies in the block that came in, or in `own`.
  uint64_t number = 0;         ///< Its entry of RecordBlock::numbers.
  uint64_t key = 0;            ///< What its draws depend on: its position, or random bits if a modifier made it.
  std::string* own = nullptr;  ///< One of the group's strings, once it has been rewritten.
  bool dropped = false;        ///< A dropped record keeps its place, so that the drop can be counted there.
};

/// The records of `modifier_group` positions on their way through the modifiers, and memory to work in. One object
/// serves all of a block's groups in turn, so it soon stops allocating.
class Group {
 public:
  std::vector<Record> records;
  AlignedPair pair;
  ModifierMemory workspace;

  void clear() {
    records.clear();
    used_ = 0;
  }

  /// An empty string in which to write a record anew.
  std::string& draft() {
    draft_.clear();
    return draft_;
  }

  /// Makes the draft the record's text. Views of its old text end here.
  void commit(Record& record) {
    if (record.own == nullptr) {
      if (used_ == strings_.size()) strings_.emplace_back();
      record.own = &strings_[used_++];
    }
    record.own->swap(draft_);
    record.text = *record.own;
  }

  /// Reads the words and links of a record that has alignments into `pair`. If they are bad, drops it and gives false.
  bool read_or_drop(Record& record, const Fields& fields) {
    record.dropped = !pair.read(fields);
    return !record.dropped;
  }

 private:
  std::string draft_;
  std::deque<std::string> strings_;
  size_t used_ = 0;
};

}  // namespace flowtrain::modifiers

namespace flowtrain {

class Modifier {
 public:
  struct Traits {
    std::string_view kind;
    size_t needed_fields = 1;
    size_t most_fields = SIZE_MAX;  ///< The modifier removes any fields after so many.
    bool joins_records = false;     ///< If set, the modifier's result depends on where groups end.
  };

  explicit Modifier(const Traits& traits) : traits_(traits) {}
  virtual ~Modifier() = default;

  const Traits& traits() const { return traits_; }

  /// Modifies the group's records, each of which must have the needed fields. `random` is this modifier's own.
  virtual void apply(modifiers::Group& group, const Random& random) const = 0;

 private:
  Traits traits_;
};

}  // namespace flowtrain

namespace flowtrain::modifiers {

inline bool is_chosen(const Record& record, const Random& random, double probability) {
  return !record.dropped && random.uniform(record.key) < probability;
}

/// A modifier that chooses each record with one probability, and changes it by itself.
class RecordModifier : public Modifier {
 public:
  RecordModifier(const Traits& traits, double probability) : Modifier(traits), probability_(probability) {}

  void apply(Group& group, const Random& random) const final {
    for (Record& record : group.records) {
      if (is_chosen(record, random, probability_)) change(record, group, Dice(random, record.key));
    }
  }

 private:
  virtual void change(Record& record, Group& group, Dice dice) const = 0;

  double probability_;
};

}  // namespace flowtrain::modifiers
