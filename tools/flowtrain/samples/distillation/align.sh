#!/bin/sh
# Adds a column of links to a compressed TSV of pairs. It needs zstd, and eflomal: pip install eflomal
# Usage: align.sh PAIRS.tsv.zst ALIGNED.tsv.zst
set -eu
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT
zstd -dqf "$1" -o "$work/pairs"
cut -f 1 "$work/pairs" >"$work/source"
cut -f 2 "$work/pairs" >"$work/target"
eflomal-align -s "$work/source" -t "$work/target" -f "$work/links"
paste "$work/source" "$work/target" "$work/links" >"$work/aligned"
zstd -qf "$work/aligned" -o "$2"
