import { availableParallelism } from "node:os";
import { pathToFileURL } from "node:url";
import type { Clock } from "../../shared/clock.js";
import { MAX_TIMER_MS, MIB } from "../../shared/constants.js";
import { requireInteger, requireKnownNames, VerityError } from "../../shared/errors.js";
import type { PoolLimit } from "../../shared/fair-share.js";
import type { Logger } from "../../shared/telemetry.js";
import { checkKeepProofs } from "../engine/chain/history/retention.js";
import {
  DEFAULT_AGGREGATE_POOL,
  DEFAULT_SIGNATURE_POOL,
} from "../engine/fork-choice/vote-pools.js";
import type { Genesis } from "../engine/genesis/genesis-file.js";
import type { CheckpointFiles, CheckpointUrl } from "../engine/genesis/load-checkpoint.js";
import { DEFAULT_STORE_TUNING, type StoreTuning } from "../engine/store/datadir.js";

/** Sizes and bounds. None changes what is stored or when it is durable. */
export interface Tuning extends StoreTuning {
  /**
   * The bytes of blocks in one slab, and so in one task. Larger slabs spread a task's overhead, but
   * cost memory, and delay the first commit. Default 16 MiB.
   */
  readonly slabBytes: number;
  /**
   * The most blocks in one slab, which matters when they are tiny. More hash better together, but
   * hold the main thread longer at a time. Default 512.
   */
  readonly slabBlocks: number;
  /** Slabs in flight. More absorb a slow write, at the cost of their memory. Default 3. */
  readonly slabCount: number;
  /**
   * A write batch takes no further slab once it holds this much, or `slabBlocks` blocks. Larger
   * batches share a commit among more blocks, but gossip waits for their fsync. Default 96 MiB.
   */
  readonly batchBytes: number;
  /** Memory for rebuilt and recent states. A miss costs a rebuild. Default 64 MiB. */
  readonly stateCacheBytes: number;
  /** How long a worker may take over a task, a proof included, before it is replaced. Default 60 s. */
  readonly taskTimeoutMs: number;
  /** Raw signatures that await aggregation. Default 16,384 entries and 48 MiB. */
  readonly signaturePool: PoolLimit;
  /** Pending aggregates, and as many known ones. Default 512 entries and 32 MiB. */
  readonly aggregatePool: PoolLimit;
  /** Blocks that wait for a parent. Default 256 entries and 32 MiB. */
  readonly waitingPool: PoolLimit;
}

/** What to open, and how. Give either `datadir` or `inMemory`. */
export interface OpenOptions {
  /** The directory of the database. */
  readonly datadir?: string;
  /** Keeps everything in memory, for tests and ephemeral nodes. */
  readonly inMemory?: boolean;
  /**
   * The chain, or the path of its `config.yaml`. An existing database must belong to it; in an
   * empty or missing `datadir`, one is created.
   */
  readonly genesis?: Genesis | string;
  /**
   * `"always"` refuses a `datadir` that is not empty, and `"never"` one without a database. By
   * default a database is created if there is none and `genesis` is given.
   */
  readonly create?: "always" | "never";
  /** Where a new database starts, in place of genesis. An existing one ignores it, and has `moveToCheckpoint`. */
  readonly checkpoint?: CheckpointFiles | CheckpointUrl;
  /**
   * The path or URL of a module that exports a `Verifier` as `verify`, loaded in every worker; or
   * `"none"`, which accepts any proof or signature unchecked.
   */
  readonly verifier: string | URL;
  /** Takes no lock and changes no file. It sees the database as it was when opened. */
  readonly readOnly?: boolean;
  /**
   * Worker threads; 0 runs their tasks on the calling thread. Each costs about 30 MB, and more
   * than two help only a verifier. With one, these run it, and one more for each 16 decodes and
   * hashes. Default: one for each core; without a verifier 1, or 2 from
   * three cores up.
   */
  readonly workers?: number;
  /** Default `Date.now`. */
  readonly clock?: Clock;
  /** Without one, the library is silent. `info` and `debug` may be left out. */
  readonly logger?: Pick<Logger, "warn" | "error"> & Partial<Logger>;
  /**
   * How many slots back from the head proofs are kept: 21,600 or more, or `"all"`. It is
   * stored, and only `prune` can shorten it: a smaller one is refused. A new database keeps 21,600,
   * and a read-only open ignores it.
   */
  readonly keepProofs?: number | "all";
  /** Serves ranges from all the proofs held, not only the last 3,600 slots. */
  readonly serveAllProofs?: boolean;
  /** Lets `signing.reserve` work in memory, where a restart forgets what was signed. */
  readonly allowVolatileSigning?: boolean;
  /**
   * Lets `signing.reserve` go by the watermarks alone, whatever the clock says and whoever else signs.
   * For tests and simulations: after a restore or a copy, a key can then sign twice.
   */
  readonly trustWatermarks?: boolean;
  /**
   * Whether gossiped votes and reorgs are recorded, and rejected blocks logged and saved. Default true.
   * Without it the node writes neither `diagnostics/` nor `rejected/`.
   */
  readonly diagnostics?: boolean;
  /**
   * The most that `diagnostics/` may take, at least 16 MiB. The oldest votes are deleted first. The default,
   * 128 MiB, holds a day in which 4,096 validators cast eight different votes in each slot.
   */
  readonly diagnosticsBytes?: number | undefined;
  /** Stops a checkpoint's download. */
  readonly signal?: AbortSignal;
  /** Overrides of the measured defaults. */
  readonly tuning?: Partial<Tuning>;
}

/** The options, checked and with their defaults. */
export interface Settings extends OpenOptions {
  readonly readOnly: boolean;
  readonly diagnostics: boolean;
  readonly diagnosticsBytes: number;
  readonly logger: Logger;
  readonly verifierUrl: string | undefined;
  readonly workers: number;
  readonly tuning: Tuning;
}

const DEFAULT_TUNING: Tuning = {
  ...DEFAULT_STORE_TUNING,
  slabBytes: 16 * MIB,
  slabBlocks: 512,
  slabCount: 3,
  batchBytes: 96 * MIB,
  stateCacheBytes: 64 * MIB,
  taskTimeoutMs: 60_000,
  signaturePool: DEFAULT_SIGNATURE_POOL,
  aggregatePool: DEFAULT_AGGREGATE_POOL,
  waitingPool: { entries: 256, bytes: 32 * MIB },
};

const MAX_WORKERS = 64;
const MAX_WORKERS_WITHOUT_VERIFIER = 2;

const RANGES = {
  slabBytes: [1, 256 * MIB],
  slabBlocks: [1, 4096],
  slabCount: [1, 256],
  batchBytes: [1, 1024 * MIB],
  stateCacheBytes: [1, 2 ** 40],
  taskTimeoutMs: [1, MAX_TIMER_MS],

  segmentBytes: [1, 1024 * MIB],
  logBytes: [MIB, 2 ** 40],
  smallMemtableBytes: [MIB / 16, 1024 * MIB],
} as const;

function resolveTuning(overrides: Partial<Tuning> = {}): Tuning {
  const given = Object.entries(overrides).filter(([, value]) => value !== undefined);
  requireKnownNames("tuning", overrides, Object.keys(DEFAULT_TUNING));
  const tuning: Tuning = { ...DEFAULT_TUNING, ...Object.fromEntries(given) };
  for (const [name, [min, max]] of Object.entries(RANGES))
    requireInteger(name, tuning[name as keyof typeof RANGES], min, max);
  for (const name of ["signaturePool", "aggregatePool", "waitingPool"] as const) {
    requireInteger(`${name}.entries`, tuning[name].entries, 1, 2 ** 20);
    requireInteger(`${name}.bytes`, tuning[name].bytes, 1, 2 ** 40);
  }
  return tuning;
}

function resolveVerifierUrl(verifier: OpenOptions["verifier"] | undefined): string | undefined {
  if (!verifier)
    throw new VerityError("INVALID_ARGUMENT", 'choose a verifier: the path of a module, or "none"');
  if (typeof verifier !== "string" && !(verifier instanceof URL)) {
    const message =
      "verifier must be the path or URL of a module that exports verify, since worker threads load it; a function cannot be sent to them";
    throw new VerityError("INVALID_ARGUMENT", message);
  }
  if (verifier === "none") return undefined;
  return verifier instanceof URL || verifier.startsWith("file:")
    ? String(verifier)
    : pathToFileURL(verifier).href;
}

function resolveWorkers(workers: number | undefined, verifies: boolean): number {
  const cores = availableParallelism();
  // Without a verifier the limit is the disk or the main thread, which needs a core of its own.
  const useful = verifies
    ? MAX_WORKERS
    : Math.min(Math.max(1, cores - 1), MAX_WORKERS_WITHOUT_VERIFIER);
  return requireInteger("workers", workers ?? Math.min(cores, useful), 0, MAX_WORKERS);
}

function wholeLogger(given: OpenOptions["logger"]): Logger {
  return {
    debug: (message) => given?.debug?.(message),
    info: (message) => given?.info?.(message),
    warn: (message) => given?.warn(message),
    error: (message) => given?.error(message),
  };
}

export function resolveSettings(options: OpenOptions): Settings {
  checkKeepProofs(options.keepProofs);
  const { diagnostics = true, diagnosticsBytes = 128 * MIB } = options;
  requireInteger("diagnosticsBytes", diagnosticsBytes, 16 * MIB, 2 ** 40);
  if (typeof diagnostics !== "boolean")
    throw new VerityError("INVALID_ARGUMENT", "diagnostics must be true or false");
  const tuning = resolveTuning(options.tuning);
  const verifierUrl = resolveVerifierUrl(options.verifier);
  const workers = resolveWorkers(options.workers, verifierUrl !== undefined);
  return {
    ...options,
    readOnly: options.readOnly ?? false,
    diagnostics,
    diagnosticsBytes,
    logger: wholeLogger(options.logger),
    tuning,
    verifierUrl,
    workers,
  };
}
