import type { Root } from "../../../shared/bytes.js";
import type { PeerStatus } from "../../../shared/wire/requests.js";
import type { Failure, SlotRange } from "./terms.js";

const FIRST_REST_MS = 100;
const LONGEST_REST_MS = 30_000;
/** A time-out has cost much waiting already, so fewer of them are borne. */
const STRIKES_PER_TIMEOUT = 3;
const SLOW_MS = 15_000;
const MAX_BLANKS = 16;

/** An open request. */
export interface Request extends SlotRange {
  readonly peer: Standing;
  readonly startedMs: number;
  /** When its last block came. */
  heardMs: number;
  /** The slot after its last block. */
  nextSlot: number;
  /** Of its blocks so far. */
  wireBytes: number;
  /** The size of the buffers that its answer is read into. */
  readonly bufferBytes: number;
  /** Memory set aside for a buffer that holds no whole block yet. */
  reservedBytes: number;
}

/** A peer, and what one sync has learnt of it. */
export class Standing {
  readonly id: string;
  status: PeerStatus;
  readonly requests = new Set<Request>();
  /** It has left, or was caught sending what no honest peer would. */
  isOut = false;
  /** It has sent a block, of whatever worth. */
  hasSent = false;
  /** A block of its own has been imported. */
  isProven = false;
  /** How long its answers take, once it has given one. */
  answerMs: number | undefined;
  /** How fast they come, from the request to the last block. */
  bytesPerMs = 0;
  slowUntilMs = 0;
  #slowSpells = 0;
  isFreeAt(nowMs: number): boolean {
    return this.requests.size === 0 && this.restsUntilMs <= nowMs;
  }

  /** Requests that failed in a row and brought nothing. */
  strikes = 0;
  restsUntilMs = 0;

  /** When it joined or last had a pass of its own, counted in passes. */
  turn = 0;
  lostTurns = 0;
  /** Passes of its own, in a row, that brought nothing. */
  trials = 0;
  /** Granted for new heads that it has announced since. */
  extraTrials = 0;
  /** Peers found to be on another branch than this one. */
  readonly rivals = new WeakSet<Standing>();
  /** Why its head has not been reached. */
  failure: Failure | undefined;
  /** Ranges in which it sent no block, and may have left one out. */
  blanks: SlotRange[] = [];
  /** The last of its blocks that did not connect. */
  orphan: { readonly slot: number; readonly parentRoot: Root } | undefined;

  constructor(id: string, status: PeerStatus) {
    this.id = id;
    this.status = status;
  }

  /** Requests that fail together count once. */
  strike(failure: Failure, nowMs: number): void {
    this.failure = failure;
    if (nowMs < this.restsUntilMs) return;
    const restMs = Math.min(FIRST_REST_MS * 2 ** this.strikes, LONGEST_REST_MS);
    this.restsUntilMs = nowMs + restMs;
    this.strikes += failure.code === "TIMEOUT" ? STRIKES_PER_TIMEOUT : 1;
  }

  /** For a while, longer each time, it is asked only for what no other peer can give. */
  markSlow(nowMs: number): void {
    this.bytesPerMs = 0;
    if (nowMs >= this.slowUntilMs) this.slowUntilMs = nowMs + SLOW_MS * ++this.#slowSpells;
  }

  timeAnswer(elapsedMs: number, wireBytes: number): void {
    this.bytesPerMs = wireBytes / Math.max(elapsedMs, 1);
    this.answerMs = (elapsedMs + (this.answerMs ?? elapsedMs)) / 2;
  }

  noteBlank({ from, to }: SlotRange): void {
    this.blanks = [...this.blanks.slice(1 - MAX_BLANKS), { from, to }];
  }
}
