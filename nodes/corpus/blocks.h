#pragma once

// Records travel between the corpus nodes in blocks. Each block has an account of what was read and dropped.

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "nodes/common/text/utf8.h"
#include "nodes/corpus/account.h"

namespace flowtrain {

/// A graph::Permit for each record that is far larger than a block. What is made of such a record keeps them too.
using Permits = std::vector<std::shared_ptr<void>>;

/// Whether an item of this size needs a graph::Permit.
inline bool is_oversize(size_t bytes, size_t block_bytes) { return bytes > 2 * block_bytes; }

/// The most memory that a record takes on its way to a batch: its text twice, or once with a token for each byte.
inline size_t memory_for_record(size_t bytes) { return 5 * bytes; }

/// Stands between a record's fields. UTF-8 never holds this byte, so a field may hold any text.
inline constexpr char field_separator = '\xff';

/// Stands between a record's fields and its riders, if it has any. UTF-8 never holds this byte either.
inline constexpr char rider_separator = '\xfe';

/// A record without its riders.
inline std::string_view own_fields(std::string_view record) { return record.substr(0, record.find(rider_separator)); }

/// How a dataset's records are to be tokenized. In a mix, each record has these bits in its number.
struct RecordMarks {
  static constexpr uint64_t special_tokens = uint64_t{1} << 63;     ///< The spelling of a special token is that token.
  static constexpr uint64_t no_special_tokens = uint64_t{1} << 62;  ///< Such a spelling is text.
  static constexpr uint64_t fields_apart = uint64_t{1} << 61;  ///< A prompt is tokenized apart from its completion.
  /// Outside a prompt, the end token's spelling is text, and those of the other special tokens are tokens.
  static constexpr uint64_t specials_but_end = uint64_t{1} << 60;
  /// These bits count from 1 to the first dataset of the job that has the record's prefixes. They are 0 for none.
  static constexpr int prefixes_shift = 44;
  static constexpr uint64_t prefixes = uint64_t{0xffff} << prefixes_shift;
  /// The bits below the marks. On its way from a mix to a model, a record has its dataset's index there.
  static constexpr uint64_t place = (uint64_t{1} << prefixes_shift) - 1;
};

/// A record's size in the model's tokens. One that is dropped for its length has none.
struct RecordSize {
  uint32_t scored = 0;
  uint32_t batched = 0;  ///< All that its target takes of a batch, with any prompt.
};

/// Consecutive records of one epoch, end to end. It may hold none.
struct RecordBlock {
  /// How many bad records of a dataset are named to the user.
  static constexpr size_t most_examples = 5;

  /// A record that was dropped. Of a line that made no record, `text` is the place.
  struct Reject {
    uint64_t number = 0;
    Drop reason;
    std::string text;
    bool is_place = false;
  };

  std::string text;
  std::vector<uint32_t> ends;     ///< Where each record ends in `text`.
  std::vector<uint64_t> numbers;  ///< Each record's place in the files, from 0, counted before any drop.
  /// Records of earlier blocks that are dropped after all. Only a global shuffle is sent any.
  std::vector<uint64_t> withdrawn;
  uint64_t epoch = 0;
  /// How many of the epoch's records, just before these, a node passed over in order to resume.
  uint64_t skipped = 0;
  bool ends_epoch = false;
  /// The accounts of an epoch's blocks add up to the epoch's.
  Account account;
  std::vector<std::string> examples;  ///< The first bad records, each with its file, line and fault.
  Permits permits;
  bool keeps_rejects = false;
  std::vector<Reject> rejects;  ///< With `keeps_rejects`, what was dropped, in no order.
  size_t reject_bytes = 0;
  std::vector<RecordSize> sizes;  ///< One for each record on its way into a mix that counts tokens, and else none.

  size_t size() const { return ends.size(); }
  std::string_view operator[](size_t record) const {
    const size_t start = record == 0 ? 0 : ends[record - 1];
    return {text.data() + start, ends[record] - start};
  }
  size_t bytes() const {
    return sizeof(*this) + text.size() + reject_bytes + size() * sizeof(uint32_t) +
           (size() + withdrawn.size() + sizes.size()) * sizeof(uint64_t);
  }

  /// Closes the record whose text was just appended.
  void end_record(uint64_t number) {
    ends.push_back(static_cast<uint32_t>(text.size()));
    numbers.push_back(number);
  }

  void add(std::string_view record, uint64_t number) {
    text += record;
    end_record(number);
  }

  /// Counts a record as dropped. The caller leaves it out of the block.
  void drop(const Drop& reason, std::string_view record, uint64_t number) {
    account.drop_with_example(reason, record);
    if (keeps_rejects) add_reject({number, reason, std::string(record)});
  }

  void add_reject(Reject reject) {
    reject_bytes += sizeof(reject) + reject.text.size();
    rejects.push_back(std::move(reject));
  }

  /// Adds the other block's account and examples to this block's. It is for a block that stands for others, whose
  /// records it may not hold.
  void add_account_of(const RecordBlock& other) {
    account += other.account;
    for (const std::string& example : other.examples) {
      if (examples.size() < most_examples) examples.push_back(example);
    }
  }

  /// Drops and counts each record for which `reason(index, text)` gives one.
  template <class Reason>
  void drop_if(const Reason& reason) {
    size_t kept = 0;
    uint32_t kept_bytes = 0;
    uint32_t start = 0;
    for (size_t record = 0; record < size(); ++record) {
      const std::string_view bytes(text.data() + start, ends[record] - start);
      start = ends[record];
      if (const std::optional<Drop> found = reason(record, bytes)) {
        drop(*found, bytes, numbers[record]);
        continue;
      }
      if (kept != record) std::memmove(text.data() + kept_bytes, bytes.data(), bytes.size());
      ends[kept] = kept_bytes += static_cast<uint32_t>(bytes.size());
      numbers[kept++] = numbers[record];
    }
    text.resize(kept_bytes);
    ends.resize(kept);
    numbers.resize(kept);
    trim();
  }

  /// Gives back the room of dropped records and columns, since buffers and budgets count only what `bytes` does.
  void trim() {
    if (text.capacity() > text.size() + text.size() / 4) text.shrink_to_fit();
    if (ends.capacity() <= 2 * size()) return;
    ends.shrink_to_fit();
    numbers.shrink_to_fit();
  }
};

/// Takes the block's records out, so that a node can put in what they become.
inline RecordBlock take_records(RecordBlock& block) {
  RecordBlock taken{std::exchange(block.text, {}), std::exchange(block.ends, {}), std::exchange(block.numbers, {})};
  block.text.reserve(taken.text.size());
  block.ends.reserve(taken.size());
  block.numbers.reserve(taken.size());
  return taken;
}

/// The fields of a record that hold its text: the only one, or the source and the target.
class Texts {
 public:
  explicit Texts(std::string_view record) {
    record = own_fields(record);
    const size_t split = record.find(field_separator);
    fields_[0] = record.substr(0, split);
    if (split == std::string_view::npos) return;
    record.remove_prefix(split + 1);
    fields_[size_++] = record.substr(0, record.find(field_separator));
  }

  size_t size() const { return size_; }
  std::string_view operator[](size_t field) const { return fields_[field]; }

 private:
  std::array<std::string_view, 2> fields_;
  size_t size_ = 1;
};

/// Calls `visit` with each part of `text` between separators, empty ones too.
template <class Visit>
void for_each_part(std::string_view text, char separator, const Visit& visit) {
  for (size_t end = 0; (end = text.find(separator)) != std::string_view::npos; text.remove_prefix(end + 1)) {
    visit(text.substr(0, end));
  }
  visit(text);
}

}  // namespace flowtrain
