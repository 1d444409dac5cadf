#include "nodes/store/saved_revision.h"

#include <charconv>

namespace flowtrain {
namespace {

bool has(const Fingerprint& saved, const std::string& key, const std::string& value) {
  const auto found = saved.find(key);
  return found != saved.end() && found->second == value;
}

}  // namespace

int revision_of(const Fingerprint& saved) {
  int revision = 1;
  if (const auto found = saved.find(revision_key); found != saved.end())
    std::from_chars(found->second.data(), found->second.data() + found->second.size(), revision);
  return revision;
}

Fingerprint with_earlier_defaults(Fingerprint saved) {
  if (revision_of(saved) > 1 || !has(saved, "model.kind", R"("transformer")") || saved.contains("model.from"))
    return saved;
  for (const std::string table : {"vocab", "vocab.source", "vocab.target"}) {
    if (!has(saved, table + ".kind", R"("sentencepiece")") || saved.contains(table + ".file")) continue;
    saved.emplace(table + ".normalize", R"("nfkc")");
    saved.emplace(table + ".byte_fallback", "false");
  }
  return saved;
}

}  // namespace flowtrain
