// flowtrain-words: answers each text on standard input with a line of the tokens that the rules for documents count,
// with spaces between them. A NUL byte ends a text.

#include <iostream>
#include <string>

#include "nodes/corpus/clean/text/tokens.h"

int main() {
  std::ios::sync_with_stdio(false);
  for (std::string text; std::getline(std::cin, text, '\0');) {
    for (const std::string_view token : flowtrain::tokens_of(text)) std::cout << token << ' ';
    std::cout << '\n' << std::flush;
  }
  return 0;
}
