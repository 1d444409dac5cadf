// `flowtrain init` writes a commented job for one kind of work, with a corpus on which it runs.

#include <fmt/format.h>

#include <array>

#include "nodes/common/errors.h"
#include "nodes/common/io/file_system.h"
#include "tools/flowtrain/commands.h"
#include "tools/flowtrain/init/corpora.h"

namespace flowtrain {
namespace {

/// Each file of samples/, by its path there.
constexpr auto sample_texts = std::to_array<std::pair<std::string_view, std::string_view>>({
#include "samples.inc"
});

struct Sample {
  std::string_view kind;
  SampleFiles (*corpus)();
  const char* job;
  const char* message;  ///< What follows the job's name, up to the command that runs it.
};

constexpr auto samples = std::to_array<Sample>({
    {"translation", translation_corpus, "job.toml",
     " and its corpus, which turns dates in words into ISO dates\nTrain it"},
    {"pretraining", pretraining_corpus, "job.toml", " and its corpus of documents about dates\nTrain it"},
    {"distillation", distillation_corpus, "plan.toml",
     ", its jobs and its corpus, which turns dates in words into ISO dates\nRun it"},
    {"chat", chat_corpus, "job.toml",
     " and its chats\nIt needs one model: put the folder of yours in its model.from, or fetch the one that it names "
     "with\n  hf download HuggingFaceTB/SmolLM2-135M-Instruct --include '*.json' --include '*.txt' --include "
     "'*.safetensors'\nThen train it"},
    {"cleaning", cleaning_corpus, "job.toml", " and a small crawl, with menus, spam and copies in it\nClean it"},
});

}  // namespace

std::vector<std::string> sample_kinds() {
  std::vector<std::string> kinds;
  kinds.reserve(samples.size());
  for (const Sample& sample : samples) kinds.emplace_back(sample.kind);
  return kinds;
}

int init_command(const Path& folder, const std::string& kind) {
  const Sample& sample = *std::ranges::find(samples, kind, &Sample::kind);
  SampleFiles files = sample.corpus();
  for (const auto& [name, text] : sample_texts) {
    if (name.starts_with(kind + "/")) files.emplace_back(name.substr(kind.size() + 1), text);
  }
  for (const auto& [name, content] : files) {
    const Path path = folder / name;
    if (!std::filesystem::exists(path) || (std::filesystem::is_regular_file(path) && read_file(path) == content))
      continue;
    throw UsageError(
        fmt::format("{} exists, and init overwrites nothing.\n  Name another folder, as `flowtrain init sample`.",
                    path.lexically_normal().string()));
  }
  FileSystem file_system;
  file_system.make_folder(folder / "data");
  for (const auto& [name, content] : files) file_system.replace(folder / name, content);
  print(fmt::format("wrote {0}{1} with: flowtrain run {0}\n", (folder / sample.job).lexically_normal().string(),
                    sample.message));
  return 0;
}

}  // namespace flowtrain
