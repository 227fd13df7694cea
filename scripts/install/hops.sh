#!/bin/sh
# Makes .tools/hops, with the queues, workflow engines and agent servers that tests/hops starts, and .tools/servers,
# with Redis and Temporal's development server.
set -eu
root="$(cd "$(dirname "$0")/../.." && pwd)"
dir="$root/.tools/hops"
wanted="$(cat "$root/requirements/hops.txt" "$root/pyproject.toml" | cksum)"
if [ "$(cat "$dir/installed" 2>/dev/null)" != "$wanted" ]; then
    "$root/.venv/bin/uv" venv --quiet --allow-existing --python "$root/.venv/bin/python" "$dir"
    "$root/.venv/bin/uv" pip install --quiet --compile-bytecode --python "$dir/bin/python" -r "$root/requirements/hops.txt" -e "$root"
    echo "$wanted" > "$dir/installed"
fi
[ -x "$root/.tools/servers/bin/temporal" ] && exit 0
if command -v micromamba > /dev/null; then
    micromamba create --quiet --yes --prefix "$root/.tools/servers" --channel conda-forge redis-server=8.8.0 temporalio-cli=1.7.0
else
    echo "micromamba is not installed, so the tests with Redis and Temporal will be skipped" >&2
fi
