#include "nodes/store/run_state.h"

#include <charconv>
#include <stdexcept>

#include "nodes/common/io/checksum.h"
#include "nodes/common/json.h"
#include "nodes/store/sealed_json.h"
#include "nodes/store/state_json.h"

namespace flowtrain {

using Json = nlohmann::json;

// These member names are the stored format. A field that is added later must have a default.
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Progress, steps, tokens, records, epochs, seconds)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(DatasetUse, records, tokens)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RunState::StageUse, steps, tokens, data)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(TextScore, exact_match, bleu, chrf)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ChoiceScore, accuracy, normalized_accuracy)

/// Adds a count that only some jobs have, unless it is 0.
static void put_count(Json& json, const char* key, uint64_t count) {
  if (count != 0) json[key] = count;
}

static uint64_t count_at(const Json& json, const char* key) { return json.value(key, uint64_t{0}); }

static void to_json(Json& json, const Bookmark::Lane& lane) {
  json = {{"epoch", lane.epoch},
          {"record", lane.record},
          {"start_epoch", lane.start_epoch},
          {"start_record", lane.start_record},
          {"taken", lane.taken},
          {"length", lane.length}};
  put_count(json, "tokens", lane.tokens);
}

static void from_json(const Json& json, Bookmark::Lane& lane) {
  lane = {json.at("epoch"), json.at("record"), json.at("start_epoch"),  json.at("start_record"),
          json.at("taken"), json.at("length"), count_at(json, "tokens")};
}

static void to_json(Json& json, const Cursor& cursor) {
  json = {{"epoch", cursor.epoch},     {"record", cursor.record},     {"token", cursor.token},
          {"batches", cursor.batches}, {"too_long", cursor.too_long}, {"bookmark", cursor.bookmark}};
  put_count(json, "stage_steps", cursor.stage_steps);
}

static void from_json(const Json& json, Cursor& cursor) {
  cursor = {json.at("epoch"),
            json.at("record"),
            json.at("token"),
            json.at("batches"),
            json.at("too_long"),
            json.at("bookmark").get<Bookmark>(),
            count_at(json, "stage_steps")};
}

template <class T>
static Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

template <class T>
static std::optional<T> optional_at(const Json& json, const char* key) {
  return json.contains(key) && !json.at(key).is_null() ? std::optional(json.at(key).get<T>()) : std::nullopt;
}

static void to_json(Json& json, const Score& score) {
  json = {{"loss", score.loss}, {"accuracy", score.accuracy}, {"text", or_null(score.text)}};
  if (score.bits_per_byte) json["bits_per_byte"] = *score.bits_per_byte;
  if (score.choices) json["choices"] = *score.choices;
}

static void from_json(const Json& json, Score& score) {
  score = {json.at("loss"), json.at("accuracy"), optional_at<TextScore>(json, "text"),
           optional_at<double>(json, "bits_per_byte"), optional_at<ChoiceScore>(json, "choices")};
}

static void to_json(Json& json, const RunState::Trend& trend) {
  json = {{"best_cost", or_null(trend.best_cost)},
          {"last_cost", or_null(trend.last_cost)},
          {"stalls", trend.stalls},
          {"plateau", trend.plateau},
          {"decays", trend.decays}};
}

static void from_json(const Json& json, RunState::Trend& trend) {
  trend = {optional_at<double>(json, "best_cost"), optional_at<double>(json, "last_cost"), json.at("stalls"),
           json.at("plateau"), json.at("decays")};
}

static void to_json(Json& json, const Interval& interval) { json = interval.to_string(); }

static void from_json(const Json& json, Interval& interval) try {
  interval = Interval::parse(json.get<std::string>());
} catch (const std::invalid_argument&) {
  throw std::runtime_error("is damaged: " + json.dump() + " is not an interval");
}

void to_json(Json& json, const Account& account) {
  json = {{"read", account.read}, {"whole", account.whole}, {"digest", account.digest}, {"dropped", Json::object()}};
  for (const Account::Dropped& each : account.dropped) json["dropped"][std::string(each.reason.name)] = each.records;
}

void from_json(const Json& json, Account& account) {
  account = {.read = json.at("read"), .whole = json.at("whole"), .digest = json.value("digest", uint64_t{0})};
  for (const auto& [reason, records] : json.at("dropped").items()) account.drop(Drop::stored(reason), records);
}

void to_json(Json& json, const Bookmark& bookmark) {
  json = {{"stage", bookmark.stage}, {"epoch", bookmark.epoch},     {"position", bookmark.position},
          {"lanes", bookmark.lanes}, {"records", bookmark.records}, {"bad_alignments", bookmark.bad_alignments},
          {"skip", bookmark.skip}};
  put_count(json, "tokens", bookmark.tokens);
  put_count(json, "batched_tokens", bookmark.batched_tokens);
  put_count(json, "batched_records", bookmark.batched_records);
  put_count(json, "counted_ahead", bookmark.counted_ahead);
  put_count(json, "owed", bookmark.owed);
}

void from_json(const Json& json, Bookmark& bookmark) {
  bookmark = {.stage = json.at("stage"),
              .epoch = json.at("epoch"),
              .position = json.at("position"),
              .lanes = json.at("lanes"),
              .records = json.at("records"),
              .bad_alignments = json.at("bad_alignments"),
              .skip = json.at("skip"),
              .tokens = count_at(json, "tokens"),
              .batched_tokens = count_at(json, "batched_tokens"),
              .batched_records = count_at(json, "batched_records"),
              .counted_ahead = count_at(json, "counted_ahead"),
              .owed = count_at(json, "owed")};
}

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(RunState, fingerprint, progress, train_seconds, cursor, accounts,
                                                too_long, bad_alignments, stages_begun, horizon, warmup_end,
                                                micro_tokens, devices, device_choices, validated_step, best_step,
                                                best_scores, valid_sets, test_sets, trend, skipped_steps,
                                                skipped_in_a_row, metrics_bytes, events_bytes, unlogged_loss,
                                                unlogged_tokens, too_long_tokens, owes_validation, origin_scores,
                                                knows_chats, stage_start, stage_uses, leading_records, flat_step,
                                                branch_step, sharded)

namespace {

constexpr int state_version = 2;

/// Format 1 has one dataset, no stages and no modifiers.
void upgrade_from_1(Json& state) {
  const uint64_t epoch = state.at("cursor").at("epoch");
  const uint64_t record = state.at("cursor").at("record");
  state["cursor"]["bookmark"] =
      Bookmark{.epoch = epoch, .position = record, .lanes = {{.epoch = epoch, .record = record}}};
  state["accounts"] = Json::array({state.at("account")});
  state["stages_begun"] = 1;
}

uint64_t from_hex(const Json& json) {
  const auto& digits = json.get_ref<const std::string&>();
  const char* end = digits.data() + digits.size();
  uint64_t number = 0;
  const auto [rest, failure] = std::from_chars(digits.data(), end, number, 16);
  if (failure != std::errc() || rest != end) throw std::runtime_error("is damaged: a checksum is not hexadecimal");
  return number;
}

}  // namespace

std::string to_json(const StoredState& state) {
  Json json = state.run;
  if (state.run.spec) json["spec"] = *state.run.spec;
  json["step"] = state.run.progress.steps;
  json["updates"] = state.updates;
  json["data_digest"] = to_hex(state.run.data_digest);
  json["files"] = Json::object();
  for (const auto& [name, sum] : state.checksums) json["files"][name] = to_hex(sum);
  return seal(std::move(json), state_version);
}

StoredState parse_state(std::string json) {
  try {
    Json tree = unseal(std::move(json), state_version);
    if (tree.at("format") == 1) upgrade_from_1(tree);
    StoredState state{.run = tree.get<RunState>(), .updates = tree.at("updates")};
    const Json spec = tree.contains("spec") ? tree["spec"] : spec_in_fingerprint(state.run.fingerprint);
    if (!spec.is_null()) state.run.spec = std::make_shared<const ModelSpec>(spec.get<ModelSpec>());
    state.run.data_digest = from_hex(tree.at("data_digest"));
    for (const auto& [name, sum] : tree.at("files").items()) state.checksums[name] = from_hex(sum);
    return state;
  } catch (const Json::exception& error) {
    throw std::runtime_error(std::string("is damaged: ") + error.what());
  }
}

}  // namespace flowtrain
