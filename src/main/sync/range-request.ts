import { abortable, follow, ignore } from "../../shared/async.js";
import type { BlockRef } from "../../shared/bytes.js";
import { messageOf, VerityError } from "../../shared/errors.js";
import { encodeBlocksByRangeRequest, type PeerStatus } from "../../shared/wire/requests.js";

/** A source of blocks. */
export interface SyncPeer {
  /** Names the peer in reports. */
  readonly id: string;
  /** What it said in the handshake. */
  readonly status: PeerStatus;
  /** Sends the bytes of a BlocksByRange request. `signal` aborts when the answer is no longer wanted. */
  requestRange(
    request: Uint8Array,
    signal: AbortSignal,
  ): AsyncIterable<Uint8Array> | Promise<AsyncIterable<Uint8Array>>;
}

/** The slots from `from` up to, but not including, `to`. */
export interface SlotRange {
  readonly from: number;
  readonly to: number;
}

/** A request that goes out at once. Its response waits in the transport until it is read. */
export class RangeRequest {
  readonly range: SlotRange;
  readonly #stop = new AbortController();
  readonly #unfollow: () => void;
  readonly #pieces: AsyncGenerator<Uint8Array>;
  readonly #first: Promise<IteratorResult<Uint8Array>>;
  readonly #timeoutMs: number;
  #lastSlot: number;

  constructor(peer: SyncPeer, range: SlotRange, timeoutMs: number, signal: AbortSignal) {
    this.range = range;
    this.#timeoutMs = timeoutMs;
    this.#lastSlot = range.from - 1;
    this.#unfollow = follow(this.#stop, signal);
    this.#pieces = this.#send(peer);
    this.#first = this.#pieces.next();
    this.#first.catch(ignore);
  }

  /** Only the time spent waiting for the peer counts against it, not the time spent importing. */
  async *response(): AsyncGenerator<Uint8Array> {
    const giveUp = (): void =>
      this.#stop.abort(
        new VerityError("TIMEOUT", `no whole response within ${this.#timeoutMs} ms`),
      );
    let leftMs = this.#timeoutMs;
    for (let next = this.#first; ; next = this.#pieces.next()) {
      const startedMs = performance.now();
      const timer = setTimeout(giveUp, Math.max(0, leftMs));
      const { done, value } = await abortable(next, this.#stop.signal).finally(() =>
        clearTimeout(timer),
      );
      if (done) return;
      leftMs -= performance.now() - startedMs;
      if (leftMs < 0) giveUp();
      yield value;
    }
  }

  /** Blocks must lie in the range asked for, and ascend. */
  readonly expect = ({ slot }: BlockRef): void => {
    if (slot <= this.#lastSlot || slot >= this.range.to) {
      const message = `slot ${slot} came where ${this.#lastSlot + 1} to ${this.range.to - 1} were due`;
      throw new VerityError("BLOCK_OUTSIDE_REQUEST", message);
    }
    this.#lastSlot = slot;
  };

  close(): void {
    this.#unfollow();
    this.#stop.abort();
    this.#pieces.return(undefined).catch(ignore);
  }

  async *#send(peer: SyncPeer): AsyncGenerator<Uint8Array> {
    const { from, to } = this.range;
    const request = encodeBlocksByRangeRequest(from, to - from);
    try {
      yield* await peer.requestRange(request, this.#stop.signal);
    } catch (cause) {
      // A transport may throw the engine's own errors, which must not pass for this database's.
      throw new VerityError("SOURCE_FAILED", `the request failed: ${messageOf(cause)}`, { cause });
    }
  }
}
