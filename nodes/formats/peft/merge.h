#pragma once

// LoRA's adapters are listed here, and merged into the matrices that they belong to.

#include "nodes/formats/saved_model.h"

namespace flowtrain {

/// One pair of LoRA's matrices.
struct AdapterPlace {
  std::string name;    ///< The start of the pair's names, before "lora_a.weight" and "lora_b.weight".
  std::string matrix;  ///< The frozen matrix that it adds to.
  int64_t first_row = 0;
  int64_t rows = 0;
  int64_t in = 0;
};

std::vector<AdapterPlace> adapters_of(const gpu::ModelConfig& config);

/// Has each adapted matrix read as its sum with its adapters' products, and takes the adapters out of the model.
void merge_adapters(SavedModel& model);

}  // namespace flowtrain
