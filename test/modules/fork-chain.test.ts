import { spawn } from "node:child_process";
import { once } from "node:events";
import { createReadStream, readFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import fc from "fast-check";
import { describe, expect, it } from "vitest";
import type { BlockRef, Database } from "../../src/index.js";
import { open } from "../support/engine.js";
import { projectRoot, scratchFolder, sharedPath } from "../support/files.js";
import { dump, INDEXER, writeModule } from "../support/modules.js";
import { needsSharedData } from "../support/needs.js";

interface Stage {
  file: string;
  head: BlockRef;
  finalized: BlockRef;
  canonicalAboveTrunk: BlockRef[];
}

const genesis = sharedPath("chains/fork/config.yaml");
const rangeOf = ({ file }: Stage) => sharedPath("chains/fork/ranges", file);
const urlOf = (path: string) => JSON.stringify(pathToFileURL(join(projectRoot, path)).href);
const readStages = (): Stage[] =>
  JSON.parse(readFileSync(sharedPath("chains/fork/expected.json"), "utf8")).afterEachFile;
const indexOf = (datadir: string) => dump(datadir, "participation", "hex");
const countOf = (hex: string | undefined) => Number(Buffer.from(hex!, "hex").readBigUInt64LE());

async function importStage(db: Database, stage: Stage): Promise<void> {
  expect((await db.importResponse(createReadStream(rangeOf(stage)))).head).toEqual(stage.head);
}

async function buildIndexAfterwards(): Promise<Record<string, string>> {
  const datadir = scratchFolder();
  const db = await open({ datadir, genesis, workers: 1 });
  for (const stage of readStages()) await importStage(db, stage);
  await db.modules.load(INDEXER);
  await db.modules.caughtUp();
  return indexOf(datadir);
}

let reference: Record<string, string> | undefined;
/** Built by the first test that asks for it. */
const indexAddedAfterwards = async () => (reference ??= await buildIndexAfterwards());

/** The indexer, killing its node in the nth call, or a little later to land around a commit. */
const DOOMED_INDEXER = `
  import * as indexer from ${urlOf("build/examples/participation/indexer.js")};
  const node = process.ppid;
  const kill = () => process.kill(node, "SIGKILL");
  let [callsLeft, delayMs] = process.env.KILL_POINT.split(",").map(Number);
  export function onEvent(event, store) {
    indexer.onEvent(event, store);
    if (--callsLeft === 0) delayMs === 0 ? kill() : setTimeout(kill, delayMs);
  }`;

const NODE = `
  import { createReadStream } from "node:fs";
  import { openDatabase } from ${urlOf("dist/index.js")};
  const [datadir, genesis, manifest, range] = process.argv.slice(1);
  const db = await openDatabase({ datadir, genesis, verifier: "none", workers: 0 });
  await db.modules.load(manifest);
  await db.importResponse(createReadStream(range));
  await db.modules.caughtUp();
  await db.close();`;

describe("the participation indexer on the fork chain", needsSharedData, () => {
  it("ends the same live through both reorgs as added afterwards", { tags: "long" }, async () => {
    const datadir = scratchFolder();
    const db = await open({ datadir, genesis, workers: 1 });
    await db.modules.load(INDEXER);
    let trunkBlocks: number | undefined;
    for (const stage of readStages()) {
      await importStage(db, stage);
      await db.modules.caughtUp();
      const { head, finalized } = stage;
      expect(db.modules.list()).toMatchObject([{ cursor: head, finalized, error: undefined }]);
      const blocks = countOf((await indexOf(datadir)).blocks);
      trunkBlocks ??= blocks;
      expect(blocks).toBe(trunkBlocks + stage.canonicalAboveTrunk.length);
    }
    const index = await indexOf(datadir);
    expect(countOf(index["votes/0"])).toBeGreaterThan(0);
    expect(index).toEqual(await indexAddedAfterwards());
  });

  it.each([1, 2])(
    "ends the same when its node is killed at random (seed %i)",
    { tags: "long", timeout: 600_000 },
    async (seed) => {
      const datadir = scratchFolder();
      const manifest = writeModule(
        scratchFolder(),
        "participation",
        DOOMED_INDEXER,
        'reverts = "automatic"',
      );
      async function run(stage: Stage, killPoint: number[]): Promise<"killed" | "finished"> {
        const args = [
          "--input-type=module",
          "-e",
          NODE,
          datadir,
          genesis,
          manifest,
          rangeOf(stage),
        ];
        const env = { ...process.env, KILL_POINT: killPoint.join() };
        const [status, signal] = await once(
          spawn(process.execPath, args, { env, stdio: "inherit" }),
          "exit",
        );
        expect(signal ?? status).toBeOneOf(["SIGKILL", 0]);
        return signal ? "killed" : "finished";
      }
      const stages = readStages();
      for (const [index, stage] of stages.slice(0, -1).entries()) {
        const call = fc.integer({ min: 1, max: index === 0 ? 300 : 2 });
        const point = fc.noBias(fc.tuple(call, fc.integer({ min: 1, max: 6 })));
        const [first, ...others] = fc.sample(point, { seed: 10 * seed + index, numRuns: 3 });
        expect(await run(stage, [first![0], 0])).toBe("killed");
        for (const other of others) await run(stage, other);
        expect(await run(stage, [-1, 0])).toBe("finished");
      }
      expect(await run(stages.at(-1)!, [-1, 0])).toBe("finished");
      expect(await indexOf(datadir)).toEqual(await indexAddedAfterwards());
    },
  );
});

describe("db.modules", needsSharedData, () => {
  it("reports lag, stops with the database, and needs a writable datadir", async () => {
    const datadir = scratchFolder();
    const db = await open({ datadir, genesis, workers: 1 });
    await importStage(db, readStages()[0]!);
    await db.modules.load(writeModule(datadir, "stuck", "export function onEvent() { for (;;); }"));
    expect(await db.metrics()).toContain('verity_module_lag_slots{module="stuck"} 1018');
    await db.close();
    await expect(db.modules.load(INDEXER)).rejects.toMatchObject({ code: "CLOSED" });
    const refusals = [
      [{ datadir, readOnly: true }, "read-only"],
      [{ inMemory: true, genesis }, "in memory"],
    ] as const;
    for (const [options, cause] of refusals) {
      const other = await open(options);
      await expect(other.modules.load(INDEXER)).rejects.toThrow(cause);
    }
  });
});
