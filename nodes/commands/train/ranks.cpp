#include "nodes/commands/train/ranks.h"

#include <fmt/core.h>
#include <sched.h>

#include <fstream>
#include <set>
#include <thread>

#include <unistd.h>
#include "nodes/common/errors.h"
#include "nodes/common/io/checksum.h"
#include "nodes/common/json.h"
#include "nodes/common/log.h"
#include "nodes/common/text/wording.h"
#include "nodes/job/fingerprint.h"
#include "nodes/replicas/devices.h"
#include "nodes/wiring/workspace.h"

namespace flowtrain {
namespace {

/// No rank returns unless all are the same.
void require_same(gpu::Machines& machines, const Fingerprint& own) {
  std::vector<uint8_t> bytes = nlohmann::json::to_cbor(own);
  machines.share(bytes);
  const auto first = nlohmann::json::from_cbor(bytes).get<Fingerprint>();
  Fingerprint all = first;
  all.insert(own.begin(), own.end());
  std::string differences;
  for (const auto& entry : all) {
    const auto value_in = [&](const Fingerprint& facts) {
      return facts.contains(entry.first) ? facts.at(entry.first) : "not set";
    };
    if (value_in(own) != value_in(first))
      differences += fmt::format("    {} is {} here, and {} there\n", entry.first, value_in(own), value_in(first));
  }
  if (!differences.empty()) {
    throw UsageError(fmt::format("this rank differs from {}:\n{}  Give every rank the same program, job and files.",
                                 machines.name(0), differences));
  }
  machines.gather({});
}

/// All but where things lie, and what the machine has.
Fingerprint facts_of(const Job& job, const std::string& version) {
  Fingerprint facts = fingerprint_of(job);
  facts.erase("model.from");
  for (const ResolvedKey& key : job.resolved) {
    if (key.scope == Scope::ranks) facts.emplace(key.dotted(), key.value);
  }
  facts["the hash of the validation sets"] = held_out_fingerprint(job, "valid");
  facts["the hash of the test sets"] = held_out_fingerprint(job, "test");
  facts["flowtrain's version"] = version;
  if (job.model) facts["the kind of device"] = devices_of(job.devices).front().gpu ? "GPU" : "CPU";
  return facts;
}

/// This rank's place among those on its host that give the same, and their number.
std::pair<int, int> among_alike(gpu::Machines& machines, const std::string& own) {
  const std::vector<std::string> all = machines.gather(machines.host(machines.rank()) + own);
  const std::string& mine = all[machines.rank()];
  return {std::count(all.begin(), all.begin() + machines.rank(), mine), std::ranges::count(all, mine)};
}

void divide_cores(Job& job, gpu::Machines& machines) {
  cpu_set_t allowed;
  CPU_ZERO(&allowed);
  sched_getaffinity(0, sizeof(allowed), &allowed);
  const int sharers = among_alike(machines, {reinterpret_cast<const char*>(&allowed), sizeof(allowed)}).second;
  if (!job.chose_threads) job.threads = job.devices.threads = std::max(1, job.threads / sharers);

  std::set<std::string> cores;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    std::string siblings = std::to_string(cpu);
    if (!CPU_ISSET(cpu, &allowed)) continue;
    std::ifstream(fmt::format("/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list", cpu)) >> siblings;
    cores.insert(siblings);
  }
  if (!job.model || cores.size() != 1 || CPU_COUNT(&allowed) >= sysconf(_SC_NPROCESSORS_ONLN)) return;
  log::warning(
      fmt::format("the launcher has bound rank {} to one core, so its input and its training take turns.\n  Pass "
                  "--bind-to none to mpirun, or --cpus-per-task to srun.",
                  machines.rank()));
}

void divide_gpus(Job& job, gpu::Machines& machines) {
  std::vector<gpu::Device> devices = devices_of(job.devices);
  if (!devices.front().gpu) return;
  require_devices(job.devices);
  std::string uuids;
  for (const gpu::Device& device : devices) uuids += gpu::usable_gpu(*device.gpu).uuid;
  const auto [place, sharers] = among_alike(machines, uuids);
  if (sharers > 1 && (!job.devices.devices.empty() || std::ssize(devices) < sharers)) {
    throw UsageError(
        fmt::format("{} ranks on {} would share {}.\n  Start one rank on each machine, which then uses all its GPUs.",
                    sharers, machines.host(machines.rank()), counted(devices.size(), "GPU")));
  }
  job.devices.devices.assign(devices.begin() + std::ssize(devices) * place / sharers,
                             devices.begin() + std::ssize(devices) * (place + 1) / sharers);
}

}  // namespace

void join_ranks(Job& job, gpu::Machines& machines, const std::string& version) {
  job.devices.machines = &machines;
  require_same(machines, facts_of(job, version));
  divide_cores(job, machines);
  if (job.model || job.model_node) divide_gpus(job, machines);
}

void share_state(gpu::Machines& machines, RunState& state) {
  if (machines.count() == 1) return;
  std::string text = to_json(StoredState{.run = state, .checksums = {{"", 0}}});
  machines.share(text);
  if (!machines.leads()) state = parse_state(text).run;
}

Vocabularies share_vocabularies(const Job& job, const Checkpoint* checkpoint) {
  gpu::Machines& machines = *job.devices.machines;
  Vocabularies own = checkpoint != nullptr ? checkpoint->vocabularies(job.vocabularies) : Vocabularies();
  if (machines.count() == 1) return own;
  using Files = std::map<std::string, std::string>;
  std::vector<uint8_t> bytes = nlohmann::json::to_cbor(machines.leads() ? own.files() : Files());
  machines.share(bytes);
  if (machines.leads()) return own;

  FileSystem file_system;
  const Path folder = run_scratch_folder(job) / "vocabularies";
  file_system.remove(folder);
  file_system.make_folder(folder);
  std::vector<std::string> names;
  for (const auto& [name, content] : nlohmann::json::from_cbor(bytes).get<Files>())
    file_system.replace(folder / names.emplace_back(name), content);
  own = load_stored_vocabularies(job.vocabularies, folder, names);
  file_system.remove(folder);
  return own;
}

void require_same_vocabularies(gpu::Machines& machines, const Vocabularies& vocabularies) {
  if (machines.count() == 1) return;
  Fingerprint hashes;
  for (const auto& [name, content] : vocabularies.files())
    hashes["the hash of the vocabulary " + name] = to_hex(checksum(content));
  require_same(machines, hashes);
}

}  // namespace flowtrain
