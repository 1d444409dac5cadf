#include "nodes/corpus/unpack/spool.h"

#include <zstd.h>

#include "nodes/corpus/unpack/decoder.h"

namespace flowtrain {

Spool::Spool(const Path& folder)
    : file_(LocalFile::Temporary(), folder),
      compressor_(ZSTD_createCCtx(), ZSTD_freeCCtx),
      plain_(128 << 10, '\0'),
      packed_(ZSTD_compressBound(plain_.size()), '\0') {
  if (!compressor_) throw std::bad_alloc();
  ZSTD_CCtx_setParameter(compressor_.get(), ZSTD_c_compressionLevel, 1);
  ZSTD_CCtx_setParameter(compressor_.get(), ZSTD_c_checksumFlag, 1);
}

Spool::Extent Spool::add(ByteSource& member) {
  const uint64_t start = size_;
  while (const size_t count = member.read(plain_)) {
    const size_t size = ZSTD_compress2(compressor_.get(), packed_.data(), packed_.size(), plain_.data(), count);
    if (ZSTD_isError(size) != 0) throw std::bad_alloc();
    file_.append({packed_.data(), size});
    size_ += size;
  }
  return {start, size_};
}

void Spool::replay(Extent extent, ReadContext& context, const std::function<void(ByteSource&)>& read) const {
  static const std::string name = "a temporary file";
  FileRange range(file_, extent.start, extent.end);
  Lookahead stored(range);
  Decoder member(stored, name, context);
  read(member);
}

}  // namespace flowtrain
