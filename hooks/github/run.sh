#!/usr/bin/env bash
# The first step of action.yml: installs the wheelaudit that this action came with, and runs it.
set -euo pipefail

tools=${RUNNER_TEMP:?}/wheelaudit
if [[ ! -x $tools/bin/wheelaudit ]]; then
  python3 -m venv "$tools"
  "$tools/bin/pip" install --quiet "$(dirname "${BASH_SOURCE[0]}")/../.."
fi

# The annotations and the comment are made from this copy, whatever format was asked for.
report=$RUNNER_TEMP/wheelaudit-last.json
rm -f "$report"

words=("${INPUT_COMMAND:-check}" --output "${INPUT_OUTPUT:-wheelaudit-report.json}" --output "$report")
set -f # a glob in a flag is for wheelaudit
for flag in ${INPUT_ARGS:-}; do
  words+=("$flag")
done
while IFS= read -r path; do
  [[ -z $path ]] || words+=("$path")
done <<<"${INPUT_PATHS:-dist/}"

status=0
"$tools/bin/wheelaudit" "${words[@]}" || status=$?
if [[ ${INPUT_ANNOTATIONS:-true} != [Ff]alse ]]; then
  "$tools/bin/python" -I -X utf8 -m wheelaudit.plugins.github annotate "$report"
fi
exit "$status"
