#include <csignal>
#include <thread>

#include "graph/graph.h"
#include "nodes/commands/feed/pipe_run.h"
#include "nodes/commands/train/run.h"
#include "nodes/profile/verdict.h"
#include "tests/support/corpora.h"

namespace flowtrain::test {
namespace {

using testing::HasSubstr;
using testing::Not;

class Profiles : public testing::Test, public Sandbox {
 protected:
  Profiles() { write_language_model_job(*this); }
};

class SlowNode : public Profiles, public testing::WithParamInterface<std::string> {};

TEST_P(SlowNode, IsTheOneThatTheVerdictNames) {
  const std::string kind = GetParam();
  write("train.txt", random_lines(20000, 1));
  write("letters.txt", "a\ne\n");
  ASSERT_EQ(shell("gzip train.txt").status, 0);
  // Small blocks, so that all nodes work throughout, and a step for each.
  Words settings{"data.text={files='" + path("train.txt.gz").string() +
                     "', dedup=true, filter={min_words=1}, shuffle='window', window=20}",
                 "modifier=[{kind='upper_case', probability=0.5}]", "train.until=1.6 s", "resources.threads=1"};
  for (const char* each :
       {"read", "decompress", "parse", "filter", "dedup", "shuffle", "mix", "modify", "tokenize", "batch"})
    settings.push_back(std::string("node.") + each + ".buffer=2 KiB");
  JobSource source{path("job.toml"), settings};
  if (kind == "pipe") {
    source.unsets = {"model", "vocab", "batch", "optimizer", "valid", "train.log_every"};
    source.sets.emplace_back("pipe.command=['wc', '-l']");
  } else {
    source.sets.insert(
        source.sets.end(),
        {"vocab.file=" + path("letters.txt").string(), "vocab.max_unknown=1", "batch={sequences=64, length=16, pool=1}",
         "model={kind='gru', dim=2, layers=1}", "validate.samples=0", "validate.max_records=1"});
  }
  if (kind == "validate" || kind == "checkpoint") source.sets.push_back(kind + ".every=1 step");
  Job job = load_job(source);
  job.observers.emplace_back([&](graph::Graph& graph) {
    graph::Node& node = *std::ranges::find(graph.nodes(), kind, [](const graph::Node& each) { return each.spec.kind; });
    node.meter.observe([&node](uint64_t /*items*/) {
      const graph::Meter::Scope busy(node.meter);
      std::this_thread::sleep_for(std::chrono::milliseconds(60));
    });
  });
  Interruption interruption;
  FileSystem file_system;
  if (kind == "pipe") {
    run_pipe_job(job, false, interruption, file_system);
  } else {
    run_job(job, false, interruption, file_system);
  }
  const Json profile = json("runs/job/profile.json");
  EXPECT_THAT(profile["bottleneck"].get<std::string>(), testing::StartsWith(kind))
      << describe(read_profile(path("runs/job/profile.json")));
  EXPECT_EQ(profile["conclusive"], true);
}

INSTANTIATE_TEST_SUITE_P(, SlowNode,
                         testing::Values("read", "decompress", "parse", "filter", "dedup", "shuffle", "mix", "modify",
                                         "tokenize", "batch", "train", "validate", "checkpoint", "pipe"),
                         [](const auto& test) { return test.param; });

TEST(Verdicts, TellASlowNodeFromTooFewThreadsOrCoresAndFromTheStartUp) {
  RunProfile profile{
      {.seconds = 20, .startup_seconds = 10, .threads = 8, .cores = 8, .used_cores = 1.5, .free_cores = 6.5}};
  std::vector<graph::NodeProfile>& nodes = profile.graph.nodes;
  nodes = {{.name = "decompress", .kind = "decompress", .own_thread = true, .whole = {0.5}},
           {.name = "modify", .kind = "modify", .whole = {0.1}, .steady = {0.2}},
           {.name = "tokenize", .kind = "tokenize", .whole = {0.49}, .steady = {0.98}},
           {.name = "train",
            .kind = "train",
            .own_thread = true,
            .sets_pace = true,
            .items = 99,
            .whole = {0.2},
            .steady = {0.4}}};
  const auto line = [&] { return describe(judge(profile), profile.graph); };
  EXPECT_TRUE(mentions(line(), {"limited by decompress", "bottleneck: tokenize", "2.5 times as fast before train",
                                "Raise node.tokenize.workers."}));
  profile.graph.free_cores = 0.75;
  EXPECT_TRUE(mentions(line(), {"1.5 times as fast before the cores", "node.tokenize.workers"}));
  profile.graph.free_cores = 0.01;
  EXPECT_TRUE(mentions(line(), {"1.0 times", "no free core"}));
  profile.graph.free_cores = 6.5;
  profile.graph.threads = 1;
  nodes[2].steady.busy = 0.8;
  EXPECT_TRUE(mentions(line(), {"Raise resources.threads"}));
  nodes[3].items = 2;
  EXPECT_TRUE(mentions(line(), {"bottleneck: not known", "too short to judge"}));
  profile.graph.startup_seconds = 20;
  EXPECT_TRUE(mentions(line(), {"The start-up did not end"}));
}

TEST_F(Profiles, ADevicesTimeIsSplitAndItsWorkCounted) {
  succeed(with_settings({"run"}, {"resources.devices=['cpu', 'cpu']", "train.until=15 steps"}));
  const Json profile = json("runs/job/profile.json");
  ASSERT_EQ(profile["devices"].size(), 2);
  double flops = 0;
  for (const Json& device : profile["devices"]) {
    const Json node =
        *std::ranges::find(profile["nodes"], device["name"], [](const Json& each) { return each["name"]; });
    const double training = node["steady"]["busy"].get<double>() + node["steady"]["starved"].get<double>();
    double total = device["time"]["input"];
    for (const char* phase : {"forward", "backward", "exchange", "optimizer"}) {
      EXPECT_GT(device["time"][phase], 0) << phase;
      total += device["time"][phase].get<double>();
    }
    EXPECT_NEAR(total, training, 1e-9);
    EXPECT_GT(device["ops"]["attention"], 0);
    EXPECT_GT(device["peak_bytes"], 0);
    EXPECT_GT(device["free_bytes"], 0);
    flops += device["flops_per_s"].get<double>() * training *
             (profile["seconds"].get<double>() - profile["startup_seconds"].get<double>());
  }
  const size_t vocabulary = json("runs/job/checkpoints/last/vocab.json")["tokens"].size();
  EXPECT_NEAR(
      flops / (6.0 * 16 * static_cast<double>(4 * 16 + 2 * 32 + 17 + vocabulary) * report()["tokens"].get<double>()), 1,
      1e-6);
}

TEST_F(Profiles, ThePageStandsAloneAndKeepsNamesAsText) {
  const std::string name = "<script>&\"x.toml";
  write(name, read("job.toml"));
  succeed({"run", name, "--set", "output=out"});
  const std::string page = read("out/profile.html");
  EXPECT_TRUE(mentions(page, {"&#60;script&#62;&#38;&#34;x.toml", "bottleneck: ", "<title>read:text</title>",
                              "<polyline", ">valid.text</text>", "<td>60</td>"}));
  for (const char* mark : {"<script", "http", "src=", "href"}) EXPECT_THAT(page, Not(HasSubstr(mark)));
  EXPECT_TRUE(mentions(succeed({"graph", "--dot", "--profile", "out/profile.json"}).out,
                       {"fillcolor=\"#ff", "iB/s\\n", "% of "}));
}

TEST_F(Profiles, ThePageOpensWithTheResultAndIsRedOnlyForAFailure) {
  succeed({"run"});
  const std::string page = read("runs/job/profile.html");
  size_t place = 0;
  for (const std::string& part :
       Words{R"(class="well">The run finished after)", "Best scores, at step " + report()["best_step"].dump(),
             "<td>valid.text</td><td>" + report()["valid"]["text"]["loss"].dump().substr(0, 3), "<figcaption>loss<",
             "<figcaption>accuracy<", "<figcaption>learning rate<", "samples of valid.text", "bottleneck: "}) {
    place = page.find(part, place);
    ASSERT_NE(place, std::string::npos) << part;
  }
  EXPECT_THAT(page, Not(HasSubstr(R"(class="failure")")));
  EXPECT_EQ(run(with_settings({"run", "--restart"}, {"optimizer.rate=1e30", "train.until=50 steps"})).status, 1);
  EXPECT_TRUE(mentions(read("runs/job/profile.html"), {R"(class="failure">The run failed)", "not finite"}));
}

TEST_F(Profiles, ThePageFoldsManyDatasetsIntoABoxForEachKindOfNode) {
  std::string job = "write.path = 'all.txt'\n";
  for (int dataset = 0; dataset < 30; ++dataset)
    job += "data.d" + std::to_string(dataset) +
           " = { files = 'valid.txt', dedup = " + (dataset % 3 == 1 ? "true" : "false") + " }\n";
  write("job.toml", job);
  succeed({"run"});
  const std::string page = read("runs/job/profile.html");
  EXPECT_TRUE(mentions(page, {"<title>read:30 nodes</title>", "<title>dedup:10 nodes</title>", "<td>read:d7</td>"}));
  EXPECT_THAT(page, Not(HasSubstr("<title>read:d7</title>")));
}

TEST_F(Profiles, OneThatIsDamagedOrAnotherJobsIsRefused) {
  succeed({"run"});
  const Words draw{"graph", "--profile", "runs/job/profile.json"};
  EXPECT_TRUE(fails_with(run(with_settings(draw, {"model.layers=5"})), 2, {"another job", "its model differs"}));
  EXPECT_TRUE(fails_with(
      run(with_settings({"graph", "--unset", "data.text", "--profile", draw[2]}, {"data.other.files=valid.txt"})), 2,
      {"another job", "has no read:text"}));
  EXPECT_TRUE(mentions(succeed({"profile", "runs/job"}).out, {"last start", "train:cpu", "bottleneck: "}));
  EXPECT_EQ(succeed({"profile", "runs/job", "--json"}).out, read("runs/job/profile.json"));
  for (const std::string& damaged :
       {read(draw[2]).substr(0, 500), std::string(R"({"seconds": 1, "nodes": []})"), std::string("[1]")}) {
    write(draw[2], damaged);
    for (const Words& command : {draw, Words{"profile", "runs/job"}})
      EXPECT_TRUE(fails_with(run(command), 2, {"profile.json is not a profile"}));
  }
  write(draw[2], R"({"format": 1, "seconds": 9, "nodes": [{"name": "batch", "busy": 0.25}]})");  // With no later keys.
  EXPECT_TRUE(mentions(succeed(draw).out, {"25% busy"}));
  write(draw[2], R"({"format": 99})");
  EXPECT_TRUE(fails_with(run(draw), 2, {"is in format 99", "a later version"}));
  EXPECT_TRUE(fails_with(run({"profile", "runs"}), 2, {"has no profile"}));
}

TEST_F(Profiles, OneInEachStoredFormatIsShown) {
  EXPECT_TRUE(mentions(succeed({"profile", source_path("tests/fixtures/format-1-profile")}).out,
                       {"read:text", "bottleneck: train:cpu"}));
}

TEST_F(Profiles, ARunThatStallsSaysWhyAndCanBeLookedAt) {
  write("letters.txt", "a\n");
  ASSERT_EQ(shell("mkfifo silent").status, 0);
  const Process stalled =
      start(with_settings({"run"}, {"data.text.files=silent", "vocab.file=letters.txt", "profile.stall=1 s"}));
  stalled.await_log("no progress for");
  EXPECT_TRUE(
      mentions(stalled.log(), {"train:cpu waits for batch, which waits for tokenize", "read:text, which is at work"}));
  stalled.await([&] { return exists("runs/job/.profile.live.json"); });
  EXPECT_TRUE(mentions(succeed({"profile", "runs/job"}).out, {"live, after", "read:text", "start-up did not end"}));
  EXPECT_EQ(Json::parse(succeed({"profile", "runs/job", "--json"}).out)["live"], true);
}

TEST_F(Profiles, ATraceHasATrackForEachNodeAndItsBusyTime) {
  succeed({"run", "--trace", "trace.json"});
  const Json profile = json("runs/job/profile.json");
  const Json trace = json("trace.json");
  std::map<int, std::string> names;
  std::map<std::string, double> microseconds;
  for (const Json& event : trace["traceEvents"]) {
    if (event["name"] == "thread_name") names[event["tid"]] = event["args"]["name"];
    if (event["ph"] == "X") microseconds[names.at(event["tid"])] += event["dur"].get<double>();
  }
  EXPECT_EQ(names.size(), profile["nodes"].size());
  for (const Json& node : profile["nodes"])
    EXPECT_GE(microseconds[node["name"]] + 5, 1e6 * node["busy"].get<double>() * profile["seconds"].get<double>());
}

TEST_F(Profiles, Bf16OnTheCpuRoundsProductsOrIsRefusedWithTheReason) {
  const Words steps{"run", "--set", "train.log_every=1 step", "--set", "resources.threads=1"};
  succeed(with_settings(steps, {"output=fp32"}));
  const Outcome real = run(with_settings(steps, {"train.precision=bf16", "output=real"}));
  EXPECT_TRUE(real.status == 0 ? trained_alike(*this, "real", "fp32", 1e-2)
                               : fails_with(real, 1, {"AVX512-BF16 or AMX"}));
  EXPECT_TRUE(mentions(succeed(with_settings(steps, {"train.precision=bf16"}), {{"FLOWTRAIN_EMULATE_BF16", "1"}}).err,
                       {"bf16 products"}));
  EXPECT_TRUE(trained_alike(*this, "runs/job", "fp32", 1e-2));
  EXPECT_FALSE(trained_alike(*this, "runs/job", "fp32", 1e-6));
}

}  // namespace
}  // namespace flowtrain::test
