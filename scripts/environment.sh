# shellcheck shell=bash
# Sourced by the scripts. `use_environment NAME EXTRAS` installs the project in .venv-NAME and puts it on PATH.
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

use_environment() {
  local venv=$root/.venv-$1
  if ! cmp -s "$root/pyproject.toml" "$venv/installed.toml"; then
    echo "Setting up $venv" >&2
    "${PYTHON:-python3}" -m venv "$venv"
    "$venv/bin/python" -m pip install --quiet --editable "$root$2" 2> >(grep -v "^WARNING: Location" >&2)
    cp "$root/pyproject.toml" "$venv/installed.toml"
  fi
  export PATH=$venv/bin:$PATH
}
