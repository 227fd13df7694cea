"""An MCP server whose errors have both a text and structured content."""

import json
import sys

TOOL = {"name": "count", "inputSchema": {"type": "object", "properties": {"part": {"type": "string"}}}}
RESULTS = {
    "tools/list": {"tools": [TOOL]},
    "tools/call": {
        "isError": True,
        "content": [{"type": "text", "text": "The stockroom is closed for the inventory."}],
        "structuredContent": {"count": None},
    },
}

for request in map(json.loads, sys.stdin):
    if request["method"] == "initialize":
        about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "stockroom", "version": "1"}}
        RESULTS["initialize"] = {"protocolVersion": request["params"]["protocolVersion"], **about}
    if "id" in request:
        known = request["method"] in RESULTS
        answer = {"result": RESULTS[request["method"]]} if known else {"error": {"code": -32601, "message": "unknown"}}
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}), flush=True)
