#!/bin/sh
# Installs the clients of Langfuse, LangSmith, MLflow and Inspect AI into .tools/platform-clients.
set -eu
dir="$(cd "$(dirname "$0")/../../.." && pwd)/.tools/platform-clients"
[ -x "$dir/bin/inspect" ] && exit 0
python3 -m venv "$dir"
"$dir/bin/pip" install --quiet uv
"$dir/bin/uv" pip install --quiet --python "$dir/bin/python" inspect-ai langchain langchain-openai langfuse langsmith mlflow
