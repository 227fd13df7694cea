#!/bin/sh
# Installs the Vercel AI SDK, LangGraph.js and pi into .tools/javascript, with Node.js 24 and an agent for the first two.
set -eu
packages="ai@7.1.24 langchain@1.6.16 @earendil-works/pi-coding-agent@1.12.0
@ai-sdk/openai@4.0.145 @langchain/openai@1.8.5 @langchain/core@1.5.7 @langchain/langgraph@1.8.2 zod@4.7.0"
root="$(cd "$(dirname "$0")/../../.." && pwd)"
dir="$root/.tools/javascript"
mkdir -p "$dir/bin"
cp "$root"/benchmarks/fuzzing/javascript/*.mjs "$dir"
[ "$(cat "$dir/installed" 2>/dev/null)" = "$packages" ] && exit 0
[ -x "$dir/node/bin/node" ] || micromamba create --quiet --yes --prefix "$dir/node" --channel conda-forge "nodejs=24"
ln -sf "$dir/node/bin/node" "$dir/bin/node"
PATH="$dir/bin:$PATH" npm install --prefix "$dir" --no-save --no-package-lock --no-audit --no-fund \
    --ignore-scripts $packages
ln -sf "$dir/node_modules/.bin/pi" "$dir/bin/pi"
echo "$packages" > "$dir/installed"
