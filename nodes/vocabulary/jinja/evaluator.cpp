#include "nodes/vocabulary/jinja/evaluator.h"

#include <fmt/core.h>

#include <algorithm>
#include <forward_list>

#include "nodes/vocabulary/jinja/access.h"
#include "nodes/vocabulary/jinja/limits.h"
#include "nodes/vocabulary/jinja/loop.h"
#include "nodes/vocabulary/jinja/printing.h"
#include "nodes/vocabulary/jinja/template.h"

namespace flowtrain::jinja {
namespace {

/// The number in a value of the kind `function` is a place in this list.
constexpr auto global_functions =
    std::to_array<std::string_view>({"namespace", "raise_exception", "range", "dict", "strftime_now"});

class Evaluator {
 public:
  explicit Evaluator(uint64_t input_bytes) : budget_(input_bytes) {}

  std::string run(const Program& program, const Value& variables) try {
    inputs_.reserve(program.inputs.size());
    for (const Value& name : program.inputs) inputs_.push_back(input(variables, name));
    Frame frame(*this, program.root, nullptr);
    execute(program.root.statements, frame);
    return std::move(output_);
  } catch (const TemplateError& error) {
    throw TemplateError(fmt::format("line {}: {}", line_, error.what()));
  } catch (const Rejected& error) {
    if (raised_) throw;
    throw Rejected(fmt::format("line {}: {}", line_, error.what()));
  }

 private:
  enum class Flow : uint8_t { onward, break_loop, continue_loop };

  /// The variables of one run of a block. A macro or a `loop` can outlive its frame in a namespace, so that its value
  /// holds the frame's serial number and not its address.
  struct Frame {
    Frame(Evaluator& owner, const Block& block, Frame* enclosing)
        : evaluator(owner),
          outer(enclosing),
          below(owner.top_),
          serial(++owner.frames_made_),
          reservation(block.initial.size() * sizeof(Value)) {
      Budget::spend(1 + block.initial.size());
      slots.reserve(block.initial.size());
      for (const Address& address : block.initial) slots.push_back(owner.read(address, *this));
      owner.top_ = this;
    }
    ~Frame() { evaluator.top_ = below; }
    Frame(const Frame&) = delete;
    Frame& operator=(const Frame&) = delete;

    Evaluator& evaluator;
    Frame* outer;  ///< The frame of the block that encloses this one in the source.
    Frame* below;  ///< The frame that was running when this one began.
    int64_t serial;
    Reservation reservation;
    std::vector<Value> slots;
    Loop* loop = nullptr;  ///< The loop of which this frame is one turn, if any.
    Value captured;
  };

  static Value input(const Value& variables, const Value& name) {
    if (const Value* value = variables.find(name.text())) return value->borrowed();
    const auto function = std::ranges::find(global_functions, name.text());
    if (function == global_functions.end()) return {};
    return Value::handle(Kind::function, function - global_functions.begin());
  }

  Value read(const Address& address, const Frame& frame) const {
    if (address.area == Address::Area::nowhere) return {};
    if (address.area == Address::Area::input) return inputs_[address.index];
    const Frame* holder = &frame;
    for (int i = 0; i < address.hops; ++i) holder = holder->outer;
    return holder->slots[address.index];
  }

  Frame& frame_of(const Value& handle) const {
    for (Frame* frame = top_; frame; frame = frame->below) {
      if (frame->serial == handle.integer()) return *frame;
    }
    refuse(fmt::format("using {} outside the block that made it", describe(handle)));
  }

  void assign(const Expression& target, Value value, Frame& frame) {
    Budget::spend(1);
    if (target.form == Expression::Form::variable) {
      frame.slots[target.address.index] = std::move(value);
    } else if (target.form == Expression::Form::attribute) {
      const Value object = evaluate(target.operands[0], frame);
      if (object.kind() != Kind::attributes) reject_type("a namespace", object);
      Namespace::of(object).set(target.value.borrowed(), std::move(value));
    } else {
      const Value parts = iterate(value);
      const size_t size = parts.items().size();
      if (size != target.operands.size()) {
        throw Rejected(fmt::format("cannot unpack {} values into {} names", size, target.operands.size()));
      }
      for (size_t i = 0; i < size; ++i) assign(target.operands[i], parts.items()[i], frame);
    }
  }

  Flow execute(const std::vector<Statement>& statements, Frame& frame) {
    const Nesting nesting(depth_, most_evaluation_depth, "tags and operators in progress");
    for (const Statement& statement : statements) {
      line_ = statement.line;
      if (const Flow flow = execute(statement, frame); flow != Flow::onward) return flow;
    }
    return Flow::onward;
  }

  Flow execute(const Statement& statement, Frame& frame) {
    const std::vector<Expression>& expressions = statement.expressions;
    switch (statement.form) {
      case Statement::Form::print: print(output_, evaluate(expressions[0], frame)); break;
      case Statement::Form::assign: assign(expressions[1], evaluate(expressions[0], frame), frame); break;
      case Statement::Form::macro:
        assign(expressions[0], Value::handle(Kind::macro, frame.serial, statement.blocks.data()), frame);
        break;
      case Statement::Form::branch:
        for (size_t i = 0; i < statement.branches.size(); ++i) {
          if (i == expressions.size() || is_true(evaluate(expressions[i], frame))) {
            return execute(statement.branches[i], frame);
          }
        }
        break;
      case Statement::Form::loop: return execute_loop(statement, frame);
      case Statement::Form::capture: return execute_capture(statement, frame);
      case Statement::Form::scope: return execute_scope(statement, frame);
      case Statement::Form::break_loop: return Flow::break_loop;
      case Statement::Form::continue_loop: return Flow::continue_loop;
    }
    return Flow::onward;
  }

  Flow execute_loop(const Statement& statement, Frame& frame) {
    const Block& body = statement.blocks[0];
    const Block& filter = statement.blocks[1];
    const Block& otherwise = statement.blocks[2];
    const auto passes = [&](const Value& item) {
      Frame inner(*this, filter, &frame);
      assign(filter.parameters[0], item, inner);
      return is_true(evaluate(filter.expressions[0], inner));
    };
    Loop loop(evaluate(statement.expressions[0], frame), filter.expressions.empty() ? Loop::Filter() : passes);
    // Jinja runs the `else` unless some turn reached the end of the body.
    bool finished_a_turn = false;
    while (const Value* item = loop.advance()) {
      Frame inner(*this, body, &frame);
      inner.loop = &loop;
      assign(body.parameters[0], *item, inner);
      assign(body.parameters[1], Value::handle(Kind::loop, inner.serial), inner);
      const Flow flow = execute(body.statements, inner);
      if (flow == Flow::break_loop) break;
      finished_a_turn |= flow == Flow::onward;
    }
    if (finished_a_turn) return Flow::onward;
    Frame inner(*this, otherwise, &frame);
    return execute(otherwise.statements, inner);
  }

  /// Takes back what has been printed since the output had `start` bytes.
  Value take_output(size_t start) {
    Value text = output_.substr(start);
    output_.resize(start);
    return text;
  }

  Flow execute_capture(const Statement& statement, Frame& frame) {
    const Block& block = statement.blocks[0];
    const size_t start = output_.size();
    Frame inner(*this, block, &frame);
    const Flow flow = execute(block.statements, inner);
    inner.captured = take_output(start);
    if (flow != Flow::onward) return flow;
    Value result = evaluate(block.expressions[0], inner);
    if (statement.expressions.empty()) {
      append(output_, text_of(result));
    } else {
      assign(statement.expressions[0], std::move(result), frame);
    }
    return flow;
  }

  Flow execute_scope(const Statement& statement, Frame& frame) {
    const Block& block = statement.blocks[0];
    Frame inner(*this, block, &frame);
    for (size_t i = 0; i < block.parameters.size(); ++i) {
      assign(block.parameters[i], evaluate(statement.expressions[i], frame), inner);
    }
    return execute(block.statements, inner);
  }

  Value evaluate(const Expression& expression, Frame& frame) {
    using enum Expression::Form;
    Budget::spend(1);
    const Nesting nesting(depth_, most_evaluation_depth, "tags and operators in progress");
    const auto operand = [&](size_t place) { return evaluate(expression.operands[place], frame); };
    switch (expression.form) {
      case constant: return expression.value.borrowed();
      case variable: {
        Value value = read(expression.address, frame);
        if (value.is_defined()) return value;
        return Value::missing(expression.value.borrowed());
      }
      case list: return Value::list(evaluate_all(expression.operands, frame));
      case tuple: return Value::sequence(Kind::tuple, evaluate_all(expression.operands, frame));
      case dict: return make_dict(evaluate_all(expression.operands, frame));
      case attribute: return attribute_of(operand(0), expression.value.borrowed());
      case item: {
        const Value object = operand(0);
        return object.kind() == Kind::loop ? attribute_of(object, operand(1)) : get_item(object, operand(1));
      }
      case slice: {
        const std::vector<Value> parts = evaluate_all(expression.operands, frame);
        return get_slice(parts[0], parts[1], parts[2], parts[3]);
      }
      case call:
      case builtin: return evaluate_call(expression, frame);
      case negative:
      case positive: {
        const Value number = operand(0);
        if (!number.is_number()) reject_type("a number", number);
        return apply_operator(Operator::multiply, number, expression.form == negative ? -1 : 1);
      }
      case negation: return !is_true(operand(0));
      case conjunction:
      case disjunction: {
        Value left = operand(0);
        if (is_true(left) == (expression.form == disjunction)) return left;
        return operand(1);
      }
      case conditional: return operand(is_true(operand(1)) ? 0 : 2);
      case arithmetic:
      case comparison: return evaluate_chain(expression, frame);
      case captured: return frame.captured;
    }
    return {};
  }

  std::vector<Value> evaluate_all(std::span<const Expression> expressions, Frame& frame) {
    const Reservation reservation(expressions.size() * sizeof(Value));
    std::vector<Value> values;
    values.reserve(expressions.size());
    for (const Expression& expression : expressions) values.push_back(evaluate(expression, frame));
    return values;
  }

  Value evaluate_chain(const Expression& chain, Frame& frame) {
    const bool compares = chain.form == Expression::Form::comparison;
    Value left = evaluate(chain.operands[0], frame);
    for (size_t i = 0; i < chain.operators.size(); ++i) {
      Value right = evaluate(chain.operands[i + 1], frame);
      Value result = apply_operator(chain.operators[i], left, right);
      if (compares && !is_true(result)) return false;
      left = std::move(compares ? right : result);
    }
    if (compares) return true;
    return left;
  }

  Value attribute_of(const Value& object, const Value& name) const {
    return object.kind() == Kind::loop ? frame_of(object).loop->attribute(name) : get_attribute(object, name);
  }

  /// Replaces the last of `values`, which must be a dict, with that dict's values. Returns `names` and then its keys.
  static std::vector<Value> unpack_last(std::vector<Value>& values, std::vector<Value> names) {
    const Value dict = std::move(values.back());
    values.pop_back();
    if (dict.kind() != Kind::dict) reject_type("a dict after `**`", dict);
    for (const Value& key : dict.items()) {
      if (!key.is_string() || place_among(names, key) < names.size()) reject_type("a new name of an argument", key);
      names.push_back(key);
    }
    values.insert(values.end(), dict.values().begin(), dict.values().end());
    return names;
  }

  Value evaluate_call(const Expression& call, Frame& frame) {
    const Value first = evaluate(call.operands[0], frame);
    std::vector<Value> values = evaluate_all(std::span(call.operands).subspan(1), frame);
    const std::vector<Value> unpacked = call.unpacks ? unpack_last(values, call.keywords) : std::vector<Value>();
    const Reservation reservation((values.size() + unpacked.size()) * sizeof(Value));
    const std::span<const Value> names = call.unpacks ? unpacked : call.keywords;
    const std::span<const Value> all = values;
    const Arguments arguments{all.first(all.size() - names.size()), names, all.last(names.size())};
    if (call.builtin) return call.builtin(first, arguments);
    if (first.kind() == Kind::macro) return call_macro(first, arguments);
    if (first.kind() == Kind::function) return call_function(global_functions[first.integer()], arguments);
    if (first.kind() != Kind::method) throw Rejected("cannot call " + describe(first));
    const Value& object = first.items()[0];
    const std::string_view name = first.items()[1].text();
    if (object.is_markup()) refuse(fmt::format("the method `{}` of a string that is marked safe", name));
    return find_method(object.kind(), name)(object, arguments);
  }

  Value call_macro(const Value& macro, const Arguments& arguments) {
    const Nesting nesting(calls_, most_call_depth, "nested calls of macros");
    const Block& block = *static_cast<const Block*>(macro.address());
    const size_t count = block.parameters.size();
    std::vector<std::string_view> names(count);
    for (size_t i = 0; i < count; ++i) names[i] = block.parameters[i].value.text();
    std::vector<const Value*> passed(count);
    arguments.match_into(names, passed);

    Frame frame(*this, block, &frame_of(macro));
    for (size_t i = 0; i < count; ++i) assign(block.parameters[i], passed[i] ? *passed[i] : Value(), frame);
    const size_t first_default = count - block.expressions.size();
    for (size_t i = first_default; i < count; ++i) {
      if (!passed[i]) assign(block.parameters[i], evaluate(block.expressions[i - first_default], frame), frame);
    }
    const size_t start = output_.size();
    const int line = line_;
    execute(block.statements, frame);
    line_ = line;
    return take_output(start);
  }

  Value call_function(std::string_view name, const Arguments& arguments) {
    if (name == "range") return call_range(arguments);
    if (name == "dict") return call_dict(arguments);
    if (name == "strftime_now") return call_strftime_now(arguments);
    if (name == "raise_exception") {
      const Value message = to_text(required(arguments.match("message")[0]));
      raised_ = true;
      throw Rejected(std::string(message.text()));
    }
    const Value entries = call_dict(arguments);
    Budget::keep(2 * sizeof(Namespace));
    Namespace& made = namespaces_.emplace_front();
    for (size_t i = 0; i < entries.items().size(); ++i) made.set(entries.items()[i], entries.values()[i]);
    return Value::handle(Kind::attributes, 0, &made);
  }

  Budget budget_;  ///< This comes first, since it must outlive the values below.
  std::vector<Value> inputs_;
  std::forward_list<Namespace> namespaces_;
  std::string output_;
  Frame* top_ = nullptr;
  int64_t frames_made_ = 0;
  int depth_ = 0;
  int calls_ = 0;
  int line_ = 1;
  bool raised_ = false;
};

}  // namespace

std::string run_program(const Program& program, const Value& variables) {
  return Evaluator(variables.weight()).run(program, variables);
}

}  // namespace flowtrain::jinja
