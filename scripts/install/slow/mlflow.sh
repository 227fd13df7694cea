#!/bin/sh
# Installs MLflow's tracking server into .tools/mlflow.
set -eu
dir="$(cd "$(dirname "$0")/../../.." && pwd)/.tools/mlflow"
[ -x "$dir/bin/mlflow" ] && exit 0
python3 -m venv "$dir"
"$dir/bin/pip" install --quiet uv
"$dir/bin/uv" pip install --quiet --python "$dir/bin/python" mlflow==3.19.0
