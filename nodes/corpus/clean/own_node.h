#pragma once

// Code that a program adds through the library sees a record as a list of strings.

#include <functional>

#include "nodes/corpus/blocks.h"
#include "nodes/corpus/clean/cleaner.h"

namespace flowtrain {

void split_fields(std::string_view record, std::vector<std::string>& fields);
/// Appends the fields to `out` as one record. Throws, naming `author`, unless there are `count` fields of valid UTF-8.
void join_fields(const std::vector<std::string>& fields, size_t count, const std::string& author, std::string& out);

/// A cleaner that rewrites each record with `keep`, and drops and counts those that it refuses.
Cleaner own_cleaner(const std::string& kind, std::function<bool(std::vector<std::string>&)> keep);

}  // namespace flowtrain
