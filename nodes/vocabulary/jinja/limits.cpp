#include "nodes/vocabulary/jinja/limits.h"

#include <fmt/core.h>

#include "nodes/common/text/wording.h"
#include "nodes/vocabulary/jinja/template.h"

namespace flowtrain::jinja {

Budget::Budget(uint64_t input_bytes) : allowed_(base_steps + steps_per_input_byte * input_bytes) { current = this; }

void Budget::run_out() const { exceed(allowed_, "steps"); }

void Budget::keep(size_t bytes) {
  if (!current) return;
  if (current->live_bytes_ + bytes > most_live_bytes) exceed(most_live_bytes, "bytes of values in memory");
  current->live_bytes_ += bytes;
}

void exceed(uint64_t limit, std::string_view what) {
  throw TemplateError(fmt::format("more than {} {}", grouped(limit), what));
}

void refuse(std::string_view what) { throw TemplateError(fmt::format("{} is not supported", what)); }

}  // namespace flowtrain::jinja
