import { fork } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, rm } from "node:fs/promises";
import { join } from "node:path";
import { abortError } from "../../../shared/async/promises.js";
import { MAX_REQUEST_BLOCKS } from "../../../shared/constants.js";
import { present, VerityError } from "../../../shared/errors.js";
import { builtFile } from "../../../shared/installation.js";
import { RESPONSE_CODES } from "../../../shared/wire/chunks.js";
import { encodeBlocksByRangeRequest } from "../../../shared/wire/requests.js";
import type { Database } from "../../database/database.js";
import { openDatabase } from "../../database/open-database.js";
import type { OpenOptions } from "../../database/options.js";
import { decodeResponse } from "../../engine/ingest/decode-response.js";
import { type BenchChain, bytesOf, importAll, responseOf } from "./bench-chain.js";
import { timeAppends, timePlainFile } from "./disk-limit.js";
import type { ChildJob } from "./import-child.js";
import {
  blocksPerSecond,
  type Contestant,
  medianOf,
  milliseconds,
  race,
  type Scale,
  type Series,
  timed,
} from "./race.js";
import { importSmallChain, type SmallChain } from "./vector-chains.js";

/** The engine's options that are measured. */
export type Setup = Pick<OpenOptions, "verifier" | "workers">;

/** One thing that users wait for, and what it is held against. */
export interface Figure extends Series {
  readonly higherIsBetter: boolean;
  /** The same with `workers: 0`, unless that is the set-up. */
  readonly oneThread?: Series | undefined;
  /** The same bytes in a plain file, where the disk is the limit. */
  readonly disk?: Series | undefined;
}

export interface MeasureContext {
  readonly chain: BenchChain;
  readonly setup: Setup;
  /** A folder on the disk under test. */
  readonly scratch: string;
  readonly signal: AbortSignal;
}

/** A set-up, and how many of the chain's blocks it imports in one run. */
export interface SizedSetup {
  readonly setup: Setup;
  readonly blocks: number;
}

/** `own` is the user's set-up. */
export interface Setups {
  readonly own: SizedSetup;
  readonly oneThread: SizedSetup | undefined;
}

const ROUNDS = 5;
/** Memory varies little, and each of its runs starts a process. */
const MEMORY_ROUNDS = 3;
/** A slow disk or verifier gets fewer blocks, so that no run takes much longer than this. */
const RUN_MS = 1500;
const WARM_UP_SHARE = 0.25;
const LIVE_BLOCKS = 50;
const OLD_STATES = 16;

async function inFolder<T>(
  { scratch, signal }: MeasureContext,
  use: (folder: string) => Promise<T>,
): Promise<T> {
  if (signal.aborted) throw abortError(signal);
  const folder = await mkdtemp(join(scratch, "run-"));
  return use(folder).finally(() => rm(folder, { recursive: true }));
}

async function withDatabase<T>(
  options: OpenOptions,
  use: (db: Database) => Promise<T>,
): Promise<T> {
  const db = await openDatabase(options);
  return use(db).finally(() => db.close());
}

function withNewDatabase<T>(
  context: MeasureContext,
  setup: Setup,
  use: (db: Database) => Promise<T>,
): Promise<T> {
  return inFolder(context, (datadir) =>
    withDatabase({ ...context.chain.start, ...setup, datadir }, use),
  );
}

/** Imports ever more blocks until a run is long enough, which also warms up the code. */
async function sized(context: MeasureContext, setup: Setup): Promise<SizedSetup> {
  const { chain, signal } = context;
  return withNewDatabase(context, setup, async (db) => {
    let blocks = 0;
    let elapsedMs = 0;
    for (let next = Math.min(4, chain.ends.length); next > blocks; ) {
      elapsedMs += await timed(() => importAll(db, responseOf(chain, blocks, next), signal));
      blocks = next;
      const growth = Math.min(4, RUN_MS / elapsedMs);
      if (growth > 1.1) next = Math.min(chain.ends.length, Math.floor(growth * blocks));
    }
    const { head, anchor } = db.status();
    if (head.root === anchor.root)
      throw new VerityError("NOT_FOUND", "the input holds no block above its anchor");
    return { setup, blocks };
  });
}

/** With `maxBlocks`, the runs are no longer than those of a baseline. */
export async function sizeSetups(
  context: MeasureContext,
  maxBlocks = context.chain.ends.length,
): Promise<Setups> {
  const { setup, chain } = context;
  const shortened = { ...context, chain: { ...chain, ends: chain.ends.slice(0, maxBlocks) } };
  const own = await sized(shortened, setup);
  return {
    own,
    oneThread: setup.workers === 0 ? undefined : await sized(shortened, { ...setup, workers: 0 }),
  };
}

interface Measurement {
  readonly name: string;
  readonly scale: Scale;
  readonly higherIsBetter: boolean;
  readonly rounds?: number;
  /** One run's cost, in the unit that `scale` takes. */
  run(setup: SizedSetup): Promise<number>;
  runOnDisk?(): Promise<number>;
}

async function measure({ own, oneThread }: Setups, measurement: Measurement): Promise<Figure> {
  const { name, scale, higherIsBetter, rounds = ROUNDS, run, runOnDisk } = measurement;
  const contestant =
    (cost: () => Promise<number>): Contestant =>
    async () => ({ elapsedMs: await cost() });
  const contestants: Record<string, Contestant> = {
    [name]: contestant(() => run(own)),
    ...(oneThread && { "workers: 0": contestant(() => run(oneThread)) }),
    ...(runOnDisk && { "plain file": contestant(runOnDisk) }),
  };
  const series = await race(contestants, rounds, scale);
  return {
    ...present(series[name], "the figure"),
    higherIsBetter,
    oneThread: series["workers: 0"],
    disk: series["plain file"],
  };
}

export function measureImport(context: MeasureContext, setups: Setups): Promise<Figure> {
  const { chain, signal } = context;
  const { blocks: diskBlocks } = setups.own;
  return measure(setups, {
    name: "Import",
    scale: blocksPerSecond(1),
    higherIsBetter: true,
    run: ({ setup, blocks }) =>
      withNewDatabase(context, setup, async (db) => {
        // Each database has new workers, whose code is slow until it has been compiled.
        const first = Math.floor(WARM_UP_SHARE * blocks);
        await importAll(db, responseOf(chain, 0, first), signal);
        return (
          (await timed(() => importAll(db, responseOf(chain, first, blocks), signal))) /
          (blocks - first)
        );
      }),
    runOnDisk: () =>
      inFolder(
        context,
        async (folder) =>
          (await timePlainFile(join(folder, "blocks"), bytesOf(chain, diskBlocks))) / diskBlocks,
      ),
  });
}

/** From a block's bytes to its commit. A run gives the median of its blocks. */
export async function measureLiveBlock(context: MeasureContext, setups: Setups): Promise<Figure> {
  const count = Math.min(LIVE_BLOCKS, setups.own.blocks, setups.oneThread?.blocks ?? LIVE_BLOCKS);
  const blocks: Uint8Array[] = [];
  for await (const ssz of decodeResponse(responseOf(context.chain, 0, count))) blocks.push(ssz);
  return measure(setups, {
    name: "One live block",
    scale: milliseconds,
    higherIsBetter: false,
    run: ({ setup }) =>
      withNewDatabase(context, setup, async (db) => {
        const times: number[] = [];
        const endMs = performance.now() + RUN_MS / 3;
        for (const ssz of blocks)
          if (performance.now() < endMs) times.push(await timed(() => db.importBlock(ssz)));
        return medianOf(times);
      }),
    runOnDisk: () =>
      inFolder(context, async (folder) =>
        medianOf(
          await timeAppends(
            join(folder, "blocks"),
            blocks.map(({ length }) => length),
          ),
        ),
      ),
  });
}

async function timeOldStates(db: Database): Promise<number> {
  const { anchor, head } = db.status();
  const blocks = await db.getCanonicalBlocks(anchor.slot + 1, head.slot);
  const step = Math.ceil(blocks.length / OLD_STATES);
  const times: number[] = [];
  for (const { root } of blocks.filter((_, at) => at % step === step - 1))
    times.push(await timed(async () => present(await db.getState(root), "the state")));
  return medianOf(times);
}

/** The time for each block of the newest range. */
async function timeServing(db: Database): Promise<number> {
  const { servedFromSlot, head } = db.status();
  const from = Math.max(1, servedFromSlot, head.slot - MAX_REQUEST_BLOCKS + 1);
  const { length: blocks } = await db.getCanonicalBlocks(from, head.slot);
  const request = encodeBlocksByRangeRequest(from, MAX_REQUEST_BLOCKS);
  const elapsedMs = await timed(async () => {
    for await (const piece of db.serve.shared.blocksByRange(request)) {
      if (piece[0] === RESPONSE_CODES.SUCCESS) continue;
      // The decoder throws the error that the chunk stands for.
      for await (const _ of decodeResponse([piece]));
    }
  });
  return elapsedMs / blocks;
}

/** Both run on one stored chain, and check no proofs. */
export function measureReads(context: MeasureContext, setups: Setups): Promise<Figure[]> {
  const { chain, signal } = context;
  return inFolder(context, async (datadir) => {
    const { blocks } = setups.own;
    await withDatabase({ ...chain.start, datadir, verifier: "none" }, (db) =>
      importAll(db, responseOf(chain, 0, blocks), signal),
    );
    const reading =
      (time: (db: Database) => Promise<number>): Measurement["run"] =>
      ({ setup }) => {
        if (signal.aborted) throw abortError(signal);
        // A cache of one byte holds nothing, so every state is rebuilt from the tables.
        const options = {
          datadir,
          readOnly: true,
          serveAllProofs: true,
          tuning: { stateCacheBytes: 1 },
        };
        // The first pass starts the workers.
        return withDatabase({ ...options, ...setup, verifier: "none" }, (db) =>
          time(db).then(() => time(db)),
        );
      };
    const oldState = { name: "Reading an old state", scale: milliseconds, higherIsBetter: false };
    const serving = { name: "Serving a range", scale: blocksPerSecond(1), higherIsBetter: true };
    return [
      await measure(setups, { ...oldState, run: reading(timeOldStates) }),
      await measure(setups, { ...serving, run: reading(timeServing) }),
    ];
  });
}

async function peakBytesOf(job: ChildJob, signal: AbortSignal): Promise<number> {
  const child = fork(builtFile("main", "cli", "bench-import.js"), {
    serialization: "advanced",
    execArgv: [],
    stdio: ["ignore", "ignore", "ignore", "ipc"],
  });
  const stop = (): unknown => child.kill("SIGKILL");
  let answer: unknown = "it ended without an answer";
  child.on("message", (message) => {
    answer = message;
  });
  signal.addEventListener("abort", stop);
  child.send(job);
  await once(child, "close").finally(() => signal.removeEventListener("abort", stop));
  if (signal.aborted) throw abortError(signal);
  if (typeof answer === "number") return answer;
  throw new VerityError("WORKER_FAILED", `the process that measures memory failed: ${answer}`);
}

export function measureMemory(context: MeasureContext, setups: Setups): Promise<Figure> {
  const { chain, signal } = context;
  return measure(setups, {
    name: "Peak memory of an import",
    scale: { unit: "MB", of: (bytes) => bytes / 1e6 },
    higherIsBetter: false,
    rounds: MEMORY_ROUNDS,
    run: ({ setup, blocks }) =>
      inFolder(context, (datadir) =>
        peakBytesOf(
          {
            chain: { ...chain, ends: chain.ends.slice(0, blocks) },
            options: { ...setup, datadir },
          },
          signal,
        ),
      ),
  });
}

export async function measureVectorChains(
  chains: readonly SmallChain[],
  signal: AbortSignal,
): Promise<Figure> {
  const name = "Import of the vectors' chains, in memory";
  const all: Contestant = async () => {
    let elapsedMs = 0;
    for (const chain of chains) elapsedMs += await importSmallChain(chain);
    if (signal.aborted) throw abortError(signal);
    return { elapsedMs };
  };
  const blocks = chains.reduce((sum, chain) => sum + chain.blocks, 0);
  const series = await race({ [name]: all }, ROUNDS, blocksPerSecond(blocks));
  return { ...series[name], higherIsBetter: true };
}
