#!/usr/bin/env bash
# The step of action.yml: installs the wheelaudit that this action came with, and runs it.
set -euo pipefail

tools=${RUNNER_TEMP:?}/wheelaudit
if [[ ! -x $tools/bin/wheelaudit ]]; then
  python3 -m venv "$tools"
  "$tools/bin/pip" install --quiet "$(dirname "${BASH_SOURCE[0]}")/../.."
fi

words=("${INPUT_COMMAND:-check}" --output "${INPUT_OUTPUT:-wheelaudit-report.json}")
set -f # a glob in a flag is for wheelaudit
for flag in ${INPUT_ARGS:-}; do
  words+=("$flag")
done
while IFS= read -r path; do
  [[ -z $path ]] || words+=("$path")
done <<<"${INPUT_PATHS:-dist/}"
exec "$tools/bin/wheelaudit" "${words[@]}"
