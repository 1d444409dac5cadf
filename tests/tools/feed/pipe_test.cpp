#include <fcntl.h>
#include <fmt/core.h>
#include <termios.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "nodes/common/version.h"
#include "nodes/store/sealed_json.h"
#include "tests/support/corpora.h"

namespace flowtrain::test {
namespace {

using testing::ElementsAre;

/// Takes so many lines out of the pipe, and not a byte more, as a shell's `read` does.
std::string taking(int lines) {
  return fmt::format("n=0; while [ $n -lt {} ] && IFS= read -r line; do printf '%s\\n' \"$line\"; n=$((n + 1)); done\n",
                     lines);
}

class Pipe : public testing::Test, public Sandbox {
 protected:
  Pipe() {
    for (const auto& [name, count] : {std::pair<std::string, int>("a", 200), {"b", 50}}) {
      std::string text;
      for (int line = 0; line < count; ++line)
        text += fmt::format("{0} one {1}.\t{0} eins {1}.\t0-0 1-1\n", name, line);
      write(name + ".tsv", text);
    }
    write("job.toml", R"(
data.a.files = "a.tsv"
data.b.files = "b.tsv"
modifier = [{ kind = "upper_case", probability = 0.3 }]
stage = [{ name = "mixed", mix = { a = 3, b = 1 }, until = "2 epochs of b" },
         { name = "clean", mix = { a = 1 }, until = "1 epochs of a" }]
pipe = { command = ["sh", "trainer"], grace = "0.1 s" }
resources.threads = 2
)");
  }

  Outcome run_with(const std::string& script, const Words& settings = {}) {
    write("trainer", script);
    return run(with_settings({"run"}, settings));
  }

  /// Sends the signal once the script has made the file `ready`.
  Outcome interrupt(const std::string& script, int signal, const Words& settings) {
    write("trainer", script);
    std::filesystem::remove(path("ready"));
    Process process = start(with_settings({"run"}, settings));
    process.await([&] { return exists("ready"); });
    process.signal(signal);
    return process.wait();
  }

  std::string unbroken(const Words& settings = {}) { return succeed(with_settings({"feed"}, settings)).out; }

  /// Those in the file `pids` that still run. A zombie has no working folder.
  Words survivors() {
    Words ids = lines_of(read("pids"));
    std::erase_if(ids, [&](const std::string& id) { return !std::filesystem::exists("/proc/" + id + "/cwd"); });
    return ids;
  }

  void await_no_survivors() {
    while (!survivors().empty()) std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }

  const std::string endless = "stage.clean.until=forever";
};

TEST_F(Pipe, FeedsWhatFeedWritesAndFillsTheOutputFolder) {
  const Outcome outcome = run_with("cat");
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_EQ(outcome.out, unbroken());
  EXPECT_THAT(list("runs/job"), ElementsAre(".lock", "checkpoints", "job.toml", "metrics.jsonl", "profile.html",
                                            "profile.json", "report.json", "train.log"));
  EXPECT_TRUE(mentions(read("runs/job/train.log"), {"stage clean begins", "bottleneck: ", "finished: fed"}));
  const size_t records = lines_of(outcome.out).size();
  EXPECT_EQ(report()["status"], "finished");
  EXPECT_EQ(report()["reason"], "until");
  EXPECT_EQ(report()["records"], records);
  EXPECT_EQ(report()["data"]["b"]["kept"], 50);
  EXPECT_THAT(metrics("stage"), ElementsAre(Json{{"event", "stage"}, {"records", 0}, {"stage", "mixed"}},
                                            Json{{"event", "stage"}, {"records", records - 200}, {"stage", "clean"}}));
  EXPECT_EQ(metrics("feed").back()["records"], records);
  EXPECT_EQ(json("runs/job/profile.json")["nodes"].back()["name"], "pipe");
  EXPECT_EQ(succeed({"feed", "runs/job/job.toml"}).out, outcome.out);
  EXPECT_TRUE(mentions(succeed({"graph", "--dot"}).out, {"\"modify\" -> \"pipe\""}));
}

TEST_F(Pipe, FieldsCutsEachRecord) {
  const Words lines = lines_of(run_with("cat", {"pipe.fields=2"}).out);
  const Words whole = lines_of(unbroken());
  ASSERT_EQ(lines.size(), whole.size());
  for (size_t line = 0; line < lines.size(); ++line)
    EXPECT_EQ(lines[line], whole[line].substr(0, whole[line].rfind('\t')));
}

TEST_F(Pipe, AnAlignmentSideReachesTheTrainerAndAModelIgnoresIt) {
  write_translation_job(*this);
  std::string links;
  for (int line = 0; line < 200; ++line) links += "0-1 1-0\n";
  write("train.align", links);
  const std::string aligned = "data.pairs.alignment=train.align";
  succeed({"run"});
  succeed(with_settings({"run"}, {aligned, "output=aligned"}));
  EXPECT_EQ(report("aligned")["data_digest"], report()["data_digest"]);
  EXPECT_TRUE(lines_of(unbroken({aligned}))[0].ends_with("\t0-1 1-0"));
  write("train.align", links.substr(8));
  EXPECT_TRUE(fails_with(run(with_settings({"feed"}, {aligned})), 1, {"train.align ends after 199 lines"}));
}

TEST_F(Pipe, AFinishedJobSaysSoAndALaterEndContinuesIt) {
  for (const std::string until : {"123 records", "2.5 epochs", "10 epochs"}) {
    std::string stream = run_with("cat", {"train.until=" + until, "pipe.rewind=20"}).out;
    const Outcome again = run_with("echo started", {"train.until=" + until});
    EXPECT_TRUE(fails_with(again, 0, {"already finished"}));
    EXPECT_EQ(again.out, "");
    stream += run_with("cat", {"stage.clean.until=2 epochs of a", "pipe.rewind=20"}).out;
    EXPECT_EQ(stream, unbroken({"stage.clean.until=2 epochs of a"})) << until;
    std::filesystem::remove_all(path("runs"));
  }
}

TEST_F(Pipe, AChangedJobIsRefusedUntilItIsRestarted) {
  run_with(taking(10));
  EXPECT_TRUE(fails_with(run_with("cat", {"seed=2"}), 2, {"seed was 1, and is now 2", "--restart"}));
  EXPECT_EQ(succeed({"run", "--restart", "--set", "seed=2"}).out, unbroken({"seed=2"}));
  EXPECT_TRUE(exists("runs/job/previous-1/checkpoints/pipe.json"));
}

TEST_F(Pipe, AModelAndAPipeDoNotShareAFolder) {
  run_with(taking(10));
  const std::string piped = read("job.toml");
  write_translation_job(*this);
  EXPECT_TRUE(fails_with(run({"run"}), 2, {"has the run of a [pipe]"}));
  succeed({"run", "--restart"});
  write("job.toml", piped);
  EXPECT_TRUE(fails_with(run({"run"}), 2, {"has the run of a [model]"}));
  // A kill in the first save can leave a checkpoint with no link yet.
  for (const std::string link : {"last", "best"}) std::filesystem::remove(path("runs/job/checkpoints/" + link));
  EXPECT_TRUE(fails_with(run({"run"}), 2, {"has the run of a [model]"}));
}

TEST_F(Pipe, StoppingEarlyAnywhereAndRerunningGivesTheUnbrokenStream) {
  const std::string whole = unbroken();
  const int first_stage = static_cast<int>(lines_of(whole).size()) - 200;
  std::string stream;
  for (const int lines : {0, 1, 16, 183, first_stage - 201, 1, 1, 77}) {
    const Outcome outcome = run_with(taking(lines));
    EXPECT_TRUE(fails_with(outcome, 0, {"stopped early"}));
    stream += outcome.out;
    EXPECT_EQ(report()["reason"], "trainer");
    EXPECT_EQ(report()["records"], lines_of(stream).size());
  }
  EXPECT_EQ(stream + run_with("cat").out, whole);
  EXPECT_EQ(metrics("stage").size(), 2U);
}

TEST_F(Pipe, ASignalEndsTheInputAtARecordsEndAndTheResumeLosesNone) {
  const Words settings{endless, "train.until=150000 records", "pipe.grace=10 min"};
  std::string stream;
  for (const int signal : {SIGINT, SIGTERM}) {
    // It stops inside a record, with the pipe full behind it.
    const Outcome outcome = interrupt(
        "trap 'stop=1' INT TERM; dd bs=1001 count=9 2>/dev/null; : >ready\n"
        "until [ \"$stop\" ]; do sleep 0.01; done 2>/dev/null; cat",
        signal, settings);
    EXPECT_TRUE(fails_with(outcome, 128 + signal, {"interrupted and saved"}));
    EXPECT_TRUE(outcome.out.ends_with('\n'));
    EXPECT_EQ(report()["status"], "interrupted");
    stream += outcome.out;
  }
  stream += run_with("cat", settings).out;
  EXPECT_TRUE(stream == unbroken(settings));
}

TEST_F(Pipe, AKillResumesFromTheLastSaveAndSkipsNothing) {
  const Words settings{endless, "train.until=150000 records", "checkpoint.every=100 records"};
  write("trainer", taking(250) + "exec sleep 600");
  Process process = start(with_settings({"run"}, settings));
  const std::string state = "runs/job/checkpoints/pipe.json";
  process.await([&] { return exists(state) && json(state)["records"] >= 200; });
  process.signal(SIGKILL);
  process.wait();
  const size_t saved = json(state)["records"];
  EXPECT_LE(saved, 250U);
  const Words whole = lines_of(unbroken(settings));
  EXPECT_TRUE(lines_of(run_with("cat", settings).out) == Words(whole.begin() + saved, whole.end()));
}

TEST_F(Pipe, RewindReplaysWhatTheLastTrainerMayHaveBuffered) {
  const Words whole = lines_of(unbroken());
  const auto expect_records = [&](const std::string& rewind, int first, int count) {
    EXPECT_EQ(lines_of(run_with(taking(count), {"pipe.rewind=" + rewind}).out),
              Words(whole.begin() + first, whole.begin() + first + count));
  };
  expect_records("30", 0, 100);
  expect_records("30 records", 70, 10);
  expect_records("30", 70, 380);    // No trainer can have buffered what it was not given.
  expect_records("300", 150, 350);  // Raised since the save, and back over a stage's end.
  expect_records("0", 500, 5);
}

TEST_F(Pipe, CtrlCBecomesSigtermForATrainerThatHandlesOnlyThat) {
  const Outcome outcome = interrupt(
      "exec env --default-signal=INT perl -e '$SIG{TERM} = sub { print \"saved\"; exit }; open F, \">ready\"; sleep "
      "600'",
      SIGINT, {endless, "pipe.grace=2 s"});
  EXPECT_EQ(outcome.out, "saved");
  EXPECT_EQ(outcome.status, 128 + SIGINT);
}

TEST_F(Pipe, OpensTheStateOfFormatOneAndRefusesADamagedOne) {
  std::filesystem::copy(source_path("tests/fixtures/format-1-pipe"), path("old"),
                        std::filesystem::copy_options::recursive);
  const std::string state = read("old/run/checkpoints/pipe.json");
  EXPECT_EQ(succeed({"run", "old/job.toml"}).out, read("old/rest.tsv"));
  std::string damaged = state;
  write("old/run/checkpoints/pipe.json", damaged.replace(state.find("\"skip\": ") + 8, 0, "1"));
  EXPECT_TRUE(fails_with(run({"run", "old/job.toml"}), 1, {"pipe.json is damaged", "--restart"}));
  write("old/run/checkpoints/pipe.json", seal(Json::parse(state), 2));
  EXPECT_TRUE(fails_with(run({"run", "old/job.toml"}), 1,
                         {"is in format 2", "a later version", "Use flowtrain " + program_version()}));
}

TEST_F(Pipe, WaitsPastGraceForATrainerThatHasReadEverything) {
  const Outcome outcome = run_with("cat >/dev/null; sleep 0.3; echo saved; exit 5", {"pipe.grace=0 s"});
  EXPECT_TRUE(fails_with(outcome, 5, {"error: the trainer exited with status 5"}));
  EXPECT_EQ(outcome.out, "saved\n");
  EXPECT_EQ(report()["status"], "failed");
}

TEST_F(Pipe, ATimeLimitEndsTheInputThoughThePipeIsFull) {
  const Outcome outcome = run_with("while read -r line; do sleep 0.01; done", {endless, "train.until=0.2 s"});
  EXPECT_TRUE(fails_with(outcome, 0, {"finished"}));
  EXPECT_EQ(report()["reason"], "until");
}

TEST_F(Pipe, GraceCoversTheTrainerBehindAWrapperThatDiesAtOnce) {
  write("inner", "trap 'sleep 0.2; echo saved; exit' TERM; : >ready; while :; do sleep 0.01; done 2>/dev/null");
  const Outcome outcome = interrupt("sh inner; echo unreached", SIGTERM, {"pipe.grace=10 min"});
  EXPECT_EQ(outcome.status, 143);
  EXPECT_EQ(outcome.out, "saved\n");
}

TEST_F(Pipe, OurOwnFailureWinsOverTheTrainersZeroAndIsSignalled) {
  // The bad record comes only once the trainer is ready for the signal.
  write("trainer", "trap 'echo signalled; exit 0' TERM; : >ready; while :; do sleep 0.01; done 2>/dev/null");
  const Outcome outcome = shell(
      "(until [ -e ready ]; do sleep 0.01; done; printf 'x\\t\\n') | $FLOWTRAIN run --unset stage "
      "--unset data.b --set data.a.files=- --set data.a.format=tsv --set data.a.on_bad_record=fail "
      "--set 'pipe.grace=10 min'");
  EXPECT_TRUE(fails_with(outcome, 1, {"has a field with no text"}));
  EXPECT_EQ(outcome.out, "signalled\n");
  EXPECT_EQ(report()["reason"], "error");
}

TEST_F(Pipe, TheTrainerGetsItsArgumentsAsTheyAreAndDefaultSignals) {
  const Outcome outcome = run({"run", "--set", R"(pipe.command=["printf", "[%s]", "$HOME; *", "", "a 'b'"])"});
  EXPECT_EQ(outcome.out, "[$HOME; *][][a 'b']");
  for (const int signal : {SIGINT, SIGPIPE, SIGTERM}) {
    EXPECT_TRUE(fails_with(run_with(fmt::format("kill -{} $$", signal)), 128 + signal, {"was killed by signal"}));
  }
}

TEST_F(Pipe, TheTrainerMayWriteToATerminalThatStopsBackgroundJobs) {
  const int terminal = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);
  ASSERT_TRUE(terminal >= 0 && grantpt(terminal) == 0 && unlockpt(terminal) == 0);
  write("trainer", "echo hello from the trainer; cat >/dev/null");
  const Outcome outcome = shell(
      fmt::format("setsid --wait --ctty sh -c 'stty tostop && exec $FLOWTRAIN run' <{0} >{0}", ptsname(terminal)));
  EXPECT_TRUE(fails_with(outcome, 0, {"finished"}));
  std::string screen(100, '\0');
  screen.resize(std::max<ssize_t>(0, ::read(terminal, screen.data(), screen.size())));
  close(terminal);
  EXPECT_TRUE(mentions(screen, {"hello from the trainer"}));
}

TEST_F(Pipe, ACommandThatCannotStartSaysWhy) {
  write("forbidden", "#!/bin/sh\n");
  for (const auto& [name, content] : {std::pair("bare", "echo no\n"), {"windows", "#!/bin/sh\r\n"}}) {
    std::filesystem::permissions(write(name, content), std::filesystem::perms::owner_all);
  }
  for (const auto& [command, cause] : {std::pair("no-such-trainer", "any folder of PATH"),
                                       {"bare", "write ./bare"},
                                       {"cat -n", "No shell divides"},
                                       {"./missing", "No such file"},
                                       {"./forbidden", "permission denied"},
                                       {"./", "it is a folder"},
                                       {"./bare", "no #! line"},
                                       {"./windows", "LF line ends"}}) {
    const Outcome outcome = run({"run", "--set", fmt::format("pipe.command=['{}']", command)});
    EXPECT_TRUE(fails_with(outcome, 2, {"cannot start the trainer", command, cause}));
  }
}

TEST_F(Pipe, AWrongTableIsRefusedBeforeAnyWork) {
  for (const auto& [setting, cause] : {std::pair("model.kind=transformer", "either [pipe] or [model]"),
                                       {"pipe.command=cat -n", "it must be a list"},
                                       {"pipe.command=[]", "the list is empty"},
                                       {"pipe.fields=0", "at least 1"},
                                       {"pipe.rewind=-1", "at least 0"},
                                       {"pipe.rewind=5 s", "in records"},
                                       {"pipe.grace=5 steps", "a time"},
                                       {"pipe.grase=5 s", "Did you mean grace"},
                                       {"train.until=100 steps", "can never be reached"},
                                       {"checkpoint.every=1e6 tokens", "can never be reached"}}) {
    EXPECT_TRUE(fails_with(run_with(": >started", {setting}), 2, {cause}));
  }
  EXPECT_TRUE(fails_with(run_with(": >started", {"data.a.fields=[1, 2]", "pipe.fields=3"}), 2, {"data.a has only 2"}));
  EXPECT_FALSE(exists("started") || exists("runs"));
}

TEST_F(Pipe, AProfileEndsItsTrainerAndKeepsItsOutputOutOfTheJson) {
  write("trainer", "echo $$ >pids; echo chatter; trap '' TERM; exec sleep 600");
  const Outcome outcome = succeed({"profile", "--json", "--for", "0.3 s", "--set", endless});
  EXPECT_EQ(Json::parse(outcome.out)["nodes"].back()["name"], "pipe");
  EXPECT_TRUE(!exists("pids") || survivors().empty());
  EXPECT_FALSE(exists("runs"));

  write("trainer", "exit 4");
  EXPECT_TRUE(fails_with(run({"profile", "--set", endless}), 4, {"exited with status 4"}));
  succeed({"profile", "--input-only"});
}

struct Mock {
  const char* name;
  const char* script;  ///< A signal comes at `pause`, and otherwise it goes straight on.
  int status;
};

class MockTrainer : public Pipe, public testing::WithParamInterface<std::tuple<Mock, int>> {};

TEST_P(MockTrainer, GivesTheRightStatusAndLeavesNoProcess) {
  const auto& [mock, signal] = GetParam();
  // The first two are the trainer and the keeper above it.
  const std::string script = fmt::format(
      "echo $$ >pids; echo $PPID >>pids; trap : INT TERM\n"
      "pause() {{ [ {} = 0 ] && return; sleep 600 & echo $! >>pids; : >ready; wait $!; }}\n{}",
      signal, mock.script);
  const Outcome outcome = signal == 0 ? run_with(script, {endless}) : interrupt(script, signal, {endless});
  EXPECT_EQ(outcome.status, signal == 0 ? mock.status : signal == SIGKILL ? -SIGKILL : 128 + signal) << outcome.err;
  if (signal == SIGKILL) {
    await_no_survivors();
    EXPECT_FALSE(exists("runs/job/report.json"));
  } else {
    EXPECT_THAT(survivors(), ElementsAre());
    EXPECT_EQ(report()["status"], signal != 0 ? "interrupted" : mock.status == 0 ? "finished" : "failed");
  }
}

INSTANTIATE_TEST_SUITE_P(
    , MockTrainer,
    testing::Combine(testing::Values(Mock{"FailsAtOnce", "pause; exit 3", 3},
                                     Mock{"FailsMidway", "head -n 90000 >/dev/null; pause; exit 7", 7},
                                     Mock{"StopsEarly", "head -n 100 >/dev/null; pause; exit 0", 0},
                                     Mock{"NeverReads", "trap - INT TERM; sleep 0.1; pause", 0},
                                     Mock{"ClosesItsInput", "exec <&-; sleep 0.1; pause; exit 4", 4},
                                     Mock{"IgnoresSignals", "trap '' INT TERM HUP; read -r line; pause; pause", 0},
                                     Mock{
                                         "LeavesGrandchildren",
                                         "exec 3<&0; sleep 600 <&3 & echo $! >>pids\n"
                                         "setsid sh -c 'trap \"\" INT TERM; sleep 600 & echo $! >>pids'; pause; exit 0",
                                         0}),
                     testing::Values(0, SIGINT, SIGTERM, SIGKILL)),
    [](const auto& test) {
      const int signal = std::get<1>(test.param);
      return fmt::format("{}{}{}", std::get<0>(test.param).name, signal == 0 ? "" : "_SIG",
                         signal == 0 ? "" : sigabbrev_np(signal));
    });

TEST_F(Pipe, AKillOfOurWholeProcessGroupLeavesNoProcess) {
  write("trainer", "echo $$ >pids; sleep 600 & echo $! >>pids; : >ready; wait");
  shell(
      "set -m; $FLOWTRAIN run & until [ -e ready ] || [ -z \"$(jobs -r)\" ]; do sleep 0.01; done; kill -KILL -- -$!; "
      "wait");
  await_no_survivors();
}

}  // namespace
}  // namespace flowtrain::test
