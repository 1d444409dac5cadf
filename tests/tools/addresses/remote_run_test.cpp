// Training from addresses: the same batches as from disk, exact resumes, prompt stops, and no credential on disk.

#include <csignal>

#include "tests/support/corpora.h"
#include "tests/support/packing.h"
#include "tests/tools/addresses/hosting.h"

namespace flowtrain::test {
namespace {

class RemoteRun : public Hosting {
 protected:
  RemoteRun() {
    write_translation_job(*this);
    const Words lines = lines_of(read("train.src"));
    for (size_t line = 0; line < lines.size(); ++line)
      site.files["src/part" + std::to_string(8 + line / 70)] += lines[line] + "\n";
    site.files["both.zip"] = zip({{"notes", "a\n"}, {"train.tgt", read("train.tgt")}});
    for (const char* name : {"train.src", "train.tgt", "valid.src", "valid.tgt"}) site.files[name] = read(name);
    bucket.files = site.files;
  }

  void expect_as_from_disk(int step) {
    succeed(with_settings({"run"}, {until(step), "output=disk"}));
    EXPECT_EQ(report()["data_digest"], report("disk")["data_digest"]);
    const std::string weights = "/checkpoints/last/model.safetensors";
    EXPECT_TRUE(read("runs/job" + weights) == read("disk" + weights));
  }

  /// The server gives the files for the job's start and first epoch, and then answers so. Returns whether it has.
  std::function<bool()> fail_in_second_epoch(const std::string& file, const HttpReply& failure) {
    const auto failed = std::make_shared<std::atomic<bool>>(false);
    serve([=, this](const HttpRequest& request) {
      const bool trains = exists("runs/job/metrics.jsonl") && !read("runs/job/metrics.jsonl").empty();
      if (!trains || request.path != "/" + file) return site.answer(request);
      *failed = true;
      return failure;
    });
    return [failed] { return failed->load(); };
  }

  /// Only the stop can end a wait for the server before the test's time limit does.
  const Environment endless_patience{{"FLOWTRAIN_HTTP_ATTEMPTS", "100000"}, {"FLOWTRAIN_HTTP_TIMEOUT", "100000"}};
};

TEST_F(RemoteRun, AFlakyWebServerGivesTheDigestOfTheLocalFiles) {
  serve([&](const HttpRequest& request) { return flakiness.spoil(request, site.answer(request)); });
  const Outcome outcome = succeed(with_settings({"run"}, {"data.pairs.source=" + server.url() + "/src/part{8..10}",
                                                          "data.pairs.target=" + server.url() + "/both.zip/*.tgt"}));
  EXPECT_TRUE(mentions(outcome.err, {"503", "Trying again"}));
  expect_as_from_disk(20);
}

TEST_F(RemoteRun, AFlakyBucketGivesTheDigestOfTheLocalFiles) {
  bucket.session_token = "session-hunter2";
  serve([&](const HttpRequest& request) { return flakiness.spoil(request, bucket.answer(request)); });
  succeed(
      with_settings({"run"}, {"data.pairs.source=s3://corpus/src/p*", "data.pairs.target=s3://corpus/both.zip/*.tgt"}),
      {{"AWS_SESSION_TOKEN", bucket.session_token}});
  EXPECT_TRUE(is_free_of("", {bucket.key_id, bucket.secret, bucket.session_token}));
  expect_as_from_disk(20);
}

TEST_F(RemoteRun, ARunResumesWithNewCredentialsAndKeepsNone) {
  const auto command = [&](const std::string& secret, int step) {
    return with_settings({"run"},
                         {"data.pairs.source=" + server.url("me:" + secret + "@") + "/train.src?download=true",
                          "data.pairs.target=" + server.url() + "/train.tgt?X-Amz-Signature=" + secret, until(step)});
  };
  succeed(command("hunter2", 7));
  EXPECT_TRUE(mentions(succeed(command("hunter3", 40)).err, {"resuming from step 7\n"}));
  EXPECT_TRUE(mentions(read("runs/job/job.toml"),
                       {server.url() + "/train.src?download=true\"", server.url() + "/train.tgt?REDACTED\""}));
  EXPECT_TRUE(fails_with(run({"run", "runs/job/job.toml"}), 2, {"data.pairs.target", "written job", "--set"}));
  EXPECT_TRUE(is_free_of("", {"hunter"}));
  expect_as_from_disk(40);
}

TEST_F(RemoteRun, ARunMovesBetweenDiskAndServersUnlessTheFileDiffers) {
  const std::string source = "data.pairs.source=" + server.url() + "/train.src";
  succeed(with_settings({"run"}, {until(5)}));
  EXPECT_TRUE(mentions(succeed(with_settings({"run"}, {source, until(10)})).err, {"resuming from step 5\n"}));
  server.between_requests([&] { site.ranges = false; });
  EXPECT_TRUE(mentions(succeed(with_settings({"run"}, {source, until(15)})).err, {"resuming from step 10\n"}));
  expect_as_from_disk(15);
  server.between_requests([&] { site.files["train.src"][0] = '#'; });
  EXPECT_TRUE(fails_with(run(with_settings({"run"}, {source})), 2, {"the job has changed", "data.pairs.source"}));
}

TEST_F(RemoteRun, AKilledRunResumesExactly) {
  const Words command = with_settings({"run"}, {"data.pairs.source=s3://corpus/src", "checkpoint.every=3 steps"});
  serve([&](const HttpRequest& request) { return bucket.answer(request); });
  {
    const Process process = start(with_settings(command, {forever}));
    process.await([&] { return newest_step() >= 6; });
  }
  const int step = newest_step();
  EXPECT_TRUE(mentions(succeed(with_settings(command, {until(step + 30)})).err,
                       {"resuming from step " + std::to_string(step) + "\n"}));
  expect_as_from_disk(step + 30);
}

TEST_F(RemoteRun, ASignalCutsABackOffShortAndSaves) {
  const auto failed = fail_in_second_epoch("train.src", {503, {{"Retry-After", "60"}}});
  Process process = start(
      with_settings({"run"}, {"data.pairs.source=" + server.url() + "/train.src", "data.pairs.shuffle=none", forever}),
      endless_patience);
  process.await(failed);
  process.signal(SIGINT);
  EXPECT_EQ(process.wait().status, 128 + SIGINT);
  EXPECT_GT(newest_step(), 0);
}

TEST_F(RemoteRun, ASignalEndsTheWaitForASilentServerWithinAnArchive) {
  const auto failed = fail_in_second_epoch("both.zip", {.cut_in_headers = true, .hangs = true});
  Process process = start(with_settings({"run"}, {"data.pairs.target=" + server.url() + "/both.zip/*.tgt",
                                                  "data.pairs.shuffle=none", forever}),
                          endless_patience);
  process.await(failed);
  process.signal(SIGTERM);
  EXPECT_EQ(process.wait().status, 128 + SIGTERM);
  EXPECT_GT(newest_step(), 0);
}

TEST_F(RemoteRun, ASignalEndsTheWaitForATable) {
  site.files["a.parquet"] = read(source_path("tests/tools/columnar/fixtures/none.parquet"));
  const auto failed = fail_in_second_epoch("a.parquet", {.cut_in_headers = true, .hangs = true});
  const std::string dataset =
      "data.pairs={ files = '" + server.url() + "/a.parquet', fields = ['text', 'text'], shuffle = 'none' }";
  Process process = start(with_settings({"run"}, {dataset, "vocab.max_unknown=1", forever}), endless_patience);
  process.await(failed);
  process.signal(SIGTERM);
  EXPECT_EQ(process.wait().status, 128 + SIGTERM);
}

TEST_F(RemoteRun, AFailureElsewhereEndsTheWaitForAServer) {
  serve([&](const HttpRequest& request) {
    return request.header("range") == "bytes=0-1023" ? site.answer(request) : HttpReply{.status = 503};
  });
  write("cut.gz", packed("gz", read("train.tgt")).substr(0, 100));
  write("pairs.toml", "[data.a]\ntarget = 'cut.gz'\nsource = '" + server.url() + "/src/part8'\n");
  server.between_requests([&] { site.files["src/part8"].resize(500); });
  EXPECT_TRUE(fails_with(run({"feed", "pairs.toml"}, endless_patience), 1, {"cut.gz"}));
}

TEST_F(RemoteRun, EvalScoresAddressesAsFiles) {
  succeed({"run"});
  const auto scores = [&](const std::string& place) {
    return succeed({"eval", "runs/job", "--source", place + "valid.src", "--target", place + "valid.tgt", "--json"})
        .out;
  };
  EXPECT_EQ(scores(server.url("me:hunter2@") + "/"), scores(""));
  const Outcome outcome = run({"eval", "runs/job", "--files", server.url("me:hunter2@") + "/none.tsv?key=hunter2"});
  EXPECT_TRUE(fails_with(outcome, 2, {"none.tsv", "404"}));
  EXPECT_TRUE(is_free_of("", {"hunter2"}));
}

}  // namespace
}  // namespace flowtrain::test
