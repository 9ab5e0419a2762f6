import { type ErrorCode, exactSlot, isRejection, VerityError } from "../../../shared/errors.js";
import type { SyncProgress } from "../sync-result.js";
import { BackfillPass } from "./backfill-pass.js";
import type { Batch } from "./batches.js";
import { ForwardPass } from "./forward-pass.js";
import { outcomeOf } from "./outcome.js";
import type { Pass } from "./pass.js";
import { FAILING_SCORE, PENALTY, type Peer } from "./peer.js";
import { Scheduler } from "./scheduler.js";
import { MAX_FAILED_PASSES, type Session } from "./session.js";
import type { Download, Failure } from "./types.js";

/** How often one block is tried when it is our own verifier or worker that fails. */
const MAX_CRASHES = 3;
/** An import may end with these though the block's sender is honest. */
const BLAMELESS: readonly ErrorCode[] = ["BLOCK_TOO_FAR_IN_FUTURE", "UNKNOWN_PARENT_BLOCK"];

/** Why a block has no place in the answer to a batch, if it has none. */
function misplaced({ from, to, root, received }: Batch, block: Download): string | undefined {
  if (root) return block.root === root && !received.last ? undefined : `only ${root} was asked for`;
  const { slot } = block;
  // A peer that serves side blocks may have several in a slot.
  const isRepeat = block.root === received.last?.root || received.count > 4 * (to - from) + 8;
  const first = received.last?.slot ?? from;
  if (slot >= first && slot < to && !isRepeat) return undefined;
  const what = Number.isSafeInteger(slot) ? `slot ${slot}` : "a slot above 2^53";
  return `${what} came where new blocks of ${first} to ${to - 1} were due`;
}

/**
 * Every decision of a sync, with no I/O, clock or thread. Its driver tells it what has happened,
 * and calls `advance` with the time.
 */
export class SyncMachine {
  isDone = false;
  phase: SyncProgress["phase"] = "forward";
  readonly #session: Session;
  readonly #scheduler: Scheduler;
  #pass: Pass | undefined;
  #hasStarted = false;
  /** Peers caught at a download. Their earlier blocks are still being imported, and may be worse. */
  readonly #caught = new Map<Peer, Failure>();
  #crashes = 0;
  #crash: (Failure & { readonly slot: number; readonly peer: Peer }) | undefined;

  constructor(session: Session) {
    this.#session = session;
    this.#scheduler = new Scheduler(session);
  }

  get targetSlot(): number {
    const { chain } = this.#session;
    const heads = this.#due().map(({ head }) => Math.min(head.slot, chain.clockSlot() + 1));
    return Math.max(chain.headSlot(), ...heads);
  }

  get peersInUse(): number {
    const batches = this.#pass?.batches.list.filter(({ state }) => state !== "queued") ?? [];
    return new Set([...batches, ...(this.#pass?.importing ?? [])].map(({ peer }) => peer)).size;
  }

  join(peer: Peer): void {
    const { faults, peers } = this.#session;
    peer.isOut = faults.some((fault) => fault.invalid && fault.peer === peer.source.id);
    peers.add(peer);
  }

  /** What it has sent is kept. */
  leave(peer: Peer): void {
    peer.isOut = true;
    this.#session.peers.delete(peer);
    this.cancelRequests(peer);
  }

  /** Of one peer, or of all. */
  cancelRequests(peer?: Peer): void {
    for (const batch of this.#pass?.batches.downloading() ?? [])
      if (!peer || batch.peer === peer) this.#pass?.batches.endDownload(batch);
  }

  /** Whether the answer may take another buffer. If not, the driver is to cancel it. */
  hasRoom(batch: Batch, bytes: number): boolean {
    const scheduler = this.#scheduler;
    if (this.#pass && scheduler.hasRoom(this.#pass, batch, bytes)) return true;
    // A request is made only if one of its usual buffers fits, so one that needs more would be repeated.
    if (bytes > batch.bufferBytes) scheduler.blockBytes = Math.max(scheduler.blockBytes, bytes);
    return false;
  }

  received(peer: Peer, batch: Batch, block: Download): void {
    const message = batch.state === "downloading" ? misplaced(batch, block) : undefined;
    if (message)
      this.ended(peer, batch, { code: "BLOCK_OUTSIDE_REQUEST", message, ...exactSlot(block.slot) });
    if (batch.state !== "downloading") {
      block.chunk.buffer.release();
      return;
    }
    const { received } = batch;
    const bytes = block.chunk.end - block.chunk.start;
    if (received.count++ === 0) peer.score.reward(1);
    Object.assign(received, {
      last: block,
      bytes: received.bytes + bytes,
      atMs: this.#session.nowMs,
    });
    peer.hasSent = true;
    this.#scheduler.blockBytes += (bytes - this.#scheduler.blockBytes) / 8;
    batch.blocks.push(block);
    if (batch === this.#pass?.batches.list[0]) this.#pass.advance();
  }

  /** The answer has ended. `"cancelled"` is an end that is no fault of the peer. */
  ended(peer: Peer, batch: Batch, failure?: Failure | "cancelled"): void {
    const [pass, session] = [this.#pass, this.#session];
    if (!pass || batch.state !== "downloading") return;
    if (failure === "cancelled") {
      pass.batches.endDownload(batch);
      return;
    }
    const isEmpty = batch.received.count === 0;
    const isRefusal = failure?.code === "RESOURCE_UNAVAILABLE";
    pass.batches.endDownload(
      batch,
      isEmpty && (!failure || (isRefusal && batch.root !== undefined)),
    );
    if (!failure) {
      if (isEmpty) peer.score.reward(0);
      this.#scheduler.timeAnswer(peer, batch);
    } else if (isRefusal) {
      if (isEmpty && !batch.root) pass.refused(peer, batch, failure);
    } else if (failure.code === "DECODE_ERROR" || failure.code === "BLOCK_OUTSIDE_REQUEST") {
      this.#caught.set(peer, failure);
      this.#dismiss(pass, peer);
    } else if (failure.code === "UNSUPPORTED_FORK") {
      peer.penalize(PENALTY.wrong, failure, session.nowMs);
      session.report(peer, failure);
      this.#dismiss(pass, peer);
    } else {
      const isTimeout = failure.code === "TIMEOUT";
      session.report(peer, failure);
      if (isEmpty || isTimeout)
        peer.penalize(isTimeout ? PENALTY.late : PENALTY.failed, failure, session.nowMs);
      if (isEmpty && (isTimeout || peer.score.value < FAILING_SCORE)) pass.fail(peer, failure);
    }
  }

  /** The next `count` of the blocks given to import are committed. */
  committed(count: number): void {
    this.#crashes = 0;
    this.#pass?.committed(count);
  }

  /** The import stopped at the next block, and has dropped those given after it. */
  rejected(failure: Failure): void {
    const pass = this.#pass;
    if (!pass) return;
    const { peer, block } = pass.rewind();
    // An empty proof is how a peer says that it holds none.
    const lacksProof = failure.code === "INVALID_BLOCK_PROOF" && !block.hasProof;
    if (lacksProof || BLAMELESS.includes(failure.code)) pass.fail(peer, failure);
    else if (isRejection(failure)) {
      this.#caught.set(peer, failure);
      this.#dismiss(pass, peer);
    } else if (++this.#crashes >= MAX_CRASHES) {
      // It may be this copy of the block that the verifier cannot take, so another peer's is tried.
      this.#crash = { ...failure, slot: block.slot, peer };
      this.#dismiss(pass, peer);
    }
    this.#reportCaught();
  }

  advance(nowMs: number): void {
    const session = this.#session;
    session.nowMs = nowMs;
    for (const batch of this.#pass?.batches.downloading() ?? []) {
      const { timeoutMs } = session.settings;
      if (!batch.peer || nowMs - batch.startedMs < timeoutMs) continue;
      const message = `no whole response within ${timeoutMs} ms`;
      this.ended(batch.peer, batch, { code: "TIMEOUT", message });
    }
    if (!this.#pass || !this.#continue(this.#pass)) {
      this.stop();
      this.#pass = this.#nextPass();
      if (this.#pass && !this.#continue(this.#pass)) this.stop();
      this.isDone = !this.#pass && this.#due().length === 0;
    }
    this.#reportCaught();
  }

  /** Cancels every request and releases every block. The importer must have stopped. */
  stop(): void {
    this.#pass?.end();
    this.#pass = undefined;
  }

  /** Throws if it was our own failure that kept the sync from its end. */
  outcome(): ReturnType<typeof outcomeOf> {
    const session = this.#session;
    if (!this.#crash) return outcomeOf(session);
    const { code, message, slot, peer } = this.#crash;
    const isHeadBacked =
      session.supporters().length > 0 && (session.hasImported || session.isNearClock);
    const isStillWanted =
      slot <= session.chain.anchorSlot()
        ? session.chain.wantedRootAt(slot) !== undefined
        : session.wantsHeadOf(peer) && !isHeadBacked;
    if (isStillWanted) throw new VerityError(code, message, { slot });
    return outcomeOf(session);
  }

  /** The peers whose heads are still to be tried for. A node that is caught up tries each once. */
  #due(): Peer[] {
    const session = this.#session;
    const isCaughtUp = session.isNearClock && session.supporters().some(({ hasSent }) => hasSent);
    const tries = isCaughtUp ? 1 : MAX_FAILED_PASSES;
    return session
      .usablePeers()
      .filter((peer) => peer.failedPasses.forward < tries && session.wantsHeadOf(peer));
  }

  #continue(pass: Pass): boolean {
    const due = this.#due();
    if (pass.phase === "backfill" && due.length > 0) return pass.importing.length > 0;
    pass.advance();
    if (!pass.canGoOn) return false;
    this.#scheduler.schedule(pass, due);
    return true;
  }

  /** First all peers share one pass from our head. Then each whose head is missing leads its own. */
  #nextPass(): Pass | undefined {
    const session = this.#session;
    const { chain, settings } = session;
    const [floor, first] = [chain.anchorSlot() + 1, chain.headSlot() + 1];
    const due = this.#due().sort((a, b) => b.score.value - a.score.value);
    if (due.length === 0) {
      const range = settings.backfill ? chain.backfillRange() : undefined;
      if (range) this.phase = "backfill";
      return range && new BackfillPass(session, range);
    }
    this.phase = "forward";
    if (!this.#hasStarted) {
      this.#hasStarted = true;
      return new ForwardPass(session, first);
    }
    for (const peer of due.filter(({ restsUntilMs }) => restsUntilMs <= session.nowMs)) {
      const start = peer.search.nextStart(floor, first, session.endOf(peer));
      if (start !== undefined) return new ForwardPass(session, start, peer);
      peer.failure = peer.search.failure(floor);
      peer.failedPasses.forward = MAX_FAILED_PASSES;
      peer.penalize(PENALTY.wrong, peer.failure, session.nowMs);
      session.report(peer, peer.failure);
    }
    return this.#due().length === 0 ? this.#nextPass() : undefined;
  }

  #dismiss(pass: Pass, peer: Peer): void {
    peer.isOut = true;
    pass.exclude(peer);
  }

  #reportCaught(): void {
    for (const [peer, failure] of this.#caught) {
      if (this.#pass?.importing.some((accepted) => accepted.peer === peer)) continue;
      this.#caught.delete(peer);
      peer.score.ban(failure);
      this.#session.report(peer, failure, true);
    }
  }
}
