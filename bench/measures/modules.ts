import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { stringify } from "smol-toml";
import type { Database } from "../../src/index.js";
import { importLap, withEngine } from "../harness/engine.js";
import { inFolder, type Measure, ratio } from "../harness/measure.js";
import { blocksPerSecond, type Contestant, race, seriesOf, timed } from "../harness/race.js";
import { mainWorkload } from "../harness/workload.js";

async function writeManifest(folder: string, name: string): Promise<string> {
  const entry = fileURLToPath(new URL(`../stand-ins/${name}-module.js`, import.meta.url));
  const path = join(folder, `${name}.toml`);
  await writeFile(path, stringify({ name, entry, call_timeout_ms: 600_000 }));
  return path;
}

/** From before the module's threads start until its last commit. */
async function catchUpRate(db: Database, manifest: string): Promise<number> {
  const { head } = db.status();
  const elapsedMs = await timed(() => db.modules.load(manifest).then(() => db.modules.caughtUp()));
  const [status] = await db.modules.list();
  if (status?.cursor?.root !== head.root) throw new Error("the module has not reached the head");
  return (1000 * (await db.getCanonicalBlocks(1, head.slot)).length) / elapsedMs;
}

export const modules: Measure = (context) =>
  inFolder(context, async (folder) => {
    const { genesis, pieces, blocks } = mainWorkload(context, context.sizes.importBlocks);
    const [blocked, counting] = await Promise.all([
      writeManifest(folder, "blocked"),
      writeManifest(folder, "counting"),
    ]);
    const catchUps: number[] = [];
    const onDisk =
      (use: (db: Database) => ReturnType<Contestant>): Contestant =>
      () =>
        inFolder(context, (datadir) => withEngine(context, { datadir, genesis }, use));
    const rates = await race(
      {
        alone: onDisk(async (db) => {
          const lap = await importLap(db, pieces);
          catchUps.push(await catchUpRate(db, counting));
          return lap;
        }),
        "beside a blocked module": onDisk(async (db) => {
          await db.modules.load(blocked);
          await db.modules.caughtUp();
          return importLap(db, pieces);
        }),
      },
      2 * context.rounds - 1,
      blocksPerSecond(blocks),
    );
    const catchUp = seriesOf("a counting module catching up", "blocks/s", catchUps);
    return [
      {
        title: `Import of ${blocks} blocks, and modules`,
        series: [...Object.values(rates), catchUp],
        figures: [
          ratio(rates["beside a blocked module"], rates.alone, { atLeast: 0.95 }),
          ratio(catchUp, rates.alone, { atLeast: 3 }),
        ],
      },
    ];
  });
