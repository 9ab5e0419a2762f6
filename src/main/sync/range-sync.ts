import { setImmediate } from "node:timers/promises";
import { deferred } from "../../shared/async.js";
import { MAX_REQUEST_BLOCKS, MIB, RESPONSE_TIMEOUT_MS } from "../../shared/constants.js";
import { requireInteger, VerityError } from "../../shared/errors.js";
import type { EventBus } from "../chain/events.js";
import type { CommittedChain } from "../chain/reads/view.js";
import type { SyncActivity } from "../chain/sync-activity.js";
import type { Ingest } from "../ingest/ingest.js";
import { BufferPool } from "../pool/buffer-pool.js";
import { type ChainFactsParts, chainFactsOf } from "./chain-facts.js";
import { Importer } from "./importer.js";
import type { Command } from "./machine/session.js";
import type { Request } from "./machine/standing.js";
import { SyncMachine } from "./machine/sync-machine.js";
import type { Download, SyncSettings } from "./machine/terms.js";
import type { PeerSet } from "./peer-set.js";
import { type Position, ProgressMeter } from "./progress-meter.js";
import { requestRange, type SyncPeer } from "./range-request.js";
import { Roster } from "./roster.js";
import type { SyncOptions, SyncResult } from "./sync-result.js";

export interface RangeSyncParts extends ChainFactsParts {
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

function settingsOf({ rangeSlots, timeoutMs, aheadBytes, backfill }: SyncOptions): SyncSettings {
  if (rangeSlots !== undefined) requireInteger("rangeSlots", rangeSlots, 1, MAX_REQUEST_BLOCKS);
  return {
    rangeSlots,
    timeoutMs: requireInteger("timeoutMs", timeoutMs ?? RESPONSE_TIMEOUT_MS, 1, 3_600_000),
    aheadBytes: requireInteger("aheadBytes", aheadBytes ?? DEFAULT_AHEAD_BYTES, MIB),
    backfill: backfill ?? false,
  };
}

/** One call of `syncFrom`. It drives the machine: the requests, the import and the time are here. */
export class RangeSync {
  readonly #parts: RangeSyncParts;
  readonly #options: SyncOptions;
  readonly #signal: AbortSignal;
  readonly #machine: SyncMachine;
  readonly #roster: Roster;
  readonly #importer: Importer;
  readonly #meter = new ProgressMeter();
  readonly #requests = new Map<Request, AbortController>();
  /** Downloaded, and not yet released by the machine. */
  readonly #held = new Set<Download>();
  readonly #stored = { imported: 0, backfilled: 0 };
  #wake = deferred();
  #failure: { readonly error: unknown } | undefined;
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
    this.#machine = new SyncMachine(chainFactsOf(parts), settingsOf(options));
    this.#roster = new Roster(this.#machine, peers);
    this.#importer = new Importer(parts.ingest, signal, {
      committed: (blocks, { imported, backfilled, last }) => {
        this.#stored.imported += imported;
        this.#stored.backfilled += backfilled;
        const headSlot = parts.forkChoice.head.slot;
        if (imported > 0 && headSlot > this.#headSlot) parts.syncActivity.movedHead(this);
        this.#headSlot = headSlot;
        this.#tell(() => this.#machine.committed(blocks, imported + backfilled > 0));
        if (last) this.#notify("progress", options.onProgress, last);
      },
      rejected: (failure) => this.#tell(() => this.#machine.rejected(failure)),
      failed: (error) => this.#fail(error),
    });
  }

  async run(): Promise<SyncResult> {
    const ticker = setInterval(() => this.#wake.resolve(), TICK_MS);
    try {
      await this.#drive();
    } finally {
      clearInterval(ticker);
      for (const stop of this.#requests.values()) stop.abort(NOT_WANTED);
      await this.#importer.drain();
      this.#parts.syncActivity.ended(this);
      for (const block of this.#held) this.#release(block);
    }
    if (this.#failure) throw this.#failure.error;
    this.#reportProgress(true);
    const { head, servedFromSlot } = this.#parts.committed.latest.status;
    const outcome = this.#signal.aborted ? "aborted" : this.#machine.outcome();
    return { outcome, head, ...this.#stored, servedFromSlot, faults: [...this.#machine.faults] };
  }

  async #drive(): Promise<void> {
    for (let lastMs = performance.now(); !this.#signal.aborted && !this.#failure; ) {
      const nowMs = performance.now();
      this.#heldUpMs += Math.max(0, nowMs - lastMs - MAX_STEP_MS);
      lastMs = nowMs;
      this.#wake = deferred();
      this.#roster.refresh();
      this.#machine.advance(nowMs - this.#heldUpMs);
      this.#carryOut();
      if (this.#machine.isDone) return;
      this.#reportProgress(false);
      await this.#wake.promise;
      // Events that come together are answered by one step.
      await setImmediate();
    }
  }

  /** Tells the machine of an event that calls for a step. */
  #tell(event: () => void): void {
    try {
      event();
      this.#carryOut();
      this.#wake.resolve();
    } catch (error) {
      this.#fail(error);
    }
  }

  #fail(error: unknown): void {
    this.#failure ??= { error };
    this.#wake.resolve();
  }

  #carryOut(): void {
    for (const command of this.#machine.takeCommands()) this.#obey(command);
  }

  #obey(command: Command): void {
    switch (command.kind) {
      case "request":
        void this.#send(command.request);
        break;
      case "cancel":
        this.#requests.get(command.request)?.abort(NOT_WANTED);
        this.#requests.delete(command.request);
        break;
      case "import":
        this.#importer.add(command.block.chunk);
        break;
      case "release":
        this.#release(command.block);
        break;
      case "report":
        this.#notify("fault", this.#options.onFault, command.fault);
    }
  }

  #release(block: Download): void {
    if (this.#held.delete(block)) block.chunk.buffer.release();
  }

  async #send(request: Request): Promise<void> {
    const machine = this.#machine;
    const stop = new AbortController();
    this.#requests.set(request, stop);
    const heldUpBeforeMs = this.#heldUpMs;
    try {
      await requestRange(this.#roster.peerOf(request.peer), request, stop.signal, {
        take: (minBytes) => {
          const isGranted = machine.reserve(request, BufferPool.sizeFor(minBytes));
          this.#carryOut();
          if (!isGranted) throw NOT_WANTED;
          return this.#parts.buffers.take(minBytes);
        },
        received: (block) => {
          this.#held.add(block);
          machine.received(request, block);
          this.#carryOut();
        },
      });
      if (stop.signal.aborted) return;
      this.#tell(() => machine.ended(request));
    } catch (error) {
      if (error === NOT_WANTED) return;
      if (!(error instanceof VerityError)) return this.#fail(error);
      // A server ends an answer that is not read in time.
      const isExcused = this.#heldUpMs - heldUpBeforeMs > RESPONSE_TIMEOUT_MS / 2;
      this.#tell(() => machine.ended(request, isExcused ? "excused" : error));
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
