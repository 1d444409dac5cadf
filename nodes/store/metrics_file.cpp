#include "nodes/store/metrics_file.h"

namespace flowtrain {

MetricsFile::MetricsFile(Path path, uint64_t& bytes) : path_(std::move(path)), bytes_(bytes) {
  output_.attempt([&] {
    const uint64_t size = file_.emplace(path_, File::Mode::append).size();
    if (size < bytes_) {
      log::warning(path_.string() + " has lost lines since the checkpoint; going on after what is left");
      bytes_ = size == 0 ? 0 : read_file(path_).rfind('\n') + 1;
    }
    if (size != bytes_) file_->truncate(bytes_);
  });
}

void MetricsFile::add(const std::string& json) {
  if (file_) output_.attempt([&] { file_->append_whole(json + "\n", bytes_); });
}

void MetricsFile::sync(FileSystem& file_system) const {
  if (file_) output_.attempt([&] { file_system.sync(path_); });
}

}  // namespace flowtrain
