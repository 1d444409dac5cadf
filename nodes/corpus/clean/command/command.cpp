// The cleaner `command` has an outside program drop and edit records.

#include "nodes/corpus/clean/cleaner_kind.h"
#include "nodes/corpus/clean/command/filter_program.h"

namespace flowtrain {

CleanerKind command_cleaner() {
  const auto make = [](CleanerTable& table) -> Cleaner::Stream {
    const FilterProgram program{.table = table.name(),
                                .command = table.command("command"),
                                .json = table.choice("format", {"tsv", "jsonl"}) == 1,
                                .timeout = table.patience("timeout", "10 min"),
                                .keeps_empty = table.keeps_empty(),
                                .aligned = table.field_count() >= 3,
                                .reason = table.reason()};
    return [program](const RecordPorts& ports) { filter_through(program, ports); };
  };
  return {.name = "command",
          .keys = {"command", "format", "timeout"},
          .way_out = "Try the program by itself on a few lines from `flowtrain feed`.",
          .make_stream = make};
}

}  // namespace flowtrain
