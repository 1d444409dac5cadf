#include <fmt/core.h>
#include <sched.h>

#include <fstream>
#include <thread>

#include "nodes/common/wording.h"
#include "nodes/job/tables.h"

namespace flowtrain {
namespace {

constexpr int most_threads = 1024;

/// The cores that this process may run on, or fewer where a container's quota would throttle them.
int usable_cores() {
  cpu_set_t allowed;
  int64_t cores =
      sched_getaffinity(0, sizeof(allowed), &allowed) == 0 ? CPU_COUNT(&allowed) : std::thread::hardware_concurrency();
  int64_t quota = 0;
  int64_t period = 0;
  if (std::ifstream("/sys/fs/cgroup/cpu.max") >> quota >> period && period > 0) {
    cores = std::min(cores, (quota + period - 1) / period);
  }
  return static_cast<int>(std::clamp<int64_t>(cores, 1, most_threads));
}

void read_devices(Section& table, DeviceOptions& devices) {
  const Setting* value = table.take("devices");
  if (value == nullptr || value->text == "auto") {
    table.note("devices", "\"auto\"");
    return;
  }
  const std::vector<const Setting*> items = table.one_or_more("devices");
  if (items.size() > 1) table.fail("devices", "this version of flowtrain does not support several. Name one.");
  const std::string name = table.text_of("devices", *items.front());
  devices.device = gpu::Device::parse(name);
  if (!devices.device) {
    table.fail("devices",
               fmt::format(R"({} is no device. Choose "auto", ["cpu"], or a GPU as ["cuda:0"].)", toml_string(name)));
  }
  table.note_list("devices", {toml_string(name)});
}

void read_nodes(Section& top, Job& job) {
  const Names parallel{"decompress", "parse", "filter", "modify", "tokenize"};
  const Names unbuffered{"train", "validate", "checkpoint", "pipe"};
  const Choices kinds{{"read", "decompress", "parse", "filter", "dedup", "shuffle", "mix", "modify", "tokenize",
                       "batch", "train", "validate", "checkpoint", "pipe"}};
  Section nodes = top.table("node", kinds);
  for (const std::string& kind : kinds.known) {
    Section table = nodes.table(kind, {{"workers", "buffer"}});
    NodeOptions& options = job.nodes[kind];
    if (table.has("workers")) options.workers = static_cast<int>(table.integer("workers", 0, 1, most_threads));
    if (options.workers > 1 && std::ranges::count(parallel, kind) == 0) {
      table.fail("workers",
                 "this node works in order, on one thread.\n  Only " + listed(parallel) + " take more workers.");
    }
    if (table.has("buffer") && std::ranges::count(unbuffered, kind) == 0) options.buffer = table.size("buffer", 0);
    table.refuse_unread("to a node that sends no data on");
  }
}

}  // namespace

void read_resources(Section& top, Job& job) {
  Section table = top.table("resources", {{"devices", "threads", "kernels", "memory", "scratch"}});
  read_devices(table, job.devices);
  job.devices.plain_kernels = table.choice("kernels", "fast", {{"fast", "plain"}}) == 1;
  job.threads = job.devices.threads = static_cast<int>(table.integer("threads", usable_cores(), 1, most_threads));
  job.memory = table.size("memory", uint64_t{2} << 30);
  if (table.has("scratch")) job.scratch = table.folder("scratch", {});
  read_nodes(top, job);
}

}  // namespace flowtrain
