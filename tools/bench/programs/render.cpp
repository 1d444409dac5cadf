// flowtrain-render TEMPLATE VARIABLES: renders a Jinja template with the object in a JSON file, and prints the text.
// It exits with 3 if the template is refused, and with 4 if the template rejects the variables.

#include <cstdio>
#include <exception>

#include "nodes/common/io/file.h"
#include "nodes/vocabulary/jinja/template.h"

int main(int count, char** arguments) try {
  using namespace flowtrain;
  if (count != 3) throw std::runtime_error("usage: flowtrain-render TEMPLATE VARIABLES.json");
  const jinja::Template parsed(read_file(arguments[1]));
  File::standard_output().write(parsed.render(jinja::parse_json(read_file(arguments[2]))));
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  if (dynamic_cast<const flowtrain::jinja::TemplateError*>(&error)) return 3;
  return dynamic_cast<const flowtrain::jinja::Rejected*>(&error) ? 4 : 1;
}
