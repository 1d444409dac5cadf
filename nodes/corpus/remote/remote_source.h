#pragma once

// The sources for HTTP and for S3 share this base, which remembers each file as it was first seen, and opens it.

#include <map>
#include <mutex>

#include "nodes/corpus/remote/object.h"
#include "nodes/corpus/remote/server.h"
#include "nodes/corpus/source/source.h"

namespace flowtrain::remote {

/// Its paths are addresses without credentials. A file's status never changes: a read fails if the file has.
class RemoteSource : public Source {
 public:
  explicit RemoteSource(std::unique_ptr<Server> server) : server_(std::move(server)) {}

  Status stat(const std::string& path) const override;
  std::unique_ptr<StoredFile> open(const std::string& path) const override;
  std::unique_ptr<StreamedFile> open_stream(const std::string& path) const override;

  /// Fetches the first bytes of a file that a listing gave. Nothing else may be using that file.
  void fetch_head(const std::string& path) const;

 protected:
  Server& server() const { return *server_; }
  /// Returns the object if it has been seen, and otherwise null.
  const Object* known(const std::string& path) const;
  /// Returns the object, and asks the server for it if it has not been seen. Throws Refusal if that has none.
  const Object& object_at(const std::string& path) const;
  /// Keeps the object unless one of its name has been seen, and returns the one that is kept.
  const Object& remember(Object object) const;

 private:
  std::unique_ptr<Server> server_;
  mutable std::mutex mutex_;
  mutable std::map<std::string, Object> objects_;
};

}  // namespace flowtrain::remote
