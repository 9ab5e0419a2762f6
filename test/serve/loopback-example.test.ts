import { join } from "node:path";
import { expect, test } from "vitest";
import { runNode } from "../support/cli.js";
import { projectRoot } from "../support/files.js";

test("the loopback example brings both engines to one head", async () => {
  const result = await runNode([join(projectRoot, "build/examples/loopback-sync.js")]);
  expect(result).toMatchObject({ status: 0, stderr: "" });
  expect(result.stdout).toMatch(/(head 0x\w{64} at slot 600)\nfollower: \1, synced/);
});
