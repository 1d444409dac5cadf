#include "nodes/corpus/rejects.h"

namespace flowtrain {
namespace {

/// UTF-8 never holds this byte, and no record begins with it.
constexpr char reject_mark = '\xfd';

/// A reason's strings last as long as the process, and so does the scratch that this goes to.
struct RejectHead {
  Drop reason;
  bool is_place = false;
};

}  // namespace

std::string pack_reject(const RecordBlock::Reject& reject) {
  const RejectHead head{reject.reason, reject.is_place};
  return reject_mark + std::string(reinterpret_cast<const char*>(&head), sizeof(head)) + reject.text;
}

std::optional<RecordBlock::Reject> unpack_reject(uint64_t number, std::string_view text) {
  if (!text.starts_with(reject_mark)) return std::nullopt;
  RejectHead head;
  std::memcpy(&head, text.data() + 1, sizeof(head));
  return RecordBlock::Reject{number, head.reason, std::string(text.substr(1 + sizeof(head))), head.is_place};
}

}  // namespace flowtrain
