// A process starts with the peak memory of the one that forked it, so a shell stands between them.
import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { writeSync } from "node:fs";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";
import { ignore } from "../../src/shared/async/promises.js";
import { present } from "../../src/shared/errors.js";

const ANSWER_MARK = "answer: ";

const commandOf = (script: URL, job: unknown): string[] => [
  process.execPath,
  fileURLToPath(script),
  JSON.stringify(job),
];

/** Runs a script that takes its job as JSON in its argument, and prints its report as JSON. */
export function runChild<Report>(script: URL, job: unknown): Report {
  const { stdout, stderr } = spawnSync(
    "sh",
    ["-c", '"$@"; exit', "sh", ...commandOf(script, job)],
    {
      encoding: "utf8",
    },
  );
  if (!stdout) throw new Error(`the child process failed: ${stderr}`);
  return JSON.parse(stdout);
}

/** Sends a line to a child, and resolves with the line of JSON that it answers with. */
export type Ask = <Answer>(question: string) => Promise<Answer>;

/** Starts a script that takes its job as JSON and runs `answerParent`. It ends when `use` has. */
export async function withChild<T>(
  script: URL,
  job: unknown,
  use: (ask: Ask) => Promise<T>,
): Promise<T> {
  const child = spawn("sh", ["-c", '"$@" 2>&1; exit', "sh", ...commandOf(script, job)], {
    stdio: ["pipe", "pipe", "ignore"],
  });
  const exited = once(child, "exit");
  // A child that has failed is reported by its output.
  child.stdin.on("error", ignore);
  const lines = createInterface({ input: child.stdout })[Symbol.asyncIterator]();
  const ask: Ask = async (question) => {
    child.stdin.write(`${question}\n`);
    const output: string[] = [];
    for (let line = await lines.next(); !line.done; line = await lines.next()) {
      if (line.value.startsWith(ANSWER_MARK))
        return JSON.parse(line.value.slice(ANSWER_MARK.length));
      output.push(line.value);
    }
    throw new Error(`the child process failed at "${question}": ${output.join("\n")}`);
  };
  try {
    return await use(ask);
  } finally {
    child.stdin.end();
    await exited;
  }
}

/** The child's side of `withChild`. */
export function answerParent(answers: Record<string, () => unknown>): void {
  createInterface({ input: process.stdin })
    .on("line", async (question) => {
      const answer = await present(answers[question], `an answer to ${question}`)();
      writeSync(1, `${ANSWER_MARK}${JSON.stringify(answer ?? null)}\n`);
    })
    // The parent ends this process by closing its input, which it cannot forget to do.
    .on("close", () => process.kill(process.pid, "SIGKILL"));
}
