#include "nodes/corpus/source/local_files.h"

#include <glob.h>
#include <sys/stat.h>

#include <system_error>

namespace flowtrain {
namespace {

class LocalStream final : public StreamedFile {
 public:
  explicit LocalStream(const Path& path) : file_(File::stream(path)) {}

  std::optional<size_t> read_within(std::chrono::milliseconds time, std::span<char> bytes) override {
    return file_.read_within(time, bytes);
  }

 private:
  File file_;
};

class LocalFiles final : public Source {
 public:
  Status stat(const std::string& path) const override {
    struct ::stat status{};
    if (::stat(path.c_str(), &status) != 0) {
      const int cause = errno;
      throw std::system_error(cause, std::generic_category(), "cannot read " + path);
    }
    using Kind = Status::Kind;
    return {.kind = S_ISDIR(status.st_mode)   ? Kind::folder
                    : S_ISREG(status.st_mode) ? Kind::file
                                              : Kind::stream,
            .size = static_cast<uint64_t>(status.st_size),
            .version = static_cast<uint64_t>(status.st_mtim.tv_sec) * 1'000'000'000 + status.st_mtim.tv_nsec};
  }

  std::vector<std::string> list(const std::string& folder) const override {
    std::vector<std::string> names;
    std::error_code failure;
    for (const auto& entry : std::filesystem::directory_iterator(folder, failure))
      names.push_back(entry.path().filename());
    if (failure) throw std::system_error(failure, "cannot list " + folder);
    return names;
  }

  std::vector<std::string> glob(const std::string& pattern, bool match_dots) const override {
    glob_t found{};
    const std::unique_ptr<glob_t, void (*)(glob_t*)> owner(&found, globfree);
    if (::glob(pattern.c_str(), GLOB_NOSORT | GLOB_BRACE | (match_dots ? GLOB_PERIOD : 0), nullptr, &found) != 0)
      return {};
    return {found.gl_pathv, found.gl_pathv + found.gl_pathc};
  }

  std::unique_ptr<StoredFile> open(const std::string& path) const override { return std::make_unique<LocalFile>(path); }

  std::unique_ptr<StreamedFile> open_stream(const std::string& path) const override {
    return std::make_unique<LocalStream>(path);
  }
};

}  // namespace

const Source& local_files() {
  static const LocalFiles files;
  return files;
}

}  // namespace flowtrain
