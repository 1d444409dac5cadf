// A file at an address, as the readers of archives and of columns use it.

#include "gpu/random.h"
#include "graph/buffer.h"
#include "nodes/corpus/source/find.h"
#include "tests/tools/addresses/hosting.h"

namespace flowtrain::test {
namespace {

class RemoteFile : public Hosting {
 protected:
  RemoteFile() { site.files["a"] = content; }

  Input find() const { return find_inputs(server.url() + "/a").inputs.at(0); }

  void expect_read(const StoredFile& file, size_t offset, size_t size) const {
    std::string bytes(size, '\0');
    bytes.resize(file.read_at(offset, bytes));
    EXPECT_TRUE(bytes == content.substr(std::min(offset, content.size()), size)) << size << " bytes at " << offset;
  }

  const std::string content = numbered_text(4 << 20);
};

TEST_F(RemoteFile, ThreadsReadAnywhereAtOnce) {
  for (const bool ranges : {true, false}) {
    server.between_requests([&] { site.ranges = ranges; });
    const Input input = find();
    const std::unique_ptr<StoredFile> file = input.open({.memory = 512 << 10});
    std::vector<std::jthread> threads;
    while (threads.size() < 4) {
      threads.emplace_back([&, random = Random(threads.size(), "reads")] {
        for (uint64_t read = 0; read < 60; ++read) {
          const Random own = random.fork(read);
          expect_read(*file, own.below(0, content.size() + 1000), own.below(1, uint64_t{2} << own.below(2, 20)));
        }
      });
    }
  }
}

TEST_F(RemoteFile, SmallReadsInARowShareFewRequests) {
  const Input input = find();
  const std::unique_ptr<StoredFile> file = input.open({.memory = 4 << 20});
  for (size_t offset = 0; offset < content.size(); offset += 4096) expect_read(*file, offset, 4096);
  EXPECT_LT(server.requests().size(), 40);
  EXPECT_EQ(server.bytes_served(), 1024 + content.size());
}

TEST_F(RemoteFile, ReadAheadStaysWithinItsMemory) {
  const Input input = find();
  const std::unique_ptr<StoredFile> file = input.open({.memory = 1 << 20});
  file->expect_whole_read();
  for (size_t offset = 0; offset < content.size(); offset += 100000) {
    expect_read(*file, offset, 100000);
    EXPECT_LE(server.bytes_served(), 1024 + offset + 100000 + (1 << 20));
  }
  EXPECT_EQ(server.bytes_served(), 1024 + content.size());
}

TEST_F(RemoteFile, TheNextPartsAreFetchedBeforeTheyAreRead) {
  const Input input = find();
  const std::unique_ptr<StoredFile> file = input.open({.memory = 1 << 20});
  file->expect_whole_read();
  expect_read(*file, 0, 1);
  while (server.bytes_served() < 1 << 20) std::this_thread::yield();
  EXPECT_EQ(server.requests().size(), 1 + 4);
}

TEST_F(RemoteFile, AStopEndsTheWaitForASilentServer) {
  const Input input = find();
  std::stop_source stop;
  serve([&](const HttpRequest&) {
    stop.request_stop();
    return HttpReply{.cut_in_headers = true, .hangs = true};
  });
  std::string bytes(10, '\0');
  EXPECT_THROW(input.open({stop.get_token()})->read_at(5000, bytes), graph::Stopped);
}

}  // namespace
}  // namespace flowtrain::test
