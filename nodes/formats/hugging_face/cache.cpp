#include "nodes/formats/hugging_face/cache.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>

#include "nodes/common/errors.h"
#include "nodes/corpus/source/find.h"

namespace flowtrain::hugging_face {
namespace {

Path cache_folder() {
  for (const auto& [variable, within] : {std::pair("HF_HUB_CACHE", ""),
                                         {"HUGGINGFACE_HUB_CACHE", ""},
                                         {"HF_HOME", "hub"},
                                         {"XDG_CACHE_HOME", "huggingface/hub"}}) {
    const char* value = std::getenv(variable);
    if (value != nullptr && *value != '\0') return anchor_path(std::filesystem::current_path(), value) / within;
  }
  return anchor_path({}, "~/.cache/huggingface/hub");
}

/// Whether a name can stand in a path and in a shell's command as it is.
bool is_plain(std::string_view name) {
  const auto plain = [](unsigned char letter) {
    return (letter < 0x80 && std::isalnum(letter) != 0) ||
           std::string_view("-_./").find(static_cast<char>(letter)) != std::string_view::npos;
  };
  return !name.empty() && std::ranges::all_of(name, plain) && name.find("..") == std::string_view::npos &&
         name[0] != '/' && name[0] != '-';
}

}  // namespace

Path find_in_cache(const Path& run) {
  std::string name = run.string().substr(3);
  const size_t at = name.find('@');
  const std::string revision = at == std::string::npos ? "main" : name.substr(at + 1);
  name = name.substr(0, at);
  if (!is_plain(name) || !is_plain(revision) || std::ranges::count(name, '/') > 1)
    throw UsageError(run.string() + " does not name a model.\n  Write it as hf:OWNER/NAME.");

  std::string folder = name;
  if (const size_t slash = folder.find('/'); slash != std::string::npos) folder.replace(slash, 1, "--");
  const Path model = cache_folder() / ("models--" + folder);
  std::error_code ignored;
  std::string commit = revision;
  if (std::filesystem::is_regular_file(model / "refs" / revision, ignored))
    commit = File(model / "refs" / revision, File::Mode::read).read(40);
  Path snapshot = model / "snapshots" / commit;
  const auto has = [&](const char* file) { return std::filesystem::exists(snapshot / file, ignored); };
  if (is_plain(commit) && (has("config.json") || has("adapter_config.json"))) return snapshot;
  throw UsageError(fmt::format("{} is not in the Hugging Face cache at {}.\n  Download it with `hf download {}{}`.",
                               run.string(), model.parent_path().string(), name,
                               at == std::string::npos ? "" : " --revision " + revision));
}

}  // namespace flowtrain::hugging_face
