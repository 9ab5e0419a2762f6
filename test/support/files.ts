import { createHash } from "node:crypto";
import { existsSync, mkdtempSync, readdirSync, readFileSync, rmSync, statSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { onTestFinished } from "vitest";

export const projectRoot = fileURLToPath(new URL("../..", import.meta.url));

/** Whether to run the tests that need a tool or data. Under `CI` they run without, and so fail. */
export const mayRun = (isAvailable: boolean) => isAvailable || Boolean(process.env.CI);

/** A path in the external test data. Tests that use it are skipped unless `hasSharedData`. */
export const sharedPath = (...parts: string[]) => join(projectRoot, "..", "shared", ...parts);
export const hasSharedData = mayRun(existsSync(sharedPath("chains")));

/** An empty folder that lives as long as the running test. */
export function scratchFolder(): string {
  const folder = mkdtempSync(join(tmpdir(), "verity-test-"));
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

export const sha256 = (bytes: Uint8Array) => createHash("sha256").update(bytes).digest("hex");

/** Of every file in a folder and below it. */
export const fileDigests = (folder: string) =>
  readdirSync(folder, { recursive: true, encoding: "utf8" })
    .filter((name) => statSync(join(folder, name)).isFile())
    .sort()
    .map((name) => [name, sha256(readFileSync(join(folder, name)))]);
