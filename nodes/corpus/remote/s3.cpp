#include "nodes/corpus/remote/s3.h"

#include <fmt/core.h>
#include <fnmatch.h>

#include <algorithm>
#include <set>
#include <system_error>

#include "nodes/common/text/wording.h"
#include "nodes/corpus/blocks.h"
#include "nodes/corpus/remote/braces.h"
#include "nodes/corpus/remote/download.h"
#include "nodes/corpus/remote/remote_source.h"
#include "nodes/corpus/remote/s3_listing.h"
#include "nodes/corpus/remote/s3_server.h"
#include "nodes/corpus/source/concurrently.h"
#include "nodes/corpus/source/names.h"

namespace flowtrain::remote {
namespace {

using Paths = std::vector<std::string>;

constexpr const char* wildcards = "*?[\\";
constexpr const char* pattern_signs = "*?[\\{";
constexpr size_t most_listed_names = 2'000'000;
constexpr size_t most_pages = 100'000;

class S3Source final : public RemoteSource {
 public:
  explicit S3Source(const Address& address)
      : RemoteSource(std::make_unique<S3Server>(address.host)), root_(address.origin()), folders_{root_} {}

  Status stat(const std::string& path) const override {
    if (is_known_folder(path)) return {.kind = Status::Kind::folder};
    if (known(path) != nullptr) return RemoteSource::stat(path);
    // A name with a wildcard is found by `glob`, even where it stands for itself.
    if (!path.starts_with(root_ + "/") || path.find_first_of(pattern_signs) != std::string::npos || is_in_archive(path))
      throw_missing(path);
    std::exception_ptr refusal;
    try {
      if (!path.ends_with('/') && object_at(path).size > 0) return RemoteSource::stat(path);
    } catch (const Refusal& error) {
      // Whoever may not list a bucket, or may read only within a folder, gets 403 for what is not there.
      if (error.code == "NoSuchBucket" || (error.status != 404 && error.status != 403)) throw;
      if (error.status == 403) refusal = std::current_exception();
    }
    // Some tools leave an empty object with a folder's name.
    if (has_keys_within(path)) return {.kind = Status::Kind::folder};
    if (known(path) != nullptr) return RemoteSource::stat(path);
    if (refusal) std::rethrow_exception(refusal);
    throw_missing(path);
  }

  Paths list(const std::string& folder) const override {
    Paths names = names_in(bare(folder), "", [](const std::string&) { return true; });
    if (std::ranges::count(names, "") == 0) return names;
    throw UsageError(
        fmt::format("{0}/ has keys with two slashes in a row.\n  Name them apart, as {0}// and {0}/?*.", bare(folder)));
  }

  Paths glob(const std::string& pattern, bool match_dots) const override {
    if (!pattern.starts_with(root_ + "/")) return {};
    const Paths choices = brace_choices(bare(pattern).substr(root_.size() + 1));
    const Paths paths = for_each_path(choices, [&](const std::string& key) { return matches(key, match_dots); });
    const std::set<std::string> distinct(paths.begin(), paths.end());
    return {distinct.begin(), distinct.end()};
  }

 private:
  static std::string bare(const std::string& path) {
    return path.substr(0, path.size() - (path.ends_with('/') ? 1 : 0));
  }

  [[noreturn]] static void throw_missing(const std::string& path) {
    throw std::system_error(ENOENT, std::generic_category(), "cannot read " + path);
  }

  /// Gives what `expand` gives for all of the paths, end to end.
  static Paths for_each_path(const Paths& paths, const std::function<Paths(const std::string&)>& expand) {
    std::vector<Paths> each(paths.size());
    ask_concurrently(paths.size(), [&](size_t index) { each[index] = expand(paths[index]); });
    Paths all;
    for (Paths& some : each) std::ranges::move(some, std::back_inserter(all));
    return all;
  }

  bool is_known_folder(const std::string& path) const {
    const std::lock_guard lock(mutex_);
    return folders_.contains(bare(path));
  }

  void note_folder(const std::string& folder) const {
    const std::lock_guard lock(mutex_);
    folders_.insert(folder);
  }

  /// Whether the path goes on past an archive, which shows without a listing.
  bool is_in_archive(const std::string& path) const try {
    const size_t wildcard = path.find_first_of(pattern_signs);
    for (size_t slash = root_.size(); (slash = path.find('/', slash + 1)) < wildcard;) {
      const std::string front = path.substr(0, slash);
      if (!named_as_archive(front)) continue;
      const std::optional<Status> status = find(front);
      if (!status || status->kind == Status::Kind::file) return status.has_value();
    }
    return false;
  } catch (const Refusal&) {
    return false;
  }

  bool has_keys_within(const std::string& path) const try {
    bool found = false;
    for_each_page(bare(path), "", [&](const ListingPage& page) {
      found = !page.objects.empty() || !page.folders.empty();
      return !found;
    });
    if (found) note_folder(bare(path));
    return found;
  } catch (const Refusal& error) {
    if (error.status != 403 || path.ends_with('/')) throw;
    return false;
  }

  /// Calls `visit` with each page of the names in the folder that begin with `start`, until it returns false.
  void for_each_page(const std::string& folder, const std::string& start,
                     const std::function<bool(ListingPage&)>& visit) const {
    const std::string name = folder + "/" + start;
    const std::string prefix = name.substr(root_.size() + 1);
    auto& s3 = static_cast<S3Server&>(server());
    std::set<std::string> tokens;
    try {
      for (std::string token;;) {
        const Fetch::Target target{.name = name, .url = [&] { return s3.listing_url(prefix, token); }, .verb = "list"};
        ListingPage page = ListingPage::parse(fetch_document(s3, target, "ListBucketResult"));
        token = page.next;
        if (!visit(page) || token.empty()) return;
        if (!tokens.insert(token).second || tokens.size() > most_pages)
          throw std::invalid_argument("its pages never end");
      }
    } catch (const std::invalid_argument& error) {
      throw std::runtime_error(fmt::format(
          "cannot list {}: the server's answer is no valid listing: {}.\n  Check that the endpoint is that of S3.",
          name, error.what()));
    }
  }

  /// Returns the names in the folder that begin with `start` and are wanted, and remembers what each of them is.
  Paths names_in(const std::string& folder, const std::string& start,
                 const std::function<bool(const std::string&)>& wanted) const {
    const std::string prefix = (folder + "/").substr(root_.size() + 1);
    const auto name_of = [&](const std::string& key) {
      if (!key.starts_with(prefix)) throw std::invalid_argument("it has keys that were not asked for");
      return key.substr(prefix.size());
    };
    std::set<std::string> names;
    for_each_page(folder, start, [&](ListingPage& page) {
      for (Object& object : page.objects) {
        const std::string name = name_of(object.name);
        // A console makes a folder as an empty object whose key ends in a slash.
        if (name.empty() || name.ends_with('/') || !wanted(name)) continue;
        object.name = fmt::format("{}/{}", folder, name);
        remember(std::move(object));
        names.insert(name);
      }
      for (const std::string& key : page.folders) {
        const std::string name = bare(name_of(key));
        if (!wanted(name)) continue;
        note_folder(fmt::format("{}/{}", folder, name));
        names.insert(name);
      }
      if (names.size() <= most_listed_names) return true;
      throw UsageError(fmt::format("{}/ has more than {} names to read, which is the limit.\n  Narrow the pattern.",
                                   folder, grouped(most_listed_names)));
    });
    for (const std::string& name : names) refuse_file_and_folder(fmt::format("{}/{}", folder, name));
    return {names.begin(), names.end()};
  }

  void refuse_file_and_folder(const std::string& path) const {
    if (const Object* object = known(path); object != nullptr && object->size > 0 && is_known_folder(path))
      throw UsageError(fmt::format("{0} is both an object and a folder.\n  Name them apart, as {0} and {0}/.", path));
  }

  /// Returns the paths that a pattern without braces matches. Only its parts with wildcards take a listing.
  Paths matches(const std::string& pattern, bool match_dots) const {
    if (is_in_archive(root_ + "/" + pattern)) return {};
    Paths paths{root_};
    bool listed_last = false;
    for_each_part(pattern, '/', [&](std::string_view view) {
      const std::string part(view);
      if (listed_last) std::erase_if(paths, [&](const std::string& path) { return !is_known_folder(path); });
      listed_last = part.find_first_of(pattern_signs) != std::string::npos;
      if (!listed_last) {
        for (std::string& path : paths) path += "/" + part;
        return;
      }
      paths = for_each_path(paths, [&](const std::string& folder) {
        Paths names = names_in(folder, part.substr(0, part.find_first_of(wildcards)), [&](const std::string& name) {
          return name == part ||
                 (!name.empty() && fnmatch(part.c_str(), name.c_str(), match_dots ? 0 : FNM_PERIOD) == 0);
        });
        if (std::ranges::count(names, part) > 0) names = {part};
        for (std::string& name : names) name.insert(0, folder + "/");
        return names;
      });
    });
    if (listed_last) return paths;
    return for_each_path(paths, [&](const std::string& path) { return exists(path) ? Paths{path} : Paths{}; });
  }

  /// Unlike `find`, it also looks for an object within a folder whose name has a wildcard.
  bool exists(const std::string& path) const {
    if (path.find_first_of(pattern_signs) == std::string::npos) return find(path).has_value();
    const size_t slash = path.rfind('/');
    const std::string name = path.substr(slash + 1);
    return !names_in(path.substr(0, slash), name, [&](const std::string& each) { return each == name; }).empty();
  }

  std::string root_;  ///< It is s3://BUCKET.
  mutable std::mutex mutex_;
  mutable std::set<std::string> folders_;  ///< The folders that have been seen, without their last slash.
};

}  // namespace

Found find_in_s3(const Address& address) {
  const auto source = std::make_shared<S3Source>(address);
  Found found = find_inputs(address.name(), *source);
  for (Input& input : found.inputs) input.remote = source;
  // A survey looks at the start of each large file, one after another.
  ask_concurrently(found.inputs.size(), [&](size_t index) {
    if (found.inputs[index].size >= 256 << 10) source->fetch_head(found.inputs[index].path);
  });
  return found;
}

}  // namespace flowtrain::remote
