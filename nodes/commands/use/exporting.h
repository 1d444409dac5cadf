#pragma once

// `flowtrain export` and a plan's export step are checked and carried out here.

#include "nodes/formats/export.h"

namespace flowtrain {

struct ExportRequest {
  std::string run;
  std::string base;
  std::string format;
  std::string dtype = "fp32";
  std::string folder;
  std::vector<std::string> shortlist;  ///< Files of pairs with their links, to make a shortlist from.
};

/// Throws UsageError for an unknown format, or for a type or a shortlist that the format cannot hold.
void check_export(const ExportRequest& request);
/// Throws UsageError if the format cannot express a model of this shape. The vocabulary is not looked at.
void check_export_shape(const std::string& format, const gpu::ModelConfig& config);

/// Writes the folder, and returns a line that says what it holds.
std::string export_model(const ExportRequest& request);

}  // namespace flowtrain
