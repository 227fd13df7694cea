#!/bin/sh
# Installs a pinned OpenClaw into .tools/openclaw, with the Node.js 24 that it needs.
set -eu
version=2026.9.6
dir="$(cd "$(dirname "$0")/../../.." && pwd)/.tools/openclaw"
[ "$(cat "$dir/installed" 2>/dev/null)" = "$version" ] && exit 0
mkdir -p "$dir/bin"
[ -x "$dir/node/bin/node" ] || micromamba create --quiet --yes --prefix "$dir/node" --channel conda-forge "nodejs=24"
ln -sf "$dir/node/bin/node" "$dir/bin/node"
PATH="$dir/bin:$PATH" npm install --prefix "$dir" --no-save --no-package-lock --no-audit --no-fund \
    --ignore-scripts "openclaw@$version"
ln -sf "$dir/node_modules/.bin/openclaw" "$dir/bin/openclaw"
# Its first start finishes the installation, which the probe's read-only fence would refuse.
home="$(mktemp -d)"
env -i HOME="$home" PATH="$dir/bin:/usr/bin:/bin" openclaw --version
rm -rf "$home"
echo "$version" > "$dir/installed"
