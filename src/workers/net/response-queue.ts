import { deferred } from "../../shared/async.js";
import { RESPONSE_LIMITS, STALLED_RESPONSE_MS } from "../../shared/net/limits.js";
import type { Connections } from "./connections.js";

export interface OpenResponse {
  readonly peer: string;
  /** When it began, or its peer last took a write. */
  progressMs: number;
}

/** Limits the responses in progress, and starts next that of the peer with the fewest. */
export class ResponseQueue {
  readonly #peers: Pick<Connections, "listed" | "hangUp">;
  readonly #running = new Set<OpenResponse>();
  /** QUIC bounds each peer's streams, and so these. */
  readonly #waiting = new Map<OpenResponse, () => void>();

  constructor(peers: Pick<Connections, "listed" | "hangUp">) {
    this.#peers = peers;
    setInterval(() => this.#hangUpOnStalled(), STALLED_RESPONSE_MS.whileOthersWait / 8).unref();
  }

  async run(peer: string, send: (answer: OpenResponse) => Promise<void>): Promise<void> {
    const [answer, turn] = [{ peer, progressMs: 0 }, deferred()];
    this.#waiting.set(answer, turn.resolve);
    this.#startWaiting();
    await turn.promise;
    try {
      await send(answer);
    } finally {
      this.#running.delete(answer);
      this.#startWaiting();
    }
  }

  #countOf({ peer }: OpenResponse): number {
    return [...this.#running].filter((other) => other.peer === peer).length;
  }

  #startWaiting(): void {
    for (let count = 0; count < RESPONSE_LIMITS.perPeer; count++) {
      for (const [answer, start] of this.#waiting) {
        const room = RESPONSE_LIMITS[this.#peers.listed.has(answer.peer) ? "listed" : "stranger"];
        if (this.#running.size >= (count ? room.further : room.first)) continue;
        if (this.#countOf(answer) !== count) continue;
        this.#waiting.delete(answer);
        this.#running.add(Object.assign(answer, { progressMs: performance.now() }));
        start();
      }
    }
  }

  /** A write cannot be cancelled, so only the end of its connection frees its room and its memory. */
  #hangUpOnStalled(): void {
    const isRoomNeeded = [...this.#waiting.keys()].some((answer) => this.#countOf(answer) === 0);
    for (const { peer, progressMs } of this.#running) {
      const givesWay = isRoomNeeded && !this.#peers.listed.has(peer);
      const limitMs = STALLED_RESPONSE_MS[givesWay ? "whileOthersWait" : "usual"];
      if (performance.now() - progressMs > limitMs) this.#peers.hangUp(peer);
    }
  }
}
