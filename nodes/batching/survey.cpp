#include "nodes/batching/survey.h"

#include <bit>

#include "nodes/corpus/filter.h"

namespace flowtrain {
namespace {

/// A length's bin keeps its first eight bits.
size_t bin_of(uint64_t length) {
  const size_t shift = std::bit_width(length >> 8);
  return shift * 128 + (length >> shift);
}

uint64_t longest_in(size_t bin) {
  const size_t shift = bin < 256 ? 0 : bin / 128 - 1;
  return ((bin - shift * 128 + 1) << shift) - 1;
}

void add_each(std::vector<uint64_t>& sums, const std::vector<uint64_t>& more) {
  sums.resize(std::max(sums.size(), more.size()));
  for (size_t i = 0; i < more.size(); ++i) sums[i] += more[i];
}

}  // namespace

void Lengths::add(uint64_t length) {
  const size_t bin = bin_of(length);
  if (bin >= counts_.size()) counts_.resize(bin + 1);
  ++counts_[bin];
  ++count_;
  total_ += length;
  longest_ = std::max(longest_, length);
}

Lengths& Lengths::operator+=(const Lengths& other) {
  add_each(counts_, other.counts_);
  count_ += other.count_;
  total_ += other.total_;
  longest_ = std::max(longest_, other.longest_);
  return *this;
}

uint64_t Lengths::percentile(double share) const {
  uint64_t seen = 0;
  for (size_t bin = 0; bin < counts_.size(); ++bin) {
    seen += counts_[bin];
    if (static_cast<double>(seen) >= share * static_cast<double>(count_)) return std::min(longest_in(bin), longest_);
  }
  return longest_;
}

Survey& Survey::operator+=(const Survey& other) {
  accounts.add_account_of(other.accounts);
  text_bytes += other.text_bytes;
  fields.resize(std::max(fields.size(), other.fields.size()));
  for (size_t field = 0; field < other.fields.size(); ++field) {
    fields[field].lengths += other.fields[field].lengths;
    fields[field].unknown += other.fields[field].unknown;
  }
  too_long += other.too_long;
  trained_tokens += other.trained_tokens;
  add_each(overlap, other.overlap);
  return *this;
}

size_t Survey::bytes() const {
  size_t total = sizeof(*this);
  for (const Field& field : fields) total += field.lengths.bytes();
  return total;
}

Survey survey_block(const SurveyOptions& options, const RecordBlock& block) {
  Survey survey{.text_bytes = block.text.size(), .overlap = std::vector<uint64_t>(options.held_out.size())};
  survey.accounts.add_account_of(block);
  const BatchOptions& batch = options.batch;
  std::vector<int32_t> ids;
  for (size_t record = 0; record < block.size(); ++record) {
    const Texts texts(block[record]);
    survey.fields.resize(std::max(survey.fields.size(), texts.size()));
    int64_t length = 0;
    int64_t longer = 0;
    int64_t prompt = 0;
    for (size_t field = 0; field < texts.size(); ++field) {
      if (options.vocabularies == nullptr) {
        survey.fields[field].lengths.add(count_words(texts[field]));
        continue;
      }
      const Vocabulary& vocabulary =
          field + 1 < texts.size() ? options.vocabularies->source() : options.vocabularies->target();
      ids.clear();
      vocabulary.encode(texts[field], ids);
      length = std::ssize(ids) + 1;
      longer = std::max(longer, prompt + length);
      if (options.joins_fields && field + 1 < texts.size()) prompt = std::ssize(ids);
      survey.fields[field].lengths.add(length);
      survey.fields[field].unknown += std::ranges::count(ids, vocabulary.unknown_token());
    }
    const bool too_long =
        batch.layout == BatchOptions::Layout::sentences && (longer > batch.length || prompt + length > batch.tokens);
    survey.too_long += too_long ? 1 : 0;
    survey.trained_tokens += !too_long ? prompt + length
                             : batch.too_long != BatchOptions::TooLong::drop
                                 ? std::min({prompt + length, batch.length, batch.tokens})
                                 : 0;
    for (size_t set = 0; set < options.held_out.size(); ++set) {
      survey.overlap[set] += options.held_out[set].shares_a_field(block[record]) ? 1 : 0;
    }
  }
  return survey;
}

}  // namespace flowtrain
