#!/bin/sh
# Makes .tools/crewai, the environment for CrewAI's tests. CrewAI caps pydantic, openai and mcp below what the
# other frameworks need. It also serves AutoGen, which caps protobuf,
# the tests of mcp 1.x, and of smolagents' MCP adapter, which needs 1.x.
set -eu
root="$(cd "$(dirname "$0")/../.." && pwd)"
dir="$root/.tools/crewai"
wanted="$(cat "$root/requirements/crewai.txt" "$root/pyproject.toml" | cksum)"
[ "$(cat "$dir/installed" 2>/dev/null)" = "$wanted" ] && exit 0
[ -x "$dir/bin/python" ] || python3 -m venv "$dir"
[ -x "$dir/bin/uv" ] || "$dir/bin/pip" install --quiet uv
"$dir/bin/uv" pip install --quiet --python "$dir/bin/python" -r "$root/requirements/crewai.txt" -e "$root[probe]"
echo "$wanted" > "$dir/installed"
