#pragma once

// Later passes over a side use this cache to notice changed files, and to avoid repeating listings and warnings.

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <vector>

namespace flowtrain {

struct Listing;

/// What one pass over a side has found out, for all later ones in this process. Thread-safe.
class FileCache {
 public:
  struct Stamp {
    uint64_t size = 0;
    int64_t written = 0;  ///< The time of the file's last change.
  };

  /// What a whole pass over a dataset gave.
  struct Pass {
    uint64_t records = 0;
    uint64_t digest = 0;  ///< The pass's Account::digest.
  };

  /// Returns the stamp that the file had when it was first opened, which is `now` the first time. Files must be first
  /// opened in their order.
  Stamp first_stamp(size_t file, const Stamp& now);

  /// Returns the first pass that this function was given, with the first digest other than 0 that any pass had. The
  /// cache of a dataset's first side keeps this for the dataset.
  Pass first_pass(const Pass& now);

  /// Whether to log this message: not if it was logged before, nor after several of its kind.
  bool is_news(const std::string& kind, const std::string& message);

  /// Returns what `keep_description` was given, or an empty string.
  std::string description();
  void keep_description(std::string description);

  std::shared_ptr<const Listing> listing(const std::string& key);
  /// Keeps an archive's listing under `key`, unless that would bring the cache to too many names.
  void keep(const std::string& key, std::shared_ptr<const Listing> listing);

 private:
  std::mutex mutex_;
  std::vector<Stamp> stamps_;
  std::optional<Pass> first_pass_;
  std::string description_;
  std::map<std::string, std::set<std::string>> messages_;
  std::map<std::string, std::shared_ptr<const Listing>> listings_;
  size_t names_ = 0;
};

}  // namespace flowtrain
