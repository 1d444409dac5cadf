#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <vector>

namespace flowtrain {

struct Listing;

/// What one pass over a side has found out, for all later ones in this process. Thread-safe.
class Recollection {
 public:
  /// The size that this file had when it was first opened. Files must be first opened in their order.
  uint64_t first_size(size_t file, uint64_t size_now);

  /// Whether to log this: not if it was logged before, nor after several of its kind.
  bool is_news(const std::string& kind, const std::string& message);

  std::shared_ptr<const Listing> listing(const std::string& key);
  /// Unless many names are kept already.
  void keep(const std::string& key, std::shared_ptr<const Listing> listing);

 private:
  std::mutex mutex_;
  std::vector<uint64_t> sizes_;
  std::map<std::string, std::set<std::string>> messages_;
  std::map<std::string, std::shared_ptr<const Listing>> listings_;
  size_t names_ = 0;
};

}  // namespace flowtrain
