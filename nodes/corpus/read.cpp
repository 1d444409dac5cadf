#include "nodes/corpus/read.h"

#include <fmt/core.h>

#include <stdexcept>

namespace flowtrain {

void read_side(const Side& side, Epochs epochs, size_t chunk_bytes, const std::function<bool(Chunk)>& send) {
  std::vector<uint64_t> sizes;
  for (uint64_t epoch = epochs.first; epoch < epochs.end; ++epoch) {
    for (size_t index = 0; index < side.files.size(); ++index) {
      File file(side.files[index], File::Mode::read);
      if (epoch == epochs.first) sizes.push_back(file.size());
      uint64_t left = sizes[index];
      for (bool last = false; !last;) {
        // Asking for one byte more than is left finds the end, and shows a file that has grown.
        Chunk chunk{.data = file.read(std::min<uint64_t>(chunk_bytes, left + 1)), .file = index, .epoch = epoch};
        last = chunk.ends_file = left < chunk_bytes;
        if (chunk.data.size() != std::min<uint64_t>(chunk_bytes, left)) {
          throw std::runtime_error(
              fmt::format("{} changed size while the job was reading it.\n  Let whatever writes it "
                          "finish, then run again.",
                          side.files[index].string()));
        }
        left -= chunk.data.size();
        if (!send(std::move(chunk))) return;
      }
    }
  }
}

}  // namespace flowtrain
