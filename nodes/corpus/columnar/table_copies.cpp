#include "nodes/corpus/columnar/table_copies.h"

#include "nodes/common/log.h"
#include "nodes/common/text/wording.h"
#include "nodes/corpus/columnar/companions.h"
#include "nodes/corpus/unpack/unpack.h"

namespace flowtrain {
namespace {

struct TemporaryTable final : StoredFile {
  explicit TemporaryTable(const Path& folder) : file(File::temporary(folder)) {}

  uint64_t size() const override { return file.size(); }
  size_t read_at(uint64_t offset, std::span<char> bytes) const override { return file.read_at(offset, bytes); }

  File file;
};

/// As a ByteSource, it gives the bytes of an input that is a stream.
class TableCopier final : Unpacker, ByteSource {
 public:
  TableCopier(const Input& input, const TableCopying& copying)
      : Unpacker(copying.cache, copying.scratch),
        input_(input),
        copying_(copying),
        folder_(input.name()),
        lease_(copying.budget, "the window of " + input.name(), "decompress the file") {}

  void run() {
    if (!input_.stream) {
      unpack_file(input_);
      return;
    }
    stream_ = input_.source->open_stream(input_.path);
    Layers layers(*this, input_.file_name(), 0, *this);
    unpack_stream(layers, input_.members);
  }

 private:
  size_t read(std::span<char> out) override {
    for (;;) {
      worked(0);
      if (const std::optional<size_t> count = stream_->read_within(std::chrono::milliseconds(20), out)) return *count;
    }
  }

  void text(Layers& layers, bool in_archive) override {
    std::shared_ptr<TemporaryTable> copy;
    if (!in_archive || !accompanies_tables(layers.name(), input_.name())) {
      folder_.add(layers.name());
      if (const std::string objection = folder_.objection(); !objection.empty()) throw LateUsageError(objection);
      copying_.check(layers.name(), layers.head());
      copy = std::make_shared<TemporaryTable>(copying_.scratch);
    }
    std::string bytes(256 << 10, '\0');
    while (const size_t count = layers.content().read(bytes)) {
      worked(count);
      if (copy) copy->file.write({bytes.data(), count});
    }
    if (!copy) return;
    if (!in_archive) done_ = 1;
    copying_.take(layers.name(), std::move(copy), done_ - std::exchange(given_, done_));
  }

  void listed(const std::string& archive, const Listing& listing) override {
    if (listing.links.count == 0 || !copying_.cache.is_news("links", archive)) return;
    log::warning("skipped " + counted(listing.links.count, "link") + ": " + listing.links.text() + " in " + archive);
  }

  void empty_archive(const std::string& name) override {
    if (copying_.cache.is_news("empty", name)) log::info(name + " is empty.");
  }

  void advanced(double share) override { done_ = std::clamp(share, done_, 1.0); }

  void hold(uint64_t bytes, const std::string& /*name*/) override {
    lease_.resize(held_ + bytes);
    held_ += bytes;
  }

  void release(uint64_t bytes) noexcept override { held_ -= bytes; }

  void worked(size_t /*bytes*/) override {
    if (copying_.unwanted.stop_requested()) throw graph::Stopped();
  }

  bool looks_ahead() const override { return false; }

  const Input& input_;
  const TableCopying& copying_;
  TableFolder folder_;
  std::unique_ptr<StreamedFile> stream_;
  MemoryLease lease_;
  uint64_t held_ = 0;
  double done_ = 0;   ///< How much of the input has been copied.
  double given_ = 0;  ///< How much of it the earlier copies stood for.
};

}  // namespace

void copy_tables(const Input& input, const TableCopying& copying) { TableCopier(input, copying).run(); }

}  // namespace flowtrain
