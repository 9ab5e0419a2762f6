import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { onTestFinished } from "vitest";
import { type GenerateOptions, generateChain, writeChain } from "../../src/testing.js";
import { cliPath } from "../support/cli.js";
import { importAll, open } from "../support/engine.js";
import { scratchFolder } from "../support/files.js";

/** A chain's files, and a closed datadir that holds all of it. */
export async function importedChain(options: Partial<GenerateOptions> = {}) {
  const folder = scratchFolder();
  const chain = generateChain({ slots: 30, validators: 4, proofBytes: 300, ...options });
  const { genesisFile: genesis, responseFiles } = await writeChain(chain, join(folder, "chain"));
  const datadir = join(folder, "data");
  const db = await open({ datadir, genesis });
  await importAll(db, chain.response());
  await db.signing.reserve(2, "attestation", 17);
  const status = db.status();
  await db.close();
  const path = (name: string) => join(folder, name);
  return { chain, genesis, response: responseFiles[0]!, datadir, status, path };
}

/** Starts a command that the test ends itself. */
export function start(...args: string[]) {
  const child = spawn(process.execPath, [cliPath, ...args]);
  onTestFinished(() => void child.kill("SIGKILL"));
  child.stdin.on("error", () => {});
  return { child, status: once(child, "exit").then(([status]) => status) };
}
