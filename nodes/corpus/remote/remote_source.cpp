#include "nodes/corpus/remote/remote_source.h"

#include <algorithm>

#include "nodes/corpus/remote/download.h"
#include "nodes/corpus/remote/ranged_file.h"
#include "nodes/corpus/remote/unranged_file.h"

namespace flowtrain::remote {

Source::Status RemoteSource::stat(const std::string& path) const {
  const Object& object = object_at(path);
  return {.size = object.size, .version = object.version()};
}

std::unique_ptr<StoredFile> RemoteSource::open(const std::string& path) const {
  const Object& object = object_at(path);
  return object.has_ranges ? open_ranged(*server_, object) : open_unranged(*server_, object);
}

std::unique_ptr<StreamedFile> RemoteSource::open_stream(const std::string& path) const {
  throw std::logic_error(path + " is no stream");
}

void RemoteSource::fetch_head(const std::string& path) const {
  const Object& object = object_at(path);
  if (!object.head.empty() || object.size == 0) return;
  std::string head(std::min<uint64_t>(object.size, Object::head_bytes), '\0');
  Download(*server_, object, 0, head.size(), Bytes::copy_of(head)).read(0, head, {});
  const std::lock_guard lock(mutex_);
  objects_.at(path).head = std::move(head);
}

const Object* RemoteSource::known(const std::string& path) const {
  const std::lock_guard lock(mutex_);
  const auto found = objects_.find(path);
  return found == objects_.end() ? nullptr : &found->second;
}

const Object& RemoteSource::object_at(const std::string& path) const {
  const Object* object = known(path);
  return object != nullptr ? *object : remember(probe(*server_, path));
}

const Object& RemoteSource::remember(Object object) const {
  const std::lock_guard lock(mutex_);
  const auto [place, is_new] = objects_.try_emplace(object.name);
  if (is_new) place->second = std::move(object);
  return place->second;
}

}  // namespace flowtrain::remote
