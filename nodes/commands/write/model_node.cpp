#include "nodes/commands/write/model_node.h"

#include <fmt/format.h>

#include <ranges>

#include "nodes/commands/use/shortlist_file.h"
#include "nodes/common/errors.h"
#include "nodes/common/io/checksum.h"
#include "nodes/common/log.h"
#include "nodes/common/text/wording.h"
#include "nodes/inference/model_node/results.h"
#include "nodes/job/fingerprint.h"
#include "nodes/vocabulary/prefix_check.h"

namespace flowtrain {

ModelNode::ModelNode(const Job& job, const ModelNodeOptions& options, const Path& journal)
    : job_(job), options_(options) {
  constexpr int results_version = 1;
  identity_ = std::to_string(results_version);
  for (const auto& [key, value] : fingerprint_of(job)) identity_ += fmt::format("\n{} = {}", key, value);

  const SavedModel saved = load_saved_model(options.from);
  if (read_model_info(saved.folder).weights_hash != options.weights_hash)
    throw UsageError(
        fmt::format("{}.from: {} has trained on since the job began.\n  Let it finish, or name one checkpoint.",
                    options.name(), options.from.string()));
  for (const Dataset& dataset : job.data) check_prefixes(saved.vocabularies, dataset.prefixes, dataset.key());
  if (!options.shortlist.empty())
    shortlist_ = read_shortlist(options.shortlist, saved.vocabularies, saved.vocabulary_options);
  UseSettings settings = read_use_settings({}, saved);
  if (options.length != 0) settings.batch.length = options.length;
  settings.batch.tokens = std::max(settings.batch.tokens, settings.batch.length);
  require_devices(job.devices);
  const std::vector<gpu::Device> devices = devices_of(job.devices);
  std::vector<std::string> descriptions;
  for (const gpu::Device& device : devices) {
    settings.devices = job.devices;
    settings.devices.devices = {device};
    settings.devices.threads = std::max(1, job.devices.threads / static_cast<int>(devices.size()));
    SavedModel copy = saved;
    descriptions.push_back(idle_.emplace_back(copy, settings).replicas().description());
  }
  log::info(fmt::format("{}: {}, with {}", options.name(), saved.folder.string(), listed(descriptions)));
  if (job.streamed() == nullptr) journal_.emplace(journal);
}

std::string ModelNode::results_for(const Portion& portion, const std::stop_token& interrupt) {
  const RecordBlock& block = portion.records.block;
  const std::array<uint64_t, 2> place{portion.records.dataset, portion.first};
  const uint64_t key =
      checksum(std::array<std::string_view, 4>{identity_, bytes_of(place), bytes_of(block.ends), block.text});
  if (std::optional<std::string> known = journal_ ? journal_->find(key) : std::nullopt) return std::move(*known);

  std::list<LoadedModel> own;
  {
    const std::lock_guard lock(mutex_);
    if (idle_.empty()) throw gpu::Interrupted();  // Another portion has failed, and kept its model.
    own.splice(own.end(), idle_, idle_.begin());
  }
  const Dataset& dataset = job_.data[portion.records.dataset];
  std::string results = results_of(own.front().decoder(), options_, dataset, portion,
                                   Random(job_.seed, "translate").fork(dataset.name), shortlist_, interrupt);
  {
    const std::lock_guard lock(mutex_);
    idle_.splice(idle_.end(), own);
  }
  if (journal_) journal_->add(key, results);
  return results;
}

DatasetBlock ModelNode::apply(Portion portion, const std::stop_token& interrupt) {
  const std::string results = results_for(portion, interrupt);
  portion.records.block.keeps_rejects = job_.data[portion.records.dataset].keeps_rejects;
  return with_results(std::move(portion.records), results, options_, least_score_);
}

void ModelNode::find_least_score(const Workspace& workspace, gpu::Machines& machines) {
  if (options_.keep == 1) return;
  log::info("score: a first pass scores every record, to find the best share");
  std::mutex counting;
  std::map<int64_t, uint64_t> counts;
  const auto count = [&](const Portion& portion, const std::stop_token& interrupt) {
    const std::string results = results_for(portion, interrupt);
    const std::lock_guard lock(counting);
    for_each_score(results, [&](int64_t score) { ++counts[score]; });
    return DatasetBlock();
  };
  if (!job_.write.value().order.empty() || !workspace.served.empty())
    wire_model_pass(job_, workspace, count)->graph().run();
  // Each rank adds the others' counts to its own, as pairs of a score and its records.
  std::vector<int64_t> own;
  for (const auto& [score, records] : std::exchange(counts, {}))
    own.insert(own.end(), {score, static_cast<int64_t>(records)});
  uint64_t all = 0;
  for (const std::string& bytes : machines.gather(std::string(bytes_of(own)))) {
    std::vector<int64_t> pairs(bytes.size() / sizeof(int64_t));
    std::ranges::copy(bytes, reinterpret_cast<char*>(pairs.data()));
    for (size_t index = 0; index < pairs.size(); index += 2) {
      counts[pairs[index]] += pairs[index + 1];
      all += pairs[index + 1];
    }
  }
  const auto wanted = static_cast<uint64_t>(std::ceil(options_.keep * static_cast<double>(all) - 1e-6));
  uint64_t kept = 0;
  for (const auto& [score, records] : std::views::reverse(counts)) {
    least_score_ = score;
    kept += records;
    if (kept >= wanted) break;
  }
  if (all > 0)
    log::info(fmt::format("score: keeping the {} of {} that have {:.4f} or more", grouped(kept), counted(all, "record"),
                          static_cast<double>(least_score_) / score_parts));
}

}  // namespace flowtrain
