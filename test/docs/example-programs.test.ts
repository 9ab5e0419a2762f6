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

test("the example's main loop finalizes its own chain", { tags: "long" }, async () => {
  const output = await outputOf("node-loop");
  expect(output).toContain("stand-ins");
  expect(Number(/finalized (\d+)\n$/.exec(output)![1])).toBeGreaterThanOrEqual(9);
});

test.each([
  ["leanvm", "1000"],
  ["leansig", "1000"],
])(
  "the demo devnet finalizes with %s and slots of %s ms",
  { tags: "long" },
  async (scheme, slotMs) => {
    const program = join(projectRoot, "build/examples/devnet/main.js");
    const { status, stdout } = await runNode([program, "--scheme", scheme, "--slot-ms", slotMs]);
    expect({ status, stdout }).toEqual({
      status: 0,
      stdout: expect.stringContaining("saw the devnet finalize"),
    });
  },
);

test("the loopback example brings both engines to one head", { tags: "long" }, async () => {
  expect(await outputOf("loopback-sync")).toMatch(
    /(head 0x\w{64} at slot 600)\nfollower: \1, synced/,
  );
});
