#include "nodes/corpus/clean/minhash.h"

#include "nodes/common/io/checksum.h"
#include "nodes/corpus/clean/rules.h"
#include "nodes/corpus/clean/text/shingles.h"
#include "nodes/corpus/hash_set.h"

namespace flowtrain {
namespace {

/// Sets each of `least` to the least value that its permutation, `a` x + `b` modulo 2^32, gives a shingle.
#ifdef __x86_64__
[[gnu::target_clones("avx2", "default")]]
#endif
void find_minima(const uint64_t* shingles, size_t count, const uint32_t* a, const uint32_t* b, uint32_t* least,
                 size_t hashes) {
  std::fill_n(least, hashes, UINT32_MAX);
  for (size_t index = 0; index < count; ++index) {
    const auto shingle = static_cast<uint32_t>(shingles[index]);
#pragma omp simd
    for (size_t hash = 0; hash < hashes; ++hash) {
      const uint32_t value = a[hash] * shingle + b[hash];
      least[hash] = value < least[hash] ? value : least[hash];
    }
  }
}

void find_shingles(std::string_view record, size_t words, std::vector<uint64_t>& shingles) {
  const Texts texts(record);
  shingles.clear();
  for (size_t side = 0; side < texts.size(); ++side) hash_words(texts[side], shingles);
  if (shingles.empty()) shingles.push_back(TextHash::of(own_fields(record)).low);
  join_into_shingles(shingles, std::min(words, shingles.size()));
}

}  // namespace

RecordBlock append_bands(const Dataset::MinHash& options, RecordBlock block) {
  const auto rows = static_cast<size_t>(options.rows);
  const size_t hashes = rows * options.bands;
  std::vector<uint32_t> a(hashes);
  std::vector<uint32_t> b(hashes);
  for (size_t hash = 0; hash < hashes; ++hash) {
    const uint64_t bits = scramble(hash + 1);
    a[hash] = static_cast<uint32_t>(bits) | 1;
    b[hash] = bits >> 32;
  }
  const RecordBlock input = take_records(block);
  block.text.reserve(input.text.size() + input.size() * band_bytes(options));
  std::vector<uint64_t> shingles;
  std::vector<uint32_t> least(hashes);
  std::vector<uint64_t> bands(options.bands);
  for (size_t record = 0; record < input.size(); ++record) {
    find_shingles(input[record], options.words, shingles);
    find_minima(shingles.data(), shingles.size(), a.data(), b.data(), least.data(), hashes);
    for (size_t band = 0; band < bands.size(); ++band)
      bands[band] = TextHash::of(bytes_of(std::span(least).subspan(band * rows, rows)), band).low;
    block.text.append(input[record]).append(bytes_of(bands));
    end_cleaned_record(block, input.numbers[record]);
  }
  return block;
}

}  // namespace flowtrain
