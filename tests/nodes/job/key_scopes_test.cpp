// Every key of a job either must stay the same at a resume, or is declared free. The free ones are listed here, so that
// freeing a key takes two decisions.

#include <set>

#include "nodes/job/fingerprint.h"
#include "tests/support/sandbox.h"

namespace flowtrain::test {
namespace {

/// By table, with no dataset's or stage's name. A table alone stands for all of its keys.
const std::set<std::string> free_keys{"output",
                                      "data.on_bad_record",
                                      "data.on_bad_file",
                                      "valid",
                                      "test",
                                      "vocab.max_unknown",
                                      "batch.micro_tokens",
                                      "stage.rate",
                                      "train",
                                      "validate",
                                      "checkpoint",
                                      "resources",
                                      "profile",
                                      "node",
                                      "pipe"};

/// Their paths may change. The fingerprint has what the files hold.
const std::set<std::string> file_keys{"files", "source",        "target", "alignment", "file",
                                      "from",  "chat_template", "path",   "dropped"};

/// Between them, these give every key.
const Words jobs{R"(
seed = 2
output = "out"
modifier = [{ kind = "upper_case", probability = 0.1 }]
stage = [{ name = "s", mix = { a = 1 }, until = "1 epochs of a", batch_tokens = 900, dropout = 0.2, rate = 0.1, modifiers = [{ kind = "title_case", probability = 0.1 }] }]
data.a = { source = "a.txt", target = "a.txt", alignment = "a.txt", keep_empty = true, on_bad_record = "fail", on_bad_file = "read", clean = [{ kind = "identical", min_words = 2 }], filter = { min_words = 1, max_words = 9, max_ratio = 2 }, hold_out = 1, dedup = true, near_dedup = { rows = 2 }, shuffle = "window", window = 5 }
valid.v = { source = "a.txt", target = "a.txt", references = ["a.txt"] }
vocab = { size = 300, sample = "1 MiB", normalize = "nfkc", byte_fallback = false, split_digits = true, symbols = ["<a>"], max_unknown = 0.9 }
batch = { sequences = 4, micro_tokens = 512, sortagrad = 1 }
model = { kind = "transformer", kv_heads = 2, bias = false, norm_kind = "rms", norm_epsilon = 1e-6, positions = "rotary", rotary_base = 500, rotary_scaling = { factor = 2 }, length = 512 }
optimizer = { schedule = "cosine", decay_until = "9 steps", warmup = "2 steps", min_rate = 1e-6, ema = 0.9 }
validate = { metric = "bleu", patience = 2, target = 30, max_records = 5, max_length = 99, tokenize = "zh" }
train = { until = "9 steps", normalize = "sequences" }
resources.scratch = "scratch"
profile = { stall = "9 s", trace = "trace.json" }
node.parse = { workers = 2, buffer = "1 MiB" }
)",
                 R"(
data.a = { files = "a.tsv", header = false, delimiter = ",", quoted = true, fields = [1], hold_out = 1, exclude_held_out = { words = 3 } }
vocab = { min_count = 2 }
model = { kind = "elmo", negatives = 2 }
optimizer = { kind = "adagrad", initial_accumulator = 1, schedule = "step", decay_after = "2 epochs" }
)",
                 R"(
data.a = { files = "a.txt", hold_out = 1 }
vocab = { kind = "bpe", file = "a.txt", end_token = "a" }
model = { kind = "lstm" }
optimizer = { schedule = "plateau" }
)",
                 R"(
data.a.files = "a.tsv"
pipe = { command = ["cat"], fields = 1, rewind = 5 }
)", R"(
data.a = { files = "a.txt", format = "parlai", chat = true, special_tokens = false }
vocab = { start_token = "", chat_template = "a.txt" }
model = { kind = "transformer-lm", head_dim = 6, qk_norm = true, bias = false, qkv_bias = true, sliding_window = 9 }
optimizer.state = "bf16"
train.recompute = true
)", R"(
data.a.files = "a.txt"
model = { from = "llama", weights = "int8", lora = { rank = 2, alpha = 3, dropout = 0.1, targets = ["q_proj"] } }
)", R"(
data.a = { files = "a.tsv", fields = [1, 2, 3], source_prefix = "<s1>", target_prefix = "<t1>" }
vocab.alpha = 0.5
model = { preset = "bergamot-tiny", scale_embeddings = false }
train.guided_alignment = 0.1
)", R"(
data.a.files = "a.tsv"
translate = { from = "marian", beam = 2, n_best = 2, pick = "chrf", length = 9 }
write.path = "b.tsv"
)", R"(
data.a.files = "a.txt"
valid.v = { files = "a.tsv", fields = [1], choices = [2, 3], answer = 4 }
stage = [{ name = "s", mix_by = "tokens", until = "9 steps" }]
batch.mask_documents = true
model = { preset = "llama" }
optimizer = { kind = "muon", schedule = "wsd" }
train.branch_from = "other"
)", R"(
data.a.files = "a.tsv"
score = { from = "marian", keep = 0.5 }
write.path = "b.tsv"
)", R"(
data.a = { files = "a.tsv", clean = "pairs" }
write = { path = "b.tsv", shard_size = "1 MiB", fields = ["source"], dropped = "c.tsv" }
)"};

/// Such as "data" for `data.news.filter`.
std::string top_table_of(const ResolvedKey& key) { return key.table.substr(0, key.table.find('.')); }

class KeyScopes : public testing::Test, public Sandbox {
 protected:
  KeyScopes() {
    write("a.txt", "a\n");
    write("a.tsv", "a\tb\n");
    std::filesystem::create_directory_symlink(source_path("tests/references/llama"), path("llama"));
    std::filesystem::create_directory_symlink(source_path("tests/references/translation/marian-ssru"), path("marian"));
  }

  Job load(const std::string& text, const Words& settings = {}) const {
    return load_job({write("job.toml", text), settings});
  }

  /// As the parser lists them when it meets a key that it does not know.
  Words known_keys(const std::string& table) const {
    std::string text = error_of(
        [&] { load(table == "write" ? jobs.back() : jobs[table == "pipe" ? 3 : 0], {table + ".unheard_of=1"}); });
    text = text.substr(text.rfind(" are ") + 5);
    std::ranges::replace_if(text, [](char letter) { return letter == ',' || letter == '.'; }, '\n');
    std::erase(text, ' ');
    return lines_of(text);
  }
};

TEST_F(KeyScopes, AChangeToAnyKeyIsRefusedAtAResumeUnlessItIsDeclaredFree) {
  std::set<std::string> walked{"model.lora",   "data.filter",     "data.near_dedup", "data.exclude_held_out",
                               "data.clean",   "data.references", "data.choices",    "data.answer",
                               "vocab.source", "vocab.target",    "stage.mix",       "stage.modifiers",
                               "model.preset"};
  for (const std::string& text : jobs) {
    const Job job = load(text);
    for (size_t index = 0; index < job.resolved.size(); ++index) {
      const ResolvedKey& key = job.resolved[index];
      const std::string table = top_table_of(key);
      const std::string name = table.empty() ? key.key : table + "." + key.key;
      walked.insert(name);
      Job changed = job;
      changed.resolved[index].value += "1";
      const bool refused = !list_changes(fingerprint_of(job), fingerprint_of(changed), {}).empty();
      const bool is_free = free_keys.contains(name) ||
                           (free_keys.contains(table) && key.key != "guided_alignment" && key.key != "links") ||
                           (table == "optimizer" && key.key != "kind" && key.key != "state");
      EXPECT_EQ(refused, !is_free && (!file_keys.contains(key.key) || name == "translate.alignment")) << key.dotted();
    }
  }
  for (const std::string table : {"data.a", "stage.s", "vocab", "batch", "model", "optimizer", "train", "validate",
                                  "checkpoint", "resources", "profile", "node.parse", "pipe", "write"}) {
    const Words keys = known_keys(table);
    EXPECT_GE(keys.size(), 2) << table;
    for (const std::string& key : keys)
      EXPECT_TRUE(walked.contains(table.substr(0, table.find('.')).append(".").append(key))) << table << " " << key;
  }
}

TEST_F(KeyScopes, AKeyThatDeclaresNothingMustNotChange) {
  Job job = load(jobs[1]);
  const Fingerprint before = fingerprint_of(job);
  Section top(make_settings({{"model.lora.rank", "8"}}, ""), "", {{"model"}}, job.resolved);
  top.table("model", {{"lora"}}).table("lora", {{"rank"}}).integer("rank", 0);
  EXPECT_TRUE(mentions(list_changes(before, fingerprint_of(job), {}), {"model.lora.rank"}));
  EXPECT_NE(data_part_of(fingerprint_of(job), job), data_part_of(before, job));
}

TEST_F(KeyScopes, ScratchOutlastsAChangeThatLeavesTheRecordsAlone) {
  const auto label_with = [&](const std::string& setting) {
    const Job job = load(jobs[0], {setting});
    return data_part_of(fingerprint_of(job), job);
  };
  for (const char* setting : {"batch.length=9", "vocab.size=400", "optimizer.kind=sgd", "stage.s.name=t"})
    EXPECT_EQ(label_with(setting), label_with("seed=2")) << setting;
  for (const char* setting : {"seed=3", "data.a.filter.max_words=8", "data.a.dedup=false"})
    EXPECT_NE(label_with(setting), label_with("seed=2")) << setting;
}

}  // namespace
}  // namespace flowtrain::test
