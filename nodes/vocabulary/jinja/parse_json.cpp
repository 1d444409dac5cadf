// This file reads JSON straight into values, with no tree of the JSON library between them.

#include <stdexcept>

#include "nodes/common/json.h"
#include "nodes/vocabulary/jinja/limits.h"
#include "nodes/vocabulary/jinja/template.h"

namespace flowtrain::jinja {
namespace {

/// Takes the events of nlohmann's parser, which does not recurse.
class ValueBuilder final : public nlohmann::json::json_sax_t {
 public:
  Value result() { return std::move(result_); }

  bool null() override { return add(Value::none()); }
  bool boolean(bool truth) override { return add(truth); }
  bool number_integer(int64_t number) override { return add(number); }
  bool number_unsigned(uint64_t number) override {
    if (!std::in_range<int64_t>(number)) refuse("an integer of more than 64 bits");
    return add(number);
  }
  bool number_float(double number, const std::string& spelling) override {
    if (spelling.find_first_not_of("-0123456789") == std::string::npos) refuse("an integer of more than 64 bits");
    return add(Value(number));
  }
  bool string(std::string& text) override { return add(text); }
  bool binary(binary_t& /*bytes*/) override { return false; }

  bool start_object(size_t /*size*/) override { return open(); }
  bool key(std::string& name) override {
    open_.back().entries.emplace_back(name, Value());
    return true;
  }
  bool end_object() override { return close(Value::dict(std::move(open_.back().entries))); }
  bool start_array(size_t /*size*/) override { return open(); }
  bool end_array() override { return close(Value::list(std::move(open_.back().items))); }

  bool parse_error(size_t /*place*/, const std::string& /*token*/, const nlohmann::json::exception& error) override {
    throw std::invalid_argument(error.what());
  }

 private:
  /// An array or an object whose end has not come.
  struct Open {
    std::vector<Value> items;
    std::vector<std::pair<std::string, Value>> entries;
  };

  bool open() {
    if (open_.size() == most_json_depth) exceed(most_json_depth, "nested arrays and objects");
    open_.emplace_back();
    return true;
  }

  bool close(Value value) {
    open_.pop_back();
    return add(std::move(value));
  }

  bool add(Value value) {
    if (open_.empty()) {
      result_ = std::move(value);
      return true;
    }
    auto& [items, entries] = open_.back();
    (entries.empty() ? items.emplace_back() : entries.back().second) = std::move(value);
    check_item_count(items.size() + entries.size());
    return true;
  }

  std::vector<Open> open_;
  Value result_;
};

}  // namespace

Value parse_json(std::string_view json) try {
  ValueBuilder builder;
  nlohmann::json::sax_parse(json, &builder);
  return builder.result();
} catch (const TemplateError& error) {
  throw std::invalid_argument(error.what());
}

}  // namespace flowtrain::jinja
