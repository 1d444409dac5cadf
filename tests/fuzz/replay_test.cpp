#include "nodes/common/io/file.h"
#include "tests/fuzz/targets.h"
#include "tests/support/sandbox.h"

namespace flowtrain::test {
namespace {

TEST(Fuzzing, NoSeedAndNoEarlierFindBreaksAPromise) {
  for (const auto& [name, target] : fuzz::targets()) {
    int inputs = 0;
    for (const auto& file : std::filesystem::directory_iterator(source_path("tests/fuzz/inputs/" + name))) {
      EXPECT_EQ(error_of([&] { target(read_file(file.path())); }), "") << file.path();
      ++inputs;
    }
    EXPECT_GT(inputs, 0) << name;
  }
}

}  // namespace
}  // namespace flowtrain::test
