import { createHash } from "node:crypto";
import { cpSync, mkdtempSync, readdirSync, readFileSync, rmSync, statSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { create } from "tar";
import { onTestFinished } from "vitest";

export const projectRoot = fileURLToPath(new URL("../..", import.meta.url));

/** A path in the external test data. Tests that use it take the options `needsSharedData`. */
export const sharedPath = (...parts: string[]) => join(projectRoot, "..", "shared", ...parts);

/** An empty folder that lives as long as the running test. */
export function scratchFolder(): string {
  const folder = mkdtempSync(join(tmpdir(), "verity-test-"));
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

const fileStamps = (folder: string) =>
  readdirSync(folder, { recursive: true, encoding: "utf8" })
    .sort()
    .map((name) => `${name} ${statSync(join(folder, name)).size}`)
    .join();

/**
 * A copy of the folder as it was at one moment. An open RocksDB adds and deletes files in the
 * background, so the copy is made again if that happened meanwhile.
 */
export function copyOfFolder(folder: string): string {
  for (let attempt = 1; attempt <= 100; attempt++) {
    const copy = scratchFolder();
    try {
      const before = fileStamps(folder);
      cpSync(folder, copy, { recursive: true });
      if (fileStamps(folder) === before) return copy;
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code !== "ENOENT") throw error;
    }
  }
  throw new Error(`${folder} is missing, or keeps changing`);
}

export const sha256 = (bytes: Uint8Array) => createHash("sha256").update(bytes).digest("hex");

/** Of every file in a folder and below it. */
export const fileDigests = (folder: string) =>
  readdirSync(folder, { recursive: true, encoding: "utf8" })
    .filter((name) => statSync(join(folder, name)).isFile())
    .sort()
    .map((name) => [name, sha256(readFileSync(join(folder, name)))]);

export async function packFolder(folder: string): Promise<string> {
  const file = join(scratchFolder(), "fixtures.tar.gz");
  await create({ file, gzip: true, cwd: folder }, ["."]);
  return file;
}
