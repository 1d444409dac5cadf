#include "nodes/common/io/gzip.h"

#include <isa-l/igzip_lib.h>

#include <memory>
#include <stdexcept>

namespace flowtrain {

std::string gzip(std::string_view text) {
  std::string result(text.size() + text.size() / 8 + 1024, '\0');
  const auto stream = std::make_unique<isal_zstream>();
  isal_deflate_stateless_init(stream.get());
  stream->gzip_flag = IGZIP_GZIP;
  stream->end_of_stream = 1;
  stream->next_in = reinterpret_cast<uint8_t*>(const_cast<char*>(text.data()));
  stream->avail_in = static_cast<uint32_t>(text.size());
  stream->next_out = reinterpret_cast<uint8_t*>(result.data());
  stream->avail_out = static_cast<uint32_t>(result.size());
  if (isal_deflate_stateless(stream.get()) != COMP_OK) throw std::runtime_error("gzip compression failed");
  result.resize(stream->total_out);
  return result;
}

}  // namespace flowtrain
