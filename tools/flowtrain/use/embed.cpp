#include <fmt/core.h>

#include "nodes/commands/use/loaded_model.h"
#include "nodes/common/errors.h"
#include "nodes/common/io/file_system.h"
#include "nodes/formats/elmo/hdf5.h"
#include "tools/flowtrain/commands.h"
#include "tools/flowtrain/use/input_lines.h"
#include "tools/flowtrain/use/use.h"

namespace flowtrain {
namespace {

/// Gives an error of the file its name.
template <class Action>
auto writing(const std::string& file, const Action& action) try {
  return action();
} catch (const std::runtime_error& error) {
  throw std::runtime_error(fmt::format("{} {}.\n  Name a file in a folder that has room for it.", file, error.what()));
}

/// Returns how many lines there were.
uint64_t write_vectors(LoadedModel& model, const UseArguments& given, const Path& draft) {
  constexpr size_t bytes_at_once = 16 << 10;
  const gpu::ModelConfig& config = model.config();
  const Hdf5File file = writing(given.output, [&] { return Hdf5File::create(draft); });
  InputLines input;
  uint64_t done = 0;
  for (std::vector<std::string> lines; !(lines = input.next()).empty();) {
    for (auto first = lines.begin(), last = first; first != lines.end(); first = last) {
      for (size_t bytes = 0; last != lines.end() && bytes < bytes_at_once; ++last) bytes += last->size() + 8;
      for (std::vector<float>& values : model.embed({first, last}, given.carry_state)) {
        const int64_t words = std::ssize(values) / (config.layers + 1) / (2 * config.output_dim());
        writing(given.output, [&] {
          file.write({std::to_string(done++), {config.layers + 1, words, 2 * config.output_dim()}, std::move(values)});
        });
      }
    }
  }
  writing(given.output, [&] { file.flush(); });
  return done;
}

}  // namespace

int embed_command(const UseArguments& given) {
  namespace fs = std::filesystem;
  if (given.output.empty() || (fs::exists(given.output) && !fs::is_regular_file(given.output))) {
    throw UsageError(
        fmt::format("--output {}: HDF5 needs a plain file.\n  Name one, such as vectors.hdf5.", given.output));
  }
  LoadedModel model(given.run, given.changes);
  if (!model.config().traits().reads_spelling)
    throw UsageError(given.run + " is not an ELMo.\n  Only model.kind = \"elmo\" gives vectors.");
  const Path output = fs::weakly_canonical(fs::absolute(given.output));
  const Path draft = aside(output);
  FileSystem file_system;
  try {
    const uint64_t lines = write_vectors(model, given, draft);
    file_system.sync(draft);
    file_system.rename(draft, output);
    file_system.sync(output.parent_path());
    log::info(fmt::format("wrote the vectors of {} to {}", counted(lines, "line"), given.output));
  } catch (...) {
    std::error_code ignored;
    fs::remove(draft, ignored);
    throw;
  }
  return 0;
}

}  // namespace flowtrain
