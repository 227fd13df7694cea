// The one tool of both agents. The probe writes the scripts that it runs, and so knows its results.
import { spawnSync } from "node:child_process";
import { z } from "zod";

export const description = "Run a shell command.";
export const schema = z.object({ command: z.string() });

export async function shell({ command }) {
  const { status, stdout, stderr } = spawnSync("sh", ["-c", command], { encoding: "utf8" });
  if (status !== 0) throw new Error(`exit status ${status}\n${stdout}${stderr}`);
  return stdout + stderr;
}
