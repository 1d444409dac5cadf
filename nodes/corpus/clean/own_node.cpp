#include "nodes/corpus/clean/own_node.h"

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
            const RecordBlock input{std::exchange(block.text, {}), std::exchange(block.ends, {}),
                                    std::exchange(block.numbers, {})};
            block.text.reserve(input.text.size());
            std::vector<std::string> fields;
            for (size_t record = 0; record < input.size(); ++record) {
              split_fields(input[record], fields);
              const size_t count = fields.size();
              if (!keep(fields)) {
                block.account.drop(Drop::own_node);
                continue;
              }
              join_fields(fields, count, kind, block.text);
              if (block.text.size() > UINT32_MAX)
                throw std::runtime_error("it makes over 4 GiB of one block.\n  Keep its records shorter.");
              block.end_record(input.numbers[record]);
            }
            block.trim();
          }};
}

}  // namespace flowtrain
