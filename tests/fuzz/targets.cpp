#include "tests/fuzz/targets.h"

#include <unistd.h>

#include "nodes/common/errors.h"
#include "nodes/common/io/address.h"
#include "nodes/common/io/file_system.h"
#include "nodes/common/json.h"
#include "nodes/common/text/quantities.h"
#include "nodes/common/text/utf8.h"
#include "nodes/corpus/chat.h"
#include "nodes/corpus/convert/converted_text.h"
#include "nodes/corpus/convert/row_tag.h"
#include "nodes/corpus/parse/parlai.h"
#include "nodes/corpus/remote/braces.h"
#include "nodes/corpus/remote/s3_listing.h"
#include "nodes/corpus/scratch/buckets.h"
#include "nodes/curriculum/modifiers/words.h"
#include "nodes/formats/saved_model.h"
#include "nodes/job/job.h"
#include "nodes/job/opustrainer/to_job.h"
#include "nodes/pipe/state.h"
#include "nodes/store/safetensors.h"
#include "nodes/store/sealed_json.h"
#include "nodes/vocabulary/chat_format.h"
#include "nodes/vocabulary/listed_vocabulary.h"
#include "tests/support/unpacked.h"

namespace flowtrain::fuzz {
namespace {

void require(bool holds, const char* promise) {
  if (!holds) throw std::logic_error(promise);
}

/// None if the parser refuses its input in the way that its callers expect.
template <class Refusal = std::runtime_error, class Parse>
auto attempt(const Parse& parse) -> std::optional<decltype(parse())> {
  try {
    return parse();
  } catch (const Refusal&) {
    return std::nullopt;
  }
}

uint8_t take_byte(std::string_view& input) {
  if (input.empty()) return 0;
  const auto byte = static_cast<uint8_t>(input[0]);
  input.remove_prefix(1);
  return byte;
}

template <class Parser, class Finish>
void parse_text(Parser parser, std::string text, const Finish& finish, Chunk::Rows rows = Chunk::Rows::lines) {
  if (!text.ends_with('\n')) text += '\n';
  Chunk chunk{.memory = Bytes::copy_of(text), .parts = {{"file", text.size(), true, false, rows}}, .ends_epoch = true};
  chunk.text = {chunk.memory.data.get(), text.size()};
  parser.push(0, std::move(chunk));
  Account account;
  uint64_t records = 0;
  while (auto pulled = parser.pull()) {
    const RecordBlock block = finish(std::move(*pulled));
    account += block.account;
    records += block.size();
    for (size_t record = 0; record < block.size(); ++record)
      for_each_part(own_fields(block[record]), field_separator,
                    [](std::string_view field) { require(is_utf8(field), "fields are UTF-8"); });
  }
  require(account.whole && account.kept() == records, "each record is kept or counted");
  require(account.read <= static_cast<uint64_t>(std::ranges::count(text, '\n')), "a line makes at most one record");
}

/// The first byte chooses the format and its options.
void records(std::string_view input) {
  const uint8_t choice = take_byte(input);
  Dataset dataset{.name = "d",
                  .sides = {{.files = {Path("file")}}},
                  .format = static_cast<Dataset::Format>(choice & 3),
                  .keep_empty = (choice & 4) != 0,
                  .episodes_are_chats = (choice & 16) != 0};
  const bool other_fields = (choice & 8) != 0;
  if (dataset.format == Dataset::Format::tsv && other_fields) dataset.columns = {2, 0};
  if (dataset.format == Dataset::Format::jsonl)
    dataset.keys = other_fields ? std::vector<std::string>{(choice & 16) != 0 ? "{a.b} {d}" : "a.b", "c.1"}
                                : std::vector<std::string>{"text"};
  if (dataset.format == Dataset::Format::parlai) {
    parse_text(DialogueParser(dataset, 256), std::string(input), std::identity());
  } else {
    parse_text(LineCutter(dataset, 256), std::string(input),
               [&](const Lines& lines) { return parse_lines(dataset, lines); });
  }
}

/// Gives a text in pieces of one size.
class Trickle final : public ByteSource {
 public:
  Trickle(std::string_view text, size_t piece) : text_(text), piece_(piece) {}

  size_t read(std::span<char> out) override {
    const size_t count = text_.copy(out.data(), std::min(out.size(), piece_));
    text_.remove_prefix(count);
    return count;
  }

 private:
  std::string_view text_;
  size_t piece_;
};

/// Converts a text that arrives whole and in small pieces, and parses the lines. Gives those, or none if it is refused.
std::optional<std::string> converted(Dataset dataset, std::string_view input) {
  dataset.sides = {{.files = {Path("file")}}};
  auto rows = Chunk::Rows::lines;
  const auto in_pieces = [&](size_t piece) {
    return attempt([&] {
      convert::DefaultFields defaults;
      const convert::Shard shard{dataset, dataset.sides[0].files[0].path, defaults, [](auto&&...) {}};
      Trickle bytes(input, piece);
      convert::ConvertedText text(bytes, convert::converter_for(shard));
      std::string lines;
      std::array<char, 256> buffer{};
      while (const size_t count = text.read(buffer)) lines.append(buffer.data(), count);
      rows = text.rows();
      return lines;
    });
  };
  std::optional<std::string> lines = in_pieces(SIZE_MAX);
  require(lines == in_pieces(1 + input.size() / 50), "the lines do not depend on how the text arrives");
  if (!lines || lines->empty() || rows == Chunk::Rows::lines) return std::nullopt;
  require(lines->ends_with('\n'), "every line is ended");
  const auto parse = [&](const Lines& cut) {
    RecordBlock block = parse_lines(dataset, cut);
    require(rows != Chunk::Rows::tagged || block.account.dropped_as(Drop::bad_json) == 0, "a row becomes sound JSON");
    return block;
  };
  parse_text(LineCutter(dataset, 256), *lines, parse, rows);
  return lines;
}

/// Makes a dataset of rows with the options that the low bits of `choice` choose.
Dataset dataset_of_rows(Dataset::Container container, uint8_t choice) {
  Dataset dataset{.name = "d", .format = Dataset::Format::jsonl, .container = container, .all_ride = (choice & 2) != 0};
  if ((choice & 1) != 0)
    dataset.keys = {"en", container == Dataset::Container::table ? convert::numbered_key(1) : "{de}"};
  if ((choice & 4) != 0) dataset.riders = {"2", "score"};
  return dataset;
}

/// The first byte chooses the options, here and for the next two.
void table(std::string_view input) {
  const uint8_t choice = take_byte(input);
  Dataset dataset = dataset_of_rows(Dataset::Container::table, choice);
  dataset.table = {.header = (choice & 8) != 0};
  if ((choice & 16) != 0) dataset.table.delimiter = '\t';
  if ((choice & 32) != 0) dataset.table.quoted = true;
  if (!dataset.table.header && !dataset.keys.empty()) dataset.keys[0] = "{2}";
  dataset.column_count = std::min(choice >> 6, 2);
  dataset.may_have_prompt = choice >> 6 == 1;
  converted(dataset, input);
}

void json_array(std::string_view input) {
  const Dataset dataset = dataset_of_rows(Dataset::Container::json_array, take_byte(input) | 1);
  const std::optional<std::string> lines = converted(dataset, input);
  if (!input.starts_with('[') || std::ranges::count(input, '[') + std::ranges::count(input, '{') > 100) return;
  const nlohmann::json array = nlohmann::json::parse(input, nullptr, false);
  // That parser takes a NUL for the end of the text.
  if (!array.is_array() || input.find('\0') != std::string_view::npos) return;
  require(static_cast<size_t>(std::ranges::count(lines.value_or(""), '\n')) == array.size(), "each element is a line");
}

void tmx(std::string_view input) {
  const Dataset dataset = dataset_of_rows(Dataset::Container::tmx, take_byte(input));
  converted(dataset, input);
}

void sgml(std::string_view input) { converted({.name = "d", .container = Dataset::Container::sgml}, input); }

/// Compressions, archives and encodings.
void framing(std::string_view input) {
  const auto in_pieces = [&](size_t piece) {
    return attempt([&] { return test::Unpacked::of(std::string(input), piece); });
  };
  const std::optional<std::string> whole = in_pieces(4096);
  const std::optional<std::string> trickled = in_pieces(7);
  require(!whole || whole->empty() || whole->ends_with('\n'), "every line is ended");
  require(!whole || !trickled || *whole == *trickled, "the text does not depend on how its bytes arrive");
}

void quantities(std::string_view input) {
  if (const auto size = attempt<std::invalid_argument>([&] { return parse_size(input); }))
    require(parse_size(exact_size(*size)) == *size, "a size reads back");
  if (const auto interval = attempt<std::invalid_argument>([&] { return Interval::parse(input); })) {
    const Interval again = Interval::parse(interval->to_string());
    require(again.amount == interval->amount && again.unit == interval->unit, "an interval reads back");
    if (interval->amount > 0) interval->recurs({}, {.steps = 7, .tokens = 7, .records = 7, .epochs = 7, .seconds = 7});
  }
}

void alignments(std::string_view input) {
  if (!is_utf8(input)) return;
  std::string record(input);
  std::ranges::replace(record, '\t', field_separator);
  const modifiers::Fields fields(record);
  modifiers::AlignedPair pair;
  if (!fields.aligned() || !pair.read(fields)) return;
  for (const modifiers::Link& link : pair.links)
    require(link.source < pair.source.size() && link.target < pair.target.size(), "links name words that are there");
}

/// As it is, and with a header that ends at the first line's end, so that its length is right.
void safetensors(std::string_view input) {
  const uint64_t length = std::min(input.find('\n'), input.size() - 1) + 1;
  for (const std::string& content :
       {std::string(input), std::string(reinterpret_cast<const char*>(&length), sizeof(length)) + std::string(input)}) {
    for (const gpu::HostTensor& tensor :
         attempt([&] { return parse_safetensors(content); }).value_or(std::vector<gpu::HostTensor>())) {
      uint64_t count = 1;
      for (const int64_t extent : tensor.shape) count *= extent;
      require(count == tensor.values.size() && count <= content.size(), "a tensor has the values of its shape");
    }
  }
}

/// As it is, and with the right checksum.
void state(std::string_view input) {
  std::vector<std::string> texts{std::string(input)};
  const auto json = nlohmann::json::parse(input, nullptr, false);
  if (json.is_object()) texts.insert(texts.end(), {seal(json, 1), seal(json, 2)});
  for (const std::string& text : texts) {
    if (const auto stored = attempt([&] { return parse_state(text); }))
      require(parse_state(to_json(*stored)).run.cursor == stored->run.cursor, "a state reads back");
    if (const auto piped = attempt([&] { return parse_pipe_state(text); }))
      require(parse_pipe_state(to_json(*piped)).position == piped->position, "a pipe's state reads back");
  }
}

/// Every way to read each bucket. None if the file is found to be damaged.
std::optional<std::vector<std::string>> read_buckets(const Scratch& scratch, std::string_view content) try {
  ScratchFile file = scratch.temporary();
  file.append(content);
  const std::optional<Buckets> buckets = Buckets::open(std::move(file));
  if (!buckets) return std::nullopt;
  std::vector<std::string> contents(buckets->size());
  for (size_t bucket = 0; bucket < buckets->size(); ++bucket) {
    buckets->read_in_order(bucket, [&](std::string_view piece) { contents[bucket] += piece; });
    std::string backwards;
    buckets->read(bucket, [&](std::string_view piece) { backwards += piece; });
    std::vector<char> loaded(buckets->bytes(bucket) + Buckets::load_margin);
    buckets->load(bucket, loaded.data());
    require(backwards == std::string_view(loaded.data(), buckets->bytes(bucket)), "load gives what read does");
  }
  return contents;
} catch (const ScratchDamaged&) {
  return std::nullopt;
}

Path own_folder() { return std::filesystem::temp_directory_path() / ("flowtrain-fuzz-" + std::to_string(getpid())); }

/// The first bytes say how to damage a file whose entries the rest gives.
void scratch(std::string_view input) {
  const Scratch folder(own_folder());
  const size_t from_end = take_byte(input) + size_t{256} * take_byte(input);
  const uint8_t length = take_byte(input);
  const std::string_view damage = input.substr(0, length % 32);
  input.remove_prefix(damage.size());

  std::vector<std::string> written(3);
  BucketWriter writer(folder.create("file"), written.size(), 0);
  while (!input.empty()) {
    const uint8_t choice = take_byte(input);
    const std::string entry(1 + size_t{4} * choice, static_cast<char>(input.size()));
    entry.copy(writer.add(choice % 3, entry.size()), entry.size());
    written[choice % 3] += entry;
  }
  const uint64_t bytes = std::move(writer).finish("label").file_bytes();
  std::string content(bytes, '\0');
  folder.open("file")->read(0, content);
  folder.clear();
  require(read_buckets(folder, content) == written, "buckets read back");
  content.replace(bytes - from_end % bytes, length < 128 ? damage.size() : length / 32, damage);
  require(read_buckets(folder, content).value_or(written) == written, "damage never passes for data");
}

/// Files that last as long as this does.
class Folder {
 public:
  Folder() { std::filesystem::create_directories(path_); }
  Folder(const Folder&) = delete;
  Folder& operator=(const Folder&) = delete;
  ~Folder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  const Path& path() const { return path_; }
  Path write(const std::string& name, std::string_view content) const {
    FileSystem().write(path_ / name, [&](const Emit& emit) { emit(content); });
    return path_ / name;
  }

 private:
  Path path_ = own_folder();
};

/// A job finds its files, so only one that can name none outside its folder is loaded whole.
bool stays_in_folder(std::string_view input) {
  return input.find_first_of("/~\\$") == std::string_view::npos && input.find("..") == std::string_view::npos;
}

void job(std::string_view input) {
  const Folder folder;
  folder.write("a.tsv", "a\tb\n");
  const JobSource source{folder.write("job.toml", input)};
  if (!attempt<UsageError>([&] { return read_settings(source); }) || !stays_in_folder(input)) return;
  const std::optional<Job> loaded = attempt([&] { return load_job(source); });
  if (!loaded) return;
  const JobSource resolved{folder.write("job.toml", to_toml(loaded->resolved))};
  require(attempt([&] { return read_settings(resolved); }).has_value(), "a resolved job reads back");
}

void yaml(std::string_view input) {
  const Folder folder;
  folder.write("a.tsv", "a\tb\n");
  const opustrainer::Flags flags{.config = folder.write("c.yml", input), .trainer = {"cat"}};
  const auto translation = attempt<UsageError>([&] { return opustrainer::translate(flags); });
  if (translation && stays_in_folder(input))
    attempt([&] { return load_job({.file = flags.config, .content = translation->job}); });
}

/// A model's folder. The input is its files, in the order below, with a form feed between them. An empty one is absent.
void model(std::string_view input) {
  const Folder folder;
  for (const char* name : {"config.json", "tokenizer.json", "tokenizer_config.json", "generation_config.json",
                           "model.safetensors.index.json", "options.json"}) {
    const std::string_view content = input.substr(0, input.find('\f'));
    input.remove_prefix(std::min(input.size(), content.size() + 1));
    if (!content.empty()) folder.write(name, content);
  }
  folder.write("model.safetensors", input);
  const std::optional<SavedModel> loaded = attempt([&] { return load_saved_model(folder.path()); });
  if (!loaded) return;
  std::vector<int32_t> ids;
  loaded->vocabularies.target().encode("Any text, é松", ids);
  require(std::ranges::all_of(ids, [&](int32_t id) { return id >= 0 && id < loaded->config.vocabulary; }),
          "each token has an embedding");
}

/// An address, which is only taken apart.
void address(std::string_view input) {
  hide_credentials(input);
  const auto written = attempt<UsageError>([&] { return Address::parse(without_credentials(std::string(input))); });
  if (!written) return;
  require(written->user.empty() && written->password.empty(), "a written address has no credentials");
  attempt<UsageError>([&] { return remote::brace_choices(written->path); });
}

/// A page of a bucket's listing.
void listing(std::string_view input) {
  attempt<std::invalid_argument>([&] { return remote::ListingPage::parse(input); });
}

/// A chat template, which then renders a chat.
void chat_template(std::string_view input) {
  static const auto vocabulary = parse_listed(VocabularyOptions::Kind::character, "a\n");
  const std::string record =
      chat_record({{"system", "é"}, {"user", "a"}, {"assistant", " b\n"}, {"user", ""}, {"assistant", "a</s>"}});
  const auto chat = attempt([&] {
    return ChatFormat(*vocabulary, {repair_utf8(std::string(input))}, {1})
        .encode(record, {50, ChatFormat::Options::Keep::end});
  });
  require(!chat || chat->scored.empty() || chat->scored.size() == chat->ids.size(), "each token is scored or not");
}

}  // namespace

const std::map<std::string, Target>& targets() {
  static const std::map<std::string, Target> all{{"records", records},
                                                 {"table", table},
                                                 {"json", json_array},
                                                 {"tmx", tmx},
                                                 {"sgml", sgml},
                                                 {"framing", framing},
                                                 {"quantities", quantities},
                                                 {"alignments", alignments},
                                                 {"safetensors", safetensors},
                                                 {"state", state},
                                                 {"scratch", scratch},
                                                 {"job", job},
                                                 {"yaml", yaml},
                                                 {"address", address},
                                                 {"listing", listing},
                                                 {"model", model},
                                                 {"template", chat_template}};
  return all;
}

}  // namespace flowtrain::fuzz
