// Past its memory, the global shuffle has two files of ranges: this epoch's, and either the last one's or the next's.
// The next is built from this one's, by a helper. That begins only halfway through the epoch, because training
// and its checkpoints lag behind, and until then a resume may well want the last epoch.

#include <fmt/core.h>

#include <future>
#include <iomanip>
#include <sstream>

#include "graph/drawing.h"
#include "graph/fibers.h"
#include "nodes/common/io/checksum.h"
#include "nodes/common/log.h"
#include "nodes/common/text/wording.h"
#include "nodes/corpus/shuffle/dealer.h"
#include "nodes/corpus/tally.h"

namespace flowtrain {
namespace {

/// What a file of ranges says of itself.
struct Label {
  static constexpr uint64_t current_format = 4;

  uint64_t format = current_format;
  uint64_t identity = 0;
  uint64_t epoch = 0;
  Account account;

  std::string to_text() const {
    std::ostringstream text;
    text << format << ' ' << identity << ' ' << epoch << ' ' << account.read << ' ' << account.whole << ' '
         << account.share << ' ' << account.digest;
    for (const auto& [reason, records, examples] : account.dropped)
      text << ' ' << records << std::quoted(reason.name) << std::quoted(reason.way_out);
    return text.str();
  }

  /// Text of another form gives a label whose `format` is 0.
  static Label parse(const std::string& content) {
    Label label{.format = 0};
    Account& account = label.account;
    std::istringstream text(content);
    text >> label.format >> label.identity >> label.epoch >> account.read >> account.whole >> account.share >>
        account.digest;
    std::string name;
    std::string way_out;
    for (uint64_t records = 0; text >> records >> std::quoted(name) >> std::quoted(way_out);)
      account.drop(Drop::stored(name, way_out), records);
    return label;
  }
};

class GlobalShuffle {
 public:
  GlobalShuffle(const ShuffleOptions& options, PassGate& passes, const RecordPorts& ports)
      : options_(options), passes_(passes), ports_(ports), dealer_(options, ports, [this] { return first_file(); }) {}
  GlobalShuffle(const GlobalShuffle&) = delete;
  GlobalShuffle& operator=(const GlobalShuffle&) = delete;
  ~GlobalShuffle() { cancel_next(); }

  void run() {
    for (int repairs = 0; dealer_.epoch() < options_.epochs.end;) {
      try {
        deal_epoch();
        repairs = 0;
      } catch (const ScratchDamaged&) {
        if (!options_.identity || ++repairs > 1) throw;
        log::warning(fmt::format("{}: the scratch in {} is damaged, so it is built again from the files",
                                 options_.dataset.key(), options_.scratch.folder().string()));
        cancel_next();
        ranges_.reset();
        remove_kept();
        dealer_.rewind();
      }
    }
  }

 private:
  void deal_epoch() {
    if (!in_memory_) find_records();
    options_.has_records();
    if (!std::exchange(accounted_, true)) dealer_.block().add_account_of(pass_);
    if (in_memory_) dealer_.deal();
    for (size_t range = 0; ranges_ && range < ranges_->buckets().size(); ++range) {
      if (range == ranges_->buckets().size() / 2) begin_next();
      dealer_.deal(*ranges_, range);
    }
    dealer_.end_epoch();
    accounted_ = false;
    pass_.examples.clear();
  }

  /// Gets this epoch's ranges in the cheapest way that there is, or else all the records into memory.
  void find_records() {
    const uint64_t epoch = dealer_.epoch();
    if (next_.valid()) {
      builder_.reset();
      const graph::Permit permit = dealer_.make_way(ranges_->longest());
      ranges_ = next_.get();
      return;
    }
    std::optional<Ranges> kept = open_kept(epoch);
    if (kept && label_of(*kept).epoch == epoch) {
      pass_.account = label_of(*kept).account;
      ranges_ = std::move(kept);
      log::info(fmt::format("{}: using the shuffled records in {}", options_.dataset.key(),
                            options_.scratch.folder().string()));
      return;
    }
    // Any epoch has all the records. One whose name the new file takes can still be read, as it is open.
    kept = open_kept(epoch + 1);
    if (!kept) kept = open_kept(epoch, true);
    if (kept) {
      const graph::Permit permit = dealer_.make_way(kept->longest());
      pass_.account = label_of(*kept).account;
      ranges_ = reshuffle(*kept, epoch);
    } else {
      remove_kept();
      read_files();
    }
  }

  void read_files() {
    passes_.ask();
    pass_ = {};
    bytes_ = 0;
    auto logged = std::chrono::steady_clock::now();
    while (!pass_.account.whole) {
      const std::optional<RecordBlock> block = ports_.receive();
      if (!block) throw std::logic_error("the records ended inside a pass");
      pass_.add_account_of(*block);
      bytes_ += scratch_for_shuffle(block->size(), block->text.size());
      if (!dealer_.spilled() && sure_to_spill()) dealer_.spill();
      for (size_t record = 0; record < block->size(); ++record)
        dealer_.take({block->numbers[record], (*block)[record]});
      for (const uint64_t number : block->withdrawn) dealer_.take({.number = number, .withdraws = true});
      if (const auto now = std::chrono::steady_clock::now(); now - logged > std::chrono::seconds(30)) {
        logged = now;
        log_progress();
      }
    }
    check_same_as_first_pass(options_.dataset, pass_.account);
    in_memory_ = !dealer_.spilled();
    if (!in_memory_) ranges_ = dealer_.finish_ranges(label_for(dealer_.epoch()));
    if (in_memory_ || !options_.identity) passes_.close();
  }

  /// Logs how much the pass has read, since nothing else shows progress until the pass has ended.
  void log_progress() const {
    const Account& account = pass_.account;
    log::info(fmt::format("{}: {} read for the shuffle{}", options_.dataset.key(), counted(account.read, "record"),
                          account.share > 0 ? fmt::format(", about {:.0f}% of the files", 100 * account.share) : ""));
  }

  /// Estimates the stored bytes of the whole pass from the share that has been read.
  uint64_t expected_bytes() const {
    const double share = pass_.account.share;
    return share > 0 && share < 1 ? static_cast<uint64_t>(static_cast<double>(bytes_) / share) : bytes_;
  }

  /// Returns whether the pass is sure to exceed memory, and fits in scratch. Filling the memory first would then only
  /// stall the files' readers while it is emptied.
  bool sure_to_spill() const {
    return bytes_ > options_.memory / 32 && expected_bytes() / 2 > options_.memory &&
           expected_bytes() * 2 < options_.scratch.free_bytes();
  }

  ScratchFile first_file() const {
    const Scratch& scratch = options_.scratch;
    const std::string key = options_.dataset.key();
    const bool open_ended = options_.epochs.end == UINT64_MAX;
    const bool two_epochs = !open_ended && options_.epochs.end > dealer_.epoch() + 1;
    scratch.require_room(expected_bytes() * (two_epochs ? 2 : 1), "shuffling " + key);
    const std::string size =
        pass_.account.share > 0 ? fmt::format(": about {} an epoch", graph::format_bytes(expected_bytes())) : "";
    log::info(fmt::format("{}: shuffling through {}{}", key, scratch.folder().string(), size));
    if (scratch.is_memory()) {
      log::warning(
          fmt::format("{} is a file system in memory, which resources.memory does not bound. Name a folder "
                      "on a disk in resources.scratch.",
                      scratch.folder().string()));
    }
    if (open_ended && expected_bytes() > scratch.free_bytes() / 2) {
      log::warning(
          fmt::format("{}: {} has no room for a second epoch beside the first", key, scratch.folder().string()));
    }
    return create(dealer_.epoch());
  }

  void begin_next() {
    const uint64_t epoch = dealer_.epoch() + 1;
    if (epoch >= options_.epochs.end) return;
    next_ = std::async(std::launch::deferred, [this, epoch] {
      if (std::optional<Ranges> kept = open_kept(epoch); kept && label_of(*kept).epoch == epoch) return kept;
      return reshuffle(*ranges_, epoch);
    });
    // Huge records would be in memory beside those that are being dealt, so they wait for the epoch's end.
    const uint64_t longest = ranges_->longest();
    if (!is_oversize(longest, options_.block_bytes) || longest < options_.memory / 64)
      builder_.emplace([this] { next_.wait(); });
  }

  void cancel_next() {
    cancelled_ = true;
    builder_.reset();  // This waits for the helper to end.
    next_ = {};
    cancelled_ = false;
  }

  /// Shuffles `ranges` into a new file for `epoch`. Returns nullopt if the work is cancelled.
  std::optional<Ranges> reshuffle(const Ranges& ranges, uint64_t epoch) const {
    ScratchFile file = create(epoch);
    options_.scratch.require_room(ranges.buckets().file_bytes(),
                                  "shuffling the next epoch of " + options_.dataset.key());
    RangeWriter writer(std::move(file), dealer_.keys(epoch), Dealer::writer_memory(options_.memory));
    for (size_t range = 0; range < ranges.buckets().size(); ++range) {
      if (cancelled_) return std::nullopt;
      ports_.throw_if_unwanted();
      ranges.buckets().read(range, [&](std::string_view records) { writer.add_all(records); });
    }
    return std::move(writer).finish(label_for(epoch));
  }

  /// An epoch's file takes the place of the one two before.
  std::string name_for(uint64_t epoch) const { return options_.dataset.name + (epoch % 2 == 0 ? ".even" : ".odd"); }

  ScratchFile create(uint64_t epoch) const {
    return options_.identity ? options_.scratch.create(name_for(epoch)) : options_.scratch.temporary();
  }

  void remove_kept() const {
    if (!options_.identity) return;
    for (const uint64_t epoch : {0, 1}) options_.scratch.remove(name_for(epoch));
  }

  /// The finished ranges of this data that are in the epoch's place, which may be another epoch's.
  std::optional<Ranges> open_kept(uint64_t epoch, bool outlives_name = false) const {
    std::optional<ScratchFile> file =
        options_.identity ? options_.scratch.open(name_for(epoch), outlives_name) : std::nullopt;
    std::optional<Buckets> buckets = file ? Buckets::open(std::move(*file)) : std::nullopt;
    if (!buckets) return std::nullopt;
    Ranges ranges(std::move(*buckets));
    const Label label = label_of(ranges);
    if (label.format != Label::current_format || label.identity != options_.identity) return std::nullopt;
    return ranges;
  }

  std::string label_for(uint64_t epoch) const {
    return Label{.identity = options_.identity.value_or(0), .epoch = epoch, .account = pass_.account}.to_text();
  }

  static Label label_of(const Ranges& ranges) { return Label::parse(std::string(ranges.label())); }

  const ShuffleOptions& options_;
  PassGate& passes_;
  const RecordPorts& ports_;
  Dealer dealer_;
  RecordBlock pass_;        ///< Holds only the account and the examples of the pass over the files.
  uint64_t bytes_ = 0;      ///< Counts the stored bytes of the pass over the files so far.
  bool accounted_ = false;  ///< This epoch's blocks have had the account.
  bool in_memory_ = false;
  std::optional<Ranges> ranges_;
  std::atomic<bool> cancelled_ = false;
  std::future<std::optional<Ranges>> next_;  ///< This future is deferred, so whoever first waits for it does the work.
  std::optional<graph::Helper> builder_;
};

}  // namespace

void shuffle_globally(const ShuffleOptions& options, PassGate& passes, const RecordPorts& ports) {
  // The read nodes wait for this, even if the shuffle cannot begin.
  const std::unique_ptr<PassGate, void (*)(PassGate*)> closer(&passes, [](PassGate* open) { open->close(); });
  GlobalShuffle(options, passes, ports).run();
  options.has_records();
}

}  // namespace flowtrain
