#pragma once

// Turns search requests into output tokens, for translation and generation.

#include <span>
#include <vector>

#include "gpu/models/model.h"
#include "gpu/search/request.h"

namespace flowtrain::gpu {

/// Runs a model's searches on a device, in a batch that takes in new requests as old ones end. Half of the device's
/// activation budget is for cached keys and half for the passes, and a batch that outgrows either is made half as
/// large.
class Searcher {
 public:
  /// Throws std::invalid_argument for options that make no sense.
  Searcher(Backend& backend, const Model& model, const ModelConfig& config, const SearchOptions& options,
           PackedWeights& packed);

  /// Returns the results of each request, in order. The caller keeps within learned
  /// positions, as `Replica::search` describes. Throws OutOfMemory when a request does not fit even alone.
  std::vector<SearchResults> run(std::span<const SearchRequest> requests);

 private:
  class Batch;

  void check(const SearchRequest& request) const;
  /// How many requests, from the front of `requests`, a batch gets the room for.
  size_t batch_size(std::span<const SearchRequest* const> requests) const;
  /// How many requests may be open at once.
  int64_t most_open() const;

  Backend& backend_;
  const Model& model_;
  const ModelConfig& config_;
  SearchOptions options_;
  PackedWeights& packed_;
  Arena keys_;
  Arena passes_;
};

}  // namespace flowtrain::gpu
