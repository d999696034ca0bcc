# shellcheck shell=bash

# Puts the programs of a requirements file on PATH. Each environment is kept outside the checkout, under
# the checksum of its requirements, so it is installed once.
use_requirements() {
  local venv
  venv="${XDG_CACHE_HOME:-$HOME/.cache}/sgtui-ci/venv-$(cksum <"$1" | cut -d' ' -f1)"
  if [ ! -e "$venv/complete" ]; then
    python3 -m venv --clear "$venv"
    "$venv/bin/pip" install --quiet --disable-pip-version-check --requirement "$1"
    touch "$venv/complete"
  fi
  PATH="$venv/bin:$PATH"
}
