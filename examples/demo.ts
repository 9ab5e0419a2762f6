// Generates a chain with full-size proofs, imports it, reopens the database and rebuilds a state.
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { type Database, openDatabase, readResponseFile } from "verity-db";
import { generateChain, type WrittenChain, writeChain } from "verity-db/testing";

const slots = Number(process.argv[2] ?? 2000);

async function step<T>(
  work: () => Promise<T>,
  describe: (result: T, seconds: number) => string,
): Promise<T> {
  const startedMs = performance.now();
  const result = await work();
  const elapsedMs = performance.now() - startedMs;
  console.log(`${elapsedMs.toFixed(0).padStart(6)} ms  ${describe(result, elapsedMs / 1000)}`);
  return result;
}

async function importAll(db: Database, { responseFiles }: WrittenChain): Promise<void> {
  for (const file of responseFiles) {
    const { failure } = await db.importResponse(readResponseFile(file));
    if (failure) throw new Error(`${failure.code}: ${failure.message}`);
  }
  await db.flush();
}

async function demo(folder: string): Promise<void> {
  const chain = await step(
    () => writeChain(generateChain({ slots }), join(folder, "chain")),
    ({ blocks, bytes }) =>
      `Generated ${blocks} blocks, ${(bytes / 1e6).toFixed(0)} MB with their proofs`,
  );
  const options = { datadir: join(folder, "data"), genesis: chain.genesisFile, verifier: "none" };

  const writer = await openDatabase(options);
  await step(
    () => importAll(writer, chain),
    (_, seconds) =>
      `Imported them to disk: ${(chain.blocks / seconds).toFixed(0)} blocks/s, ` +
      `${(chain.bytes / 1e6 / seconds).toFixed(0)} MB/s (all roots checked; proofs not verified)`,
  ).finally(() => writer.close());

  const db = await step(
    () => openDatabase(options),
    ({ status }) =>
      `Reopened: head at slot ${status().head.slot}, finalized at slot ${status().finalized.slot}`,
  );
  await step(
    () => db.getState(Math.ceil(slots / 2)),
    (state) => `Rebuilt the state at slot ${state?.slot} and checked its root, ${state?.root}`,
  ).finally(() => db.close());
}

const folder = await mkdtemp(join(tmpdir(), "verity-demo-"));
await demo(folder).finally(() => rm(folder, { recursive: true }));
console.log(`Removed ${folder}`);
