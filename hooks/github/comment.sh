#!/usr/bin/env bash
# The second step of action.yml: puts the report that run.sh left into the pull request's comment.
set -euo pipefail

exec "${RUNNER_TEMP:?}/wheelaudit/bin/python" -I -m wheelaudit.plugins.github comment "$RUNNER_TEMP/wheelaudit-last.json"
