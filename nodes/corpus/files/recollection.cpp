#include "nodes/corpus/files/recollection.h"

#include "nodes/corpus/files/listing.h"

namespace flowtrain {

uint64_t Recollection::first_size(size_t file, uint64_t size_now) {
  const std::lock_guard lock(mutex_);
  if (file >= sizes_.size()) sizes_.resize(file + 1, size_now);
  return sizes_[file];
}

bool Recollection::is_news(const std::string& kind, const std::string& message) {
  const std::lock_guard lock(mutex_);
  std::set<std::string>& logged = messages_[kind];
  return logged.size() < 10 && logged.insert(message).second;
}

std::shared_ptr<const Listing> Recollection::listing(const std::string& key) {
  const std::lock_guard lock(mutex_);
  const auto found = listings_.find(key);
  return found == listings_.end() ? nullptr : found->second;
}

void Recollection::keep(const std::string& key, std::shared_ptr<const Listing> listing) {
  const std::lock_guard lock(mutex_);
  const size_t names = names_ + listing->selected.size() + listing->visible.first.size();
  if (names > 128 << 10) return;
  names_ = names;
  listings_[key] = std::move(listing);
}

}  // namespace flowtrain
