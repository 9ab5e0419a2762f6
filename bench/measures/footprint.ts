import { spawnSync } from "node:child_process";
import { readdir, stat, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import type { Backend } from "../../src/main/backend/backend.js";
import { syncFile } from "../../src/main/files/sync.js";
import { formatGenesis } from "../../src/main/genesis/config.js";
import { FAMILIES } from "../../src/main/store/schema.js";
import { MIB } from "../../src/shared/constants.js";
import { withEngine } from "../harness/engine.js";
import { type Context, type Findings, inFolder, type Measure, ratio } from "../harness/measure.js";
import { seriesOf } from "../harness/race.js";
import { fullSizeChain, piecesOf, take } from "../harness/workload.js";
import type { ChildJob, ChildReport } from "./footprint-child.js";

const MB = 1e6;
const MAX_ROUNDS = 3;

type Input = Pick<ChildJob, "genesis" | "files">;

/** Writes the chain in files that end at each of `ends`, and returns the input up to each. */
async function writeInputs(
  context: Context,
  folder: string,
  ends: readonly number[],
): Promise<Input[]> {
  const chain = fullSizeChain(context, Math.max(...ends));
  const blocks = chain.blocks()[Symbol.iterator]();
  const genesis = join(folder, "config.yaml");
  await writeFile(genesis, formatGenesis(chain.genesis));
  const files = ends.map((end) => join(folder, `${end}.ssz_snappy`));
  for (const [at, file] of files.entries()) {
    await writeFile(file, piecesOf(take(blocks, (ends[at] ?? 0) - (ends[at - 1] ?? 0))));
    await syncFile(file);
  }
  return files.map((_, at) => ({ genesis, files: files.slice(0, at + 1) }));
}

function importInChild(job: ChildJob): ChildReport {
  const script = fileURLToPath(new URL("footprint-child.js", import.meta.url));
  // A process starts with the peak memory of the one that forked it, so a shell stands between.
  const args = ["-c", '"$@"; exit', "sh", process.execPath, script, JSON.stringify(job)];
  const { stdout, stderr } = spawnSync("sh", args, { encoding: "utf8" });
  if (!stdout) throw new Error(`the import failed: ${stderr}`);
  return JSON.parse(stdout);
}

async function diskBytes(folder: string): Promise<number> {
  let bytes = 0;
  for (const name of await readdir(folder, { recursive: true }))
    bytes += (await stat(join(folder, name))).blocks * 512;
  return bytes;
}

async function liveBytes(backend: Backend): Promise<number> {
  let bytes = 0;
  for (const { name } of FAMILIES) {
    for await (const page of backend.scan(name)) {
      for (const { key, value } of page) bytes += key.length + value.length;
    }
  }
  return bytes;
}

async function peakMemory(context: Context, inputs: readonly Input[]): Promise<Findings> {
  const peaks = inputs.map((): number[] => []);
  for (let round = 0; round < Math.min(context.rounds, MAX_ROUNDS); round++) {
    for (const [at, input] of inputs.entries()) {
      const { peakBytes } = await inFolder(context, async (datadir) =>
        importInChild({ ...input, datadir, engine: context.engine }),
      );
      peaks[at]?.push(peakBytes / MB);
    }
  }
  const series = peaks.map((samples, at) =>
    seriesOf(`${context.sizes.memoryBlocks[at]} blocks`, "MB", samples),
  );
  const [lower, higher] = series.toSorted((a, b) => a.median - b.median);
  const highest = {
    name: "highest peak",
    value: Math.max(...peaks.flat()),
    unit: "MB",
    atMost: 512,
  };
  const growth = lower && higher ? [ratio(higher, lower, { atMost: 1.15 })] : [];
  return {
    title: "Peak memory of a process that imports from files",
    series,
    figures: [highest, ...growth],
  };
}

async function afterKill(context: Context, input: Input, datadir: string): Promise<Findings> {
  const { diskBlocks } = context.sizes;
  const { elapsedMs, head } = importInChild({ ...input, datadir, engine: context.engine });
  const disk = await diskBytes(datadir);
  const startedMs = performance.now();
  return withEngine(context, { datadir }, async (db, backend) => {
    const reopenMs = performance.now() - startedMs;
    if (db.status().head.root !== head) throw new Error("the head changed in the crash");
    const live = await liveBytes(backend);
    return {
      title: `After ${diskBlocks} blocks and kill -9, with proofs held from slot ${db.status().servedFromSlot}`,
      series: [],
      figures: [
        { name: "import rate", value: (1000 * diskBlocks) / elapsedMs, unit: "blocks/s" },
        { name: "live rows", value: live / MB, unit: "MB" },
        { name: "disk", value: disk / MB, unit: "MB", atMost: (1.15 * live + 512 * MIB) / MB },
        { name: "reopening", value: reopenMs, unit: "ms", atMost: (3000 * elapsedMs) / diskBlocks },
      ],
    };
  });
}

export const footprint: Measure = (context) =>
  inFolder(context, async (folder) => {
    const { memoryBlocks, diskBlocks } = context.sizes;
    const inputs = await writeInputs(context, folder, [...memoryBlocks, diskBlocks]);
    const whole = inputs.splice(-1);
    const findings = [await peakMemory(context, inputs)];
    for (const input of whole)
      findings.push(await inFolder(context, (datadir) => afterKill(context, input, datadir)));
    return findings;
  });
