import type { BlockRef } from "../../shared/bytes.js";
import type { ChainClock } from "../../shared/clock.js";
import {
  HISTORICAL_ROOTS_LIMIT,
  MAX_REQUEST_BLOCKS,
  MIN_SLOTS_FOR_BLOCK_REQUESTS,
  RESPONSE_TIMEOUT_MS,
} from "../../shared/constants.js";
import { type ErrorCode, isRejection, requireInteger, VerityError } from "../../shared/errors.js";
import type { ProofWindow } from "../chain/proof-window.js";
import type { CommittedChain } from "../chain/reads/view.js";
import type { ForkChoice } from "../fork-choice/fork-choice.js";
import type { ImportFailure } from "../ingest/import-result.js";
import type { Ingest } from "../ingest/ingest.js";
import { RangeRequest, type SlotRange, type SyncPeer } from "./range-request.js";
import type { PeerFault, SyncOptions, SyncResult } from "./sync-result.js";

export interface RangeSyncParts {
  readonly clock: ChainClock;
  readonly forkChoice: ForkChoice;
  readonly proofs: ProofWindow;
  readonly committed: CommittedChain;
  readonly ingest: Ingest;
}

type Failure = Pick<ImportFailure, "code" | "message" | "slot">;

const DEFAULT_RANGE_SLOTS = 256;
const MAX_PEERS = 256;
/** How many times in a row a peer may fail without bringing a block. */
const ATTEMPTS_PER_PEER = 2;
const MAX_FAULTS = 1024;
/** A peer's window moves on while we ask, and its clock may be ahead of ours. */
const WINDOW_MARGIN_SLOTS = 8;

const HEAD_NOT_SENT: Failure = {
  code: "NOT_FOUND",
  message: "the peer did not send the head that it announced",
};

const PASSING: readonly ErrorCode[] = ["TIMEOUT", "SOURCE_FAILED", "SERVER_ERROR"];
/** These may come from an honest peer on another branch, or with another clock. */
const BLAMELESS: readonly ErrorCode[] = ["UNKNOWN_PARENT_BLOCK", "BLOCK_TOO_FAR_IN_FUTURE"];
const OUR_OWN: readonly ErrorCode[] = ["WORKER_FAILED", "VERIFIER_FAILED", "BUSY"];

const isInvalid = ({ code }: Failure): boolean =>
  code === "BLOCK_OUTSIDE_REQUEST" || (isRejection({ code }) && !BLAMELESS.includes(code));

/** A peer, and how far it has been followed. */
interface Standing {
  readonly peer: SyncPeer;
  /** The first slot not yet had from this peer. */
  nextSlot: number;
  /** Starting again from the finalized block is worth repeating only if it brought blocks. */
  importedAtRestart?: number;
  /** Why it was given up. */
  failure?: Failure;
}

/** One call of `sync`: from the best peer first, and from the next when that one fails. */
export class RangeSync {
  readonly #parts: RangeSyncParts;
  readonly #onProgress: SyncOptions["onProgress"];
  readonly #signal: AbortSignal;
  readonly #rangeSlots: number;
  readonly #timeoutMs: number;
  readonly #faults: PeerFault[] = [];
  #imported = 0;
  #backfilled = 0;

  constructor(parts: RangeSyncParts, options: SyncOptions, signal: AbortSignal) {
    this.#parts = parts;
    this.#onProgress = options.onProgress;
    this.#signal = signal;
    this.#rangeSlots = requireInteger(
      "rangeSlots",
      options.rangeSlots ?? DEFAULT_RANGE_SLOTS,
      1,
      MAX_REQUEST_BLOCKS,
    );
    this.#timeoutMs = requireInteger(
      "timeoutMs",
      options.timeoutMs ?? RESPONSE_TIMEOUT_MS,
      1,
      3_600_000,
    );
  }

  async run(peers: readonly SyncPeer[], backfill: boolean): Promise<SyncResult> {
    requireInteger("the number of peers", peers.length, 0, MAX_PEERS);
    const standings = peers.map((peer): Standing => ({ peer, nextSlot: 0 }));
    standings.sort((a, b) => b.peer.status.head.slot - a.peer.status.head.slot);
    await this.#takeTurns(standings, (standing) => this.#catchUp(standing));
    const honest = standings.filter(({ failure }) => !failure || !isInvalid(failure));
    if (backfill)
      await this.#takeTurns(
        honest.map(({ peer }) => ({ peer, nextSlot: 0 })),
        (standing) => this.#backfill(standing),
      );

    const { head, servedFromSlot } = this.#parts.committed.latest.status;
    const outcome = this.#outcome(honest, head);
    return {
      outcome,
      head,
      imported: this.#imported,
      backfilled: this.#backfilled,
      servedFromSlot,
      faults: this.#faults,
    };
  }

  #outcome(honest: readonly Standing[], head: BlockRef): SyncResult["outcome"] {
    if (this.#signal.aborted) return "aborted";
    const unmet = honest.filter(
      ({ peer, failure }) =>
        failure && failure.code !== "NOT_FOUND" && peer.status.head.slot > head.slot,
    );
    const codes = unmet.map(({ failure }) => failure?.code);
    if (codes.length === 0)
      return honest.some(({ peer, failure }) => !failure || this.#holdsHeadOf(peer))
        ? "synced"
        : "stalled";
    const mayRecover = codes.some((code) => code && PASSING.includes(code));
    return codes.includes("RESOURCE_UNAVAILABLE") && !mayRecover
      ? "checkpoint-required"
      : "stalled";
  }

  /** A peer whose failure may pass goes to the back of the line. */
  async #takeTurns(
    standings: readonly Standing[],
    turn: (standing: Standing) => Promise<Failure | undefined>,
  ): Promise<void> {
    const line = standings.map((standing) => ({ standing, attempts: 0 }));
    for (let next = line.shift(); next && !this.#signal.aborted; next = line.shift()) {
      const { standing } = next;
      const storedBefore = this.#imported + this.#backfilled;
      const failure = await turn(standing);
      standing.failure = failure;
      if (!failure || this.#signal.aborted) continue;
      const { code, message, slot } = failure;
      if (OUR_OWN.includes(code)) throw new VerityError(code, message);
      if (this.#faults.length < MAX_FAULTS || isInvalid(failure)) {
        this.#faults.push({
          peer: standing.peer.id,
          code,
          message,
          slot,
          invalid: isInvalid(failure),
        });
      }
      const attempts = this.#imported + this.#backfilled > storedBefore ? 0 : next.attempts + 1;
      if (PASSING.includes(code) && attempts < ATTEMPTS_PER_PEER) line.push({ standing, attempts });
    }
  }

  #holdsHeadOf({ status: { head } }: SyncPeer): boolean {
    return (
      this.#parts.forkChoice.tree.get(head.root) !== undefined ||
      head.slot <= this.#parts.forkChoice.finalized.slot
    );
  }

  async #catchUp(standing: Standing): Promise<Failure | undefined> {
    const { forkChoice } = this.#parts;
    if (this.#holdsHeadOf(standing.peer)) return undefined;
    if (standing.importedAtRestart === undefined)
      standing.nextSlot = Math.max(standing.nextSlot, forkChoice.head.slot + 1);
    for (;;) {
      const failure = await this.#importToHead(standing);
      if (this.#connects(standing.peer, failure)) return failure;
      if (standing.importedAtRestart === this.#imported) return failure ?? HEAD_NOT_SENT;
      // Our head is on a branch that the peer does not have; the finalized block should be common.
      standing.importedAtRestart = this.#imported;
      standing.nextSlot = forkChoice.finalized.slot + 1;
    }
  }

  #connects(peer: SyncPeer, failure: Failure | undefined): boolean {
    return failure ? failure.code !== "UNKNOWN_PARENT_BLOCK" : this.#holdsHeadOf(peer);
  }

  async #importToHead(standing: Standing): Promise<Failure | undefined> {
    const { peer } = standing;
    const currentSlot = this.#parts.clock.slot();
    const to = Math.min(peer.status.head.slot, currentSlot + 1, HISTORICAL_ROOTS_LIMIT) + 1;
    const failure = await this.#importRanges(standing, this.#ascending(standing.nextSlot, to));
    const servedFrom = currentSlot - MIN_SLOTS_FOR_BLOCK_REQUESTS + WINDOW_MARGIN_SLOTS;
    if (failure?.code !== "RESOURCE_UNAVAILABLE" || standing.nextSlot >= servedFrom) return failure;
    // The slots refused may be empty or, after a long stall of finality, common to both branches.
    const retried = await this.#importRanges(standing, this.#ascending(servedFrom, to));
    return this.#connects(peer, retried) ? retried : failure;
  }

  /** Newest first, so that every range lowers `servedFromSlot`. */
  async #backfill(standing: Standing): Promise<Failure | undefined> {
    const { proofs } = this.#parts;
    for (let slots = this.#rangeSlots; proofs.canBackfill; slots >>= 1) {
      const failure = await this.#importRanges(
        standing,
        this.#descending(proofs.servedFromSlot, slots),
      );
      if (!failure)
        return proofs.canBackfill
          ? { code: "NOT_FOUND", message: `the peer left out slot ${proofs.servedFromSlot - 1}` }
          : undefined;
      // A range that starts below the peer's window is refused whole, so shorter ones get the rest.
      if (failure.code !== "RESOURCE_UNAVAILABLE" || slots === 1) return failure;
    }
    return undefined;
  }

  *#ascending(from: number, end: number): Generator<SlotRange, undefined> {
    for (let at = from; at < end; at += this.#rangeSlots)
      yield { from: at, to: Math.min(at + this.#rangeSlots, end) };
  }

  *#descending(end: number, slots: number): Generator<SlotRange, undefined> {
    const { proofs } = this.#parts;
    for (let to = end; to > proofs.floor && proofs.canBackfill; to -= slots)
      yield { from: Math.max(to - slots, proofs.floor), to };
  }

  /** Asks for each range while the one before it imports, up to the first failure. */
  async #importRanges(
    standing: Standing,
    ranges: Generator<SlotRange, undefined>,
  ): Promise<Failure | undefined> {
    const ask = (): RangeRequest | undefined => {
      const range = ranges.next().value;
      return range && new RangeRequest(standing.peer, range, this.#timeoutMs, this.#signal);
    };
    let current = ask();
    let following: RangeRequest | undefined;
    try {
      for (; current; current = following) {
        following = ask();
        const result = await this.#parts.ingest.importResponse(current.response(), {
          signal: this.#signal,
          expect: current.expect,
          mayBeCutShort: true,
          onProgress: ({ last }) => last && this.#onProgress?.(last),
        });
        current.close();
        this.#imported += result.imported;
        this.#backfilled += result.backfilled;
        if (result.failure) {
          standing.nextSlot = result.last ? result.last.slot + 1 : current.range.from;
          return result.failure;
        }
        standing.nextSlot = current.range.to;
      }
      return undefined;
    } finally {
      current?.close();
      following?.close();
    }
  }
}
