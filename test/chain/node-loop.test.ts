import { join } from "node:path";
import { expect, test } from "vitest";
import { runNode } from "../support/cli.js";
import { projectRoot } from "../support/files.js";

test("the example's main loop finalizes its own chain", async () => {
  const { status, stdout, stderr } = await runNode([
    join(projectRoot, "build/examples/node-loop.js"),
  ]);
  expect({ status, stderr }).toEqual({ status: 0, stderr: "" });
  expect(stdout).toContain("stand-ins");
  expect(stdout).toContain("slot 12: head 12, justified 10, finalized 9");
});
