#include "nodes/corpus/source/file_cache.h"

#include "nodes/corpus/unpack/listing.h"

namespace flowtrain {

FileCache::Stamp FileCache::first_stamp(size_t file, const Stamp& now) {
  const std::lock_guard lock(mutex_);
  if (file >= stamps_.size()) stamps_.resize(file + 1, now);
  return stamps_[file];
}

FileCache::Pass FileCache::first_pass(const Pass& now) {
  const std::lock_guard lock(mutex_);
  if (!first_pass_) first_pass_ = now;
  if (first_pass_->digest == 0) first_pass_->digest = now.digest;
  return *first_pass_;
}

bool FileCache::is_news(const std::string& kind, const std::string& message) {
  const std::lock_guard lock(mutex_);
  std::set<std::string>& logged = messages_[kind];
  return logged.size() < 10 && logged.insert(message).second;
}

std::string FileCache::description() {
  const std::lock_guard lock(mutex_);
  return description_;
}

void FileCache::keep_description(std::string description) {
  const std::lock_guard lock(mutex_);
  description_ = std::move(description);
}

std::shared_ptr<const Listing> FileCache::listing(const std::string& key) {
  const std::lock_guard lock(mutex_);
  const auto found = listings_.find(key);
  return found == listings_.end() ? nullptr : found->second;
}

void FileCache::keep(const std::string& key, std::shared_ptr<const Listing> listing) {
  const std::lock_guard lock(mutex_);
  const size_t names = names_ + listing->selected.size() + listing->visible.first.size();
  if (names > 128 << 10) return;
  names_ = names;
  listings_[key] = std::move(listing);
}

}  // namespace flowtrain
