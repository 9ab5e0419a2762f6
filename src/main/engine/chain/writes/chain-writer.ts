import { isDeepStrictEqual } from "node:util";
import { MAX_TURN_MS } from "../../../../shared/async/event-loop.js";
import { SharedRun } from "../../../../shared/async/promises.js";
import { type Root, refOf } from "../../../../shared/bytes.js";
import { MIB } from "../../../../shared/constants.js";
import { messageOf } from "../../../../shared/errors.js";
import type { Bitlist } from "../../../../shared/ssz/bitlist.js";
import type { Logger } from "../../../../shared/telemetry.js";
import type { Backend } from "../../backend/backend.js";
import type { EngineEvents, EventOf } from "../../events.js";
import type { BlockNode } from "../../fork-choice/block-tree.js";
import type { ForkChoice } from "../../fork-choice/fork-choice.js";
import type { Vote } from "../../fork-choice/latest-votes.js";
import type { VotePools } from "../../fork-choice/vote-pools.js";
import type { Metrics } from "../../metrics.js";
import type { PeerReport } from "../../store/peer-reports.js";
import { type KeepProofs, tables } from "../../store/schema.js";
import type { WriteBatch } from "../../store/tables.js";
import type { ChainInfo } from "../chain-info.js";
import { type ChainStatus, putStatus, statusOf } from "../chain-status.js";
import type { TreeAtCommit } from "../history/history-runs.js";
import type { StoredHistory } from "../history/stored-history.js";
import type { DurableFeed } from "../reads/chain-feed.js";
import { CommitSnapshot, snapshotOfTree } from "../reads/commit-snapshot.js";
import type { CommittedChain } from "../reads/committed-chain.js";
import type { StateCache } from "../reads/state-cache.js";
import { SnapshotPolicy } from "../state-snapshots.js";
import {
  type BlockOutcome,
  type BlockWithState,
  type CheckedBlock,
  type CheckedState,
  putCanonicalChanges,
  putExtension,
  putVoteChanges,
} from "./block-rows.js";
import { type Commit, CommitQueue, type WriteGroup } from "./commit-queue.js";
import {
  addBackfilled,
  addCheckpoint,
  addGenesisState,
  addStates,
  type CheckpointMove,
} from "./history-changes.js";
import { OpenGroup } from "./open-group.js";

export interface WriterDeps {
  readonly backend: Backend;
  readonly chainInfo: ChainInfo;
  readonly forkChoice: ForkChoice;
  readonly history: StoredHistory;
  readonly states: StateCache;
  readonly pools: VotePools;
  readonly metrics: Metrics;
  readonly logger: Logger;
  emit(event: EventOf<EngineEvents>): void;
  /** Shows each commit to readers. */
  readonly committed: CommittedChain;
  /** Follows the synced commits, for consumers such as modules. */
  readonly feed: DurableFeed;
  /** A group with this many blocks or bytes takes no more of an import. */
  readonly groupLimit: { readonly blocks: number; readonly bytes: number };
}

export interface AddedBlocks {
  readonly outcomes: readonly BlockOutcome[];
  /** Settles once the writer has no more use for their slab. */
  readonly copied: Promise<void>;
}

/** Unlike its proofs, a group's diffs and snapshots stay in memory until it is written. */
const MAX_GROUP_STATE_BYTES = 16 * MIB;

/**
 * Applies each change to the chain in memory at once, and commits changes in groups. A commit is
 * visible to readers. It is also synced to disk if it moves finality, or if a caller asks for that.
 */
export class ChainWriter {
  readonly #deps: WriterDeps;
  readonly #queue: CommitQueue;
  readonly #compaction: SharedRun;
  readonly #snapshots: SnapshotPolicy;
  #open = new OpenGroup();
  #sealed: ChainStatus;
  #sealedHeadStart: BlockNode | undefined;
  /** The last block that has a canonical row, or will have with the open group. */
  #indexedHead: BlockNode;

  constructor(deps: WriterDeps) {
    const { backend, forkChoice, emit, logger } = deps;
    this.#deps = deps;
    this.#sealed = this.#status();
    this.#sealedHeadStart = forkChoice.headStart;
    this.#indexedHead = forkChoice.head;
    this.#snapshots = new SnapshotPolicy(deps.chainInfo.constants);
    this.#compaction = new SharedRun(() =>
      backend
        .compact(tables.proofs.name)
        .catch((error: unknown) => logger.error(`compaction failed: ${messageOf(error)}`)),
    );
    this.#queue = new CommitQueue(
      backend,
      deps.metrics,
      () => this.#seal(),
      (error) => {
        logger.error(`the writer has stopped: ${error.message}`);
        emit({ name: "stopped", detail: error });
      },
    );
  }

  /** The commit of every change made so far. */
  get last(): Commit {
    return this.#queue.last;
  }

  /** Whether an import should wait until the open group is sealed. */
  get isFull(): boolean {
    const { counts, stateBytes } = this.#open;
    const { blocks, bytes } = this.#deps.groupLimit;
    return (
      counts.blocks >= blocks ||
      counts.bytes + stateBytes >= bytes ||
      stateBytes >= MAX_GROUP_STATE_BYTES
    );
  }

  get hasStopped(): boolean {
    return this.#queue.failure !== undefined;
  }

  requireRunning(): void {
    if (this.#queue.failure) throw this.#queue.failure;
  }

  /**
   * Adds as many of the blocks as one turn allows, and at least one. Each block's parent is stored,
   * or comes earlier in the list. Their commit may wait `delayMs` for more blocks to share it.
   */
  addBlocks(blocks: readonly CheckedBlock[], delayMs: number): AddedBlocks {
    const { backend, metrics } = this.#deps;
    const startedMs = performance.now();
    const before = this.#open.counts.blocks;
    const outcomes: BlockOutcome[] = [];
    this.#change(() => {
      for (const block of blocks) {
        outcomes.push(this.#addBlock(block));
        if (performance.now() - startedMs >= MAX_TURN_MS) break;
      }
      this.#cacheStates(blocks.filter((_, at) => outcomes[at] === "imported"));
    });
    const added = this.#open.counts.blocks - before;
    if (added === 0) return { outcomes, copied: Promise.resolve() };
    metrics.observeEach("forkChoiceSeconds", added, performance.now() - startedMs);
    // A backend that cannot take the proofs ahead of the rows would hold the slab during the delay.
    const copied = this.#change(() => backend.copy?.(this.#open.batch.operations));
    if (copied && delayMs > 0 && !this.isFull) this.#queue.requestWithin(delayMs);
    else this.#queue.request();
    return { outcomes, copied: copied ?? this.last.copied };
  }

  /** Ends the delay of a commit, and returns that of every change made so far. */
  commitNow(): Commit {
    this.#queue.hurry();
    return this.last;
  }

  async addPendingVote(vote: Vote, voters: Bitlist): Promise<void> {
    const { forkChoice } = this.#deps;
    // The database may have moved to a checkpoint while the vote was being verified.
    if (!forkChoice.tree.has(vote.head.root)) return;
    await this.#commit(() => forkChoice.pending.cast(vote, voters));
  }

  async addGenesisState(): Promise<void> {
    const { history, chainInfo } = this.#deps;
    await this.#commit(() => addGenesisState(this.#open, history, chainInfo.genesis));
  }

  async addStates(older: TreeAtCommit, states: readonly CheckedState[]): Promise<void> {
    const { history } = this.#deps;
    await this.#commit(() => addStates(this.#open, history, older, states, this.#snapshots));
  }

  async moveToCheckpoint(move: CheckpointMove): Promise<void> {
    const { forkChoice, history, chainInfo, pools, states } = this.#deps;
    const { head, finalized } = forkChoice;
    this.#change(() => {
      putCanonicalChanges(this.#open.batch, this.#indexedHead, move.tip);
      forkChoice.restart(addCheckpoint(this.#open, history, move, chainInfo.genesis));
      this.#indexedHead = forkChoice.head;
      pools.dropWhere(() => true);
      states.addPostState(move.state);
      this.#afterChange(head, finalized, move.tip);
    });
    await this.#queue.request().committed;
  }

  async tick(interval: number, hasProposal: boolean): Promise<void> {
    const { forkChoice, pools } = this.#deps;
    await this.#commit(() => {
      if (forkChoice.tick(interval, hasProposal)) pools.acceptPending();
    });
  }

  async acceptPendingVotes(): Promise<void> {
    await this.#commit(() => {
      this.#deps.forkChoice.acceptPendingVotes();
      this.#deps.pools.acceptPending();
    });
  }

  async restrictHead(roots: readonly Root[]): Promise<void> {
    const { forkChoice } = this.#deps;
    if (roots.length > 0 && roots.join() === forkChoice.headRestriction.join())
      return this.last.committed;
    await this.#commit(() => {
      forkChoice.headRestriction = roots;
      forkChoice.updateHead();
    });
  }

  async setPeerReports(reports: readonly PeerReport[]): Promise<void> {
    const { forkChoice } = this.#deps;
    if (isDeepStrictEqual(reports, forkChoice.peerReports)) return this.last.committed;
    await this.#commit(() => {
      this.#open.batch.putMetadata("peer_reports", reports);
      forkChoice.peerReports = reports;
      forkChoice.updateHead();
    });
  }

  /** Every commit prunes, so a shorter retention takes effect in this one. */
  async setRetention(keepProofs: KeepProofs): Promise<void> {
    await this.#commit(() => {
      this.#deps.history.keepProofs = keepProofs;
      this.#open.batch.putMetadata("keep_proofs", keepProofs);
      this.#open.needsSync = true;
    });
  }

  async sync(): Promise<void> {
    await this.#commit(() => {
      this.#open.needsSync = true;
    });
  }

  async drain(): Promise<void> {
    await this.#queue.drain();
    await this.#compaction.idle();
  }

  #commit(change: () => void): Promise<void> {
    const { head, finalized } = this.#deps.forkChoice;
    this.#change(() => {
      change();
      this.#afterChange(head, finalized);
    });
    return this.#queue.request().committed;
  }

  /** Only a bug makes a change throw. It would leave half of its rows in the open group, so the writer stops. */
  #change<T>(apply: () => T): T {
    this.requireRunning();
    try {
      return apply();
    } catch (error) {
      throw this.#queue.stop(error);
    }
  }

  /** Another import, or a move to a checkpoint, may have come since the block was staged, so its place is asked again. */
  #addBlock(checked: CheckedBlock): BlockOutcome {
    const { forkChoice, history, chainInfo } = this.#deps;
    const { tree, head } = forkChoice;
    const { block } = checked;
    if (checked.kind === "known" || checked.kind === "expired") return checked.kind;
    let outcome: BlockOutcome = "imported";
    if (
      checked.kind === "extension" &&
      (block.parentRoot === head.root || tree.has(block.parentRoot))
    ) {
      if (tree.hasBlock(block)) return "known";
      this.#extend(checked);
    } else {
      outcome = addBackfilled(this.#open, history, checked, chainInfo.genesis);
      if (outcome !== "backfilled") return outcome;
      this.#prune();
    }
    this.#open.counts.blocks++;
    this.#open.counts.bytes += block.sszBytes;
    return outcome;
  }

  /** A child of a block that finality has passed is rare, so such a block's state is not kept. */
  #cacheStates(added: readonly CheckedBlock[]): void {
    const { forkChoice, states } = this.#deps;
    const { finalized } = forkChoice;
    for (const checked of added) {
      const { slot, root } = checked.block;
      const isPassed = slot < finalized.slot && finalized.atOrBefore(slot)?.root === root;
      if (checked.kind === "extension" && !isPassed) states.addPostState(checked.state);
    }
  }

  #prune(): void {
    const pruned = this.#deps.history.prune();
    if (pruned) this.#open.prune(pruned);
  }

  #extend(extension: BlockWithState): void {
    const { forkChoice, history, pools } = this.#deps;
    const { block, state } = extension;
    const { head, finalized } = forkChoice;
    const snapshot = this.#snapshots.rowFor(extension, forkChoice);
    // A branch that arrives late is stored without its proofs in the slots that were pruned.
    putExtension(this.#open.batch, extension, snapshot, history.hasProof(block.slot));
    this.#open.stateBytes += extension.diff.length + (snapshot?.length ?? 0);
    const node = forkChoice.addBlock(block, state);
    this.#deps.emit({ name: "blockAdded", detail: block });
    this.#open.counts.slots += block.slot - (node.parent?.slot ?? 0);
    this.#open.counts.attestations += block.attestations.length;
    if (forkChoice.finalized.slot > finalized.slot) pools.dropWhere(forkChoice.isStale);
    const { slot, root, parentRoot } = block;
    this.#open.events.push({ name: "block", detail: { slot, root, parentRoot } });
    this.#afterChange(head, finalized);
  }

  /** `onOldTree` is the highest block of the old head's tree that the head descends from. */
  #afterChange(
    oldHead: BlockNode,
    oldFinalized: BlockNode,
    onOldTree = this.#deps.forkChoice.head,
  ): void {
    const { forkChoice, metrics } = this.#deps;
    const { head, finalized } = forkChoice;
    const { events } = this.#open;
    if (!onOldTree.descendsFrom(oldHead)) {
      const fork = onOldTree.commonAncestor(oldHead);
      const depth = oldHead.depth - fork.depth;
      events.push({
        name: "reorg",
        detail: { from: refOf(oldHead), to: refOf(head), commonAncestor: refOf(fork), depth },
      });
      metrics.reorgs.inc();
      metrics.reorgDepth.observe(depth);
    }
    if (head !== oldHead) events.push({ name: "head", detail: refOf(head) });
    if (finalized !== oldFinalized) {
      events.push({ name: "finalized", detail: refOf(finalized) });
      if (finalized.slot > oldFinalized.slot) this.#open.counts.finalizations++;
      else this.#open.counts.finalityReversals++;
      this.#open.needsSync = true;
    }
    this.#prune();
  }

  #seal(): WriteGroup {
    const { forkChoice, committed, feed, emit, metrics } = this.#deps;
    const group = this.#open;
    const status = this.#status();
    const history = this.#deps.history.snapshot();
    const treeSnapshot = snapshotOfTree(forkChoice);
    putCanonicalChanges(group.batch, this.#indexedHead, forkChoice.head);
    this.#indexedHead = forkChoice.head;
    putVoteChanges(group.batch, forkChoice);
    putStatus(group.batch, status, this.#sealed);
    this.#putHeadStart(group.batch);
    group.putTombstone();
    // A new head alone is synced only if a consumer waits for it. A power cut may otherwise lose it.
    const hasNewHead = status.head.root !== this.#sealed.head.root;
    const needsSync = group.needsSync || (hasNewHead && feed.isAwaited);
    this.#open = new OpenGroup();
    this.#sealed = status;
    return {
      operations: group.batch.operations,
      needsSync,
      publish: (snapshot) => {
        committed.publish(new CommitSnapshot(snapshot, status, history, treeSnapshot));
        if (needsSync) feed.onSynced(status);
        metrics.countBatch(group.counts);
        group.events.forEach(emit);
        if (group.changesHistory) emit({ name: "historyChanged", detail: undefined });
        if (group.needsCompaction) void this.#compaction.run();
      },
    };
  }

  #putHeadStart(batch: WriteBatch): void {
    const { headStart } = this.#deps.forkChoice;
    if (headStart === this.#sealedHeadStart) return;
    this.#sealedHeadStart = headStart;
    if (headStart) batch.putMetadata("head_start", headStart.root);
    else batch.delete(tables.metadata, "head_start");
  }

  #status(): ChainStatus {
    const { forkChoice, history } = this.#deps;
    return statusOf(forkChoice, history);
  }
}
