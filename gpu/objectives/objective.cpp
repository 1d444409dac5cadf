#include "gpu/objectives/objective.h"

#include "gpu/ops/sampled_xent.h"

namespace flowtrain::gpu {
namespace {

class NextToken final : public Objective {
  void score_head(Tape& tape, const Head& head, std::span<const int32_t> /*targets*/, const Loss& loss) const override {
    linear_xent(tape, head.states, *head.weight, loss, head.bias);
  }
};

class SampledNextToken final : public Objective {
 public:
  explicit SampledNextToken(Negatives negatives) : negatives_(std::move(negatives)) {}

 private:
  void score_head(Tape& tape, const Head& head, std::span<const int32_t> targets, const Loss& loss) const override {
    sampled_xent(tape, head.states, *head.weight, *head.bias, loss, targets, negatives_);
  }

  Negatives negatives_;
};

}  // namespace

void Objective::score(Tape& tape, std::span<const Head> heads, std::span<const int32_t> targets,
                      const Loss& loss) const {
  int64_t first = 0;
  for (const Head& head : heads) {
    const int64_t rows = head.states->data.rows;
    Loss own = loss;
    own.targets = loss.targets.col_range(first, rows);
    if (loss.row_losses) own.row_losses = loss.row_losses.col_range(first, rows);
    score_head(tape, head, targets.subspan(first, rows), own);
    first += rows;
  }
}

std::shared_ptr<const Objective> next_token() { return std::make_shared<NextToken>(); }

std::shared_ptr<const Objective> sampled_next_token(int64_t negatives, int64_t vocabulary, const Random& random) {
  return std::make_shared<SampledNextToken>(Negatives(negatives, vocabulary, random));
}

}  // namespace flowtrain::gpu
