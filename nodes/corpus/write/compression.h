#pragma once

// A written corpus is compressed in pieces, which the usual tools read as one stream when they lie end to end.

#include <string>
#include <string_view>

namespace flowtrain {

/// Whether a suffix, such as ".zst", names a compression that can be written.
bool is_compression(std::string_view suffix);

/// Makes one whole frame, member or stream of the text, with a checksum. The same text gives the same bytes.
std::string compress(std::string_view suffix, std::string_view text);

/// About the memory that one call of `compress` takes beside its text and its result.
size_t memory_to_compress(std::string_view suffix);

}  // namespace flowtrain
