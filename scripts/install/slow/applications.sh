#!/bin/sh
# Installs real applications, each with harnesstrace beside it, into .tools/applications/NAME.
# The names are those of tests/applications/descriptions. Without any, installs the three that the tests record.
set -eu
root="$(cd "$(dirname "$0")/../../.." && pwd)"
[ $# -gt 0 ] || set -- gptme kimi-cli nanobot
described() {
    "$root/.venv/bin/python" -c "import sys, tomllib; d = tomllib.load(sys.stdin.buffer); print($2)" \
        < "$root/tests/applications/descriptions/$1.toml"
}
mkdir -p "$root/.tools/applications"
for name in "$@"; do
    dir="$(cd "$root/.tools/applications" && pwd -P)/$name"
    requirements="$(described "$name" '*d["requirements"]')"
    wanted="$(echo "$requirements" | cat - "$root/pyproject.toml" | cksum)"
    [ "$(cat "$dir/installed" 2>/dev/null)" = "$wanted" ] && continue
    [ -x "$dir/bin/python" ] ||
        micromamba create --quiet --yes --prefix "$dir" --channel conda-forge "python=$(described "$name" 'd["python"]')" ripgrep
    "$root/.venv/bin/uv" pip install --quiet --python "$dir/bin/python" --reinstall-package harnesstrace $requirements "$root"
    echo "$wanted" > "$dir/installed"
done
