#!/usr/bin/env bash
# Checks the real-data cases on a machine that has no Rust and no network.
#
#   check-cases.sh pack FOLDER           builds the command and its tests into FOLDER
#   FOLDER/check-cases.sh BACKEND DATA   runs the cases of DATA/ms/cases.tsv on cpu, cuda or hybrid
#
# Further arguments go to the test harness in place of the default filter.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)

if [ $# -lt 2 ]; then
  sed -n '2,7s/^# \?//p' "$0" >&2
  exit 2
elif [ "$1" = pack ]; then
  mkdir -p "$2"
  built=$(cargo build --release --manifest-path "$here/Cargo.toml" -p wtile-cli -p wtile-io \
    --bin wtile --test command --example read_columns --message-format json-render-diagnostics |
    grep -o '"executable":"[^"]*"' | cut -d'"' -f4)
  strip -o "$2/wtile" "$(grep '/wtile$' <<<"$built")"
  strip -o "$2/read_columns" "$(grep '/read_columns$' <<<"$built")"
  strip -o "$2/command-tests" "$(grep '/command-[0-9a-f]*$' <<<"$built")"
  cp "$here/check-cases.sh" "$here/benchmark.sh" "$2/"
else
  WTILE_DATA=$(cd "$2" && pwd)
  export WTILE_DATA WTILE_BINARY=$here/wtile WTILE_TEST_BACKEND=$1
  shift 2
  [ $# -gt 0 ] || set -- --ignored real_data::
  exec "$here/command-tests" --nocapture --test-threads 1 "$@"
fi
