#include "nodes/corpus/clean/shared_finder.h"

#include <cstring>
#include <future>

#include "nodes/corpus/clean/text/shingles.h"

namespace flowtrain {
namespace {

/// While a rank decides, a record's number has its member's place above these bits.
constexpr int number_bits = 44;

template <class Item, class Visit>
void for_each_item(const Buckets& buckets, size_t bucket, const Visit& visit) {
  buckets.read_in_order(bucket, [&](std::string_view bytes) {
    for (Item item{}; !bytes.empty(); bytes.remove_prefix(sizeof(item))) {
      std::memcpy(&item, bytes.data(), sizeof(item));
      visit(item);
    }
  });
}

size_t place_of(const std::vector<int>& members, int rank) {
  return std::ranges::find(members, rank) - members.begin();
}

}  // namespace

SharedFinder::SharedFinder(const DedupPeers& peers, HashSet& table, const Scratch& scratch, size_t memory)
    : peers_(peers), table_(table), scratch_(scratch), memory_(memory), outgoing_(make_writer()) {
  for (const int reader : peers.readers) deciders_.push_back(place_of(peers.members, reader));
}

BucketWriter SharedFinder::make_writer() const {
  // A bucket's pieces become messages.
  const size_t members = peers_.members.size();
  return {scratch_.temporary(), members, std::clamp(memory_, members << 12, members << 18)};
}

void SharedFinder::add(const Entry& entry) {
  const size_t decider = deciders_[(scramble(entry.hash.low) >> 32) * deciders_.size() >> 32];
  std::memcpy(outgoing_.add(decider, sizeof(entry)), &entry, sizeof(entry));
}

Buckets SharedFinder::exchange(const Buckets& outgoing, const std::stop_token& stop,
                               const std::function<void()>& check) const {
  gpu::Machines& machines = *peers_.machines;
  const std::vector<int>& members = peers_.members;
  const size_t own = place_of(members, machines.rank());
  BucketWriter incoming = make_writer();
  const auto keep = [&](size_t from, std::string_view bytes) {
    bytes.copy(incoming.add(from, bytes.size()), bytes.size());
  };
  outgoing.read_in_order(own, [&](std::string_view bytes) { keep(own, bytes); });

  // In round n, each member sends to the nth after it, and so hears from the nth before it. An empty message ends a
  // bucket.
  std::stop_source failed;
  const std::stop_callback on_stop(stop, [&] { failed.request_stop(); });
  std::future<void> sending = std::async(std::launch::async, [&] {
    try {
      for (size_t round = 1; round < members.size(); ++round) {
        const size_t to = (own + round) % members.size();
        const auto send = [&](std::string_view bytes) {
          if (!failed.stop_requested()) machines.send(members[to], peers_.channel, bytes, failed.get_token());
        };
        outgoing.read_in_order(to, send);
        send({});
      }
    } catch (...) {
      failed.request_stop();
      throw;
    }
  });
  try {
    for (size_t round = 1; round < members.size(); ++round) {
      const size_t from = (own + members.size() - round) % members.size();
      while (const std::optional<std::string> bytes =
                 machines.receive(members[from], peers_.channel, failed.get_token())) {
        if (bytes->empty()) break;
        keep(from, *bytes);
      }
    }
  } catch (...) {
    failed.request_stop();
    throw;
  }
  sending.get();
  check();
  return std::move(incoming).finish();
}

Buckets SharedFinder::decide(const Buckets& entries, const std::function<void()>& check) {
  BucketWriter duplicates = make_writer();
  const auto found = [&](uint64_t number) {
    if (number == no_number) return;
    const uint64_t own_number = number & ((uint64_t{1} << number_bits) - 1);
    std::memcpy(duplicates.add(number >> number_bits, sizeof(own_number)), &own_number, sizeof(own_number));
  };
  DuplicateFinder finder(table_, scratch_, memory_);
  // An entry waits here while its place in the table comes into the cache.
  std::array<Entry, 16> queue;
  size_t queued = 0;
  const auto take = [&](const Entry& entry) {
    if (finder.repeats(entry)) found(entry.number);
  };
  for (const bool of_others : {true, false}) {
    for (size_t member = 0; member < entries.size(); ++member) {
      for_each_item<Entry>(entries, member, [&](const Entry& entry) {
        if ((entry.number == no_number) != of_others) return;
        Entry& slot = queue[queued % queue.size()];
        if (queued >= queue.size()) take(slot);
        slot = {entry.hash, entry.number | uint64_t{member} << number_bits};
        table_.prefetch(entry.hash);
        if (++queued % (1 << 20) == 0) check();
      });
    }
  }
  for (size_t next = queued - std::min(queued, queue.size()); next < queued; ++next) take(queue[next % queue.size()]);
  finder.settle(found, check);
  return std::move(duplicates).finish();
}

void SharedFinder::settle(const std::function<void(uint64_t)>& found, const std::stop_token& stop,
                          const std::function<void()>& check) {
  const Buckets entries = exchange(std::move(outgoing_).finish(), stop, check);
  const Buckets duplicates = exchange(decide(entries, check), stop, check);
  for (size_t member = 0; member < duplicates.size(); ++member) for_each_item<uint64_t>(duplicates, member, found);
}

}  // namespace flowtrain
