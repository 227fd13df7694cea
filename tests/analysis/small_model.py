"""Serves a very small chat model as an OpenAI-compatible endpoint on loopback, and prints its base URL."""

import json
from http.server import BaseHTTPRequestHandler, HTTPServer

import transformers

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
tokenizer, model = (
    transformers.AutoTokenizer.from_pretrained(NAME),
    transformers.AutoModelForCausalLM.from_pretrained(NAME),
)


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        # Its template knows no tool calls, so they are given as text.
        messages = [
            {"role": each["role"].replace("tool", "user"), "content": each["content"] or json.dumps(each["tool_calls"])}
            for each in request["messages"]
        ]
        prompt = tokenizer.apply_chat_template(
            messages, add_generation_prompt=True, return_tensors="pt", return_dict=True
        )
        made = model.generate(**prompt, do_sample=True, temperature=0.5, min_new_tokens=3, max_new_tokens=30)[0]
        answer = tokenizer.decode(made[prompt["input_ids"].shape[1] :], skip_special_tokens=True)
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"choices": [{"message": {"content": answer}}]}).encode())


transformers.set_seed(1)
server = HTTPServer(("127.0.0.1", 0), Handler)
print(f"http://127.0.0.1:{server.server_port}/v1", flush=True)
server.serve_forever()
