#include "nodes/corpus/source/file_survey.h"

#include <fmt/core.h>

#include <algorithm>

#include "nodes/corpus/columnar/companions.h"
#include "nodes/corpus/unpack/listing.h"

namespace flowtrain {
namespace {

/// The bytes that a survey may decode.
constexpr uint64_t most_work = 16 << 20;
/// After this many files, a survey opens only large files and those that are named as archives.
constexpr size_t always_opened = 8;
/// A file below this size cannot fill a large decompression window.
constexpr uint64_t large_file = 256 << 10;

/// Ends a look that would take too long.
struct Enough : std::exception {};

}  // namespace

/// The look into one input.
class FileSurvey::Probe final : public ReadContext {
 public:
  Probe(FileSurvey& survey, Input& input) : survey_(survey), input_(input) {}

  void hold(uint64_t bytes, const std::string& /*name*/) override {
    held_ += bytes;
    input_.window_bytes = std::max(input_.window_bytes, held_ - std::min(held_, untouched_));
  }
  void release(uint64_t bytes) noexcept override { held_ -= bytes; }
  void worked(size_t bytes) override {
    survey_.work_ += bytes;
    if (survey_.work_ > most_work) throw Enough();
  }

  /// Returns how many texts there are.
  size_t count(ByteSource& bytes, const StoredFile* file, const std::string& name, const std::string& members,
               int depth) {
    Layers layers(bytes, name, depth, *this);
    if (layers.kind() == Layers::Kind::other) {
      if (members.empty()) survey_.note_name(name);
      return members.empty() ? 1 : 0;
    }
    input_.archive = true;
    if (layers.compressed()) file = nullptr;
    if (layers.kind() == Layers::Kind::zip && file == nullptr) throw Enough();

    Archive archive(layers, file, *this);
    const MemberPattern pattern(members);
    Listing listing;
    size_t texts = 0;
    while (const Archive::Member* member = archive.next()) {
      const std::optional<MemberPattern::Match> match = listing.note(*member, pattern);
      if (!match) continue;
      const std::string path = name + '/' + member->name;
      const bool compressed = member->name.ends_with(".zst") || member->name.ends_with(".xz");
      if (survey_.opened_++ < always_opened || !match->rest.empty() || named_as_archive(path) ||
          (compressed && member->size >= large_file)) {
        texts += count(archive, nullptr, path, match->rest, layers.depth());
      } else {
        survey_.note_name(path);
        ++texts;
      }
    }
    if (texts == 0 && no_match.empty()) no_match = listing.no_match(name, members);
    return texts;
  }

  /// Records the window size of the file's outer compression, which its header gives.
  void note_window(const StoredFile& file) {
    std::array<char, 1024> bytes{};
    const std::string_view head(bytes.data(), file.read_at(0, bytes));
    const Compression* compression = compression_of(head);
    if (compression == nullptr) return;
    const std::unique_ptr<Codec> codec = compression->make();
    input_.window_bytes = codec->begin(head);
    char first = 0;
    if (compression->name != "xz") return;
    const uint64_t asked = codec->decode(head, {&first, 1}).memory;
    input_.window_bytes = xz_memory_in_use(asked, std::min(asked, xz_content_bytes(file)));
    untouched_ = asked - input_.window_bytes;
  }

  std::string no_match;

 private:
  FileSurvey& survey_;
  Input& input_;
  uint64_t held_ = 0;
  /// Counts the bytes of the outer xz dictionary that stay unused because the content is smaller.
  uint64_t untouched_ = 0;
};

void FileSurvey::look_into(std::vector<Input>& inputs, const std::string& pattern) {
  pattern_ = pattern;
  std::string first_cause;
  size_t kept = 0;
  for (Input& input : inputs) {
    const std::string cause = look_into(input);
    if (cause.empty() || (input.members.empty() && inputs.size() > 1)) std::swap(inputs[kept++], input);
    if (first_cause.empty()) first_cause = cause;
  }
  if (kept == 0) throw UsageError(first_cause);
  inputs.erase(inputs.begin() + static_cast<ptrdiff_t>(kept), inputs.end());
}

std::string FileSurvey::look_into(Input& input) {
  const bool expected = !input.members.empty() || named_as_archive(input.path);
  const bool whole = !input.stream && (opened_++ < always_opened || expected);
  Probe probe(*this, input);
  try {
    if (whole || (!input.stream && input.size >= large_file)) {
      const std::unique_ptr<StoredFile> file = input.source->open(input.path);
      probe.note_window(*file);
      if (whole) {
        probe.worked(0);
        FileRange bytes(*file, 0, UINT64_MAX);
        input.shards = probe.count(bytes, file.get(), input.path, input.members, 0);
        if (input.shards > 0) return {};
        if (!probe.no_match.empty()) return probe.no_match;
        return fmt::format("no file matches {}\n  {} is not a tar or zip archive.", input.name(), input.path);
      }
    }
  } catch (const std::exception& error) {
    input.archive = input.archive || expected;
    if (input.archive && !failure_ && dynamic_cast<const Enough*>(&error) == nullptr)
      failure_ = std::current_exception();
  }
  if (input.archive || expected) input.shards = 0;
  if (input.members.empty() ? input.shards > 0 : format_by_name(input.members) != "text") note_name(input.name());
  if (input.stream) input.shards = 0;  // It may turn out to be an archive.
  return {};
}

void FileSurvey::note_name(const std::string& name) {
  if (is_left_by_windows(name, pattern_)) return;
  const auto add_to = [&](std::vector<std::string>& examples) {
    if (std::ranges::count(examples, format_by_name(name), format_by_name) == 0) examples.push_back(name);
  };
  add_to(examples_);
  if (!accompanies_tables(name, pattern_)) add_to(meant_examples_);
}

std::vector<std::string> FileSurvey::examples() const {
  if (examples_.empty() && failure_) std::rethrow_exception(failure_);
  return std::ranges::any_of(meant_examples_, is_named_as_table) ? meant_examples_ : examples_;
}

}  // namespace flowtrain
