#include "nodes/job/fingerprint.h"

#include <fmt/core.h>

#include "nodes/common/checksum.h"
#include "nodes/common/errors.h"
#include "nodes/common/wording.h"

namespace flowtrain {
namespace {

/// One line, however many files there are.
std::string describe(const std::vector<Path>& files) {
  constexpr uint64_t end_bytes = 64 << 10;
  Names names;
  uint64_t total = 0;
  uint64_t hash = 0;
  for (const Path& path : files) {
    File file(path, File::Mode::read);
    const uint64_t size = file.size();
    std::string ends = file.read(std::min(size, end_bytes));
    if (size > end_bytes) {
      file.seek(size - end_bytes);
      ends += file.read(end_bytes);
    }
    names.push_back(toml_string(path.filename().string()));
    hash = checksum(bytes_of(std::array{hash, size, checksum(names.back()), checksum(ends)}));
    total += size;
  }
  return fmt::format("{} ({} bytes, hash {})", listed(names, 3), total, to_hex(hash));
}

void add_dataset(const Job& job, const Dataset& dataset, Fingerprint& fingerprint) {
  for (const ResolvedKey& key : job.resolved) {
    if (key.table == dataset.key()) fingerprint[key.table + "." + key.key] = key.value;
  }
  for (const Side& side : dataset.sides) {
    fingerprint[dataset.key() + "." + (side.name.empty() ? "files" : side.name)] = describe(side.files);
  }
}

}  // namespace

Fingerprint fingerprint_of(const Job& job) {
  Fingerprint fingerprint;
  for (const ResolvedKey& key : job.resolved) {
    const std::string name = key.table.empty() ? key.key : key.table + "." + key.key;
    const bool whole_table = key.table == "vocab" || key.table == "batch" || key.table == "model";
    if ((whole_table && name != "batch.micro_tokens") || name == "seed" || name == "optimizer.kind") {
      fingerprint[name] = key.value;
    }
  }
  if (!job.vocabulary.file.empty()) fingerprint["vocab.file"] = describe({job.vocabulary.file});
  add_dataset(job, job.data, fingerprint);
  return fingerprint;
}

std::string held_out_fingerprint(const Job& job, const std::string& role) {
  Fingerprint parts;
  for (const Dataset& dataset : job.held_out) {
    if (dataset.role == role) add_dataset(job, dataset, parts);
  }
  for (const ResolvedKey& key : job.resolved) {
    if (role == "valid" && key.table == "validate" && key.key == "metric") parts["metric"] = key.value;
  }
  std::string text;
  for (const auto& [name, value] : parts) text += fmt::format("{} = {}\n", name, value);
  return to_hex(checksum(text));
}

void check_unchanged(const Fingerprint& saved, const Fingerprint& now, const Path& output) {
  if (saved == now) return;
  Fingerprint all = saved;
  all.insert(now.begin(), now.end());
  std::string changes;
  for (const auto& entry : all) {
    const auto value_in = [&](const Fingerprint& fingerprint) {
      return fingerprint.contains(entry.first) ? fingerprint.at(entry.first) : "not set";
    };
    if (value_in(saved) == value_in(now)) continue;
    changes += fmt::format("    {} was {}, and is now {}\n", entry.first, value_in(saved), value_in(now));
  }
  throw UsageError(
      fmt::format("the job has changed since the checkpoint in {}:\n{}  Change it back to resume, begin "
                  "anew with --restart, or choose another folder with --set output=DIR.",
                  output.string(), changes));
}

}  // namespace flowtrain
