#include "nodes/corpus/clean/own_node.h"

#include "nodes/corpus/clean/rules.h"

#include <fmt/core.h>

#include <stdexcept>
#include <utility>

#include "nodes/common/text/utf8.h"
#include "nodes/common/text/wording.h"

namespace flowtrain {

void split_fields(std::string_view record, std::vector<std::string>& fields) {
  size_t count = 0;
  for_each_part(record, field_separator, [&](std::string_view field) {
    if (count == fields.size()) fields.emplace_back();
    fields[count++] = field;
  });
  fields.resize(count);
}

void join_fields(const std::vector<std::string>& fields, size_t count, const std::string& author, std::string& out) {
  if (fields.size() != count) {
    throw std::runtime_error(
        fmt::format("{} left {} of a record that had {}.\n  It may change their text, but not their number.", author,
                    counted(fields.size(), "field"), count));
  }
  for (const std::string& field : fields) {
    if (!is_utf8(field)) {
      throw std::runtime_error(fmt::format("{} made {:.200}, which is not UTF-8.\n  It must keep each character whole.",
                                           author, toml_string(field)));
    }
    if (&field != fields.data()) out += field_separator;
    out += field;
  }
}

Cleaner own_cleaner(const std::string& kind, std::function<bool(std::vector<std::string>&)> keep) {
  return {kind, [kind, keep = std::move(keep)](RecordBlock& block) {
            const RecordBlock input = take_records(block);
            std::vector<std::string> fields;
            for (size_t record = 0; record < input.size(); ++record) {
              const std::string_view own = own_fields(input[record]);
              split_fields(own, fields);
              const size_t count = fields.size();
              if (!keep(fields)) {
                block.drop(Drop::own_node, input[record], input.numbers[record]);
                continue;
              }
              join_fields(fields, count, kind, block.text);
              block.text += input[record].substr(own.size());
              end_cleaned_record(block, input.numbers[record]);
            }
            block.trim();
          }};
}

}  // namespace flowtrain
