#include <fmt/core.h>

#include "gpu/host_memory.h"
#include "graph/cores.h"
#include "graph/drawing.h"
#include "nodes/common/log.h"
#include "nodes/common/node_kinds.h"
#include "nodes/common/text/wording.h"
#include "nodes/job/tables/tables.h"

namespace flowtrain {
namespace {

constexpr int most_threads = 1024;

void read_devices(Section& table, DeviceOptions& devices) {
  const Setting* value = table.take("devices");
  if (value == nullptr || value->text == "auto") {
    table.note("devices", "\"auto\"");
    return;
  }
  Names noted;
  for (const Setting* item : table.one_or_more("devices")) {
    const std::string name = toml_string(table.text_of("devices", *item));
    const std::optional<gpu::Device> device = gpu::Device::parse(item->text);
    if (!device)
      table.fail("devices", name + R"( is no device. Choose "auto", ["cpu"], or GPUs as ["cuda:0", "cuda:1"].)");
    if (device->gpu && std::ranges::count(noted, name) > 0)
      table.fail("devices", name + " is there twice.\n  Name each GPU once.");
    if (!noted.empty() && device->gpu.has_value() != devices.devices.front().gpu.has_value()) {
      table.fail("devices", "the GPUs would wait for the CPU at every step.\n  Name only one kind.");
    }
    devices.devices.push_back(*device);
    noted.push_back(name);
  }
  table.note_list("devices", noted);
}

void read_nodes(Section& top, Resources& resources) {
  Choices kinds;
  Names parallel;
  for (const NodeKind& kind : node_kinds()) {
    kinds.known.emplace_back(kind.name);
    if (kind.parallel()) parallel.emplace_back(kind.name);
  }
  for (const auto& cleaner : resources.nodes) {
    kinds.known.push_back(cleaner.first);
    parallel.push_back(cleaner.first);
  }
  Section nodes = top.table("node", kinds);
  for (const std::string& kind : kinds.known) {
    Section table = nodes.table(kind, {{"workers", "buffer"}});
    table.declare(Scope::nothing, {"workers", "buffer"});
    NodeOptions& options = resources.nodes[kind];
    if (table.has("workers")) options.workers = static_cast<int>(table.integer("workers", 0, 1, most_threads));
    if (options.workers > 1 && !node_kind(kind).parallel()) {
      table.fail("workers",
                 "this node works in order, on one thread.\n  Only " + listed(parallel) + " take more workers.");
    }
    if (table.has("buffer") && node_kind(kind).role == NodeKind::Role::input) options.buffer = table.size("buffer", 0);
    table.refuse_unread("to a node that sends no data on");
  }
}

}  // namespace

void read_resources(Section& top, Resources& resources) {
  Section table = top.table(
      "resources", {{"devices", "threads", "kernels", "memory", "scratch", "timeout", "shard", "gradient_sums"}});
  table.declare(Scope::ranks, {"kernels", "timeout", "shard", "gradient_sums"});
  table.declare(Scope::nothing, {"devices", "threads", "memory", "scratch"});
  read_devices(table, resources.devices);
  resources.devices.plain_kernels = table.choice("kernels", "fast", {{"fast", "plain"}}) == 1;
  if (const size_t shard = table.choice("shard", "auto", {{"auto", "optimizer", "none"}}); shard > 0)
    resources.devices.shard = shard == 1;
  resources.devices.narrow_sums = table.choice("gradient_sums", "fp32", {{"fp32", "bf16"}}) == 1;
  resources.threads = resources.devices.threads =
      static_cast<int>(table.integer("threads", std::min(graph::usable_cores(), most_threads), 1, most_threads));
  resources.chose_threads = table.has("threads");
  resources.devices.timeout = table.seconds("timeout", "5 min");
  const auto allowed = static_cast<uint64_t>(gpu::host_memory().total);
  resources.memory = table.size("memory", std::min(uint64_t{2} << 30, allowed / 4 * 3 >> 20 << 20));
  if (resources.memory > allowed) {
    log::warning("resources.memory is " + graph::format_bytes(resources.memory) + ", but this process may have only " +
                 graph::format_bytes(allowed) +
                 ", so a large corpus would get it killed.\n  Lower resources.memory, or ask for more memory.");
  }
  if (table.has("scratch")) resources.scratch = table.folder("scratch", {});
  Section profile = top.table("profile", {{"stall", "trace"}});
  profile.declare(Scope::nothing, {"stall", "trace"});
  if (profile.has("stall")) resources.stall_seconds = profile.seconds("stall", "");
  if (profile.has("trace")) resources.trace = profile.path("trace", {});
  if (!resources.trace.empty() && std::filesystem::is_directory(resources.trace))
    profile.fail("trace", "it is a folder.\n  Name a file.");
  read_nodes(top, resources);
}

}  // namespace flowtrain
