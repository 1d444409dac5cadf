#include "nodes/corpus/source/source.h"

#include <system_error>

namespace flowtrain {

std::optional<Source::Status> Source::find(const std::string& path) const try {
  return stat(path);
} catch (const std::system_error&) {
  return std::nullopt;
}

bool Source::is_folder(const std::string& path) const {
  const std::optional<Status> status = find(path);
  return status && status->kind == Status::Kind::folder;
}

}  // namespace flowtrain
