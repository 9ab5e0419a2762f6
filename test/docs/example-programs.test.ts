import { existsSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { runNode } from "../support/cli.js";
import { projectRoot } from "../support/files.js";

async function outputOf(name: string, ...args: string[]): Promise<string> {
  const result = await runNode([join(projectRoot, `build/examples/${name}.js`), ...args]);
  expect(result).toMatchObject({ status: 0, stderr: "" });
  return result.stdout;
}

test("the demo imports, reopens, rebuilds a state and cleans up", async () => {
  const output = await outputOf("demo", "40");
  expect(output).toMatch(/head at slot 40.*\n.*state at slot 20 /);
  expect(existsSync(/^Removed (.*)$/m.exec(output)![1]!)).toBe(false);
});

test("the example's main loop finalizes its own chain", async () => {
  const output = await outputOf("node-loop");
  expect(output).toContain("stand-ins");
  expect(output).toContain("slot 12: head 12, justified 10, finalized 9");
});

test("the loopback example brings both engines to one head", { tags: "long" }, async () => {
  expect(await outputOf("loopback-sync")).toMatch(
    /(head 0x\w{64} at slot 600)\nfollower: \1, synced/,
  );
});
