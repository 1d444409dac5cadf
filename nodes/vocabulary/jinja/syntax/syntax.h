#pragma once

// The tree of a parsed template. The parser builds it, resolve_names() completes it, and renderings only read it.

#include <vector>

#include "nodes/vocabulary/jinja/builtins.h"
#include "nodes/vocabulary/jinja/operators.h"

namespace flowtrain::jinja {

/// Where a variable is found while the template renders.
struct Address {
  enum class Area : uint8_t { nowhere, input, frame };

  Area area = Area::nowhere;
  int hops = 0;      ///< How many blocks outward the frame is.
  size_t index = 0;  ///< The place in the frame, or in `Program::inputs`.
};

struct Expression {
  /// Each comment lists the operands.
  enum class Form : uint8_t {
    constant,
    variable,
    list,
    tuple,
    dict,         ///< Keys and values by turns.
    attribute,    ///< The object.
    item,         ///< The object and the key.
    slice,        ///< The object, the start, the stop and the step.
    call,         ///< What is called, then the arguments.
    builtin,      ///< What is filtered or tested, then the arguments.
    negative,     ///< The number.
    positive,     ///< The number.
    negation,     ///< The condition.
    conjunction,  ///< The two sides of `and`.
    disjunction,  ///< The two sides of `or`.
    conditional,  ///< The value if true, the condition, and the value if false.
    arithmetic,   ///< Two or more, which `operators` combine from the left.
    comparison,   ///< Two or more, each of which `operators` compare with the next.
    captured,     ///< None. It stands for the text of a `set` or `filter` block.
  };

  Form form = Form::constant;
  int line = 0;
  int height = 1;
  Value value;  ///< A constant, or the name of a variable or an attribute.
  Address address;
  Builtin builtin = nullptr;
  std::vector<Expression> operands;
  std::vector<Operator> operators;
  bool unpacks = false;         ///< Whether the last operand is a dict of more arguments, as in `f(**options)`.
  std::vector<Value> keywords;  ///< The names of the last arguments, before any such dict.
};

struct Statement;

/// Statements that have variables of their own. Each time that they run, they get a new frame to hold them.
struct Block {
  std::vector<Expression> parameters;   ///< The targets that are assigned as the block begins.
  std::vector<Expression> expressions;  ///< These are evaluated in the block's frame. The statement says what for.
  std::vector<Statement> statements;
  std::vector<Address> initial;  ///< Where each variable of the frame takes its first value from.
};

struct Statement {
  enum class Form : uint8_t {
    print,   ///< Prints `expressions[0]`.
    branch,  ///< Runs the first of `branches` whose condition in `expressions` holds. One more is the `else`.
    assign,  ///< Assigns `expressions[0]` to the target `expressions[1]`.
    /// Loops over `expressions[0]`. The blocks are the body, whose parameters are the target and `loop`; the filter,
    /// whose one expression, if it has any, is the condition; and the `else`.
    loop,
    /// Runs a block, and evaluates its one expression on its text. Assigns the result to the target `expressions[0]`,
    /// or prints it if there is no target.
    capture,
    scope,  ///< Runs a block, with `expressions` for its parameters.
    /// Assigns a macro to `expressions[0]`. The block's expressions are the defaults of its last parameters.
    macro,
    break_loop,
    continue_loop,
  };

  Form form = Form::print;
  int line = 0;
  std::vector<Expression> expressions;
  std::vector<std::vector<Statement>> branches;
  std::vector<Block> blocks;
};

struct Program {
  Block root;
  std::vector<Value> inputs;  ///< The names that are sought among the variables of a rendering.
};

}  // namespace flowtrain::jinja
