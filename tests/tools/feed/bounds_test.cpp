// Threads, open files and memory follow the work in flight, and no file that is parsed whole is unbounded.

#include <fmt/core.h>

#include "tests/support/corpora.h"
#include "tests/support/packing.h"

namespace flowtrain::test {
namespace {

constexpr int64_t mebibyte = 1 << 20;

class Bounds : public testing::Test, public Sandbox {
 protected:
  /// Two-sided datasets of three pairs each, in an even mix.
  void write_datasets(int count, const std::string& shuffle) const {
    std::string job;
    std::string mix;
    const std::string target = packed("xz", "x\ny\nz\n");
    for (int index = 0; index < count; ++index) {
      const std::string name = fmt::format("d{}", index);
      write(name + ".src.xz", packed("xz", fmt::format("{0}a\n{0}b\n{0}c\n", name)));
      write(name + ".tgt.xz", target);
      job +=
          fmt::format("data.{0} = {{source = '{0}.src.xz', target = '{0}.tgt.xz', shuffle = '{1}'}}\n", name, shuffle);
      mix += fmt::format("{}{} = 1", index > 0 ? ", " : "", name);
    }
    write("job.toml", job + "stage = [{mix = {" + mix + "}}]\n");
  }
};

TEST_F(Bounds, HundredsOfDatasetsNeedFewThreadsAndFilesAndTheDefaultBudget) {
  for (const char* shuffle : {"global", "none"}) {
    write_datasets(300, shuffle);
    const Outcome outcome = shell(
        "ulimit -n 256; mkfifo out; $FLOWTRAIN feed --set 'train.until=100000 records' --set resources.threads=2 >out "
        "& "
        "{ IFS= read -r first; ls /proc/$!/task | wc -l >threads; echo \"$first\"; cat; } <out | sort -u | wc -l; rm "
        "out; wait $!");
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    EXPECT_EQ(outcome.out, "900\n");
    EXPECT_LT(std::stoi(read("threads")), 32);
  }
}

TEST_F(Bounds, HugeLinesStayNearTheBudgetOnAnyNumberOfThreads) {
  constexpr int64_t line = 20 * mebibyte;
  shell(fmt::format("for n in $(seq 12); do yes \"oak $n\" | tr '\\n' ' ' | head -c {}; echo; done >long.txt", line));
  write("job.toml", "[data.d]\nfiles = 'long.txt'\n[resources]\nmemory = '64 MiB'\n");
  const int64_t at_rest = shell("true").peak_bytes;
  for (const char* shuffle : {"none", "global"}) {
    for (const int threads : {1, 16}) {
      const Outcome outcome = shell(
          fmt::format("set -o pipefail; $FLOWTRAIN feed --set data.d.shuffle={} --set resources.threads={} | wc -c",
                      shuffle, threads));
      EXPECT_EQ(outcome.out, fmt::format("{}\n", 12 * (line + 1))) << outcome.err;
      EXPECT_LE(outcome.peak_bytes, std::max(at_rest, (64 + 64) * mebibyte + line)) << shuffle << threads;
    }
  }
}

TEST_F(Bounds, AJobOrAYamlFilePastALimitIsRefused) {
  write("a.tsv", "a\tb\n");
  std::string aliases = "a0: &a0 [x, x, x, x, x, x, x, x]\n";
  for (int level = 1; level < 12; ++level)
    aliases += fmt::format("a{0}: &a{0} [*a{1}, *a{1}, *a{1}, *a{1}, *a{1}, *a{1}]\n", level, level - 1);
  for (const auto& [content, words] : {std::pair<std::string, std::string>("{datasets: {a: a.tsv}}\n,\n", "c.yml:2"),
                                       {"seed: " + std::string(100000, '['), "nest"},
                                       {aliases, "values"},
                                       {std::string(2 * mebibyte, '#'), "1 MiB"}}) {
    write("c.yml", content);
    EXPECT_TRUE(fails_with(run({"opustrainer", "-c", "c.yml", "cat"}), 2, {words}));
  }
  std::string dotted = "a";
  for (int level = 0; level < 100000; ++level) dotted += ".a";
  for (const auto& [content, words] :
       {std::pair<std::string, std::string>("seed = " + std::string(100000, '['), "64 levels"),
        {dotted + " = 1", "64 levels"},
        {"[" + dotted + "]", "64 levels"},
        {std::string(9 * mebibyte, '#'), "8 MiB"},
        {"data.d.files = '{a,b}{a,b}{a,b}{a,b}{a,b}{a,b}{a,b}{a,b}{a,b}{a,b}{a,b}{a,b}{a,b}{a,b}{a,b}{a,b}{a,b}{a,b}'",
         "100,000 names"}}) {
    write("job.toml", content);
    EXPECT_TRUE(fails_with(run({"feed"}), 2, {words}));
  }
  EXPECT_TRUE(fails_with(run({"feed", "/dev/zero"}), 2, {"8 MiB"}));
}

TEST_F(Bounds, AModelsFilePastALimitIsRefusedByName) {
  for (const std::string name : {"config.json", "tokenizer.json", "tokenizer_config.json"}) {
    for (const bool deep : {true, false}) {
      std::filesystem::remove_all(path("model"));
      std::filesystem::copy(source_path("tests/fixtures/revision-1/origin"), path("model"));
      write("model/" + name, "{\"a\": " + std::string(100000, '['));
      if (!deep) std::filesystem::resize_file(path("model/" + name), 300 * mebibyte);
      const Outcome outcome = run({"generate", "model", "--prompt", "a"});
      EXPECT_NE(outcome.status, 0);
      EXPECT_TRUE(mentions(outcome.err, {name, "the limit", deep ? "64 levels" : "MiB"}));
    }
  }
}

}  // namespace
}  // namespace flowtrain::test
