#pragma once

// Shell completion and the manual page are both made from the command line's own parser.

#include <string>
#include <vector>

namespace flowtrain {

struct CommandHelp {
  struct Option {
    std::vector<std::string> names;  ///< An option's names with their dashes, or an argument's one name with none.
    std::string value;               ///< What the option takes, such as "FILE". Empty if it takes no value.
    std::string description;
    bool required = false;

    bool is_argument() const { return !names[0].starts_with('-'); }
  };

  std::string name;
  std::string description;
  std::vector<Option> options;
};

/// Returns a completion script if `form` is "bash", "zsh" or "fish", and the manual page if it is "man".
std::string help_file(const std::string& form, const CommandHelp& program, const std::vector<CommandHelp>& commands);

}  // namespace flowtrain
