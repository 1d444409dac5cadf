#pragma once

// Converts between flowtrain's tensors and those of `transformers`, by a map that each architecture gives.

#include <string_view>

#include "gpu/host_tensor.h"
#include "gpu/models/config.h"

namespace flowtrain::hugging_face {

/// Says which tensors of `transformers` make each of ours. Names are given up to their last dot, without `weight` or
/// `bias`.
class TensorMap {
 public:
  /// A tensor of `transformers`, with its rows as we lay them out.
  struct Part {
    std::string name;
    int64_t rows = 0;
  };

  /// One tensor of ours, which is its parts one below the other.
  struct Link {
    std::string name;
    std::vector<Part> parts;
    int64_t columns = 0;      ///< 0 for a vector.
    bool transposed = false;  ///< The parts are stored as [in, out].

    std::vector<int64_t> shape(int64_t rows) const {
      return columns == 0 ? std::vector<int64_t>{rows} : std::vector<int64_t>{rows, columns};
    }
  };

  /// How `transformers` stores an architecture.
  struct Style {
    std::string embedding;  ///< The name of the tokens' embedding.
    bool norm_bias = false;
    bool linear_bias = false;
    bool transposed = false;  ///< Linear layers are stored as [in, out].
  };

  /// Begins with the embedding, and the output's matrix unless that is tied to it.
  TensorMap(const gpu::ModelConfig& config, Style style);

  /// Adds a matrix with the model's width as its columns, and no bias.
  void table(const std::string& ours, const Part& theirs);
  void norm(const std::string& ours, const std::string& theirs);
  /// Adds a linear layer with `in` inputs, which we fuse from these parts.
  void linear(const std::string& ours, const std::vector<Part>& parts, int64_t in);

  /// Adds one vector, whose name ends with `last`.
  void vector(const std::string& ours, const std::vector<Part>& parts, const char* last) { add(ours, parts, last); }

  const std::vector<Link>& links() const { return links_; }

 private:
  Link& add(const std::string& ours, std::vector<Part> parts, const char* last, int64_t columns = 0);

  int64_t dim_;
  Style style_;
  std::vector<Link> links_;
};

bool have_same_values(const gpu::LazyTensor& one, const gpu::LazyTensor& other);

/// Whether a tensor of `transformers` is a mask or a table that follows from the config.
bool is_derived_tensor(const std::string& name);

/// Converts the tensors of `transformers` to flowtrain's names and layouts. `trunk` is put before a name that lacks it.
/// Throws, with the tensor's name in `transformers`, if one is missing, left over, or of another shape. Those errors
/// complete a sentence that begins with the name of `folder`. A value that is not finite is an error when it is read.
std::vector<gpu::LazyTensor> import_tensors(const gpu::ModelConfig& config, const TensorMap& map,
                                            std::string_view trunk, std::vector<gpu::LazyTensor> theirs,
                                            const std::string& folder);

/// Converts flowtrain's tensors to the names and layouts of `transformers`. A bias that `ours` lacks is zeros. With
/// `out_by_in`, linear layers stay [out, in] even where `transformers` transposes them.
std::vector<gpu::LazyTensor> export_tensors(const gpu::ModelConfig& config, const TensorMap& map,
                                            std::vector<gpu::LazyTensor> ours, bool out_by_in = false);

}  // namespace flowtrain::hugging_face
