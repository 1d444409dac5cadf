#include "nodes/inference/multiple_choice.h"

#include <algorithm>
#include <array>
#include <functional>

#include "nodes/common/text/utf8.h"
#include "nodes/corpus/choices.h"

namespace flowtrain {

void ChoiceCounter::add(const TextDecoder& decoder, gpu::Machines& machines, std::span<const std::string> records,
                        const std::stop_token& interrupt) {
  std::array<double, 3> sums{};  // The two counts of right answers, and the ranks that were interrupted.
  for (size_t index = machines.rank(); index < records.size(); index += machines.count()) {
    if (interrupt.stop_requested()) {
      sums[2] = 1;
      break;
    }
    const Question question(records[index]);
    std::vector<std::string> continuations;
    continuations.reserve(question.choices.size());
    for (const std::string_view choice : question.choices)
      continuations.push_back(std::string(question.gap).append(choice));
    std::vector<double> scores = decoder.continuation_scores(question.context, continuations);
    const auto is_right = [&] { return &*std::ranges::max_element(scores) == &scores[question.answer]; };
    sums[0] += is_right() ? 1 : 0;
    for (size_t choice = 0; choice < scores.size(); ++choice)
      scores[choice] /=
          static_cast<double>(std::ranges::count_if(question.choices[choice], std::not_fn(continues_character)));
    sums[1] += is_right() ? 1 : 0;
  }
  machines.sum(std::span<double>(sums));
  if (sums[2] > 0) throw gpu::Interrupted();
  questions_ += static_cast<double>(records.size());
  right_ += sums[0];
  right_by_length_ += sums[1];
}

}  // namespace flowtrain
