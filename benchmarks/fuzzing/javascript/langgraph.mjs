import { ChatOpenAI } from "@langchain/openai";
import { createAgent, tool } from "langchain";
import { description, schema, shell } from "./shell.mjs";

const agent = createAgent({
  model: new ChatOpenAI({ model: "gpt-test", maxRetries: 0 }),
  tools: [tool(shell, { name: "shell", description, schema })],
});
const { messages } = await agent.invoke({ messages: [{ role: "user", content: "How many herons are there?" }] });
const { text, response_metadata } = messages.at(-1);
console.log(text);
if (response_metadata.finish_reason !== "stop") {
  console.error(`The answer is incomplete: ${response_metadata.finish_reason}`);
  process.exitCode = 1;
}
