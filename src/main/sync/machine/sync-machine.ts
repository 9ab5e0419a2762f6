import { type ErrorCode, exactSlot, isRejection, VerityError } from "../../../shared/errors.js";
import type { PeerStatus } from "../../../shared/wire/requests.js";
import type { PeerFault, SyncProgress } from "../sync-result.js";
import { Agenda } from "./agenda.js";
import { BackfillPass } from "./backfill-pass.js";
import { Pass } from "./pass.js";
import { type Activity, type Command, Session } from "./session.js";
import type { Answered } from "./span-queue.js";
import { type Request, Standing } from "./standing.js";
import type { ChainFacts, Download, Failure, SyncSettings } from "./terms.js";
import { isCaughtUp, isVouchedFor, outcomeOf } from "./verdict.js";

/** How often one block is tried when it is our own verifier or worker that fails. */
const MAX_CRASHES = 3;
/** These may come from an honest peer with another clock. */
const BLAMELESS: readonly ErrorCode[] = ["BLOCK_TOO_FAR_IN_FUTURE"];

/**
 * Every decision of a sync, with no I/O, clock or thread. Its driver tells it what has happened,
 * calls `advance` with the time, and carries out the commands.
 */
export class SyncMachine {
  isDone = false;
  readonly #session: Session;
  readonly #agenda: Agenda;
  #activity: Activity | undefined;
  /** Peers caught at a download. Their earlier blocks are still to be imported, and may be worse. */
  readonly #charges = new Map<Standing, Failure>();
  #crashes = 0;
  #crash: { readonly failure: Failure; readonly span: Answered } | undefined;

  constructor(chain: ChainFacts, settings: SyncSettings) {
    this.#session = new Session(chain, settings);
    this.#agenda = new Agenda(this.#session);
  }

  get faults(): readonly PeerFault[] {
    return this.#session.faults;
  }

  get phase(): SyncProgress["phase"] {
    return this.#agenda.isBackfilling ? "backfill" : "forward";
  }

  get targetSlot(): number {
    const ends = this.#agenda.due().map((peer) => this.#session.endOf(peer) - 1);
    return Math.max(this.#session.chain.headSlot(), ...ends);
  }

  get peersInUse(): number {
    const asked = [...this.#session.requests].map(({ peer }) => peer);
    const held = this.#pass?.queue.spans.filter(({ block }) => block) ?? [];
    return new Set([...asked, ...held.map(({ source }) => source)]).size;
  }

  takeCommands(): Command[] {
    return this.#session.commands.splice(0);
  }

  join(id: string, status: PeerStatus): Standing {
    const peer = new Standing(id, status);
    peer.isOut = this.faults.some((fault) => fault.invalid && fault.peer === id);
    this.#session.peers.add(peer);
    this.#agenda.peerJoined(peer);
    return peer;
  }

  update(peer: Standing, status: PeerStatus): void {
    if (status.head.root !== peer.status.head.root) this.#agenda.statusChanged(peer);
    peer.status = status;
  }

  /** What it has sent is kept. */
  leave(peer: Standing): void {
    this.#dismiss(peer);
    this.#session.peers.delete(peer);
  }

  /** Asks for memory for the next bytes of an answer. A refusal ends the request, with no blame. */
  reserve(request: Request, bytes: number): boolean {
    if (!this.#session.requests.has(request)) return false;
    request.reservedBytes = 0;
    if (this.#pass?.hasRoom(request, bytes) === false) {
      // A request is made only if one of its usual buffers fits, so one that needs more would be repeated.
      if (bytes > request.bufferBytes)
        this.#session.blockBytes = Math.max(this.#session.blockBytes, bytes);
      this.#session.close(request);
      return false;
    }
    request.reservedBytes = bytes;
    return true;
  }

  received(request: Request, block: Download): void {
    const session = this.#session;
    const { peer, nextSlot, to } = request;
    const { slot } = block;
    if (slot < nextSlot || slot >= to) {
      const message = `${Number.isSafeInteger(slot) ? `slot ${slot}` : "a slot above 2^53"} came where ${nextSlot} to ${to - 1} were due`;
      this.ended(request, { code: "BLOCK_OUTSIDE_REQUEST", message, ...exactSlot(slot) });
    }
    if (!session.requests.has(request)) {
      session.commands.push({ kind: "release", block });
      return;
    }
    Object.assign(request, { nextSlot: slot + 1, heardMs: session.nowMs, reservedBytes: 0 });
    request.wireBytes += block.wireBytes;
    peer.hasSent = true;
    peer.strikes = 0;
    session.blockBytes += (block.wireBytes - session.blockBytes) / 8;
    this.#activity?.received(request, block);
  }

  /** The answer has ended. `"excused"` is a failure that our own delay may have caused. */
  ended(request: Request, failure?: Failure | "excused"): void {
    const session = this.#session;
    if (!session.requests.has(request)) return;
    session.close(request);
    const { peer } = request;
    const isFruitful = request.nextSlot > request.from;
    if (failure === "excused") return;
    if (!failure) {
      if (isFruitful) peer.timeAnswer(session.nowMs - request.startedMs, request.wireBytes);
      peer.strikes = 0;
      this.#activity?.answered(request);
    } else if (failure.code === "RESOURCE_UNAVAILABLE") {
      if (!isFruitful) this.#activity?.refused(request, failure);
    } else if (failure.code === "DECODE_ERROR" || failure.code === "BLOCK_OUTSIDE_REQUEST") {
      this.#dismiss(peer);
      this.#charges.set(peer, failure);
    } else {
      session.report(peer, failure);
      if (failure.code === "TIMEOUT") peer.markSlow(session.nowMs);
      if (!isFruitful) peer.strike(failure, session.nowMs);
    }
  }

  /** The next `blocks` of those given to import are committed; `isNews` if any was not stored before. */
  committed(blocks: number, isNews: boolean): void {
    const pass = this.#pass;
    if (!pass) return;
    pass.commit(blocks);
    if (!isNews) return;
    pass.hasImported = this.#session.hasImported = true;
    this.#crashes = 0;
  }

  /** The import stopped at the next block, and has dropped those given after it. */
  rejected(failure: Failure): void {
    const pass = this.#pass;
    if (!pass) return;
    pass.commit(0);
    const span = pass.queue.rewind();
    const { source, block } = span;
    if (failure.code === "UNKNOWN_PARENT_BLOCK") {
      pass.orphaned(span, failure);
      return;
    }
    if (!isRejection(failure)) {
      if (++this.#crashes < MAX_CRASHES) return;
      // It may be this copy of the block that the verifier cannot take, so another peer's is tried.
      this.#crash = { failure, span };
      this.#dismiss(source);
    } else {
      // An empty proof is how a peer says that it holds none.
      const lacksProof = failure.code === "INVALID_BLOCK_PROOF" && !block?.hasProof;
      const isInvalid = !lacksProof && !BLAMELESS.includes(failure.code);
      this.#session.report(source, failure, isInvalid);
      if (isInvalid) this.#dismiss(source);
    }
    pass.bench(source);
  }

  advance(nowMs: number): void {
    const session = this.#session;
    session.nowMs = nowMs;
    this.#timeOut();
    if (this.#activity && this.#agenda.passesOver(this.#activity)) this.#stop();
    for (;;) {
      session.isCaughtUp = isCaughtUp(session);
      const activity = this.#activity;
      if (activity && this.#continues(activity)) break;
      if (activity) this.#stop();
      const next = (activity && this.#agenda.after(activity)) ?? this.#agenda.next();
      this.isDone = next === "done";
      if (next === "done" || next === "wait") break;
      this.#activity = next;
    }
    for (const [peer, failure] of this.#charges) {
      if (this.#pass?.queue.spans.some(({ source }) => source === peer)) continue;
      this.#charges.delete(peer);
      session.report(peer, failure, true);
    }
  }

  /** Throws if it was our own failure that kept the sync from its end. */
  outcome(): ReturnType<typeof outcomeOf> {
    const session = this.#session;
    if (!this.#crash) return outcomeOf(session);
    const { failure, span } = this.#crash;
    const slot = span.to - 1;
    const isStillWanted =
      slot <= session.chain.anchorSlot()
        ? session.chain.lacksProofAt(slot)
        : session.wantsHeadOf(span.source) && !isVouchedFor(session);
    if (isStillWanted) throw new VerityError(failure.code, failure.message, { slot });
    return outcomeOf(session);
  }

  #continues(activity: Activity): boolean {
    if (!(activity instanceof BackfillPass) || this.#agenda.due().length === 0)
      return activity.advance();
    activity.commit(0);
    return activity.queue.fed > 0;
  }

  get #pass(): Pass | undefined {
    return this.#activity instanceof Pass ? this.#activity : undefined;
  }

  #timeOut(): void {
    const { requests, nowMs, settings } = this.#session;
    for (const request of requests) {
      if (nowMs - request.startedMs < settings.timeoutMs) continue;
      const message = `no whole response within ${settings.timeoutMs} ms`;
      this.ended(request, { code: "TIMEOUT", message });
    }
  }

  #stop(): void {
    for (const request of this.#session.requests) this.#session.close(request);
    this.#pass?.end();
    this.#activity = undefined;
  }

  #dismiss(peer: Standing): void {
    peer.isOut = true;
    for (const request of peer.requests) this.#session.close(request);
  }
}
