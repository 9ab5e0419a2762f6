import { readFile } from "node:fs/promises";
import { setTimeout } from "node:timers/promises";
import { type CheckpointFiles, type Database, readResponseFile } from "../../src/index.js";
import { importAll } from "../../src/main/testing/bench/bench-chain.js";
import { type Contestant, milliseconds, race, timed } from "../../src/main/testing/bench/race.js";
import { present } from "../../src/shared/errors.js";
import { decodeResponse } from "../../src/shared/wire/chunks.js";
import { chainFiles } from "../harness/chain-files.js";
import { withEngine } from "../harness/engine.js";
import { type Context, type Findings, inFolder, type Measure, ratio } from "../harness/measure.js";
import { Notes } from "../harness/notes.js";
import { piecesOf, take, tinyChain } from "../harness/workload.js";

const SLOTS_BETWEEN_CHECKPOINTS = 100;
const MS_BETWEEN_LIVE_BLOCKS = 20;

async function checkpointOf(db: Database): Promise<CheckpointFiles> {
  const state = present(await db.getState("head"), "the head's state").ssz;
  return { state, block: (await db.getBlock("head"))?.ssz };
}

async function importFiles(db: Database, files: readonly string[]): Promise<void> {
  for (const file of files) await importAll(db, readResponseFile(file));
}

/** Both contestants open a datadir that holds a long chain. */
function moving(context: Context): Promise<Findings> {
  const { rounds, sizes } = context;
  const { genesis, blocks } = tinyChain({
    slots: sizes.lateSlot + rounds * SLOTS_BETWEEN_CHECKPOINTS,
  });
  const chain = blocks()[Symbol.iterator]();
  const held = [...piecesOf(take(chain, sizes.lateSlot))];
  return inFolder(context, async (datadir) => {
    await withEngine(context, { datadir, genesis }, (db) => importAll(db, held));
    const checkpoints: CheckpointFiles[] = [];
    await withEngine(context, { genesis }, async (db) => {
      await importAll(db, held);
      while (checkpoints.length < rounds) {
        await importAll(db, piecesOf(take(chain, SLOTS_BETWEEN_CHECKPOINTS)));
        checkpoints.push(await checkpointOf(db));
      }
    });
    const checkpointIn = (round: number): CheckpointFiles =>
      present(checkpoints[round], "a checkpoint");
    const notes = new Notes<"alone">();
    const move: Contestant = async (round) => ({
      elapsedMs: await timed(() =>
        withEngine(context, { datadir }, async (db) => {
          notes.add(
            "alone",
            "the move alone",
            await timed(() => db.moveToCheckpoint(checkpointIn(round))),
          );
        }),
      ),
    });
    const init: Contestant = (round) =>
      inFolder(context, async (fresh) => ({
        elapsedMs: await timed(async () => {
          const options = { datadir: fresh, genesis, checkpoint: checkpointIn(round) };
          const startedMs = performance.now();
          await withEngine(context, options, async () => {});
          notes.add("alone", "init alone", performance.now() - startedMs);
          await withEngine(context, { datadir }, async () => {});
        }),
      }));
    const times = await race(
      { "open and move": move, "init and open": init },
      rounds,
      milliseconds,
    );
    return {
      title: `Moving a datadir of ${sizes.lateSlot} tiny blocks to a checkpoint`,
      series: [...Object.values(times), ...Object.values(notes.series("alone", "ms"))],
      figures: [ratio(times["open and move"], times["init and open"])],
    };
  });
}

async function computing(context: Context): Promise<Findings[]> {
  const { dayBlocks, fileBlocks } = context.sizes;
  const { genesis, files } = await chainFiles(context, dayBlocks + fileBlocks);
  const day = files.slice(0, -1);
  const later = await readFile(present(files.at(-1), "the file after the day"));
  const notes = new Notes<"time" | "latency">();
  for (let round = 0; round < context.rounds; round++) {
    const checkpoint = await inFolder(context, (datadir) =>
      withEngine(context, { datadir, genesis }, async (db) => {
        notes.add("time", "import", await timed(() => importFiles(db, day)));
        return checkpointOf(db);
      }),
    );
    const fillGap = async (db: Database): Promise<void> => {
      const [first, ...rest] = decodeResponse(await readFile(present(day[0], "a file")));
      await importFiles(db, day.slice(1));
      await importAll(db, piecesOf(rest.map(({ payload }) => ({ ssz: payload }))));
      // No state can be computed until the first block is there.
      await db.importBlock(present(first, "the first block").payload);
      const live = decodeResponse(later);
      const importLive = async (name: string): Promise<void> => {
        const next = live.next();
        if (!next.done)
          notes.add("latency", name, await timed(() => db.importBlock(next.value.payload)));
        await setTimeout(MS_BETWEEN_LIVE_BLOCKS);
      };
      const computed = timed(() => db.computeStates());
      let count = 0;
      do await importLive("beside the states");
      while (++count < fileBlocks / 2 && db.getHistory().statesDue);
      notes.add("time", "states", await computed);
      while (count-- > 0) await importLive("idle");
    };
    await inFolder(context, (datadir) =>
      withEngine(context, { datadir, genesis, checkpoint }, fillGap),
    );
  }
  const findings = (title: string, kind: "time" | "latency", a: string, b: string): Findings => {
    const series = notes.series(kind, "ms");
    const figures = [ratio(present(series[a], a), present(series[b], b))];
    return { title, series: Object.values(series), figures };
  };
  return [
    findings(
      `Computing the states of ${dayBlocks} blocks, and importing them`,
      "time",
      "states",
      "import",
    ),
    findings("One live block", "latency", "beside the states", "idle"),
  ];
}

export const gap: Measure = async (context) => [
  await moving(context),
  ...(await computing(context)),
];
