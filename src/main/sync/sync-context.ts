import { setImmediate } from "node:timers/promises";
import { deferred } from "../../shared/async.js";
import type { Root } from "../../shared/bytes.js";
import { HISTORICAL_ROOTS_LIMIT, MIB } from "../../shared/constants.js";
import { exponentialBackoff } from "../../shared/retry.js";
import type { Components } from "../chain/database-components.js";
import type { RejectionLog } from "../diagnostics/rejection-log.js";
import type { Ingest } from "../ingest/ingest.js";
import type { PeerSet, SyncPeer } from "./peer-set.js";
import { MAX_FAILED_PASSES, PeerState } from "./peer-state.js";
import type { Failure, PeerFault, SyncOptions } from "./types.js";

type Chain = Pick<Components, "clock" | "forkChoice" | "history" | "committed" | "syncActivity">;

export interface SyncDeps extends Chain, Pick<Components, "calls" | "events" | "buffers"> {
  readonly ingest: Ingest;
  readonly rejections: RejectionLog;
}

interface Settings extends SyncOptions {
  readonly signal: AbortSignal;
  readonly timeoutMs: number;
  readonly aheadBytes: number;
  /** It fetches a block that the node needs now, and so does not queue behind ranges. */
  readonly isLookup?: boolean;
}

/** The points that a failed request costs, and that a late or a wrong answer does. */
export const PENALTY = { failed: 5, late: 10, wrong: 10 };
/** How far a peer's clock may be ahead of ours. */
export const CLOCK_MARGIN_SLOTS = 8;
const BACKOFF = exponentialBackoff(100, 3200);
const MAX_FAULTS = 1024;
const TICK_MS = 25;

/** What the parts of one sync share: the chain, the peers, the time and the faults found. */
export class SyncContext {
  readonly deps: SyncDeps;
  readonly options: Settings;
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
  readonly #known = new WeakMap<object, PeerState>();
  #peers: PeerState[];
  #woken = deferred();

  constructor(deps: SyncDeps, sources: readonly SyncPeer[] | PeerSet, options: Settings) {
    this.deps = deps;
    this.options = options;
    this.#sources = sources;
    this.#peers = Array.from(sources, (source) => this.#stateOf(source));
  }

  /** The peers that may be sent requests. */
  get peers(): PeerState[] {
    return this.#peers.filter(({ isUsable }) => isUsable);
  }

  /** Whether the peer is one of `peers`. */
  mayAsk(peer: PeerState): boolean {
    return peer.isUsable && this.#peers.includes(peer);
  }

  /** The peers that announce our head. Some announce genesis whatever they hold. */
  get peersAtOurHead(): PeerState[] {
    const lowest = Math.max(1, this.deps.forkChoice.head.slot);
    return this.peers.filter(({ head }) => head.slot >= lowest && this.holds(head.root));
  }

  /** The peers whose heads are missing and that have passes left. A node that has caught up allows one each. */
  get due(): PeerState[] {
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
  endOf({ head }: PeerState): number {
    const latest = this.deps.clock.slot() + CLOCK_MARGIN_SLOTS;
    return Math.min(head.slot, latest, HISTORICAL_ROOTS_LIMIT) + 1;
  }

  /** A branch that ends at or below our finalized slot cannot justify more than ours, and so cannot win. */
  wantsHeadOf({ head }: PeerState): boolean {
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
    this.#peers = Array.from(this.#sources, (source) => this.#stateOf(source));
  }

  readonly wake = (): void => this.#woken.resolve();

  /** Lowers the score, and backs off for a time that doubles with every 5 points below zero. */
  penalize(peer: PeerState, points: number, failure: Failure, isReported = true): void {
    peer.score.penalize(points, failure);
    peer.backoffUntilMs = this.nowMs + BACKOFF(-peer.score.value / PENALTY.failed);
    if (isReported) this.report(peer, failure);
  }

  /** For what no honest peer would send. */
  ban(peer: PeerState, failure: Failure): void {
    peer.isDropped = true;
    peer.score.ban(failure);
    this.report(peer, failure, true);
  }

  /** Names each kind of fault once for a peer. */
  report({ source: { id } }: PeerState, { code, message, slot }: Failure, invalid = false): void {
    if (this.faults.some((it) => it.peer === id && it.code === code && it.invalid >= invalid))
      return;
    const fault = { peer: id, code, message, slot, invalid };
    // The list is bounded, with extra room for invalid data, which matters most to a caller.
    if (this.faults.length < (invalid ? 2 : 1) * MAX_FAULTS) this.faults.push(fault);
    if (this.options.onFault) this.deps.events.notify("fault", this.options.onFault, fault);
  }

  #stateOf(source: SyncPeer): PeerState {
    const score = "scoreOf" in this.#sources ? this.#sources.scoreOf(source.id) : source.score;
    const known = this.#known.get(score ?? source);
    const peer = Object.assign(known ?? new PeerState(source, score), { source });
    this.#known.set(score ?? source, peer);
    if (!known) peer.isDropped = this.faults.some((it) => it.invalid && it.peer === source.id);
    // Its head is now stored, perhaps from gossip, so its failures are forgotten.
    if (peer.failedPasses.forward > 0 && this.holds(peer.head.root)) peer.failedPasses.forward = 0;
    return peer;
  }
}
