import { setImmediate } from "node:timers/promises";
import { deferred } from "../../shared/async.js";
import type { ChainClock } from "../../shared/clock.js";
import { MAX_REQUEST_BLOCKS, MIB, RESPONSE_TIMEOUT_MS } from "../../shared/constants.js";
import { present, requireInteger, VerityError } from "../../shared/errors.js";
import type { EventBus } from "../chain/events.js";
import type { ProofWindow } from "../chain/proof-window.js";
import type { CommittedChain } from "../chain/reads/view.js";
import type { SyncActivity } from "../chain/sync-activity.js";
import type { ForkChoice } from "../fork-choice/fork-choice.js";
import type { Ingest } from "../ingest/ingest.js";
import { BufferPool } from "../pool/buffer-pool.js";
import { download } from "./download.js";
import { Importer } from "./importer.js";
import type { Batch } from "./machine/batches.js";
import { Peer } from "./machine/peer.js";
import { Session } from "./machine/session.js";
import { SyncMachine } from "./machine/sync-machine.js";
import type { ChainFacts, SyncSettings } from "./machine/types.js";
import { PeerScore } from "./peer-score.js";
import { checkPeerCount, PeerSet, type SyncPeer } from "./peer-set.js";
import { type Position, ProgressMeter } from "./progress-meter.js";
import type { SyncOptions, SyncResult } from "./sync-result.js";

export interface RangeSyncParts {
  readonly clock: ChainClock;
  readonly forkChoice: ForkChoice;
  readonly proofs: ProofWindow;
  readonly committed: CommittedChain;
  readonly events: EventBus;
  readonly ingest: Ingest;
  readonly buffers: BufferPool;
  readonly syncActivity: SyncActivity;
}

const DEFAULT_AHEAD_BYTES = 128 * MIB;
const TICK_MS = 25;
/** A longer time between two steps is our own thread's delay, and counts against no peer. */
const MAX_STEP_MS = 4 * TICK_MS;
/** Made once: `abort` would otherwise take a stack trace for every request. */
const NOT_WANTED = new DOMException("the answer is no longer wanted", "AbortError");

function settingsOf(options: SyncOptions): SyncSettings {
  const { rangeSlots, timeoutMs, aheadBytes, backfill = false, announcedOnly = false } = options;
  if (rangeSlots !== undefined) requireInteger("rangeSlots", rangeSlots, 1, MAX_REQUEST_BLOCKS);
  return {
    rangeSlots,
    timeoutMs: requireInteger("timeoutMs", timeoutMs ?? RESPONSE_TIMEOUT_MS, 1, 3_600_000),
    aheadBytes: requireInteger("aheadBytes", aheadBytes ?? DEFAULT_AHEAD_BYTES, MIB),
    backfill,
    announcedOnly,
  };
}

function chainFactsOf({ clock, forkChoice, proofs }: RangeSyncParts): ChainFacts {
  return {
    anchorSlot: () => forkChoice.tree.anchor.slot,
    finalizedSlot: () => forkChoice.finalized.slot,
    headSlot: () => forkChoice.head.slot,
    clockSlot: () => clock.slot(),
    holds: (root) => forkChoice.tree.get(root) !== undefined,
    backfillRange: () =>
      proofs.canBackfill ? { from: proofs.floor, to: proofs.servedFromSlot } : undefined,
    wantedRootAt: (slot) => proofs.wantedRootAt(slot),
  };
}

/** One call of `syncFrom`. It drives the machine: the requests, the import and the time are here. */
export class RangeSync {
  readonly #parts: RangeSyncParts;
  readonly #options: SyncOptions;
  readonly #signal: AbortSignal;
  readonly #session: Session;
  readonly #machine: SyncMachine;
  readonly #importer: Importer;
  readonly #meter = new ProgressMeter();
  readonly #peerSet: PeerSet | undefined;
  /** The members of the set that the machine knows, by id. */
  readonly #joined = new Map<string, Peer>();
  readonly #stored = { imported: 0, backfilled: 0 };
  #wake = deferred();
  #failure: { readonly error: unknown } | undefined;
  #heldBytes = 0;
  /** How long our own thread has been held up, in all. */
  #heldUpMs = 0;
  #headSlot: number;

  constructor(
    parts: RangeSyncParts,
    peers: readonly SyncPeer[] | PeerSet,
    options: SyncOptions,
    signal: AbortSignal,
  ) {
    this.#parts = parts;
    this.#options = options;
    this.#signal = signal;
    this.#headSlot = parts.forkChoice.head.slot;
    this.#session = new Session(chainFactsOf(parts), settingsOf(options), {
      request: (peer, batch) => {
        const stop = new AbortController();
        void this.#download(peer, batch, stop.signal);
        return () => stop.abort(NOT_WANTED);
      },
      import: ({ chunk }) => this.#importer.add(chunk),
      report: (fault) => this.#notify("fault", options.onFault, fault),
      heldBytes: () => this.#heldBytes,
    });
    this.#machine = new SyncMachine(this.#session);
    this.#importer = new Importer(parts.ingest, signal, {
      committed: (blocks, { imported, backfilled, last }) => {
        this.#stored.imported += imported;
        this.#stored.backfilled += backfilled;
        const headSlot = parts.forkChoice.head.slot;
        if (imported > 0 && headSlot > this.#headSlot) parts.syncActivity.movedHead(this);
        this.#headSlot = headSlot;
        this.#tell(() => this.#machine.committed(blocks));
        if (last) this.#notify("progress", options.onProgress, last);
      },
      rejected: (failure) => this.#tell(() => this.#machine.rejected(failure)),
      failed: (error) => this.#fail(error),
    });
    if (peers instanceof PeerSet) this.#peerSet = peers;
    else {
      checkPeerCount(peers.length);
      for (const peer of peers) this.#machine.join(new Peer(peer, peer.score ?? new PeerScore()));
    }
  }

  async run(): Promise<SyncResult> {
    const ticker = setInterval(() => this.#wake.resolve(), TICK_MS);
    try {
      await this.#drive();
    } finally {
      clearInterval(ticker);
      this.#machine.cancelRequests();
      await this.#importer.drain();
      this.#machine.stop();
      this.#parts.syncActivity.ended(this);
    }
    if (this.#failure) throw this.#failure.error;
    this.#reportProgress(true);
    const { head, servedFromSlot } = this.#parts.committed.latest.status;
    const outcome = this.#signal.aborted ? "aborted" : this.#machine.outcome();
    return { outcome, head, ...this.#stored, servedFromSlot, faults: [...this.#session.faults] };
  }

  async #drive(): Promise<void> {
    for (let lastMs = performance.now(); !this.#signal.aborted && !this.#failure; ) {
      const nowMs = performance.now();
      this.#heldUpMs += Math.max(0, nowMs - lastMs - MAX_STEP_MS);
      lastMs = nowMs;
      this.#wake = deferred();
      if (this.#peerSet) this.#follow(this.#peerSet);
      this.#machine.advance(nowMs - this.#heldUpMs);
      if (this.#machine.isDone) return;
      this.#reportProgress(false);
      await this.#wake.promise;
      // Events that come together are answered by one step.
      await setImmediate();
    }
  }

  /** A peer that was deleted and set again has a new score, unless it brings its own. */
  #follow(peers: PeerSet): void {
    for (const [id, peer] of this.#joined) {
      if (peers.scoreOf(id) === peer.score) continue;
      this.#joined.delete(id);
      this.#machine.leave(peer);
    }
    for (const source of peers) {
      const known = this.#joined.get(source.id);
      if (known) known.source = source;
      else {
        const peer = new Peer(source, present(peers.scoreOf(source.id), "a member's score"));
        this.#joined.set(source.id, peer);
        this.#machine.join(peer);
      }
    }
  }

  /** Tells the machine of an event that calls for a step. */
  #tell(event: () => void): void {
    try {
      event();
      this.#wake.resolve();
    } catch (error) {
      this.#fail(error);
    }
  }

  #fail(error: unknown): void {
    this.#failure ??= { error };
    this.#wake.resolve();
  }

  async #download(peer: Peer, batch: Batch, signal: AbortSignal): Promise<void> {
    const machine = this.#machine;
    const heldUpBeforeMs = this.#heldUpMs;
    try {
      await download(peer.source, batch, signal, {
        take: (minBytes) => {
          const bytes = BufferPool.sizeFor(minBytes);
          if (!machine.hasRoom(batch, bytes)) throw NOT_WANTED;
          this.#heldBytes += bytes;
          return this.#parts.buffers.take(minBytes, () => {
            this.#heldBytes -= bytes;
          });
        },
        received: (block) => machine.received(peer, batch, block),
      });
      this.#tell(() => machine.ended(peer, batch));
    } catch (error) {
      if (!(error instanceof VerityError) && error !== NOT_WANTED) return this.#fail(error);
      // A server ends an answer that is not read in time.
      const isHeldUp = this.#heldUpMs - heldUpBeforeMs > RESPONSE_TIMEOUT_MS / 2;
      const failure = error instanceof VerityError && !isHeldUp ? error : "cancelled";
      this.#tell(() => machine.ended(peer, batch, failure));
    }
  }

  #reportProgress(isLast: boolean): void {
    const { onStatus } = this.#options;
    const nowMs = performance.now();
    if (!onStatus || !(isLast || this.#meter.isDue(this.#machine.phase, nowMs))) return;
    const blocks = this.#stored.imported + this.#stored.backfilled;
    this.#notify("status", onStatus, this.#meter.measure(this.#position(), blocks, nowMs));
  }

  #position(): Position {
    const { phase, peersInUse } = this.#machine;
    const { head, servedFromSlot } = this.#parts.committed.latest.status;
    if (phase === "forward")
      return { phase, slot: head.slot, targetSlot: this.#machine.targetSlot, peersInUse };
    const { floor } = this.#parts.proofs;
    const targetSlot = Math.min(servedFromSlot, floor > 1 ? floor : 0);
    return { phase, slot: servedFromSlot, targetSlot, peersInUse };
  }

  #notify<Detail>(
    name: string,
    listener: ((detail: Detail) => void) | undefined,
    detail: Detail,
  ): void {
    if (listener) this.#parts.events.notify(name, listener, detail);
  }
}
