#pragma once

// Many tokenizers put a space before a text, so that its first word has the same tokens as anywhere else.

#include <array>
#include <cstdint>

namespace flowtrain {

/// Which stretches of text between added tokens get a space, unless they begin with one.
enum class SpacePrefix : std::uint8_t { never, first, always };
/// The names that the `tokenizers` library has for these.
inline constexpr std::array space_prefix_names{"never", "first", "always"};

inline bool adds_space(SpacePrefix prefix, bool begins_text) {
  return prefix == SpacePrefix::always || (prefix == SpacePrefix::first && begins_text);
}

}  // namespace flowtrain
