import { setImmediate } from "node:timers/promises";
import { deferred } from "../../shared/async.js";
import type { Root } from "../../shared/bytes.js";
import {
  HISTORICAL_ROOTS_LIMIT,
  MAX_REQUEST_BLOCKS,
  MIB,
  RESPONSE_TIMEOUT_MS,
} from "../../shared/constants.js";
import { requireInteger } from "../../shared/errors.js";
import type { Components } from "../chain/database-components.js";
import type { RejectionLog } from "../diagnostics/rejection-log.js";
import type { Ingest } from "../ingest/ingest.js";
import type { SyncPeer } from "./peer-set.js";
import { MAX_PEERS, PeerSet } from "./peer-set.js";
import { MAX_FAILED_PASSES, PeerSyncState } from "./peer-sync-state.js";
import type { Failure, PeerFault, SyncOptions } from "./types.js";

export interface SyncContextDeps
  extends Pick<
    Components,
    "clock" | "forkChoice" | "proofs" | "committed" | "events" | "buffers" | "syncActivity"
  > {
  readonly ingest: Ingest;
  readonly rejections: RejectionLog;
}

/** How far a peer's clock may be ahead of ours. */
export const CLOCK_MARGIN_SLOTS = 8;
const MAX_FAULTS = 1024;
const TICK_MS = 25;

/** What the parts of one sync share: the chain, the peers, the time and the faults found. */
export class SyncContext {
  readonly deps: SyncContextDeps;
  readonly options: SyncOptions & { signal: AbortSignal; timeoutMs: number; aheadBytes: number };
  readonly faults: PeerFault[] = [];
  readonly stored = { imported: 0, backfilled: 0 };
  /** The memory that responses and downloaded blocks take now. */
  heldBytes = 0;
  /** A moving average of the blocks that arrive. The first guess makes a batch of 32 slots. */
  blockBytes = (3 * MIB) / 32;
  /** As of the last `wait`. It leaves out `blockedMs`, the delays of our own thread, which are no peer's fault. */
  nowMs = performance.now();
  blockedMs = 0;
  readonly #sources: readonly SyncPeer[] | PeerSet;
  #peers = new Map<object, PeerSyncState>();
  #woken = deferred();

  constructor(
    deps: SyncContextDeps,
    peers: readonly SyncPeer[] | PeerSet,
    options: SyncOptions,
    signal: AbortSignal,
  ) {
    const { rangeSlots = 1, timeoutMs = RESPONSE_TIMEOUT_MS, aheadBytes = 128 * MIB } = options;
    requireInteger("the number of peers", [...peers].length, 0, MAX_PEERS);
    requireInteger("rangeSlots", rangeSlots, 1, MAX_REQUEST_BLOCKS);
    requireInteger("timeoutMs", timeoutMs, 1, 3_600_000);
    requireInteger("aheadBytes", aheadBytes, MIB);
    this.deps = deps;
    this.options = { ...options, signal, timeoutMs, aheadBytes };
    this.#sources = peers instanceof PeerSet ? peers : [...peers];
    this.#updatePeers();
  }

  /** The peers that may be sent requests. */
  get peers(): PeerSyncState[] {
    return [...this.#peers.values()].filter((peer) => peer.isUsable);
  }

  /** The peers that announce our head. Some announce genesis whatever they hold. */
  get peersAtOurHead(): PeerSyncState[] {
    const lowest = Math.max(1, this.deps.forkChoice.head.slot);
    return this.peers.filter(({ head }) => head.slot >= lowest && this.holds(head.root));
  }

  /**
   * The peers whose heads are missing and that have attempts left. A node that has caught up allows
   * one each.
   */
  get due(): PeerSyncState[] {
    const isCaughtUp = this.isNearClock && this.peersAtOurHead.some(({ hasSent }) => hasSent);
    const tries = isCaughtUp ? 1 : MAX_FAILED_PASSES;
    return this.peers.filter((peer) => peer.failedPasses.forward < tries && this.wantsHeadOf(peer));
  }

  get isNearClock(): boolean {
    return this.deps.forkChoice.head.slot >= this.deps.clock.slot() - CLOCK_MARGIN_SLOTS;
  }

  holds(root: Root): boolean {
    return this.deps.forkChoice.tree.has(root);
  }

  /** The slot after the last that is worth asking this peer for. */
  endOf({ head }: PeerSyncState): number {
    const latest = this.deps.clock.slot() + CLOCK_MARGIN_SLOTS;
    return Math.min(head.slot, latest, HISTORICAL_ROOTS_LIMIT) + 1;
  }

  /** A branch that ends at or below our finalized slot cannot justify more than ours, and so cannot win. */
  wantsHeadOf({ head }: PeerSyncState): boolean {
    return head.slot > this.deps.forkChoice.finalized.slot && !this.holds(head.root);
  }

  /** Resolves after `wake` or `TICK_MS`, with the time and the peers updated. */
  async wait(): Promise<void> {
    const timer = setTimeout(this.#woken.resolve, TICK_MS);
    await this.#woken.promise;
    clearTimeout(timer);
    // Events that come together are answered by one step.
    await setImmediate();
    this.#woken = deferred();
    this.blockedMs += Math.max(0, performance.now() - this.blockedMs - this.nowMs - 4 * TICK_MS);
    this.nowMs = performance.now() - this.blockedMs;
    this.#updatePeers();
  }

  wake(): void {
    this.#woken.resolve();
  }

  /** Lowers the peer's score, and reports the fault. */
  penalize(peer: PeerSyncState, points: number, failure: Failure): void {
    peer.penalize(points, failure, this.nowMs);
    this.report(peer, failure);
  }

  /** Names each kind of fault once for a peer, and nothing after an invalid one. */
  report(
    { source: { id } }: PeerSyncState,
    { code, message, slot }: Failure,
    invalid = false,
  ): void {
    const isTold = (fault: PeerFault): boolean =>
      fault.peer === id && (fault.invalid || (!invalid && fault.code === code));
    if (this.faults.some(isTold)) return;
    const fault = { peer: id, code, message, slot, invalid };
    // The list is bounded, with extra room for invalid data, which matters most to a caller.
    if (this.faults.length < (invalid ? 2 : 1) * MAX_FAULTS) this.faults.push(fault);
    if (this.options.onFault) this.deps.events.notify("fault", this.options.onFault, fault);
  }

  /** For what no honest peer would send. */
  ban(peer: PeerSyncState, failure: Failure): void {
    peer.isDropped = true;
    peer.score.ban(failure);
    this.report(peer, failure, true);
  }

  #updatePeers(): void {
    const before = this.#peers;
    this.#peers = new Map();
    for (const source of this.#sources) {
      const score = "scoreOf" in this.#sources ? this.#sources.scoreOf(source.id) : source.score;
      const known = before.get(score ?? source);
      const peer = Object.assign(known ?? new PeerSyncState(source, score), { source });
      if (!known) peer.isDropped = this.faults.some((it) => it.invalid && it.peer === source.id);
      // Its head is now stored, perhaps from gossip, so its failures are forgotten.
      if (peer.failedPasses.forward > 0 && this.holds(peer.head.root))
        peer.failedPasses.forward = 0;
      this.#peers.set(score ?? source, peer);
    }
    for (const [key, peer] of before) peer.isDropped ||= !this.#peers.has(key);
  }
}
