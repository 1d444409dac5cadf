// The cleaner `unescape` turns character references, such as &amp; and &#233;, back into their characters.

#include <unicode/utf8.h>

#include <charconv>
#include <map>

#include "nodes/corpus/clean/rules.h"

namespace flowtrain {
namespace {

using Entities = std::map<std::string_view, char32_t>;

/// What Moses' tokenizer escapes.
const Entities& moses_entities() {
  static const Entities known{{"amp", '&'}, {"lt", '<'},  {"gt", '>'},   {"quot", '"'}, {"apos", '\''}, {"bar", '|'},
                              {"bra", '['}, {"ket", ']'}, {"#124", '|'}, {"#91", '['},  {"#93", ']'}};
  return known;
}

/// Moses' names, and HTML's for Latin-1 and for typography.
const Entities& html_entities() {
  static const Entities known = [] {
    Entities all = moses_entities();
    char32_t code = 0xa0;
    for_each_part(
        "nbsp iexcl cent pound curren yen brvbar sect uml copy ordf laquo not shy reg macr deg plusmn sup2 sup3 acute "
        "micro para middot cedil sup1 ordm raquo frac14 frac12 frac34 iquest Agrave Aacute Acirc Atilde Auml Aring "
        "AElig Ccedil Egrave Eacute Ecirc Euml Igrave Iacute Icirc Iuml ETH Ntilde Ograve Oacute Ocirc Otilde Ouml "
        "times Oslash Ugrave Uacute Ucirc Uuml Yacute THORN szlig agrave aacute acirc atilde auml aring aelig ccedil "
        "egrave eacute ecirc euml igrave iacute icirc iuml eth ntilde ograve oacute ocirc otilde ouml divide oslash "
        "ugrave uacute ucirc uuml yacute thorn yuml",
        ' ', [&](std::string_view name) { all[name] = code++; });
    all.insert({{"ndash", U'–'},  {"mdash", U'—'}, {"lsquo", U'‘'},  {"rsquo", U'’'},  {"sbquo", U'‚'},
                {"ldquo", U'“'},  {"rdquo", U'”'}, {"bdquo", U'„'},  {"lsaquo", U'‹'}, {"rsaquo", U'›'},
                {"hellip", U'…'}, {"bull", U'•'},  {"euro", U'€'},   {"trade", U'™'},  {"minus", U'−'},
                {"OElig", U'Œ'},  {"oelig", U'œ'}, {"Scaron", U'Š'}, {"scaron", U'š'}, {"thinsp", 0x2009},
                {"ensp", 0x2002}, {"emsp", 0x2003}});
    return all;
  }();
  return known;
}

/// The character that a reference's name stands for, or 0.
char32_t referent(std::string_view name, bool html) {
  const Entities& known = html ? html_entities() : moses_entities();
  if (const auto found = known.find(name); found != known.end()) return found->second;
  if (!html || name.size() < 2 || name[0] != '#') return 0;
  const bool hexadecimal = name[1] == 'x' || name[1] == 'X';
  uint32_t code = 0;
  const auto [end, error] =
      std::from_chars(name.begin() + (hexadecimal ? 2 : 1), name.end(), code, hexadecimal ? 16 : 10);
  if (error != std::errc() || end != name.end()) return 0;
  if (code == '\t' || code == '\n' || code == '\r') return ' ';
  const bool is_text = code >= ' ' && (code < 0x7f || code >= 0xa0) && U_IS_UNICODE_CHAR(code);
  return is_text ? code : 0;
}

std::string unescaped(std::string_view text, bool html) {
  constexpr size_t longest = 12;
  std::string out;
  for (size_t mark = text.find('&'); mark != std::string_view::npos; mark = text.find('&')) {
    out += text.substr(0, mark);
    text.remove_prefix(mark + 1);
    const size_t end = text.substr(0, longest).find(';');
    const char32_t code = end == std::string_view::npos ? 0 : referent(text.substr(0, end), html);
    std::array<char, U8_MAX_LENGTH> bytes{'&'};
    size_t length = code == 0 ? 1 : 0;
    if (code != 0) {
      U8_APPEND_UNSAFE(bytes, length, code);
      text.remove_prefix(end + 1);
    }
    out.append(bytes.data(), length);
  }
  return out += text;
}

}  // namespace

CleanerKind unescape_cleaner() {
  const auto make = [](CleanerTable& table) {
    const bool html = table.choice("entities", {"html", "moses"}) == 0;
    return edit_texts(table, [html](std::string& text) -> Broken {
      if (text.find('&') != std::string::npos) text = unescaped(text, html);
      return nullptr;
    });
  };
  return {.name = "unescape",
          .keys = {"entities", "side"},
          .way_out = "Clean the pairs before they are aligned.",
          .make = make};
}

}  // namespace flowtrain
