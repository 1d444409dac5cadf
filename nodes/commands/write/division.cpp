#include "nodes/commands/write/division.h"

#include <fmt/core.h>

#include <set>

#include "nodes/common/errors.h"

namespace flowtrain {
namespace {

/// A shuffle and a held-out split need all of a dataset, and so do sides whose files do not go in pairs.
bool is_divisible(const Dataset& dataset) {
  const auto pairs_up = [&](const Side& side) { return side.files.size() == dataset.sides.front().files.size(); };
  return dataset.shuffle == Dataset::Shuffle::none && dataset.hold_out == 0 &&
         std::ranges::all_of(dataset.sides, pairs_up);
}

/// The bytes of each run of files that goes to one rank.
std::vector<double> units_of(const Dataset& dataset) {
  std::vector<double> units(is_divisible(dataset) ? dataset.sides.front().files.size() : 1, 1);
  for (const Side& side : dataset.sides) {
    for (size_t file = 0; file < side.files.size(); ++file)
      units[std::min(file, units.size() - 1)] += static_cast<double>(side.files[file].size);
  }
  return units;
}

}  // namespace

Division::Division(const Job& job) : job_(job), machines_(*job.devices.machines), ranks_(job.data.size()) {
  if (const Dataset* streamed = job.streamed(); streamed != nullptr)
    throw UsageError(fmt::format("{}: ranks cannot divide {}.\n  Name files, or run the job in one process.",
                                 streamed->key(), streamed->stream()));
  if (2 * job.data.size() > gpu::Machines::most_channels)
    throw UsageError(fmt::format("ranks can divide at most {} datasets.\n  Join some, or run the job in one process.",
                                 gpu::Machines::most_channels / 2));
  const std::vector<size_t>& order = job.write.value().order;
  double all = 0;
  for (const size_t index : order) {
    for (const double bytes : units_of(job.data[index])) all += bytes;
  }
  double before = 0;
  for (const size_t index : order) {
    for (const double bytes : units_of(job.data[index])) {
      ranks_[index].push_back(
          std::min(machines_.count() - 1, static_cast<int>((before + bytes / 2) / all * machines_.count())));
      before += bytes;
    }
  }
}

std::vector<int> Division::readers_of(size_t dataset) const {
  std::vector<int> readers = ranks_[dataset];
  readers.erase(std::ranges::unique(readers).begin(), readers.end());
  return readers;
}

int Division::idle_ranks() const {
  std::set<int> busy;
  for (const std::vector<int>& ranks : ranks_) busy.insert(ranks.begin(), ranks.end());
  return machines_.count() - static_cast<int>(busy.size());
}

Job Division::own_part() const {
  Job part = job_;
  part.devices.machines = &gpu::one_machine();
  if (!machines_.leads()) part.trace.clear();
  for (size_t index = 0; index < part.data.size(); ++index) {
    Dataset& dataset = part.data[index];
    const std::vector<int>& ranks = ranks_[index];
    const auto own = std::ranges::equal_range(ranks, machines_.rank());
    dataset.is_part = true;
    if (own.size() == ranks.size() && !own.empty()) continue;
    for (Side& side : dataset.sides) {
      side.files = own.empty() ? std::vector<Input>()
                               : std::vector(side.files.begin() + (own.begin() - ranks.begin()),
                                             side.files.begin() + (own.end() - ranks.begin()));
      side.cache = std::make_shared<FileCache>();
    }
    if (!own.empty()) continue;
    // At most, this rank gives the dataset's dedup the hashes of other datasets.
    dataset.cleaners.clear();
    dataset.near_dedup.reset();
    std::erase(part.write.value().order, index);
  }
  return part;
}

bool Division::is_pending(size_t dataset, int rank, uint64_t done) const {
  uint64_t before = 0;
  for (const size_t index : job_.write.value().order) {
    if (!std::ranges::binary_search(ranks_[index], rank)) continue;
    if (index == dataset) return before >= done;
    ++before;
  }
  return false;
}

void Division::connect(Workspace& workspace, const std::vector<uint64_t>& done) const {
  workspace.dedup_peers.clear();
  workspace.served.clear();
  for (const size_t index : job_.write.value().order) {
    const Dataset& dataset = job_.data[index];
    if (!dataset.dedup && !dataset.near_dedup) continue;
    const std::vector<int> readers = readers_of(index);
    std::set<int> members(readers.begin(), readers.end());
    if (const auto against = job_.dedup_against.find(dataset.name); against != job_.dedup_against.end()) {
      for (const std::string& name : against->second) {
        const std::vector<int>& others = ranks_[std::ranges::find(job_.data, name, &Dataset::name) - job_.data.begin()];
        members.insert(others.begin(), others.end());
      }
    }
    const auto waits = [&](int rank) { return is_pending(index, rank, done[rank]); };
    if (members.size() == 1 || !members.contains(machines_.rank()) || std::ranges::none_of(readers, waits)) continue;
    const int channel = 2 * static_cast<int>(index);
    workspace.dedup_peers["dedup:" + dataset.label()] = {
        &machines_, channel, readers, {members.begin(), members.end()}};
    if (readers.size() > 1)
      workspace.dedup_peers["near_dedup:" + dataset.label()] = {&machines_, channel + 1, readers, readers};
    if (!waits(machines_.rank())) workspace.served.push_back(index);
  }
}

}  // namespace flowtrain
