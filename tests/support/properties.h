#pragma once

#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <cstdlib>

namespace flowtrain::test {

/// Checks a RapidCheck property from a fixed seed, unless RC_PARAMS gives another.
template <class Property>
void check_property(const Property& property) {
  setenv("RC_PARAMS", "seed=1 max_success=200", 0);
  EXPECT_TRUE(rc::check(property));
}

/// A number from `least` to `most`, over the whole range from the first case on.
inline int pick(int least, int most) { return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange(least, most + 1)); }

/// Zero in half of the cases, and else a number up to `most`.
inline int pick_or_zero(int most) { return pick(0, 1) == 0 ? 0 : pick(0, most); }

}  // namespace flowtrain::test
