#pragma once

// Links that do not fit their pairs would leave guided alignment with nothing to do, and nothing would show that.

#include <fmt/format.h>

#include <stdexcept>
#include <utility>

#include "nodes/common/log.h"
#include "nodes/common/text/wording.h"

namespace flowtrain {

/// Counts the records that guided alignment can use.
class LinkCount {
 public:
  void add(bool has_links, bool is_bad) {
    good_ += has_links ? 1 : 0;
    bad_ += is_bad ? 1 : 0;
  }

  /// Warns, once, of records whose links are unfit. With `needs_some`, it throws if no record has any that fit.
  void judge(const std::string& name, bool needs_some) {
    constexpr std::string_view way_out =
        "Check that the third field has links such as 0-0 1-2, and that train.links says what they number.";
    if (needs_some && good_ == 0)
      throw std::runtime_error(fmt::format(
          "train.guided_alignment: no record of the first pool of {} has links that fit it.\n  {}", name, way_out));
    if (bad_ == 0 || std::exchange(warned_, true)) return;
    log::warning(fmt::format("{}: {} of {} with links so far train unguided, since their links do not fit them.\n  {}",
                             name, grouped(bad_), counted(good_ + bad_, "record"), way_out));
  }

 private:
  uint64_t good_ = 0;
  uint64_t bad_ = 0;
  bool warned_ = false;
};

}  // namespace flowtrain
