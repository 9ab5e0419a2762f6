import { abortError } from "../../../shared/async/promises.js";
import type { SlotRun } from "../chain/history/slot-runs.js";
import type { CommitSnapshot } from "../chain/reads/commit-snapshot.js";
import { tables } from "../store/schema.js";

/** How far a long task has come. */
export interface MaintenanceProgress {
  /** The current table, or `blocks` in an export. */
  readonly step: string;
  /** The work so far, over all steps. Only its ratio to `total` has a meaning. */
  readonly done: number;
  /** An estimate of what `done` will reach. */
  readonly total: number;
}

/** Watches and stops a long task. */
export interface MaintenanceOptions {
  /** Makes the task throw `ABORTED`, leaving nothing behind. */
  readonly signal?: AbortSignal;
  /** Called after each page of rows. */
  readonly onProgress?: (progress: MaintenanceProgress) => void;
}

/** Counts finished work, and throws once the task has been stopped. */
export type ReportProgress = (step: string, count: number) => void;

/** A full-size proof takes about as long as this many small rows. */
const PROOF_WORK = 32;
/** Apart from its proof, a block has a row in about this many tables. */
const BLOCK_WORK = 6;

/** The work of going through every table. */
export function workOf(commit: CommitSnapshot): number {
  const { checkpoint, head } = commit.status;
  const { blockRuns, proofRuns } = commit.history;
  const slotsIn = (runs: readonly SlotRun[], lowest: number, end: number): number =>
    runs.reduce(
      (sum, { from, to }) => sum + Math.max(0, Math.min(to, end) - Math.max(from, lowest)),
      0,
    );
  // Below the checkpoint every slot is taken to have a block, which spares reading its history.
  const blocks = slotsIn(blockRuns, 0, checkpoint.slot) + commit.blockCount;
  const provedShare =
    slotsIn(proofRuns, checkpoint.slot, head.slot + 1) / (head.slot + 1 - checkpoint.slot);
  const proofs =
    slotsIn(proofRuns, 0, checkpoint.slot) + Math.round(provedShare * commit.blockCount);
  return BLOCK_WORK * blocks + PROOF_WORK * proofs;
}

export function trackProgress(
  total: number,
  { signal, onProgress }: MaintenanceOptions,
): ReportProgress {
  let done = 0;
  return (step, count) => {
    if (signal?.aborted) throw abortError(signal);
    done += step === tables.proofs.name ? PROOF_WORK * count : count;
    onProgress?.({ step, done, total: Math.max(done, total) });
  };
}

type Step<Result> = (advance: ReportProgress) => Promise<Result>;

/**
 * Runs two steps side by side, so that one keeps the disk busy while the other keeps a core. A failure
 * stops the other at its next report, and is thrown once both have ended.
 */
export async function runTogether<A, B>(
  advance: ReportProgress,
  first: Step<A>,
  second: Step<B>,
): Promise<[A, B]> {
  const failures: unknown[] = [];
  const advanceUnlessFailed: ReportProgress = (step, count) => {
    if (failures.length > 0) throw failures[0];
    advance(step, count);
  };
  const running = [first(advanceUnlessFailed), second(advanceUnlessFailed)] as const;
  await Promise.all(running.map((step) => step.catch((error: unknown) => failures.push(error))));
  if (failures.length > 0) throw failures[0];
  return Promise.all(running);
}
