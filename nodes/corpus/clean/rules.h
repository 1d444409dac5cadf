#pragma once

// Most cleaners are a rule on a text or on a pair, or an edit of a text. These functions make whole cleaners of those,
// and see to chats, alignments and riders.

#include <functional>
#include <string>
#include <string_view>

#include "nodes/common/text/regex.h"
#include "nodes/corpus/clean/cleaner_kind.h"
#include "nodes/corpus/clean/text/words.h"

namespace flowtrain {

/// The rule that a record breaks, by a name that lasts as long as the program. Null if it breaks none.
using Broken = const char*;

/// A rule on one text. `side` is 0 for a source or a text alone, and 1 for a target.
using TextRule = std::function<Broken(std::string_view text, size_t side)>;
/// Leaves in `text` what it should become.
using TextEdit = std::function<Broken(std::string& text)>;

/// Drops a record if a text of it breaks the rule. A chat's text is its turns, with a blank line between them. It reads
/// the key `side`, which the kind must have.
Cleaner::Function drop_by_text(CleanerTable& table, TextRule rule);
/// Drops a pair that breaks the rule. A record of one field stays.
Cleaner::Function drop_by_pair(const CleanerTable& table,
                               std::function<Broken(std::string_view source, std::string_view target)> rule);

/// Edits each text of a record, and each turn of a chat. It drops a record that is left with an empty text, and one
/// whose alignment no longer fits its number of words. It reads the key `side`, which the kind must have.
Cleaner::Function edit_texts(CleanerTable& table, TextEdit edit);
/// Edits the one or two texts of a record together, and otherwise does as `edit_texts`.
Cleaner::Function edit_together(const CleanerTable& table, std::function<Broken(std::span<std::string> texts)> edit);

/// Closes a record that a cleaner has appended to the block's text. Throws if the block has grown too large.
void end_cleaned_record(RecordBlock& block, uint64_t number);

/// Reads the key `unit`, which may be "characters" only if `or_characters`.
Unit read_unit(CleanerTable& table, bool or_characters);
/// Reads the keys `pattern`, `ignore_case` and `literal`.
Regex read_pattern(CleanerTable& table);
/// Has a cleaner name its table where its pattern takes too long.
Cleaner::Function naming_costly_pattern(const CleanerTable& table, Cleaner::Function clean);

}  // namespace flowtrain
