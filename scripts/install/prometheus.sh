#!/bin/sh
# Unpacks Debian's Prometheus and promtool into .tools/prometheus. No service is set up. Only root on Debian gets it.
set -eu
dir="$(cd "$(dirname "$0")/../.." && pwd)/.tools/prometheus"
[ -x "$dir/usr/bin/promtool" ] && exit 0
if [ "$(id -u)" = 0 ] && command -v apt-get > /dev/null; then
    mkdir -p "$dir" && cd "$dir"
    apt-get update -qq
    apt-get download -qq -o APT::Sandbox::User=root prometheus
    dpkg-deb --extract prometheus_*.deb . && rm prometheus_*.deb
else
    echo "Prometheus is not installed, so its tests will be skipped" >&2
fi
