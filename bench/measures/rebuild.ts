import { createHash } from "node:crypto";
import type { Database, Root } from "../../src/index.js";
import { TableReader } from "../../src/main/engine/store/tables.js";
import { present } from "../../src/shared/errors.js";
import { importAll, withEngine } from "../harness/engine.js";
import { type Findings, inFolder, type Measure, ratio } from "../harness/measure.js";
import { type Lap, milliseconds, race } from "../harness/race.js";
import { piecesOf, tinyChain } from "../harness/workload.js";
import { replayDiffs } from "../reference/replay-diffs.js";

const DIFFS = 1023;
const ROUNDS_FACTOR = 3;

async function lap(
  rebuild: () => Promise<{ root: Root; ssz: Uint8Array } | undefined>,
): Promise<Lap> {
  const startedMs = performance.now();
  const { root, ssz } = present(await rebuild(), "the state");
  const elapsedMs = performance.now() - startedMs;
  return { elapsedMs, outcome: `${root} ${createHash("sha256").update(ssz).digest("hex")}` };
}

async function compare(
  db: Database,
  reader: TableReader,
  snapshotSlot: number,
  rounds: number,
): Promise<Findings> {
  const slot = snapshotSlot + DIFFS;
  const [base, ...blocks] = (await db.getCanonicalBlocks(snapshotSlot, slot)).map(
    ({ root }) => root,
  );
  const times = await race(
    {
      "each diff in turn": () =>
        lap(() => replayDiffs(reader, present(base, "the snapshot's block"), blocks)),
      "verity-db": () => lap(() => db.getState(slot)),
    },
    rounds,
    milliseconds,
  );
  return {
    title: `Rebuilding the state of slot ${slot}, ${DIFFS} diffs past its snapshot`,
    series: Object.values(times),
    figures: [ratio(times["each diff in turn"], times["verity-db"], { atLeast: 10 })],
  };
}

/** A state cache of one byte holds nothing, so every rebuild starts from RocksDB. */
export const coldRebuild: Measure = (context) =>
  inFolder(context, async (datadir) => {
    const { lateSlots } = context.sizes;
    const chain = tinyChain({ slots: Math.max(...lateSlots) + DIFFS });
    await withEngine(context, { datadir, genesis: chain.genesis }, (db) =>
      importAll(db, piecesOf(chain.blocks())),
    );
    return withEngine(context, { datadir, tuning: { stateCacheBytes: 1 } }, async (db, backend) => {
      const findings: Findings[] = [];
      for (const slot of lateSlots)
        findings.push(
          await compare(db, new TableReader(backend), slot, context.rounds * ROUNDS_FACTOR),
        );
      return findings;
    });
  });
