#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <thread>

#include "nodes/vocabulary/jinja/limits.h"
#include "nodes/vocabulary/jinja/template.h"

namespace flowtrain::test {
namespace {

/// A template, and either its text or a part of its error's message.
struct JinjaCase {
  std::string source;
  std::string expected;
};

std::string render_jinja(const std::string& source) {
  static const jinja::Value variables = jinja::parse_json(
      R"({"chat": [{"role": "user", "content": " Hi "}, {"role": "assistant", "content": "Yo", "n": 2}],
    "word": "añ漢😀z", "tool": {"z": 1, "items": [true, null, 1.5], "pop": "é\n"}, "nothing": null})");
  return jinja::Template(source).render(variables);
}

/// Each expected text is what Jinja 3.1.6 gives in the environment of the `transformers` library.
void expect_renderings(const std::vector<JinjaCase>& cases) {
  for (const auto& [source, expected] : cases) EXPECT_EQ(render_jinja(source), expected) << source;
}

template <class Error>
void expect_jinja_errors(const std::vector<JinjaCase>& cases) {
  for (const JinjaCase& each : cases) {
    EXPECT_THAT([&] { render_jinja(each.source); }, testing::ThrowsMessage<Error>(testing::HasSubstr(each.expected)))
        << each.source.substr(0, 200);
  }
}

std::string jinja_run_of(std::string_view text, size_t count) {
  std::string run;
  for (size_t i = 0; i < count; ++i) run += text;
  return run;
}

/// A template that starts `n.a` as `first`, and then sets it to `next` in each of `turns` turns.
std::string jinja_recurrence(const std::string& first, const std::string& next, int turns) {
  return "{% set n = namespace(a=" + first + ") %}{% for i in range(" + std::to_string(turns) +
         ") %}{% set n.a = " + next + " %}{% endfor %}";
}

TEST(Jinja, TrimsWhiteSpaceAroundTagsAsTransformersDoes) {
  expect_renderings({
      {"  {% if true %}\n a\n\t{% endif %}\nb\n", " a\nb"},
      {"a {% if true %} b {% endif %} c", "a  b  c"},
      {"a\n  {{ 1 }}\nb\n\n", "a\n  1\nb\n"},
      {"a \n {%- if true -%} \n b \n {{- 1 -}} \n{% endif %}", "ab1"},
      {"  {%+ if true +%}\na{% endif %}", "  \na"},
      {"a\n  {# note #}\nb {#- note -#} c", "a\nbc"},
      {"a\r\nb\rc\r\n", "a\nb\nc"},
      {"{% if true %}\n  {% if true %}a{% endif %}{% endif %}", "a"},
      {"{% raw %}\n{{ a }}{% if %}\n  {% endraw %}\nb", "\n{{ a }}{% if %}\nb"},
      {"{% generation %}\na\n{% endgeneration %}\nb", "a\nb"},
  });
}

TEST(Jinja, ReadsAndPrintsLiteralsAsPythonDoes) {
  expect_renderings({
      {R"({{ 'a\tb\x41\u00e9\101\q' "}}" }})", "a\tbAéA\\q}}"},
      {"{{ [none, True, 1_000, 2.0, 1e16, 1e15, 1e-5, (1,), (), absent] }}",
       "[None, True, 1000, 2.0, 1e+16, 1000000000000000.0, 1e-05, (1,), (), Undefined]"},
      {"{{ {'a': {1: 2}, 'b': 0, 'a': 3} }} {{ 1, 2 }}", "{'a': 3, 'b': 0} (1, 2)"},
      {R"({{ ["it's", '"\'', '\u00a0é\u200d\\'] }})", R"(["it's", '"\'', '\xa0é\u200d\\'])"},
      {"{{ tool }} [{{ absent }}] {{ nothing }}", R"({'z': 1, 'items': [True, None, 1.5], 'pop': 'é\n'} [] None)"},
  });
}

TEST(Jinja, AppliesOperatorsWithJinjasPrecedence) {
  expect_renderings({
      {"{{ 1 + 2 * 3 }} {{ 2 ** 3 ** 2 }} {{ -2 ** 2 }} {{ 1 ~ 2 * 2 }} {{ -3|abs }}", "7 64 4 14 3"},
      {"{{ -7 // 2 }} {{ -7 % 2 }} {{ 7 % -2 }} {{ 6 / 3 }} {{ -7.5 // 2 }} {{ 7.5 % -2 }} {{ 2 ** -1 }}",
       "-4 1 -1 2.0 -4.0 -0.5 0.5"},
      {"{{ 'ab' * 3 }} {{ 'a' * -1 }} {{ 2 * [1] + [2] }} {{ true + true }}", "ababab  [1, 1, 2] 2"},
      {"{{ 1 < 2 < 2 }} {{ 1 == 1.0 }} {{ [1] == (1,) }} {{ [1, 2] < [1, 3] }} {{ 'z' < 'é' }}",
       "False True False True True"},
      {"{{ '' or 'a' }} {{ 0 and 1 }} {{ not 1 == 2 }} {{ absent == absent }}", "a 0 True True"},
      {"{{ '漢' in word }} {{ 'z' not in tool }} {{ 1 in absent }} {{ {'a': 1, 'b': 2} == dict(b=2, a=1) }}",
       "True False False True"},
      {"{{ 'a' if 0 else 'b' if 1 else 'c' }}[{{ 'a' if 0 }}]", "b[]"},
      {"{{ '%s %d%% %r' % ('a', 2.5, 'b') }} {{ '%s'|format(1) }}", "a 2% 'b' 1"},
      {"{{ '<' + '<'|safe }} {{ '<' ~ '<'|safe }} {{ '<&>'|e|e }}", "&lt;< << &lt;&amp;&gt;"},
  });
}

TEST(Jinja, IndexesAndSlicesByCodePoint) {
  expect_renderings({
      {"{{ word|length }} {{ word[2] }} {{ word[-2] }} [{{ word[5] }}] {{ word|list }}",
       "5 漢 😀 [] ['a', 'ñ', '漢', '😀', 'z']"},
      {"{{ word[1:3] }} {{ word[-2:] }} {{ word[::-1] }} {{ word[::2] }} {{ word[3:0:-2] }} [{{ word[9:] }}]",
       "ñ漢 😀z z😀漢ña a漢z 😀ñ []"},
      {"{{ [1, 2, 3][::-1] }} {{ [1, 2, 3][-9:2] }} {{ [1, 2, 3][2:1] }} {{ [][::-1] }} {{ [[1, 2]].0.1 }}",
       "[3, 2, 1] [1, 2] [] [] 2"},
      {"{{ word.find('😀') }} {{ word.rfind('ñ') }} {{ word.find('q') }} {{ word.strip('zña') }} {{ word.count('') }}",
       "3 1 -1 漢😀 6"},
  });
}

TEST(Jinja, PrefersAMethodAfterADotAndAnItemInBrackets) {
  expect_renderings({
      {"{{ tool.z }} {{ tool['items'] }} {{ tool.items is callable }} {{ chat[0]['items'] is defined }}",
       "1 [True, None, 1.5] True True"},
      {"{{ tool.pop is defined }} {{ nothing.a is defined }} {{ word.role is defined }} {{ chat[9] is defined }}",
       "False False False False"},
  });
}

TEST(Jinja, KeepsVariablesInTheirBlocks) {
  expect_renderings({
      {"{% set a = 1 %}{% for i in [1, 2] %}{{ a }}{% set a = 5 %}{{ a }}{% endfor %}{{ a }}", "15151"},
      {"{% if true %}{% set a, b = 1, 2 %}{% endif %}{{ a }}{{ b }}", "12"},
      {"{% set n = namespace(a=0) %}{% for i in [1, 2] %}{% set n.a = n.a + i %}{% endfor %}{{ n.a }}", "3"},
      {"{% set n = namespace() %}{% set n.me = [n] %}{{ n.me[0] == n }}", "True"},
      {"{% for i in [1] %}[{{ word }}]{% endfor %}{% set word = 1 %}", "[]"},
      {"{% for i in [1] %}[{{ word }}]{% endfor %}{% if true %}{% set word = 1 %}{% endif %}", "[añ漢😀z]"},
      {"{% set a | upper %}b{% set c = 1 %}{% endset %}{{ a }}[{{ c }}]", "B[]"},
      {"{% with a = 1 %}{{ a }}{% endwith %}[{{ a }}]{% filter trim|upper %} b {% endfilter %}", "1[]B"},
      {"{% generation %}{% set a = 1 %}{% endgeneration %}[{{ a }}]", "[]"},
  });
}

TEST(Jinja, TellsALoopWhereItIs) {
  expect_renderings({
      {"{% for c in 'ab' %}{{ [loop.index, loop.index0, loop.revindex, loop.first, loop.last] }}{% endfor %}",
       "[1, 0, 2, True, False][2, 1, 1, False, True]"},
      {"{% for i in range(5) if i is even %}{{ loop.previtem }}<{{ loop.length }}>{{ loop.nextitem }} {% endfor %}",
       "<3>2 0<3>4 2<3> "},
      {"{% for i in range(9, 0, -2) %}{% if i == 7 %}{% continue %}{% elif i < 4 %}{% break %}{% endif %}{{ i }}{% "
       "endfor %}",
       "95"},
      {"{% for i in absent %}a{% else %}b{% endfor %}{% for i in [1] %}{% break %}{% else %}c{% endfor %}", "bc"},
      {"{% for k, (a, b) in {'x': (1, 2)}.items() %}{{ k }}{{ a }}{{ b }}{% endfor %}", "x12"},
      {"{% set n = namespace(go=true) %}{% for i in [1, 2] if n.go %}{{ i }}{% set n.go = false %}{% endfor %}", "1"},
  });
}

TEST(Jinja, CallsMacros) {
  expect_renderings({
      {"{% macro m(a, b) %}{{ a }}{{ b }}{% endmacro %}{{ m(1, **{'b': 2}) }} {{ dict({'a': 1}, b=2, **{'a': 3}) }}",
       "12 {'a': 3, 'b': 2}"},
      {"{% macro m(a, b=a + 1) %}{{ a }}{{ b }}{% endmacro %}{{ m(1) }} {{ m(b=5, a=0)|length }}", "12 2"},
      {"{% macro m(n) %}{{ n }}{{ m(n - 1) if n }}{% endmacro %}{{ m(3) }}", "3210"},
      {"{% macro m(a) %}[{{ a }}{{ i }}{{ late }}]{% endmacro %}{% set late = 1 %}{% for i in [2] %}{{ m() }}{% endfor "
       "%}",
       "[1]"},
      {"{% macro m(a) %}{% macro inner() %}{{ a }}{% endmacro %}{{ inner() }}{% endmacro %}{{ m(4) }}", "4"},
  });
}

TEST(Jinja, FiltersStringsAndNumbers) {
  expect_renderings({
      {R"([{{ '\u3000\x1f a \n'|trim }}] {{ 'xax'|trim('x') }} {{ nothing|trim }})", "[a] a None"},
      {R"({{ 'straße'|upper }} {{ 'ΟΔΟΣ'|lower }} {{ 'ǆA B'|capitalize }} {{ "it's a-b"|title }})",
       "STRASSE οδος ǅa b It's A-B"},
      {"{{ absent|default('a') }} {{ nothing|d('a') }} {{ ''|default('a', true) }}", "a None a"},
      {"{{ 'aaa'|replace('a', 1, 2) }} {{ 'añ'|replace('', '-') }}", "11a -a-ñ-"},
      {R"({{ 'a\n\nb'|indent(2) }} {{ 'a\n\nb'|indent('>', first=true, blank=true) }})", "a\n\n  b >a\n>\n>b"},
      {"{{ ' -4 '|int }} {{ '2.9'|int }} {{ 'x'|int(7) }} {{ nothing|int }} {{ '1e3'|float }}", "-4 2 7 0 1000.0"},
  });
}

TEST(Jinja, FiltersSequences) {
  expect_renderings({
      {"{{ chat|map(attribute='content')|map('trim')|join('+') }} {{ chat|map(attribute='n', default=0)|sum }}",
       "Hi+Yo 2"},
      {"{{ chat|selectattr('role', 'equalto', 'user')|list|length }} {{ (chat|rejectattr('n')|first).role }}",
       "1 user"},
      {"{{ [0, 1, 2]|select|list }} {{ [1, 2]|reject('in', [1])|list }} {{ 'yes' if []|select }}", "[1, 2] [2] yes"},
      {"{{ ['b', 'a', 'B']|sort }} {{ ['b', 'a', 'B']|sort(reverse=true) }} {{ ['b', 'a', 'B']|unique|list }}",
       "['a', 'b', 'B'] ['b', 'B', 'a'] ['b', 'a']"},
      {"{{ {'b': 1, 'A': 2}|dictsort }} {{ {'b': 1}|items|list }} {{ chat|join(',', attribute='role') }}",
       "[('A', 2), ('b', 1)] [('b', 1)] user,assistant"},
      {"{{ [2, 3, 1]|min }} {{ [2, 3, 1]|max }} {{ [1, 2]|reverse|list }} {{ word|last }} [{{ []|first }}]",
       "1 3 [2, 1] z []"},
  });
}

TEST(Jinja, WritesJsonAsPythonDoes) {
  expect_renderings({
      {"{{ tool|tojson }}", R"({"z": 1, "items": [true, null, 1.5], "pop": "é\n"})"},
      {"{{ tool|tojson(separators=(',', ':'), sort_keys=true) }}", R"({"items":[true,null,1.5],"pop":"é\n","z":1})"},
      {R"({{ (word ~ '<\x01\x7f')|tojson(ensure_ascii=true) }})", R"("a\u00f1\u6f22\ud83d\ude00z<\u0001\u007f")"},
      {"{{ {1: [], none: [{}, 2]}|tojson(indent=2) }}", "{\n  \"1\": [],\n  \"null\": [\n    {},\n    2\n  ]\n}"},
  });
}

TEST(Jinja, TestsKindsAsJinjaDoes) {
  expect_renderings({
      {"{{ [word is iterable, tool is sequence, absent is iterable, nothing is iterable, tool.keys() is sequence] }}",
       "[True, True, True, False, False]"},
      {"{{ [true is number, true is integer, 1 is true, false is false, tool is mapping, word is not string] }}",
       "[True, False, False, True, True, False]"},
      {"{{ [3 is odd, 6 is divisibleby 4, nothing is sameas none, 0 is sameas false, 2 is ge(2)] }}",
       "[True, False, True, False, True]"},
  });
}

TEST(Jinja, CallsMethods) {
  expect_renderings({
      {"{{ ' a  b c '.split() }} {{ ' a b c '.split(none, 1) }} {{ ' a b c '.rsplit(maxsplit=1) }}",
       "['a', 'b', 'c'] ['a', 'b c '] [' a b', 'c']"},
      {"{{ 'a,,b'.split(',') }} {{ 'aaa'.rsplit('aa') }} {{ 'a=b=c'.rpartition('=') }} {{ 'a'.partition('=') }}",
       "['a', '', 'b'] ['a', ''] ('a=b', '=', 'c') ('a', '', '')"},
      {R"({{ 'a\r\nb\u2028\nc'.splitlines() }} [{{ ' a '.lstrip() }}] [{{ ' a '.rstrip() }}])",
       "['a', 'b', '', 'c'] [a ] [ a]"},
      {"{{ word.startswith(('q', 'añ')) }} {{ word.endswith('a') }} {{ word.removeprefix('a').removesuffix('z') }}",
       "True False ñ漢😀"},
      {"{{ '{}{{{}}}{a}'.format(1, 'b', a=[2]) }} {{ '{1}{0}'.format(1, 2) }} {{ '-'.join('ab') }}", "1{b}[2] 21 a-b"},
      {R"({{ "it's a1b".title() }} {{ '²3'.isdigit() }} {{ ''.isspace() }} {{ 'é'.isalpha() }})",
       "It'S A1B True False True"},
      {"{{ tool.get('q') }} {{ tool.get('q', 1) }} {{ tool.keys()|list }} {{ [1, 2, 1].count(1) }} {{ [1, 2].index(2) "
       "}}",
       "None 1 ['z', 'items', 'pop'] 2 1"},
  });
}

TEST(Jinja, FormatsAFixedDate) {
  expect_renderings({
      {"{{ strftime_now('%d %b %Y, %A %-m/%y %H:%M%Z %%') }}", "26 Jul 2024, Friday 7/24 00:00 %"},
  });
}

TEST(Jinja, RejectsWhatJinjaFailsOn) {
  expect_jinja_errors<jinja::Rejected>({
      {"{{ absent.role }}", "line 1: cannot take `role` from the undefined `absent`"},
      {"\n{{ 'a' + chat[0].name }}", "line 2: cannot add a string and the undefined `name`"},
      {"{{ 'a' + 1 }}", "cannot add a string and an integer"},
      {"{{ 1 < 'a' }}", "cannot order"},
      {"{{ 1 // 0 }}", "division by zero"},
      {"{{ nothing|length }}", "has a length"},
      {"{{ chat|select|length }}", "a generator"},
      {"{{ nothing[1:] }}", "to slice"},
      {"{{ absent|tojson }}", "JSON"},
      {"{{ 1 in word }}", "expected a string"},
      {"{{ chat.append(1) }}", "cannot call the undefined `append`"},
      {"{% for a in nothing %}{% endfor %}", "to iterate over"},
      {"{% set a, b = [1] %}", "cannot unpack"},
      {"{% set tool.z = 1 %}", "expected a namespace"},
      {"{% macro m(a) %}{% endmacro %}{{ m(b=1) }}", "unexpected argument `b`"},
      {"{{ dict(a=1, **{'a': 2}) }}", "a new name"},
      {"{{ range(100001) }}", "a range has more than"},
  });
}

TEST(Jinja, PassesOnTheMessageOfRaiseExceptionAsItIs) {
  EXPECT_THAT([] { render_jinja("{{ raise_exception('Roles must alternate.') }}"); },
              testing::ThrowsMessage<jinja::Rejected>(testing::StrEq("Roles must alternate.")));
}

TEST(Jinja, GivesTheLineOfBadSyntax) {
  expect_jinja_errors<jinja::TemplateError>({
      {"a\n{{ 1 + }}", "line 2: expected an expression, but found `}}`"},
      {"\n\n{% if a %}b\n", "line 3: `endif` is missing"},
      {"{% for a in b %}{% endif %}", "unexpected `endif`"},
      {"{{ a", "`}}` is missing"},
      {"{# a", "`#}` is missing"},
      {"{{ 'a }}", "no closing quote"},
      {R"({{ '\u12' }})", "escape"},
      {"{{ a ? b }}", "unexpected `?`"},
      {"{% break %}", "not directly in a loop"},
      {"\xff", "not UTF-8"},
  });
}

TEST(Jinja, RefusesByNameWhatItDoesNotSupportEvenWhereItWouldNotRun) {
  expect_jinja_errors<jinja::TemplateError>({
      {"{% if false %}\n{{ a|wordwrap }}{% endif %}", "line 2: the filter `wordwrap` is not supported"},
      {"{{ false and a is escaped }}", "the test `escaped`"},
      {"{{ false and a.zfill(2) }}", "the method `zfill`"},
      {"{{ false and cycler(1) }}", "`cycler`"},
      {"{{ false and m(*a) }}", "unpacking arguments"},
      {"{% include 'a' %}", "the tag `include`"},
      {"{% for a in [] recursive %}{% endfor %}", "`recursive`"},
      {"{% macro m() %}{{ varargs }}{% endmacro %}", "`varargs`"},
  });
}

TEST(Jinja, RefusesWhatItWouldRenderDifferently) {
  expect_jinja_errors<jinja::TemplateError>({
      {"{{ chat|map('pprint')|list }}", "the filter `pprint`"},
      {"{{ chat|select }}", "printing a generator"},
      {"{% set g = chat|select %}{{ g|first }}{{ g|first }}", "reading a generator twice"},
      {"{{ 2 ** 63 }}", "more than 64 bits"},
      {"{{ '{:>4}'.format(1) }}", "the format `{:>4}`"},
      {"{{ '%5d' % 1 }}", "the format `%5`"},
      {jinja_recurrence("0", "loop", 1) + "{{ n.a.index }}", "outside the block that made it"},
  });
}

TEST(Jinja, StopsAtEachLimit) {
  expect_jinja_errors<jinja::TemplateError>({
      {std::string(jinja::most_source_bytes + 1, 'a'), "bytes in the template"},
      {"{{ " + jinja_run_of("(", 10'000) + jinja_run_of(")", 10'000) + " }}", "nested tags and brackets"},
      {"{{ " + jinja_run_of("not ", 10'000) + "a }}", "nested tags and brackets"},
      {jinja_run_of("{% if a %}", 10'000), "nested tags and brackets"},
      {"{{ a" + jinja_run_of("|trim", 10'000) + " }}", "operators in a chain"},
      {"{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}", "nested calls"},
      {"{% macro m() %}{{ m()" + jinja_run_of("|trim", 200) + " }}{% endmacro %}{{ m() }}", "in progress"},
      {"{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}", "steps"},
      {jinja_recurrence("1", "[n.a, n.a]", 100) + "{{ n.a == n.a[:] }}", "steps"},
      {jinja_recurrence("1", "[n.a]", 10'000), "nested lists and dicts"},
      {"{{ 'ab' * 10 ** 18 }}", "bytes in a string"},
      {"{{ [1] * 10 ** 18 }}", "items in a list"},
  });
}

TEST(Jinja, AllowsMoreStepsForMoreInputButNoMoreMemory) {
  const auto variables = jinja::Value::dict({{"text", std::string(size_t{1} << 20, 'a')}});
  const jinja::Template scanning("{% for i in range(100) %}{{ text|length }}{% endfor %}");
  EXPECT_EQ(scanning.render(variables), jinja_run_of("1048576", 100));
  EXPECT_THAT([&] { jinja::Template(jinja_recurrence("[]", "n.a + [text ~ i]", 300)).render(variables); },
              testing::ThrowsMessage<jinja::TemplateError>(testing::HasSubstr("bytes of values in memory")));
  EXPECT_THAT([&] { jinja::Template(jinja_run_of("{{ text }}", 65)).render(variables); },
              testing::ThrowsMessage<jinja::TemplateError>(testing::HasSubstr("in the output")));
}

TEST(Jinja, RendersValuesBuiltByHandOnSeveralThreads) {
  using jinja::Value;
  const Value variables = Value::dict({{"a", 1}, {"all", Value::list({true, int64_t{2}, "b"})}, {"a", "last"}});
  const jinja::Template shared(
      "{% set n = namespace(t=a) %}{% for i in all %}{% set n.t = n.t ~ i %}{% endfor %}{{ n.t }}");
  std::vector<std::jthread> threads(4);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&variables, shared] {
      for (int i = 0; i < 200; ++i) EXPECT_EQ(shared.render(variables), "lastTrue2b");
    });
  }
}

TEST(Jinja, RefusesJsonThatAValueCannotHold) {
  for (const std::string& json : {std::string("{\"a\": "), std::string("9223372036854775808"), std::string(30, '9'),
                                  jinja_run_of("[", 10'000) + jinja_run_of("]", 10'000)}) {
    EXPECT_THROW(jinja::parse_json(json), std::invalid_argument) << json.substr(0, 40);
  }
}

}  // namespace
}  // namespace flowtrain::test
