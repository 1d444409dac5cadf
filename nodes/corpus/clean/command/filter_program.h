#pragma once

// The cleaner `command` passes a dataset's records through an outside program here.

#include <string>
#include <vector>

#include "nodes/corpus/record_ports.h"

namespace flowtrain {

struct FilterProgram {
  std::string table;  ///< The cleaner's place in the job.
  std::vector<std::string> command;
  bool json = false;   ///< A line is a JSON object, and not a record's fields between tabs.
  double timeout = 0;  ///< How many seconds it may go without reading or writing.
  bool keeps_empty = false;
  bool aligned = false;  ///< A record's third field is its alignment.
  Drop reason;
};

/// Starts the program for each pass, writes it a line for each record, and sends each line that it writes on as a
/// record, numbered from 0. Throws if it fails, hangs, or writes lines of another form. It needs a thread of its own.
void filter_through(const FilterProgram& program, const RecordPorts& ports);

}  // namespace flowtrain
