#include "nodes/job/plan/plan.h"

#include <fnmatch.h>

#include <algorithm>

namespace flowtrain {

bool Step::makes(const Input& input) const {
  const std::string pattern = input.pattern.substr(0, input.pattern.find_last_not_of('/') + 1);
  return std::ranges::any_of(outputs, [&](const Path& output) {
    if (pattern == output.string() || pattern.starts_with(output.string() + '/')) return true;
    return !input.is_model && fnmatch(pattern.c_str(), output.c_str(), FNM_PATHNAME | FNM_LEADING_DIR) == 0;
  });
}

bool Step::reads_from(const Step& other) const {
  return std::ranges::any_of(inputs, [&](const Input& input) { return other.makes(input); });
}

std::string Plan::shown(const std::string& path) const {
  const std::string start = (folder / "").string();
  return path.starts_with(start) && path.size() > start.size() ? path.substr(start.size()) : path;
}

void Plan::add_dependents(std::vector<bool>& marked) const {
  for (size_t later = 0; later < steps.size(); ++later) {
    for (size_t earlier = 0; earlier < later; ++earlier) {
      if (marked[earlier] && steps[later].reads_from(steps[earlier])) marked[later] = true;
    }
  }
}

JobSource with_content(JobSource source) {
  source.content = read_settings({.file = source.file, .content = source.content});
  return source;
}

bool is_plan(const JobSource& source) { return source.content && source.content->find("step") != nullptr; }

}  // namespace flowtrain
