#pragma once

// The SGML of WMT's test sets is read here. It is seldom valid XML, since its text has bare ampersands.

#include <memory>

#include "nodes/corpus/convert/converter.h"

namespace flowtrain::convert {

/// Returns a converter that makes a line of each `<seg>`. As in sacreBLEU, each run of white space becomes one space,
/// and entities stay as they are spelled.
std::unique_ptr<Converter> sgml_converter(const Shard& shard);

}  // namespace flowtrain::convert
