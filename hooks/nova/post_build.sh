#!/usr/bin/env bash
# The post-script of PyTorch's Nova workflows: audits what the build left in dist/.
#
#   CU_VERSION  cpu, cu128, rocm7.0, ...: the target, which wheelaudit reads itself
#   CHANNEL     nightly, test or release: selects the overrides that have this match-channel
#   CONDA_ENV   the build's conda environment, whose Python and torch are used
#
# Arguments go to wheelaudit. WHEELAUDIT_SOURCE is the path or git URL to install it from, if it is not on PATH.
set -euo pipefail

step() {
  local title=$1 started=$SECONDS status=0
  shift
  echo "== $title"
  "$@" || status=$?
  echo "== $title took $((SECONDS - started)) s"
  return "$status"
}

python=${CONDA_ENV:+$CONDA_ENV/bin/python}
python=${python:-$(command -v python3)}
export CHANNEL=${CHANNEL:-release}

install() {
  # An environment of its own, so that nothing is added to the build's.
  "$python" -m venv "$tools" && "$tools/bin/pip" install --quiet "${WHEELAUDIT_SOURCE:-$(dirname "${BASH_SOURCE[0]}")/../..}"
}

if ! command -v wheelaudit >/dev/null; then
  tools=$(mktemp -d)
  trap 'rm -rf "$tools"' EXIT
  step "Install wheelaudit" install
  wheelaudit() { "$tools/bin/wheelaudit" "$@"; }
fi

channel_flags=(--no-pre)
if [[ $CHANNEL == nightly ]]; then
  channel_flags=(--pre) # the baseline of a nightly is the nightly before
fi

step "Host report" wheelaudit host
step "Audit (${CU_VERSION:-variant from the wheel}, $CHANNEL)" \
  wheelaudit --python "$python" "${channel_flags[@]}" --output "${WHEELAUDIT_REPORT:-wheelaudit-report.json}" "$@" dist/
