#include "nodes/corpus/unpack/unpack.h"

#include <fmt/core.h>

#include "nodes/common/text/wording.h"
#include "nodes/corpus/unpack/spool.h"

namespace flowtrain {
namespace {

/// Tells `seen` of each byte that passes.
class Counted final : public ByteSource {
 public:
  Counted(ByteSource& source, std::function<void(size_t)> seen) : source_(source), seen_(std::move(seen)) {}

  size_t read(std::span<char> out) override {
    const size_t count = source_.read(out);
    seen_(count);
    return count;
  }

 private:
  ByteSource& source_;
  std::function<void(size_t)> seen_;
};

struct Opened {
  Opened(const StoredFile& file, const std::string& name, int depth, ReadContext& context)
      : bytes(file, 0, UINT64_MAX), layers(bytes, name, depth, context) {}

  FileRange bytes;
  Layers layers;
};

}  // namespace

/// One archive's reading.
class Unpacker::Walk {
 public:
  /// `stored` is none if the archive can be read only once.
  Walk(Unpacker& owner, Layers& layers, const Stored* stored, const std::string& members)
      : owner_(owner),
        stored_(stored),
        name_(layers.name()),
        members_(members),
        pattern_(members, owner.skips_windows_files_),
        depth_(layers.depth()),
        compressed_(layers.compressed()) {
    open(layers);
  }

  /// Returns whether there was any text.
  bool run() {
    const std::string key = name_ + '\0' + members_;
    listing_ = stored_ != nullptr ? owner_.cache_.listing(key) : nullptr;
    const bool recalled = listing_ != nullptr;
    if (!recalled) list();
    // Only a listing that took a decompression is worth its memory.
    if (!recalled && !found_ && compressed_ && stored_ != nullptr) owner_.cache_.keep(key, listing_);
    owner_.listed(name_, *listing_);
    read_in_order();
    // The checksum around a tar comes after its last member.
    while (recalled && archive_->next() != nullptr) {
    }
    if (!found_ && owner_.no_match_.empty()) owner_.no_match_ = listing_->no_match(name_, members_);
    return found_;
  }

 private:
  void open(Layers& layers) {
    archive_.emplace(layers, stored_ != nullptr && !compressed_ ? &stored_->file : nullptr, owner_);
    position_ = 0;
    ahead_ = 0;
  }

  void rewind() {
    archive_.reset();
    reopened_.emplace(stored_->file, name_, stored_->depth, owner_);
    open(reopened_->layers);
  }

  void list() {
    auto listing = std::make_shared<Listing>();
    while (const Archive::Member* member = archive_->next()) {
      if (!listing->note(*member, pattern_)) continue;
      if (member->name == members_) {  // Nothing can come before it.
        selected_bytes_ += member->size;
        deliver(member->name, *archive_);
        continue;
      }
      if (listing->selected.size() == Listing::most_members) {
        throw std::runtime_error(
            fmt::format("{} has more than {} members to read.\n  Name them in parts, with a list of narrower patterns.",
                        name_, grouped(Listing::most_members)));
      }
      listing->selected.push_back({member->name, member->size, listing->members - 1});
      if (stored_ == nullptr) waiting_.emplace_back(spool().add(*archive_));
    }
    position_ = listing->members;
    listing_ = std::move(listing);
  }

  void read_in_order() {
    const std::vector<Listing::Entry>& selected = listing_->selected;
    waiting_.resize(selected.size());
    done_.resize(selected.size());
    for (const Listing::Entry& entry : selected) selected_bytes_ += entry.size;
    for (const uint32_t index : listing_->natural_order()) {
      const auto read = [&](ByteSource& bytes) { deliver(selected[index].name, bytes); };
      if (waiting_[index]) {
        spool().replay(*waiting_[index], owner_, read);
      } else {
        go_to(index);
        read(*archive_);
      }
      done_[index] = true;
    }
  }

  void go_to(size_t index) {
    // What going through the archive once more costs, as bytes to decode.
    constexpr uint64_t header_cost = 4 << 10;
    const uint64_t rewind_cost = compressed_ ? listing_->bytes : listing_->members * header_cost;
    if (position_ > listing_->selected[index].position) rewind();
    for (;; ++ahead_) {
      const Listing::Entry& entry = listing_->selected[ahead_];
      const Archive::Member* member = nullptr;
      while (position_ <= entry.position && (member = archive_->next()) != nullptr) ++position_;
      if (member == nullptr || member->name != entry.name) {
        throw std::runtime_error(fmt::format(
            "{} changed while the job was reading it.\n  Let whatever writes it finish, then run again.", name_));
      }
      if (ahead_ == index) break;
      if (!done_[ahead_] && !waiting_[ahead_] && entry.size < rewind_cost / 8)
        waiting_[ahead_] = spool().add(*archive_);
    }
    ++ahead_;
  }

  void deliver(const std::string& member, ByteSource& bytes) {
    const bool outermost = stored_ != nullptr && stored_->depth == 0;
    Counted counted(bytes, [&](size_t count) {
      read_bytes_ += count;
      if (outermost && count > 0) owner_.advanced(static_cast<double>(read_bytes_) / selected_bytes_);
    });
    Layers layers(counted, name_ + '/' + member, depth_, owner_);
    found_ = owner_.read_once(layers, pattern_.match(member)->rest, true) || found_;
  }

  Spool& spool() { return spool_ ? *spool_ : spool_.emplace(owner_.scratch_); }

  Unpacker& owner_;
  const Stored* stored_;
  std::string name_;
  const std::string& members_;
  MemberPattern pattern_;
  int depth_;
  bool compressed_;
  std::optional<Opened> reopened_;
  std::optional<Archive> archive_;
  uint64_t position_ = 0;  ///< Holds the index of the archive's next member.
  size_t ahead_ = 0;       ///< Indexes the first selected member that the reader has not passed.
  std::shared_ptr<const Listing> listing_;
  std::optional<Spool> spool_;
  /// Gives the place in the spool of each selected member that was set aside.
  std::vector<std::optional<Spool::Extent>> waiting_;
  std::vector<bool> done_;
  uint64_t selected_bytes_ = 1;
  uint64_t read_bytes_ = 0;
  bool found_ = false;
};

void Unpacker::unpack_file(const Input& input, const ReadOptions& options) {
  no_match_.clear();
  const std::unique_ptr<StoredFile> file = input.open(options);
  if (!read_stored({*file, input.path}, input.members)) refuse_no_match(input.path, input.members);
}

void Unpacker::unpack_stream(Layers& layers, const std::string& members) {
  no_match_.clear();
  if (!read_once(layers, members, false)) refuse_no_match(layers.name(), members);
}

bool Unpacker::read_stored(const Stored& stored, const std::string& members) {
  Opened opened(stored.file, stored.name, stored.depth, *this);
  Layers& layers = opened.layers;
  if (layers.kind() == Layers::Kind::other || (layers.kind() == Layers::Kind::zip && layers.compressed())) {
    return read_once(layers, members, false);
  }
  return Walk(*this, layers, &stored, members).run();
}

bool Unpacker::read_once(Layers& layers, const std::string& members, bool in_archive) {
  if (layers.kind() == Layers::Kind::tar) return Walk(*this, layers, nullptr, members).run();
  if (layers.kind() == Layers::Kind::other) {
    if (members.empty()) text(layers, in_archive);
    return members.empty();
  }
  // A zip lists its members at its end.
  LocalFile copy(LocalFile::Temporary{}, scratch_);
  for (std::string_view bytes; !(bytes = layers.content().peek(1)).empty(); layers.content().skip(bytes.size())) {
    copy.append(bytes);
  }
  return read_stored({copy, layers.name(), layers.depth() - 1}, members);
}

void Unpacker::refuse_no_match(const std::string& name, const std::string& members) {
  if (members.empty()) {
    empty_archive(name);
    return;
  }
  if (!no_match_.empty()) throw LateUsageError(no_match_);
  throw LateUsageError(fmt::format("no file matches {0}/{1}\n  {0} is not a tar or zip archive.", name, members));
}

}  // namespace flowtrain
