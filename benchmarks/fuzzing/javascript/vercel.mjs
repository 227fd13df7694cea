import { openai } from "@ai-sdk/openai";
import { stepCountIs, streamText, tool } from "ai";
import { description, schema, shell } from "./shell.mjs";

const result = streamText({
  model: openai.chat("gpt-test"),
  prompt: "How many herons are there?",
  tools: { shell: tool({ description, inputSchema: schema, execute: shell }) },
  maxRetries: 0,
  stopWhen: stepCountIs(30),
  onError: () => (process.exitCode = 1),
});
console.log(await result.text);
const reason = await result.finishReason;
if (reason !== "stop") {
  console.error(`The answer is incomplete: ${reason}`);
  process.exitCode = 1;
}
