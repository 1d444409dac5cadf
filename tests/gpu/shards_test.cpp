// How devices divide a flat buffer, and what a job's check covers.

#include "gpu/tape/shards.h"

#include <gtest/gtest.h>

#include "gpu/check/compare.h"
#include "gpu/random.h"

namespace flowtrain::gpu {
namespace {

TEST(Shards, EachElementHasOneOwnerAndNoMatrixIsCut) {
  for (uint64_t trial = 0; trial < 200; ++trial) {
    const Random random(trial, "shards");
    uint64_t draws = 0;
    const auto below = [&](int64_t bound) { return static_cast<int64_t>(random.below(draws++, bound)); };
    const int64_t devices = 1 + below(9);
    std::vector<Shards::Whole> wholes;
    int64_t end = 0;
    for (int64_t left = below(6); left > 0; --left, end = wholes.back().span.end())
      wholes.push_back({{end + below(2) * below(900), 1 + below(500)}, below(100)});
    const int64_t cut = end + below(900);
    const int64_t size = cut + below(900);
    std::vector<int64_t> owners(size, -1);
    for (int64_t device = 0; device < devices; ++device) {
      const Shards shards(size, cut, wholes, {device, devices});
      for (const Span& span : shards.own()) {
        for (int64_t element = span.first; element < span.end(); ++element)
          ASSERT_EQ(std::exchange(owners.at(element), device), -1);
      }
      for (const Segment& segment : shards.segments())
        ASSERT_FALSE(segment.span.first < cut && cut < segment.span.end());
    }
    ASSERT_EQ(std::ranges::count(owners, -1), 0);
    for (const Shards::Whole& whole : wholes) {
      const std::span part(&owners[whole.span.first], whole.span.count);
      ASSERT_EQ(std::ranges::count(part, part.front()), whole.span.count);
    }
  }
}

TEST(JobShapes, APlainJobIsNotGatedByOpsThatItLacks) {
  const JobShapes plain{.kind = ModelConfig::Kind::transformer_lm, .features = {"adamw"}};
  std::string checked;
  for (const Comparison& each : all_comparisons()) checked += plain.uses(each.op, each.feature) ? each.name + "\n" : "";
  for (const char* used : {"adamw", "attention", "gelu", "linear_xent"})
    EXPECT_NE(checked.find(used), std::string::npos) << used;
  for (const char* unused :
       {"rotate", "cached_attention", "top_tokens", "rms", "swiglu", "adagrad", "ema", "of keys", "lstm"})
    EXPECT_EQ(checked.find(unused), std::string::npos) << unused;
}

}  // namespace
}  // namespace flowtrain::gpu
