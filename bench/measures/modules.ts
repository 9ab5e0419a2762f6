import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { stringify } from "smol-toml";
import type { Database } from "../../src/index.js";
import {
  blocksPerSecond,
  type Contestant,
  type Lap,
  race,
  seriesOf,
  timed,
} from "../../src/main/testing/bench/race.js";
import { openModuleStore, setJson, sortableNumber } from "../../src/module-store.js";
import { ignore } from "../../src/shared/async/promises.js";
import { ownBuild } from "../harness/build.js";
import { importLap, withEngine } from "../harness/engine.js";
import {
  type Context,
  type Findings,
  inFolder,
  type Measure,
  ratio,
  ratioIfRun,
} from "../harness/measure.js";
import { Notes } from "../harness/notes.js";
import { fullSizeWorkload } from "../harness/workload.js";

const SAMPLE_MS = 10;

async function writeManifest(folder: string, name: string, reverts = "manual"): Promise<string> {
  const entry = fileURLToPath(new URL(`../stand-ins/${name}-module.js`, import.meta.url));
  const path = join(folder, `${name}-${reverts}.toml`);
  await writeFile(path, stringify({ name, entry, reverts, call_timeout_ms: 600_000 }));
  return path;
}

/** From before the module's thread and process start until its last commit. Leaves no store. */
async function catchUp(db: Database, manifest: string): Promise<Lap> {
  const elapsedMs = await timed(() => db.modules.load(manifest).then(() => db.modules.caughtUp()));
  const [status] = db.modules.list();
  if (status?.cursor.root !== db.status().head.root)
    throw new Error("the module has not reached the head");
  await db.modules.remove(status.name);
  await db.modules.purge(status.name);
  return { elapsedMs, outcome: `${status.usedBytes} bytes` };
}

const besideImport = (context: Context): Promise<Findings> =>
  inFolder(context, async (folder) => {
    const { genesis, pieces, blocks } = fullSizeWorkload(context.sizes.importBlocks);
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
          catchUps.push(blocksPerSecond(blocks).of((await catchUp(db, counting)).elapsedMs));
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
    const counted = seriesOf("a counting module catching up", "blocks/s", catchUps);
    return {
      title: `Import of ${blocks} blocks, and modules`,
      series: [...Object.values(rates), counted],
      figures: [ratio(rates["beside a blocked module"], rates.alone), ratio(counted, rates.alone)],
    };
  });

const automaticUndo = (context: Context): Promise<Findings> =>
  inFolder(context, async (folder) => {
    const { genesis, pieces, blocks } = fullSizeWorkload(context.sizes.importBlocks);
    const manual = await writeManifest(folder, "writing");
    const automatic = await writeManifest(folder, "writing", "automatic");
    return withEngine(context, { datadir: join(folder, "data"), genesis }, async (db) => {
      await importLap(db, pieces);
      await db.flush();
      const rates = await race(
        {
          "without undo": () => catchUp(db, manual),
          "with automatic undo": () => catchUp(db, automatic),
        },
        context.rounds,
        blocksPerSecond(blocks),
      );
      return {
        title: `A module that writes 64 keys a block, catching up on ${blocks} blocks`,
        series: Object.values(rates),
        figures: [ratio(rates["with automatic undo"], rates["without undo"])],
      };
    });
  });

/** Peak memory in MB, which only Linux shows. `mapped` is page cache that the kernel can take back. */
async function watchDump(
  datadir: string,
  name: string,
  keys: number,
  format: string,
): Promise<{ own: number; mapped: number }> {
  const child = spawn(
    process.execPath,
    [ownBuild({}).command, "module", "dump", name, "--datadir", datadir, "--format", format],
    { stdio: ["ignore", "pipe", "inherit"] },
  );
  const peak =
    process.platform === "linux" ? { own: 0, mapped: 0 } : { own: Number.NaN, mapped: Number.NaN };
  const sample = (): void => {
    const status = readFileSync(`/proc/${child.pid}/status`, "utf8");
    const mb = (field: string): number =>
      Number(new RegExp(`${field}:\\s+(\\d+)`).exec(status)?.[1] ?? 0) / 1000;
    peak.own = Math.max(peak.own, mb("RssAnon"));
    peak.mapped = Math.max(peak.mapped, mb("RssFile"));
  };
  const sampler = setInterval(process.platform === "linux" ? sample : ignore, SAMPLE_MS);
  child.on("exit", () => clearInterval(sampler));
  let lines = 0;
  child.stdout.on("data", (text: Buffer) => {
    lines += String(text).split("\n").length - 1;
  });
  await once(child, "close");
  const headings = format === "csv" ? 1 : 0;
  if (lines !== keys + headings) throw new Error(`the dump has ${lines} lines for ${keys} keys`);
  return peak;
}

const dumping = (context: Context, format: "jsonl" | "csv"): Promise<Findings> =>
  inFolder(context, async (datadir) => {
    await withEngine(context, { datadir, genesis: fullSizeWorkload(1).genesis }, async () => {});
    const notes = new Notes<"own" | "mapped">();
    for (const keys of context.sizes.dumpKeys) {
      const name = `keys-${keys}`;
      const store = await openModuleStore({
        directory: join(datadir, "modules"),
        name,
        maxStateBytes: 1e9,
      });
      await store.transaction((writes) => {
        for (let slot = 0; slot < keys; slot++)
          setJson(writes, `slots/${sortableNumber(slot)}`, {
            slot,
            voters: slot % 4096,
            node: `node ${slot % 7}`,
          });
      });
      await store.close();
      const { own, mapped } = await watchDump(datadir, name, keys, format);
      notes.add("own", `${keys} keys`, own);
      notes.add("mapped", `${keys} keys, mapped files`, mapped);
    }
    const [fewer, more] = Object.values(notes.series("own", "MB"));
    return {
      title: `Peak memory of a dump of JSON rows as ${format}`,
      series: [notes.series("own", "MB"), notes.series("mapped", "MB")].flatMap(Object.values),
      figures: ratioIfRun(more, fewer),
    };
  });

export const modules: Measure = async (context) => [
  await besideImport(context),
  await automaticUndo(context),
  await dumping(context, "jsonl"),
  await dumping(context, "csv"),
];
