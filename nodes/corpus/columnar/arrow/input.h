#pragma once

// Arrow reads a StoredFile through this adapter, which makes few large reads and counts all of a reader's memory.

#include <arrow/io/interfaces.h>
#include <arrow/memory_pool.h>
#include <arrow/util/future.h>

#include "nodes/corpus/columnar/arrow/bridge.h"

namespace flowtrain::columnar {

/// Takes Arrow's memory from the program's allocator. Not thread-safe.
class CountedPool final : public arrow::MemoryPool {
 public:
  CountedPool(Bridge& bridge, Allocator* allocator) : bridge_(bridge), allocator_(allocator) {}

  arrow::Status Allocate(int64_t size, int64_t alignment, uint8_t** out) override;
  arrow::Status Reallocate(int64_t old_size, int64_t new_size, int64_t alignment, uint8_t** memory) override;
  void Free(uint8_t* memory, int64_t size, int64_t alignment) override;
  int64_t bytes_allocated() const override { return held_; }
  int64_t total_bytes_allocated() const override { return held_; }
  int64_t num_allocations() const override { return 0; }
  std::string backend_name() const override { return "flowtrain"; }

 private:
  Bridge& bridge_;
  Allocator* allocator_;  ///< If this is null, the memory comes from the system.
  int64_t held_ = 0;
};

/// The file, the bridge and the pool must outlive it. Not thread-safe.
class InputFile final : public arrow::io::RandomAccessFile {
 public:
  /// A read of fewer than `least_read` bytes takes that many, for the reads that follow.
  InputFile(const StoredFile& file, Bridge& bridge, arrow::MemoryPool& pool, int64_t least_read);

  /// Reads these ranges now, and serves later reads from them. Ranges that lie near each other take one read.
  void fetch(std::vector<arrow::io::ReadRange> ranges);
  /// Whether a read has asked for bytes past the file's end.
  bool ran_out() const { return ran_out_; }

  using RandomAccessFile::ReadAt;
  arrow::Result<std::shared_ptr<arrow::Buffer>> ReadAt(int64_t offset, int64_t size) override;
  arrow::Result<int64_t> ReadAt(int64_t offset, int64_t size, void* out) override;
  arrow::Result<std::shared_ptr<arrow::Buffer>> Read(int64_t size) override;
  arrow::Result<int64_t> Read(int64_t size, void* out) override;
  /// These read at once. On one of Arrow's own threads, a read could outlive the pool.
  using RandomAccessFile::ReadAsync;
  arrow::Future<std::shared_ptr<arrow::Buffer>> ReadAsync(const arrow::io::IOContext& context, int64_t offset,
                                                          int64_t size) override;
  // NOLINTNEXTLINE(modernize-use-override,readability-identifier-naming): older versions of Arrow lack this form.
  arrow::Future<std::shared_ptr<arrow::Buffer>> ReadAsync(const arrow::io::IOContext& context, int64_t offset,
                                                          int64_t size, bool may_be_short);
  arrow::Status Seek(int64_t offset) override;
  arrow::Result<int64_t> Tell() const override { return position_; }
  arrow::Result<int64_t> GetSize() override { return size_; }
  arrow::Status Close() override { return arrow::Status::OK(); }
  bool closed() const override { return false; }

 private:
  struct Piece {
    int64_t offset = 0;
    std::shared_ptr<arrow::Buffer> bytes;
  };

  /// How many of these bytes the file has.
  arrow::Result<int64_t> available(int64_t offset, int64_t size);
  /// Returns null unless the bytes have all been read before.
  std::shared_ptr<arrow::Buffer> held(int64_t offset, int64_t size) const;
  arrow::Status fill(int64_t offset, int64_t size, uint8_t* out);
  arrow::Result<std::shared_ptr<arrow::Buffer>> load(int64_t offset, int64_t size);

  const StoredFile& file_;
  Bridge& bridge_;
  arrow::MemoryPool& pool_;
  int64_t least_read_;
  int64_t size_;
  int64_t position_ = 0;
  bool ran_out_ = false;
  std::vector<Piece> fetched_;
  Piece ahead_;
};

/// What Arrow's readers of one file work with. It must outlive them, and all that they have given.
struct Access {
  Access(const StoredFile& file, Allocator* allocator, int64_t least_read)
      : pool(bridge, allocator), input(std::make_shared<InputFile>(file, bridge, pool, least_read)) {}

  Bridge bridge;
  CountedPool pool;
  std::shared_ptr<InputFile> input;
};

}  // namespace flowtrain::columnar
