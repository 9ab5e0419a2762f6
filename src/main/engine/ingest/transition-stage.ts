// Stage 3, the only serial one. It trusts the roots that each block claims, which stage 4 checks.
import { setImmediate } from "node:timers/promises";
import { MAX_TURN_MS } from "../../../shared/async/event-loop.js";
import { InFlight } from "../../../shared/async/in-flight.js";
import { abortError } from "../../../shared/async/promises.js";
import { type BlockRef, ROOT_BYTES, type Root, refOf } from "../../../shared/bytes.js";
import type { ChainClock } from "../../../shared/clock.js";
import { MIB } from "../../../shared/constants.js";
import { isRejection, VerityError } from "../../../shared/errors.js";
import type { ChainConstants } from "../../../shared/merkle/roots.js";
import { proofOf } from "../../../shared/ssz/block-bytes.js";
import { DecodedBlock } from "../../../shared/tasks/slab-block-layout.js";
import { applyBlock, type BlockContent } from "../../../shared/transition/apply-block.js";
import {
  besideCheckpoint,
  checkAdmission,
  checkSigners,
  unknownParent,
} from "../../../shared/transition/block-checks.js";
import { encodeDiff, type PostState } from "../../../shared/transition/post-state.js";
import type { ChainInfo } from "../chain/chain-info.js";
import type { StoredHistory } from "../chain/history/stored-history.js";
import type { PostStates } from "../chain/reads/state-cache.js";
import { isSnapshotDue } from "../chain/state-snapshots.js";
import type { BlockWithoutState, BlockWithState, StateRows } from "../chain/writes/block-rows.js";
import type { ForkChoice } from "../fork-choice/fork-choice.js";
import type { Metrics } from "../metrics.js";
import type { FilledSlab, ImportStop } from "./fill-slabs.js";

/** The transition refused it, but a bad proof comes first in the protocol's order. */
interface FailedTransition {
  readonly kind: "rejected";
  readonly block: DecodedBlock;
  readonly error: VerityError;
}

/** A block that has passed all but the checks of its proof and its state root. */
export type StagedBlock = BlockWithState | BlockWithoutState | FailedTransition;

/** Consecutive blocks of one slab, each with its chunk, after their state transition. */
export interface StagedBatch extends FilledSlab {
  readonly blocks: readonly StagedBlock[];
  /** No later batch uses the slab. */
  readonly endsSlab: boolean;
}

/** What the transition reads of the chain. */
export interface TransitionChain {
  readonly clock: ChainClock;
  readonly chainInfo: ChainInfo;
  readonly forkChoice: Pick<ForkChoice, "tree">;
  readonly history: StoredHistory;
  readonly states: PostStates;
}

interface TransitionOptions {
  readonly signal: AbortSignal;
  readonly onDecoded: ((block: BlockRef) => void) | undefined;
  /** Whether a branch that parts from the chain before the checkpoint is passed over, and not refused. */
  readonly passesOverOldBranches: boolean;
}

/** Limits the diffs, snapshots and rebuilt parent states of one batch, which can be far larger than its blocks. */
const MAX_BATCH_STATE_BYTES = 2 * MIB;

/** A branch's blocks come close together, and a longer one ends the import. */
const MAX_PASSED_OVER = 4096;

/** The transition of one block, with the rows that its state needs. It throws the protocol's rejections. */
export function stateRowsOf<Block extends BlockContent>(
  { validators }: ChainConstants,
  parent: PostState,
  block: Block,
): StateRows<Block> & { readonly kind: "extension" } {
  const state = applyBlock(parent, block);
  const diff = encodeDiff(state, block.parentRoot);
  // The writer makes the snapshot, as only it knows what the blocks ahead of this one finalize.
  const snapshotBytes = isSnapshotDue(parent.slot, block.slot)
    ? block.slot * ROOT_BYTES + validators.length + diff.length
    : 0;
  return { kind: "extension", block, state, diff, snapshotBytes };
}

/** Runs the state transition of each block in order, without waiting for the parent's root check. */
export class TransitionStage {
  readonly #chain: TransitionChain;
  readonly #metrics: Metrics;
  readonly #options: TransitionOptions;
  /** The post-states of each batch that is not yet with the writer, newest first. */
  readonly #staged: Map<Root, PostState>[] = [];
  #highestStagedSlot = 0;
  #highestBackfillSlot = 0;
  /** Oldest first. */
  readonly #passedOver = new Set<Root>();
  readonly #batches = new InFlight("batches");
  /** As of the start of the batch, which takes only milliseconds. */
  #clockSlot = 0;

  constructor(chain: TransitionChain, metrics: Metrics, options: TransitionOptions) {
    this.#chain = chain;
    this.#metrics = metrics;
    this.#options = options;
  }

  /** Yields one batch for each slab, or several if one would take too much time or memory. */
  async *run(slabs: AsyncIterable<FilledSlab>): AsyncGenerator<StagedBatch> {
    for await (let rest of slabs) {
      for (;;) {
        // Gossip gets a turn before each batch.
        await setImmediate();
        const batch = await this.#batches.run(() => this.#stageBatch(rest));
        yield batch;
        if (batch.stop) return;
        if (batch.endsSlab) break;
        rest = { ...rest, chunks: rest.chunks.slice(batch.chunks.length) };
      }
    }
  }

  /** The writer has its blocks, and the state cache their post-states. */
  forgetOldestBatch(): void {
    this.#staged.pop();
  }

  /** Waits for a batch that is rebuilding a parent's state. */
  drain(): Promise<void> {
    return this.#batches.drain();
  }

  async #stageBatch({ slab, chunks, stop }: FilledSlab): Promise<StagedBatch> {
    const { signal, onDecoded } = this.#options;
    const startedMs = performance.now();
    this.#clockSlot = this.#chain.clock.slot();
    this.#staged.unshift(new Map());
    const blocks: StagedBlock[] = [];
    const partial = (stop?: ImportStop): StagedBatch => ({
      slab,
      blocks,
      chunks: chunks.slice(0, blocks.length),
      endsSlab: false,
      stop,
    });
    let stateBytes = 0;
    let transitions = 0;
    try {
      for (const { recordAt, byteOffset } of chunks) {
        if (signal.aborted) return partial({ error: abortError(signal), byteOffset });
        const isLate = blocks.length > 0 && performance.now() - startedMs >= MAX_TURN_MS;
        if (isLate || stateBytes >= MAX_BATCH_STATE_BYTES) return partial();
        const block = new DecodedBlock(slab, recordAt);
        try {
          onDecoded?.(block);
          const staging = this.#stage(block);
          const staged = staging instanceof Promise ? await staging : staging;
          blocks.push(staged);
          if (staged.kind === "rejected")
            return partial({ error: staged.error, byteOffset, block: refOf(block) });
          if (staged.kind !== "extension") continue;
          stateBytes += staged.diff.length + staged.snapshotBytes;
          // A parent that had to be rebuilt shares its history with no other state.
          if (staging instanceof Promise) stateBytes += staged.state.history.sizeBytes;
          transitions++;
        } catch (error) {
          if (!(error instanceof VerityError)) throw error;
          return partial({ error, byteOffset, block: refOf(block) });
        }
      }
      return { slab, blocks, chunks, endsSlab: true, stop };
    } finally {
      const elapsedMs = performance.now() - startedMs;
      this.#metrics.addStageTime("transition", elapsedMs);
      this.#metrics.observeEach("transitionSeconds", transitions, elapsedMs);
    }
  }

  /** Returns a promise only when the parent's state has to be rebuilt first. */
  #stage(block: DecodedBlock): StagedBlock | Promise<StagedBlock> {
    const { forkChoice, states } = this.#chain;
    const { tree } = forkChoice;
    const earlier = block.slot <= tree.anchor.slot ? this.#stageUpToCheckpoint(block) : undefined;
    if (earlier) return earlier;
    const isStaged = block.slot <= this.#highestStagedSlot && this.#stagedState(block.root);
    if (isStaged || tree.hasBlock(block)) return { kind: "known", block };

    const staged = this.#stagedState(block.parentRoot);
    if (staged) {
      this.#admit(block, staged.slot);
      return this.#extend(staged, block);
    }
    const parent = tree.get(block.parentRoot);
    if (!parent) return this.#stageWithoutParent(block);
    this.#admit(block, parent.slot);
    const cached = states.cached(parent.root);
    if (cached) return this.#extend(cached, block);
    return states.load(parent).then((state) => this.#extend(state, block));
  }

  /** A block of the checkpoint's history has no parent's state here, so its root stands in for the transition. */
  #stageUpToCheckpoint(block: DecodedBlock): BlockWithoutState | undefined {
    const { history, chainInfo } = this.#chain;
    const need = history.needOf(block);
    if (need === "foreign") return undefined;
    if (need === "held") return { kind: "known", block };
    if (need === "expired") return { kind: "expired", block };
    this.#highestBackfillSlot = Math.max(this.#highestBackfillSlot, block.slot);
    if (need === "wanted-without-proof") return { kind: "too-old", block };
    // An empty proof is a peer's way to say that it has none, so the real one is still wanted.
    if (proofOf(block.aggregate).length === 0)
      return { kind: history.isAnchorAt(block.slot) ? "known" : "expired", block };
    checkSigners(block, chainInfo.validatorCount);
    return { kind: "backfill", block };
  }

  /** Fork choice has no use for a branch that does not descend from the checkpoint. */
  #stageWithoutParent(block: DecodedBlock): BlockWithoutState {
    const { history } = this.#chain;
    const { root, slot, parentRoot } = block;
    if (history.olderTrees.some(({ tree }) => tree.has(root))) return { kind: "known", block };
    // Only an import that passes such a branch over may spend the time to search the history.
    const { passesOverOldBranches } = this.#options;
    const isOld =
      this.#passedOver.has(parentRoot) ||
      history.isBeforeCheckpoint(parentRoot, passesOverOldBranches ? slot : 0);
    const { checkpoint } = history;
    // One that comes in place of a missing block is more likely a damaged copy than a side block.
    const isInPlace = slot > this.#highestBackfillSlot && history.wantedRootAt(slot) !== undefined;
    if (!isOld || isInPlace || !passesOverOldBranches) {
      const isEarlier = isOld || (checkpoint.slot > 0 && slot <= checkpoint.slot);
      throw isEarlier ? besideCheckpoint(parentRoot, checkpoint.slot) : unknownParent(parentRoot);
    }
    const [oldest] = this.#passedOver.add(root);
    if (oldest && this.#passedOver.size > MAX_PASSED_OVER) this.#passedOver.delete(oldest);
    return { kind: "expired", block };
  }

  #stagedState(root: Root): PostState | undefined {
    for (const states of this.#staged) {
      const state = states.get(root);
      if (state) return state;
    }
    return undefined;
  }

  #admit(block: DecodedBlock, parentSlot: number): void {
    checkAdmission(block, parentSlot, this.#chain.chainInfo.validatorCount, this.#clockSlot);
  }

  #extend(parent: PostState, block: DecodedBlock): StagedBlock {
    try {
      const extension = stateRowsOf(this.#chain.chainInfo.constants, parent, block);
      this.#staged[0]?.set(block.root, extension.state);
      this.#highestStagedSlot = Math.max(this.#highestStagedSlot, block.slot);
      return extension;
    } catch (error) {
      if (isRejection(error)) return { kind: "rejected", block, error };
      throw error;
    }
  }
}
