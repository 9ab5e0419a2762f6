// Gives backfilled blocks their states, with the transition and the check of an import. It reads no
// proof, and keeps no position of its own: what is due follows from the runs, also after a restart.

import { abortable, SharedRun } from "../../../shared/async/promises.js";
import { onCode, retry } from "../../../shared/async/retry.js";
import { asVerityError, present, VerityError } from "../../../shared/errors.js";
import { readAttestations, readHeader } from "../../../shared/ssz/block-bytes.js";
import type { Logger } from "../../../shared/telemetry.js";
import type { BlockContent } from "../../../shared/transition/apply-block.js";
import type { PostState } from "../../../shared/transition/post-state.js";
import type { CallLimit, CallLimiter } from "../call-limiter.js";
import type { ChainInfo } from "../chain/chain-info.js";
import type { SlotRun } from "../chain/history/slot-runs.js";
import { type BlockRows, readBlockRows } from "../chain/reads/block-rows.js";
import type { CommittedChain } from "../chain/reads/committed-chain.js";
import type { StateCache } from "../chain/reads/state-cache.js";
import type { ChainWriter } from "../chain/writes/chain-writer.js";
import type { BlockNode } from "../fork-choice/block-tree.js";
import { checkStates } from "../ingest/check-stage.js";
import type { SingleBlocks } from "../ingest/single-blocks.js";
import { stateRowsOf } from "../ingest/transition-stage.js";
import type { WorkerPool } from "../pool/worker-pool.js";

export interface StateBackfillDeps {
  readonly chainInfo: ChainInfo;
  readonly committed: CommittedChain;
  readonly states: StateCache;
  readonly pool: WorkerPool;
  readonly writer: ChainWriter;
  readonly singleBlocks: SingleBlocks;
  readonly calls: CallLimiter;
  readonly logger: Logger;
  /** Told when the work fails, and when it goes on again. */
  onFailure(error: VerityError | undefined): void;
}

/** Each step on so many takes well under a millisecond, which is what a live block may have to wait. */
const SLOTS_PER_PAGE = 64;
const WORKER_ATTEMPTS = 3;

function contentOf({ root, header, body }: BlockRows): BlockContent {
  const { slot, proposerIndex, parentRoot, stateRoot } = readHeader(header);
  const attestations = readAttestations(body);
  return { slot, proposerIndex, parentRoot, stateRoot, root, header, attestations };
}

export class StateBackfill {
  readonly #deps: StateBackfillDeps;
  readonly #limit: CallLimit;
  readonly #runs = new SharedRun(() => this.#run());
  readonly #watchers = new Set<(slots: number) => void>();
  /** The state that was computed last, which the next block builds on. */
  #newest: PostState | undefined;
  #failure: VerityError | undefined;

  constructor(deps: StateBackfillDeps) {
    this.#deps = deps;
    this.#limit = deps.calls.limit("computations of states", 1);
  }

  /** The slots whose states are computed next. */
  get due(): SlotRun | undefined {
    const { committed, chainInfo } = this.#deps;
    return committed.latest.history.statesDue(chainInfo.genesis.root);
  }

  /** Starts on what is due, unless that has failed. */
  start(): void {
    if (!this.#failure && this.due) void this.#runs.run();
  }

  /** Tries again after a failure, and resolves once nothing is due. `onPage` is told how many slots each commit covers. */
  async finish(signal: AbortSignal, onPage: (slots: number) => void): Promise<void> {
    this.#setFailure(undefined);
    this.#watchers.add(onPage);
    try {
      await abortable(this.#runs.run(), signal);
    } finally {
      this.#watchers.delete(onPage);
    }
    if (this.#failure) throw this.#failure;
  }

  async #run(): Promise<void> {
    const { calls, logger } = this.#deps;
    const shouldRetry = onCode("WORKER_FAILED", WORKER_ATTEMPTS);
    try {
      for (let due = this.due; due && !this.#failure; due = this.due) {
        const run = due;
        await retry(() => this.#limit.write(() => this.#computePage(run)), { shouldRetry });
      }
    } catch (thrown) {
      const error = asVerityError(thrown, "IO_ERROR", "a read failed");
      const place = `cannot compute the states from slot ${this.due?.from}`;
      this.#setFailure(new VerityError(error.code, `${place}: ${error.message}`, { cause: error }));
      if (!calls.closing.aborted) logger.error(`${place}: ${error.message}`);
    }
  }

  #setFailure(error: VerityError | undefined): void {
    this.#failure = error;
    this.#deps.onFailure(error);
  }

  async #computePage({ from, to }: SlotRun): Promise<void> {
    const { chainInfo, committed, pool, writer, singleBlocks, calls } = this.#deps;
    if (from === 0) return writer.addGenesisState();
    const end = Math.min(to, from + SLOTS_PER_PAGE);
    const older = present(
      committed.latest.history.olderTrees.findLast(({ tip }) => tip.slot < from),
      "the tree below a gap",
    );
    let parent = await this.#stateOf(older.tip);
    const rows = await committed.read((commit) =>
      readBlockRows(commit.reader, commit.ancestry(from, end - 1)),
    );

    await singleBlocks.settled();
    const computed = rows.map((row) => {
      const next = stateRowsOf(chainInfo.constants, parent, contentOf(row));
      parent = next.state;
      return next;
    });
    const checked = await checkStates(computed, (kind, input) =>
      pool.run(kind, input, "background", calls.closing),
    );

    await singleBlocks.settled();
    await writer.addStates(older, checked);
    this.#newest = parent;
    for (const watcher of this.#watchers) watcher(end - from);
  }

  async #stateOf(tip: BlockNode): Promise<PostState> {
    const { committed, states } = this.#deps;
    if (this.#newest?.block.root === tip.root) return this.#newest;
    return committed.read(({ reader }) => states.readPostState(reader, tip));
  }
}
