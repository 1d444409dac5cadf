#include "gpu/search/candidates.h"

#include <tbb/parallel_for.h>

#include <algorithm>
#include <cmath>

#include "gpu/search/beams.h"

namespace flowtrain::gpu {
namespace {

// Up to this `top_k`, the device finds the tokens to draw from, and the host need not read all the logits.
constexpr int64_t most_drawn_candidates = 64;

/// Each row's `wanted` likeliest tokens that are not banned, or as many as there are.
std::vector<Candidate> likeliest(Tape& tape, const Tensor& logits, int64_t wanted, std::span<const int32_t> banned,
                                 bool normalizes) {
  const int64_t spare = std::ssize(banned);
  const int64_t count = std::min(wanted + spare, logits.cols);
  std::vector<Candidate> candidates(logits.rows * count);
  const Tensor found = tape.arena().take(DType::i32, 1, 2 * std::ssize(candidates));
  tape.backend().top_tokens({.logits = logits, .count = count, .candidates = found, .normalizes = normalizes});
  tape.backend().download(candidates.data(), found);
  // Each row loses the banned tokens, or else its last.
  size_t kept = 0;
  for (int64_t row = 0; row < logits.rows; ++row) {
    for (int64_t rank = 0; kept < static_cast<size_t>((row + 1) * (count - spare)); ++rank) {
      const Candidate candidate = candidates[row * count + rank];
      if (std::ranges::count(banned, candidate.token) == 0) candidates[kept++] = candidate;
    }
  }
  candidates.resize(kept);
  return candidates;
}

std::vector<Candidate> drawn_on_device(Tape& tape, const Tensor& logits, float temperature,
                                       std::span<const int32_t> banned, std::span<const double> uniforms) {
  std::vector<float> narrow(uniforms.size());
  std::ranges::transform(uniforms, narrow.begin(),
                         [](double uniform) { return std::min(static_cast<float>(uniform), 0x1.fffffep-1F); });
  const Tensor found = tape.arena().take(DType::i32, 1, 2 * logits.rows);
  tape.backend().draw_tokens(
      {logits, tape.upload(narrow), banned.empty() ? Tensor{} : tape.upload(banned), temperature, found});
  std::vector<Candidate> candidates(logits.rows);
  tape.backend().download(candidates.data(), found);
  return candidates;
}

std::vector<Candidate> drawn_on_host(Tape& tape, const Tensor& logits, const SearchOptions& options,
                                     std::span<const int32_t> banned, std::span<const double> uniforms) {
  std::vector<Candidate> candidates(logits.rows);
  std::vector<float> values(logits.rows * logits.cols);
  tape.backend().download(values.data(), logits);
  tbb::parallel_for(int64_t{0}, logits.rows, [&](int64_t row) {
    const std::span<float> own = std::span(values).subspan(row * logits.cols, logits.cols);
    const float top = std::ranges::max(own);
    double total = 0;
    for (const float value : own) total += std::exp(value - top);
    for (const int32_t token : banned) own[token] = -INFINITY;
    const int32_t token = draw_token(own, options, uniforms[row]);
    candidates[row] = {token, own[token] - top - static_cast<float>(std::log(total))};
  });
  return candidates;
}

}  // namespace

std::vector<Candidate> find_candidates(Tape& tape, const Tensor& logits, const SearchOptions& options,
                                       std::span<const int32_t> banned, std::span<const double> uniforms) {
  if (options.temperature == 0) {
    // One hypothesis may fill the whole beam, besides ending.
    const int64_t wanted = options.beam == 1 ? 1 : options.beam + 1 + std::ssize(options.stop_tokens);
    return likeliest(tape, logits, wanted, banned, options.needs_scores || options.beam > 1);
  }
  if (options.top_k == 0 && options.top_p == 1)
    return drawn_on_device(tape, logits, options.temperature, banned, uniforms);
  if (options.top_k == 0 || options.top_k > std::min(most_drawn_candidates, logits.cols - 1))
    return drawn_on_host(tape, logits, options, banned, uniforms);
  const std::vector<Candidate> top = likeliest(tape, logits, options.top_k, banned, true);
  std::vector<Candidate> candidates(logits.rows);
  std::vector<float> values(top.size() / logits.rows);
  for (int64_t row = 0; row < logits.rows; ++row) {
    const auto own = std::span(top).subspan(row * values.size(), values.size());
    std::ranges::transform(own, values.begin(), &Candidate::log_probability);
    candidates[row] = own[draw_token(values, options, uniforms[row])];
  }
  return candidates;
}

}  // namespace flowtrain::gpu
