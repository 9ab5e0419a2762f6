import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { onTestFinished } from "vitest";
import type { ChainEvents, Database, OpenOptions } from "../../../src/index.js";
import { scratchFolder } from "../../support/files.js";
import { startNode } from "../../support/test-node.js";

/** First bytes of a proof. One that hangs or breaks the verifier is good once it is released. */
export const [FORGED, GOOD, HANGS, BREAKS, HANGS_THEN_FAILS] = [0, 1, 2, 3, 4];

export const proof = (script: number, variant = 0) =>
  Uint8Array.of(script, variant & 0xff, variant >> 8);

export function droppedFrom(db: Database) {
  const dropped: (Omit<ChainEvents["dropped"], "error"> & { code: string })[] = [];
  db.on("dropped", ({ error, ...rest }) => dropped.push({ ...rest, code: error.code }));
  return dropped;
}

/** A node whose verifier does what each proof says. */
export async function startVerifyingNode(slot: number, options: Partial<OpenOptions> = {}) {
  const folder = scratchFolder();
  writeFileSync(join(folder, "calls"), "");
  const verifier = new URL("scripted-verifier.mjs", import.meta.url);
  verifier.searchParams.set("folder", folder);
  const node = await startNode(slot, { verifier, workers: 1, ...options });
  const release = () => writeFileSync(join(folder, "released"), "");
  onTestFinished(release);
  return {
    ...node,
    release,
    dropped: droppedFrom(node.db),
    calls: () => readFileSync(join(folder, "calls"), "utf8").split("\n").slice(0, -1),
  };
}

/** For what happens in the background, on a machine that may be busy. */
export const patiently = { timeout: 30_000 };
