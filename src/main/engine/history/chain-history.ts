import type { SlotRange } from "../../../shared/bytes.js";
import type { Logger } from "../../../shared/telemetry.js";
import type { CallLimiter } from "../call-limiter.js";
import type { HistoryOutlook } from "../chain/history/history-outlook.js";
import type { SlotRun } from "../chain/history/slot-runs.js";
import type { CommittedChain } from "../chain/reads/committed-chain.js";
import { callListener } from "../events.js";
import type { CheckpointFiles, CheckpointUrl } from "../genesis/load-checkpoint.js";
import type { MaintenanceOptions } from "../maintenance/progress.js";
import {
  type CheckpointOptions,
  type CheckpointResult,
  type MoveDeps,
  moveToCheckpoint,
} from "./move-to-checkpoint.js";
import type { StateBackfill } from "./state-backfill.js";

/** The runs of slots that a database holds, each list ascending. A run includes its empty slots. */
export interface HeldHistory {
  /** Every canonical block of these is stored. */
  readonly blocks: readonly SlotRange[];
  /** Those whose blocks have their proofs. */
  readonly proofs: readonly SlotRange[];
  /** Those whose blocks have their states. */
  readonly states: readonly SlotRange[];
  /** The stored blocks whose states are computed next, if any can be. */
  readonly statesDue: SlotRange | undefined;
}

/** The calls of a `Database` that deal with gaps in its history. */
export interface ChainHistory {
  /** What is held, as of the last commit. */
  getHistory(): HeldHistory;
  /**
   * Goes on from a checkpoint that descends from the finalized block, and keeps all that is stored.
   * Any other is refused with `INVALID_CHECKPOINT`, unless the database is past it.
   */
  moveToCheckpoint(
    checkpoint: CheckpointFiles | CheckpointUrl,
    options?: CheckpointOptions,
  ): Promise<CheckpointResult>;
  /**
   * Resolves once every stored block that can have a state has one. A writer computes them anyway,
   * so `signal` ends only the wait.
   */
  computeStates(options?: MaintenanceOptions): Promise<void>;
  /**
   * Tells modules that missing blocks may still come, so that none skips them until the returned
   * function is called. `startNetwork`, and a sync with `backfill`, do this themselves.
   */
  expectBackfill(): () => void;
}

export interface HistoryDeps {
  readonly calls: CallLimiter;
  readonly committed: CommittedChain;
  readonly outlook: HistoryOutlook;
  readonly stateBackfill: StateBackfill;
  readonly moving: MoveDeps;
  readonly logger: Logger;
}

const MAX_CALLS = 16;

export function createChainHistory(deps: HistoryDeps): ChainHistory {
  const { calls, committed, outlook, stateBackfill, moving, logger } = deps;
  const limit = calls.limit("moves to a checkpoint and waits for states", MAX_CALLS);

  function getHistory(): HeldHistory {
    const { history, status } = committed.latest;
    const rangesOf = (runs: readonly SlotRun[]): SlotRange[] =>
      runs
        .filter(({ from }) => from <= status.head.slot)
        .map(({ from, to }) => ({ fromSlot: from, toSlot: Math.min(to - 1, status.head.slot) }));
    const { due } = stateBackfill;
    return {
      blocks: rangesOf(history.blockRuns),
      proofs: rangesOf(history.proofRuns),
      states: rangesOf(history.stateRuns),
      statesDue: rangesOf(due ? [due] : [])[0],
    };
  }

  function computeStates(signal: AbortSignal, { onProgress }: MaintenanceOptions): Promise<void> {
    let done = 0;
    return stateBackfill.finish(signal, (slots) => {
      const { from = 0, to = 0 } = stateBackfill.due ?? {};
      done += slots;
      const progress = { step: "states", done, total: done + to - from };
      if (onProgress) callListener(logger, "progress", onProgress, progress);
    });
  }

  return {
    getHistory,
    moveToCheckpoint: (checkpoint, { signal } = {}) =>
      limit.write(() =>
        calls.stoppable(signal, (stopped) => moveToCheckpoint(moving, checkpoint, stopped)),
      ),
    computeStates: (options = {}) =>
      limit.write(() =>
        calls.stoppable(options.signal, (stopped) => computeStates(stopped, options)),
      ),
    expectBackfill: () => outlook.expectBackfill(),
  };
}
