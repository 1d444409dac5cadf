#include <fmt/core.h>

#include <set>
#include <span>

#include "nodes/common/errors.h"
#include "nodes/common/text/utf8.h"
#include "nodes/corpus/source/find.h"
#include "nodes/job/tables/tables.h"
#include "nodes/vocabulary/mapped/files.h"

namespace flowtrain {
namespace {

const Names layouts(BatchOptions::layout_names.begin(), BatchOptions::layout_names.end());

const std::string& name_of(BatchOptions::Layout layout) { return layouts[static_cast<size_t>(layout)]; }

/// Such as an ESPnet dictionary.
bool names_a_list(Section& table) {
  const Setting* file = table.has("file") ? table.take("file") : nullptr;
  return file != nullptr && !file->text.ends_with(".model") && !file->text.ends_with(".spm");
}

void check_bpe_options(const Section& size, const Section& end, const VocabularyOptions& options) {
  if (const int64_t least = 257 + std::ssize(options.symbols); options.size < least)
    size.fail("size",
              fmt::format("a byte-level BPE needs {} tokens for its bytes, its end token and any symbols.\n  Raise it.",
                          least));
  // Such a spelling is no token that merges could make.
  const std::string& text = options.end_token;
  if (end.has("end_token") &&
      (text.size() < 3 || !std::ranges::all_of(text, [](char byte) { return byte > ' ' && byte < 127; }) ||
       std::isalnum(text.front()) != 0 ||
       std::ranges::none_of(text, [](char byte) { return std::isalpha(byte) != 0; })))
    end.fail("end_token", R"(it must be ASCII letters inside marks, such as "<|endoftext|>" or "</s>".)");
}

/// `own` is the vocabulary's table, and `common` gives the keys that it lacks.
VocabularyOptions read_vocabulary(Section& own, Section& common, VocabularySide side, Job& job) {
  using Kind = VocabularyOptions::Kind;
  constexpr int64_t most_tokens = 1 << 24;
  const auto table_of = [&](const char* key) -> Section& { return own.has(key) || !common.has(key) ? own : common; };
  const auto has = [&](const char* key) { return table_of(key).has(key); };
  const size_t first_noted = job.resolved.size();

  VocabularyOptions options{.lossy_if_small = !job.model || job.model->has_source(), .side = side};
  options.elmo = job.model && job.model->traits().reads_spelling;
  const bool words = options.elmo || (job.model && job.model->recurrent() && names_a_list(table_of("file")));
  const bool mapped = has("file") && is_yaml_name(table_of("file").take("file")->text);
  options.kind = static_cast<Kind>(
      table_of("kind").choice("kind",
                              mapped  ? "mapped"
                              : words ? "word"
                                      : "sentencepiece",
                              {{VocabularyOptions::kind_names.begin(), VocabularyOptions::kind_names.end()}}));
  if (options.elmo && options.kind != Kind::word)
    table_of("kind").fail("kind", "ELMo predicts whole words.\n  Choose \"word\".");
  const bool asks_to_learn = std::ranges::any_of(learning_keys, [&](const std::string& key) { return own.has(key); });
  if (own.has("file") || (common.has("file") && !asks_to_learn)) {
    options.file = table_of("file").path("file", {});
    try {
      if (job.has_inputs && find_files(options.file) != std::vector{options.file})
        throw UsageError("it must name one file.");
    } catch (const UsageError& error) {
      table_of("file").fail("file", error.what());
    }
    if (options.kind == Kind::bpe && has("end_token")) options.end_token = table_of("end_token").text("end_token", "");
    if (options.kind != Kind::bpe && own.has("end_token"))
      own.fail("end_token", R"(it applies only with kind = "bpe".)");
    if (own.has("symbols") && !options.elmo) options.symbols = read_symbols(own);
    own.refuse_unread("where " + options.key() + ".file gives the vocabulary");
  } else if (options.kind == Kind::mapped) {
    table_of("kind").fail(
        "kind", fmt::format("a \"mapped\" vocabulary is given, and never learned.\n  Name a vocab.yml in {}.file.",
                            options.key()));
  } else {
    const bool has_pieces = options.kind == Kind::sentencepiece || options.kind == Kind::bpe;
    if (has_pieces || has("size")) {
      options.size = table_of("size").integer("size", 8000, options.elmo ? 4 : 3, most_tokens);
    }
    if (!has_pieces) options.min_count = table_of("min_count").integer("min_count", 1);
    if (options.kind != Kind::character) {
      const uint64_t sample = table_of("sample").size("sample", options.sample);
      if (sample < 64 << 10 || sample > 1 << 30) table_of("sample").fail("sample", "it must be from 64 KiB to 1 GiB.");
      // At its default it stays out of the fingerprint, as the first checkpoints lack it.
      if (std::exchange(options.sample, sample) == sample) job.resolved.pop_back();
    }
    if (options.kind == Kind::sentencepiece) {
      // They are noted only where they are given, since their defaults depend on what the size has room for.
      if (has("normalize")) options.nfkc = table_of("normalize").choice("normalize", "", {{"none", "nfkc"}}) == 1;
      if (has("byte_fallback")) options.byte_fallback = table_of("byte_fallback").flag("byte_fallback", true);
    }
    if (has_pieces) {
      if (has("split_digits")) options.split_digits = table_of("split_digits").flag("split_digits", false);
      if (has("symbols")) options.symbols = read_symbols(table_of("symbols"));
    }
    if (options.kind == Kind::bpe) {
      if (has("end_token")) options.end_token = table_of("end_token").text("end_token", "");
      check_bpe_options(table_of("size"), table_of("end_token"), options);
    }
    own.refuse_unread(options.kind == Kind::character ? "to characters, which are all counted"
                      : options.kind == Kind::word    ? "to a list of words"
                      : options.kind == Kind::bpe     ? "to a byte-level BPE, which rewrites no text and has every byte"
                                                      : "to SentencePiece");
  }
  for (ResolvedKey& key : std::span(job.resolved).subspan(first_noted)) {
    key.table = options.key();
    key.header = "[" + key.table + "]";
  }
  return options;
}

/// Reads the keys of `vocab` that say what the tokens are. `side_keys` are those that a side's table may have.
void read_tokens(Section& vocab, const Choices& side_keys, Job& job) {
  if (!job.from.empty() && !job.origin) return;
  if (job.origin && !job.origin->vocabularies.empty()) return take_origin_vocabularies(vocab, side_keys, job);
  const bool from_marian = job.origin && job.origin->format == ModelInfo::Format::marian;
  if (from_marian && !vocab.has("file") && !(vocab.has("source") && vocab.has("target")))
    vocab.fail("file", fmt::format("{} has no vocabulary beside it.\n  Name the one that it was trained with.",
                                   job.from.string()));
  if (!vocab.has("source") && !vocab.has("target") && !(from_marian && job.origin->has_two_vocabularies)) {
    job.vocabularies = {read_vocabulary(vocab, vocab, VocabularySide::both, job)};
    return;
  }
  if (job.model && !job.model->has_source()) {
    vocab.fail(vocab.has("source") ? "source" : "target",
               "a language model has one vocabulary.\n  Put these keys under [vocab].");
  }
  Section source = vocab.table("source", side_keys);
  Section target = vocab.table("target", side_keys);
  job.vocabularies = {read_vocabulary(source, vocab, VocabularySide::source, job),
                      read_vocabulary(target, vocab, VocabularySide::target, job)};
  vocab.refuse_unread("to either [vocab.source] or [vocab.target], as they are set");
}

void read_vocabularies(Section& top, Job& job) {
  Choices side_keys{{"kind", "file", "end_token"}};
  side_keys.known.insert(side_keys.known.begin() + 1, learning_keys.begin(), learning_keys.end());
  Choices keys = side_keys;
  keys.known.insert(keys.known.end(), {"start_token", "chat_template", "max_unknown", "alpha", "source", "target"});
  Section vocab = top.table("vocab", keys);
  vocab.declare(Scope::nothing, {"max_unknown"});
  vocab.declare(Scope::data, {"chat_template"});  // It drops the chats that it rejects.
  if (vocab.has("max_unknown")) job.max_unknown = vocab.real("max_unknown", 0, {.most = 1});
  if (vocab.has("alpha")) job.piece_alpha = static_cast<float>(vocab.real("alpha", 0, {.most = 1}));
  const VocabularyOptions conventions = read_convention_keys(vocab, job);
  read_tokens(vocab, side_keys, job);
  const auto has_pieces = [](const VocabularyOptions& options) {
    return options.kind == VocabularyOptions::Kind::sentencepiece || options.kind == VocabularyOptions::Kind::mapped;
  };
  if (job.piece_alpha > 0 &&
      ((job.model && !job.model->has_source()) || !std::ranges::all_of(job.vocabularies, has_pieces)))
    vocab.fail("alpha", "it samples the pieces of a translation model's SentencePiece vocabulary.\n  Remove it.");
  add_prefix_symbols(job);
  for (VocabularyOptions& options : job.vocabularies) {
    options.start_token = conventions.start_token;
    options.chat_template = conventions.chat_template;
  }
  prepare_for_chats(job,
                    job.origin && (job.origin->knows_chats || job.origin->format != ModelInfo::Format::checkpoint));
}

void refuse_prompts(const Section& batch, const Job& job, std::vector<Dataset>& datasets) {
  for (Dataset& dataset : datasets) {
    dataset.may_have_prompt = false;
    if (dataset.episodes_are_chats)
      batch.fail("layout",
                 fmt::format("{} would join one chat of {} to the next.\n  Chats take \"sentences\" or \"packed\".",
                             name_of(job.batch.layout), dataset.key()));
    if (dataset.field_count() != 2) continue;
    batch.fail(
        "layout",
        !job.model->traits().writes_text
            ? fmt::format("{} has pairs, and ELMo reads text alone.\n  Choose one of its `fields`.", dataset.key())
            : fmt::format("{} would join one pair of {} to the next.\n  Prompts and completions take \"sentences\".",
                          name_of(job.batch.layout), dataset.key()));
  }
}

std::string usual_layout(const Job& job) {
  if (!job.model || job.model->has_source()) return "sentences";
  if (job.model->recurrent())
    return job.origin && job.origin->spec.batch.layout == BatchOptions::Layout::stream ? "stream" : "sentences";
  const auto is_text = [](const Dataset& dataset) {
    return dataset.format == Dataset::Format::text && dataset.sides.size() == 1;
  };
  return std::ranges::all_of(job.data, is_text) ? "blocks" : "sentences";
}

void read_batch(Section& top, Job& job) {
  constexpr int64_t most_tokens = 1 << 28;  // A pool's offsets are 32 bits wide.
  Section batch = top.table("batch", {{"layout", "tokens", "sequences", "length", "too_long", "pool", "micro_tokens",
                                       "sortagrad", "mask_documents"}});
  batch.declare(Scope::ranks, {"micro_tokens"});
  BatchOptions& options = job.batch;
  const bool language_model = job.model && !job.model->has_source();
  options.layout = read_layout(batch, usual_layout(job), job.model);
  const bool blocks = options.joins_records();
  if (blocks && job.model && !language_model) {
    batch.fail("layout", name_of(options.layout) +
                             " would join one pair to the next.\n  A translation model takes \"sentences\".");
  }
  for (std::vector<Dataset>* datasets : {&job.data, &job.held_out}) {
    if (language_model && (blocks || !job.model->traits().writes_text)) refuse_prompts(batch, job, *datasets);
  }

  const int64_t model_length = job.model && job.model->length != 0 ? job.model->length : INT64_MAX;
  if (job.origin) options.length = job.origin->spec.batch.length;
  const int64_t window = job.model && job.model->window != 0 ? job.model->window : INT64_MAX;
  options.length = batch.integer("length", std::min({options.length, model_length, window}), 1, 1 << 20);
  if (options.length > window) {
    batch.fail("length", fmt::format("it is {}, but the model has a sliding window of {}, and flowtrain attends to "
                                     "whole sequences.\n  Lower it to that.",
                                     options.length, window));
  }
  if (options.length > model_length) {
    batch.fail("length", fmt::format("it is {}, but the model has only {} positions.\n  Lower it{}.", options.length,
                                     model_length,
                                     job.origin && job.model->positions == gpu::ModelConfig::Positions::learned
                                         ? ""
                                         : ", or raise model.length"));
  }
  if (batch.has("tokens") || !batch.has("sequences")) {
    options.tokens = batch.integer("tokens", std::max<int64_t>(4096, options.length), 1, most_tokens);
  }
  if (batch.has("sequences")) {
    options.sequences = batch.integer("sequences", 0, 1, most_tokens / (batch.has("tokens") ? 1 : options.length));
  }
  if (blocks && options.tokens < options.length) {
    batch.fail("tokens", fmt::format("{} cannot hold one block of batch.length ({}).", options.tokens, options.length));
  }
  if (!blocks) {
    options.too_long = read_too_long(batch);
    options.sortagrad = batch.integer("sortagrad", 0, 0);
  }
  if (batch.has("mask_documents")) {
    if (options.layout != BatchOptions::Layout::blocks && (job.model || job.from.empty()))
      batch.fail("mask_documents", R"(it applies only with layout = "blocks".)");
    options.mask_documents = batch.flag("mask_documents", false);
  }
  options.pool = batch.integer("pool", options.pool, 1, most_tokens);
  if (batch.has("micro_tokens")) job.micro_tokens = batch.integer("micro_tokens", 0, 1, most_tokens);
  batch.refuse_unread(options.layout == BatchOptions::Layout::stream
                          ? "to a stream, which takes records of any length"
                          : "to blocks, which all have one length and take records of any");
}

}  // namespace

std::vector<std::string> read_symbols(Section& table) {
  std::vector<std::string> symbols;
  Names quoted;
  std::set<std::string> seen;
  const bool none = table.take("symbols")->type == Setting::Type::list && table.take("symbols")->items.empty();
  for (const Setting* item : none ? std::vector<const Setting*>() : table.one_or_more("symbols")) {
    const std::string& symbol = symbols.emplace_back(table.text_of("symbols", *item));
    quoted.push_back(toml_string(symbol));
    const bool names_byte = symbol.size() == 6 && symbol.starts_with("<0x") && symbol.ends_with('>');
    if (symbol == "<unk>" || symbol == "</s>" || names_byte)
      table.fail("symbols", quoted.back() + " is the name of one of the vocabulary's own tokens.\n  Remove it.");
    if (!seen.insert(symbol).second) table.fail("symbols", quoted.back() + " is there twice.\n  Remove one.");
  }
  table.note_list("symbols", quoted);
  return symbols;
}

BatchOptions::Layout read_layout(Section& table, const std::string& usual,
                                 const std::optional<gpu::ModelConfig>& model) {
  const auto layout = static_cast<BatchOptions::Layout>(table.choice("layout", usual, {layouts}));
  if (layout == BatchOptions::Layout::stream && model && !model->recurrent()) {
    table.fail("layout",
               "a stream carries a recurrent model's state, and a Transformer has none.\n  Choose \"blocks\" or "
               "\"sentences\".");
  }
  return layout;
}

BatchOptions::TooLong read_too_long(Section& table) {
  return static_cast<BatchOptions::TooLong>(
      table.choice("too_long", "drop", {{BatchOptions::too_long_names.begin(), BatchOptions::too_long_names.end()}}));
}

void read_batching(Section& top, Job& job) {
  read_vocabularies(top, job);
  read_batch(top, job);
}

}  // namespace flowtrain
