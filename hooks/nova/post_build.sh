#!/usr/bin/env bash
# The post-script of PyTorch's Nova workflows: audits the wheel that the build made.
#
# Nova passes no arguments, and sets:
#   CU_VERSION         cpu, cu128, rocm7.0, ...: the target, which wheelaudit reads itself
#   CHANNEL            nightly or test: selects the overrides that have this match-channel
#   CONDA_ENV          the build's conda environment, whose Python and torch version are used
#   PIP_INSTALL_TORCH  the pip command that installed torch, and the only place that names torch's index
#
# You may set:
#   WHEELAUDIT_ARGS    further flags, separated by white space; arguments of this script are passed on too
#   WHEELAUDIT_DIST    where the wheel is (default: dist/, else */dist/)
#   WHEELAUDIT_REPORT  the report file (default: wheelaudit-report.json)
#   WHEELAUDIT_SOURCE  the path or git URL to install wheelaudit from, if it is not on PATH
set -euo pipefail

step() {
  local title=$1 started=$SECONDS status=0
  shift
  echo "== $title"
  "$@" || status=$?
  echo "== $title took $((SECONDS - started)) s"
  return "$status"
}

install() {
  # The build's Python may be too old, or free-threaded. Nova's images have others.
  local base=/opt/python/cp312-cp312/bin/python
  [[ -x $base ]] || base=$python
  # An environment of its own, so that nothing is added to the build's.
  "$base" -m venv "$scratch/tools" &&
    "$scratch/tools/bin/pip" install --quiet "${WHEELAUDIT_SOURCE:-$(dirname "${BASH_SOURCE[0]}")/../..}"
}

# Adds a value to one of pip's lists, such as extra-index-url. A flag of wheelaudit would replace the project's key.
add_to_pip() {
  local key=$1 variable=$2 value=$3 known
  known=${!variable:-$("$python" -m pip config get "global.$key" 2>/dev/null || true)}
  export "$variable=${known:+$known }$value"
}

# torch's index stands beside the usual one, as in Nova's smoke test, which takes the wheel's other requirements there.
use_the_builds_torch() {
  local words word previous="" pin="" pre=""
  read -ra words <<<"${PIP_INSTALL_TORCH//-url=/-url }"
  for word in "${words[@]}"; do
    case $previous in
      -i | --index-url | --extra-index-url) add_to_pip extra-index-url PIP_EXTRA_INDEX_URL "$word" ;;
      -f | --find-links) add_to_pip find-links PIP_FIND_LINKS "$word" ;;
    esac
    case $word in
      torch==*) pin=$word ;;
      --pre) pre=1 ;;
      */whl/nightly/*) CHANNEL=${CHANNEL:-nightly} ;;
      */whl/test/*) CHANNEL=${CHANNEL:-test} ;;
    esac
    previous=$word
  done
  # A nightly torch is replaced every day, and the wheel fits only the one that it was built with.
  local ask='from importlib.metadata import version; print("torch==" + version("torch"))' installed
  if [[ -n ${CONDA_ENV:-} ]] && installed=$("$python" -I -c "$ask" 2>/dev/null); then
    pin=$installed
  fi
  if [[ -n $pin ]]; then
    echo "$pin" >"$scratch/constraints.txt"
    add_to_pip constraint PIP_CONSTRAINT "$scratch/constraints.txt"
    echo "== Where torch is needed, it is $pin"
  elif [[ -n $pre ]]; then
    export PIP_PRE=1
  fi
}

python=${CONDA_ENV:+$CONDA_ENV/bin/python}
python=${python:-$(command -v python3)}
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

if ! command -v wheelaudit >/dev/null; then
  step "Install wheelaudit" install
  wheelaudit() { "$scratch/tools/bin/wheelaudit" "$@"; }
fi

step "Host report" wheelaudit host --python "$python"

if [[ -n ${PIP_INSTALL_TORCH:-} ]]; then
  use_the_builds_torch
fi
export CHANNEL=${CHANNEL:-release}

# A job builds one wheel, so an expect-wheels key, which is for the whole release, is replaced here.
flags=(--python "$python" --expect-wheels '*' --output "${WHEELAUDIT_REPORT:-wheelaudit-report.json}")
if [[ $CHANNEL == nightly ]]; then
  flags+=(--pre) # the baseline of a nightly is the nightly before
else
  flags+=(--no-pre)
fi
set -f # a glob is for wheelaudit
for flag in ${WHEELAUDIT_ARGS:-}; do
  flags+=("$flag")
done
set +f

dist=dist/
if [[ ! -e dist ]] && compgen -G '*/dist/' >/dev/null; then
  dist='*/dist/' # FBGEMM builds in fbgemm_gpu/
fi

step "Audit (${CU_VERSION:-variant from the wheel}, $CHANNEL)" wheelaudit "${flags[@]}" "$@" "${WHEELAUDIT_DIST:-$dist}"
