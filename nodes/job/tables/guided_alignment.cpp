// `train.guided_alignment` is read here, and refused where the data could give it no links.

#include <fmt/format.h>

#include <algorithm>

#include "nodes/common/log.h"
#include "nodes/common/text/wording.h"
#include "nodes/job/tables/tables.h"

namespace flowtrain {
namespace {

/// Whether a modifier's key makes it number its links by other tokens than words.
bool renumbers_links(const ResolvedKey& key) {
  if (!key.table.starts_with("modifier") && key.table.find(".modifiers") == std::string::npos) return false;
  return key.key.starts_with("spm_vocab_") || (key.key == "tokenize" && key.value != R"("spaces")");
}

void require_links(const Section& train, const Job& job) {
  Names without;
  bool any = false;
  for (size_t index = 0; index < job.data.size(); ++index) {
    const auto lacks = [&](const Stage& stage) {
      if (stage.shares[index] == 0) return false;
      const bool linked = fields_after(stage.modifiers, job.data[index].field_count()) >= 3;
      any = any || linked;
      return !linked;
    };
    if (std::ranges::count_if(job.plan.stages, lacks) > 0) without.push_back(job.data[index].key());
  }
  if (!any)
    train.fail("guided_alignment",
               "no training data has links.\n  Give a dataset `alignment` files, or name a third of its `fields`, as "
               "fields = [1, 2, 3].\n  The tags modifier keeps links only with spm_vocab_trg.");
  if (!without.empty() && job.has_inputs)
    log::info(fmt::format("{}: {} has no links, and so trains without train.guided_alignment", job.file.string(),
                          listed(without, 5)));
}

}  // namespace

void read_guided_alignment(Section& train, Job& job) {
  if (train.has("guided_alignment")) job.guided_alignment = static_cast<float>(train.real("guided_alignment", 0));
  if (job.guided_alignment == 0) {
    if (train.has("links"))
      train.fail("links", "it applies only with train.guided_alignment.\n  Set that, or remove it.");
    return;
  }
  if (!job.model && !job.from.empty()) return;  // The model has not been looked at.
  if (!job.model || !job.model->has_source())
    train.fail("guided_alignment", "it guides a translation model's attention to its source.\n  Remove it.");
  job.links = train.choice("links", "words", {{"words", "tokens"}}) == 0 ? LinkUnit::words : LinkUnit::tokens;
  require_links(train, job);
  const auto renumbering = std::ranges::find_if(job.resolved, renumbers_links);
  if (job.links == LinkUnit::words && renumbering != job.resolved.end())
    train.fail("guided_alignment",
               fmt::format("the links must be between words, and {} makes them links between tokens.\n  Remove that, "
                           "or set train.links = \"tokens\" if those are the model's own.",
                           renumbering->dotted()));
  if (job.links == LinkUnit::tokens && job.piece_alpha > 0)
    train.fail("links",
               "vocab.alpha draws other tokens each time, which links cannot number.\n  Give links between words.");
}

}  // namespace flowtrain
