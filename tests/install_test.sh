#!/usr/bin/env bash
# Installs a build, moves it, and uses it as a stranger would. Usage: install_test.sh BUILD_FOLDER
set -euo pipefail
build=$1
source=$(dirname "$(readlink -f "$0")")/..
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

# says TEXT COMMAND...: the command succeeds, and its output holds the text.
says() {
  if "${@:2}" >out 2>&1 && grep -qF -- "$1" out; then return; fi
  cat out
  echo "FAILED: expected '$1' from: ${*:2}"
  return 1
}
fails() { ! "$@"; }

cmake --install "$build" --prefix "$work/first" >/dev/null
mv first "a prefix"
prefix="$work/a prefix"
PATH="$prefix/bin:$PATH"
short=("train.until=3 steps" resources.threads=1 'resources.devices=["cpu"]' vocab.size=100)

flowtrain init >/dev/null 2>&1
says "finished 3 steps" flowtrain run "${short[@]/#/--set=}"
if [[ -f $build/lib/flowtrain/libflowtrain_arrow.so ]]; then
  echo "data.table.files = '$source/tests/tools/columnar/fixtures/zstd.parquet'" >table.toml
  says "row 11" flowtrain feed table.toml
  says "libparquet" ldd "$prefix/lib/flowtrain/libflowtrain_arrow.so"
  fails grep -F "$build/" out
fi
says 'flowtrain export RUN \-\-to FORMAT DIR' cat "$prefix/share/man/man1/flowtrain.1"
completions() {
  # shellcheck source=/dev/null
  source "$prefix/share/bash-completion/completions/flowtrain"
  # shellcheck disable=SC2034
  local COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
  _flowtrain
  echo "<${COMPREPLY[*]}>"
}
says "<translate>" completions flowtrain tr
says "<--restart>" completions flowtrain run --res
says "<--do-not-resume>" completions flowtrain opustrainer --do
says "<huggingface>" completions flowtrain export runs --to h

cmake -G Ninja -S "$prefix/share/doc/flowtrain/docs/examples" -B examples -DCMAKE_PREFIX_PATH="$prefix" >/dev/null
cmake --build examples
says "already finished" examples/run_job "${short[@]}"
says "finished 3 steps" examples/run_job "${short[@]}" output=library
cmp {runs/job,library}/checkpoints/last/model.safetensors
says "step 3: loss" examples/own_loop "${short[@]}"
says '"parse:dates" -> "no_mondays:dates"' examples/own_node "${short[@]}" output=node
says '"no_mondays:dates"' cat node/profile.json
says '"own_node"' cat node/report.json
says "finished 3 steps" examples/own_modifier "${short[@]}" output=modifier
fails cmp -s {library,modifier}/checkpoints/last/model.safetensors
says "the sum is 333833500" examples/own_graph

says "libtbb-dev" fails cmake -G Ninja -S "$source" -B lacking -DCMAKE_DISABLE_FIND_PACKAGE_TBB=ON
mkdir -p tree/nodes/corpus/source tree/gpu/ops
echo '#include "nodes/common/log.h"' >tree/nodes/corpus/source/read.cpp
cmake -DROOT="$work/tree" -P "$source/tools/cmake/layers.cmake"
echo '#include "nodes/job/job.h"' >>tree/nodes/corpus/source/read.cpp
says "nodes/corpus/source/read.cpp" fails cmake -DROOT="$work/tree" -P "$source/tools/cmake/layers.cmake"
echo '#include "gpu/models/model.h"' >tree/gpu/ops/linear.cpp
says "gpu/ops/linear.cpp" fails cmake -DROOT="$work/tree" -P "$source/tools/cmake/layers.cmake"
