#include "nodes/corpus/scratch/buckets.h"

#include <isa-l/crc64.h>

#include <algorithm>
#include <bit>
#include <cstring>

#include "nodes/common/io/checksum.h"

namespace flowtrain {
namespace {

using Place = Buckets::Place;

/// Follows a piece's entries, so that they can be read straight to where they are wanted.
struct Tail {
  Place previous;
  uint64_t checksum = 0;  ///< Covers the piece up to this field, and the piece's offset.
};
static_assert(sizeof(Tail) == Buckets::load_margin);

/// The file's last bytes. Before them are its buckets, and then its label.
struct Ending {
  uint64_t buckets = 0;
  uint64_t label_bytes = 0;
  uint64_t checksum = 0;  ///< Covers the bucket index, the label, the two counts above, and their offset.
};

template <class T>
T read_value(const ScratchFile& file, uint64_t offset) {
  T value;
  file.read(offset, {reinterpret_cast<char*>(&value), sizeof(value)});
  return value;
}

/// Returns the checksum of all but the last eight bytes, where it is stored. ISA-L's CRC is faster than a portable
/// XXH3.
uint64_t seal_for(std::span<const char> bytes, uint64_t offset) {
  return crc64_ecma_refl(offset, reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size() - sizeof(uint64_t));
}

/// Grows `piece` to hold `entry_bytes` and a Tail. It discards the content first, so that the old memory is never held
/// beside the new.
void make_room(std::string& piece, size_t entry_bytes) {
  if (piece.size() >= entry_bytes + sizeof(Tail)) return;
  std::string().swap(piece);
  piece.resize(entry_bytes + sizeof(Tail));
}

void seal(std::span<char> bytes, uint64_t offset) {
  const uint64_t sum = seal_for(bytes, offset);
  std::memcpy(bytes.last(sizeof(sum)).data(), &sum, sizeof(sum));
}

bool is_sealed(std::span<const char> bytes, uint64_t offset) {
  const uint64_t sum = seal_for(bytes, offset);
  return std::memcmp(bytes.last(sizeof(sum)).data(), &sum, sizeof(sum)) == 0;
}

}  // namespace

std::optional<Buckets> Buckets::open(ScratchFile file) {
  constexpr uint64_t most = 1 << 20;
  if (file.size() < sizeof(Ending)) return std::nullopt;
  const auto ending = read_value<Ending>(file, file.size() - sizeof(Ending));
  const uint64_t index_bytes = ending.buckets * sizeof(Bucket);
  const uint64_t bytes = index_bytes + ending.label_bytes + sizeof(Ending);
  if (ending.buckets > most || ending.label_bytes > most || bytes > file.size()) return std::nullopt;

  std::string text(bytes, '\0');
  file.read(file.size() - bytes, text);
  if (!is_sealed(text, file.size() - bytes)) return std::nullopt;
  std::vector<Bucket> buckets(ending.buckets);
  std::memcpy(buckets.data(), text.data(), index_bytes);
  return Buckets(std::move(file), std::move(buckets), text.substr(index_bytes, ending.label_bytes));
}

Place Buckets::read_piece(Place place, char* memory) const {
  const std::span piece(memory, place.size + sizeof(Tail));
  file_.read(place.offset, piece);
  if (!is_sealed(piece, place.offset)) throw ScratchDamaged(file_.folder());
  Tail tail;
  std::memcpy(&tail, memory + place.size, sizeof(tail));
  return tail.previous;
}

void Buckets::read(size_t bucket, const Visit& visit) const {
  std::string piece;
  for (Place place = buckets_[bucket].last; place.size > 0;) {
    make_room(piece, place.size);
    const size_t size = std::exchange(place, read_piece(place, piece.data())).size;
    visit({piece.data(), size});
  }
}

void Buckets::read_in_order(size_t bucket, const Visit& visit) const {
  std::vector<Place> places;
  uint64_t left = buckets_[bucket].bytes;
  for (Place place = buckets_[bucket].last; left > 0;) {
    // These tails are checked only below.
    if (place.size == 0 || place.size > left) throw ScratchDamaged(file_.folder());
    left -= places.emplace_back(place).size;
    place = read_value<Tail>(file_, place.offset + place.size).previous;
  }
  std::string piece;
  for (; !places.empty(); places.pop_back()) {
    make_room(piece, places.back().size);
    read_piece(places.back(), piece.data());
    visit({piece.data(), places.back().size});
  }
}

void Buckets::load(size_t bucket, char* memory) const {
  for (Place place = buckets_[bucket].last; place.size > 0;) {
    memory += std::exchange(place, read_piece(place, memory)).size;
  }
}

int BucketWriter::bits_for(size_t memory) { return std::clamp(std::countr_zero(std::bit_floor(memory)) - 17, 4, 10); }

BucketWriter::BucketWriter(ScratchFile file, size_t buckets, size_t memory)
    : file_(std::move(file)),
      piece_bytes_(std::clamp<size_t>(memory / buckets, 512, 1 << 20) - sizeof(Tail)),
      memory_(buckets * (piece_bytes_ + sizeof(Tail))),
      drafts_(buckets),
      buckets_(buckets) {
  for (size_t bucket = 0; bucket < buckets; ++bucket) {
    drafts_[bucket].start = memory_.data() + bucket * (piece_bytes_ + sizeof(Tail));
  }
}

char* BucketWriter::add_after_writing(size_t bucket, size_t bytes) {
  write_large();
  Draft& draft = drafts_[bucket];
  if (draft.size + bytes > piece_bytes_) write(bucket, std::exchange(draft, {draft.start}));
  if (bytes <= piece_bytes_) return add(bucket, bytes);
  large_.resize(bytes + sizeof(Tail));
  large_bucket_ = bucket;
  return large_.data();
}

void BucketWriter::write_large() {
  if (large_.empty()) return;
  write(large_bucket_, {large_.data(), large_.size() - sizeof(Tail)});
  std::string().swap(large_);
}

void BucketWriter::write(size_t bucket, Draft draft) {
  if (draft.size == 0) return;
  const Tail tail{.previous = std::exchange(buckets_[bucket].last, {file_.size(), draft.size})};
  buckets_[bucket].bytes += draft.size;
  std::memcpy(draft.start + draft.size, &tail, sizeof(tail));
  const std::span piece(draft.start, draft.size + sizeof(tail));
  seal(piece, file_.size());
  file_.append({piece.data(), piece.size()});
}

Buckets BucketWriter::finish(std::string label) && {
  write_large();
  for (size_t bucket = 0; bucket < drafts_.size(); ++bucket) write(bucket, drafts_[bucket]);
  memory_ = Pages();
  std::string text(bytes_of(buckets_));
  text += label;
  text += bytes_of(std::array{Ending{buckets_.size(), label.size()}});
  seal(text, file_.size());
  file_.append(text);
  file_.complete();
  return {std::move(file_), std::move(buckets_), std::move(label)};
}

}  // namespace flowtrain
