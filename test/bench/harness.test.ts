import { join } from "node:path";
import { expect, test } from "vitest";
import { runNode } from "../support/cli.js";
import { projectRoot } from "../support/files.js";

test("another checkout is raced through its API and its command line", {
  tags: "long",
}, async () => {
  const main = join(projectRoot, "build/bench/main.js");
  const flags = ["--size", "tiny", "--json", "--against", projectRoot];
  const { status, stdout, stderr } = await runNode([main, ...flags, "--only", "import", "reopen"]);
  expect(status, stderr).toBe(0);
  const { results } = JSON.parse(stdout);
  for (const [{ figures }] of [results.import, results.reopen]) {
    const { value } = figures.find(({ name }: any) => name === "verity-db / release");
    expect(value).toBeGreaterThan(0);
  }
});
