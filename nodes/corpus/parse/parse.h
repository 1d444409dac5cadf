#pragma once

// These functions turn lines of text, TSV or JSON into records, and count the lines that make none.

#include "nodes/corpus/parse/lines.h"

namespace flowtrain {

/// The parallel half of the parse node: makes a record of each line, or of each row of the sides' lines, or counts
/// why not. A CR before the LF is part of the line's end. With `fail_on_bad_record` it throws at the first that is bad
/// and not wholly blank.
RecordBlock parse_lines(const Dataset& dataset, Lines lines);

/// Why a row makes no record.
struct Fault {
  Drop reason;
  size_t side = 0;
  bool is_harmless = false;  ///< The row was never meant as a record, so it stops no job.
};

/// Counts a bad row in `block`, and names the first few. With `fail_on_bad_record` it throws, unless the row is blank.
void drop_line(const Dataset& dataset, const Lines& lines, size_t row, const Fault& fault, RecordBlock& block);

/// What is wrong with a record, as in "is not valid UTF-8". There is none for a reason whose words depend on the
/// format.
std::optional<std::string_view> cause_in_any_format(const Drop& reason);
/// Throws the error of `fail_on_bad_record`. `more` is empty, or a space and further sentences.
[[noreturn]] void refuse_record(const Dataset& dataset, const std::string& place, std::string_view cause,
                                const Drop& reason, std::string_view more = "");

std::string_view without_crs(std::string_view line);
/// Whether valid UTF-8 is empty or all white space.
bool has_no_text(std::string_view text);

/// Sums the hashes of the block's records and their numbers, for Account::digest. Checkpoints store the sum over a
/// pass, so it never changes.
uint64_t digest_of(const RecordBlock& block);

}  // namespace flowtrain
