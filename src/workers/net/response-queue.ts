import { deferred } from "../../shared/async/promises.js";
import { RESPONSE_LIMITS, STALLED_RESPONSE_MS } from "../../shared/net/limits.js";
import type { Connections } from "./connections.js";

type Peers = Pick<Connections, "listed" | "hangUp">;
type OpenResponse = { readonly peer: string };

/** Limits the responses in progress, and starts next that of the peer with the fewest. */
export class ResponseQueue {
  readonly #peers: Peers;
  readonly #running = new Set<OpenResponse>();
  /** QUIC bounds each peer's streams, and so these. */
  readonly #waiting = new Map<OpenResponse, () => void>();
  readonly #writes = new Set<{ readonly peer: string; readonly startedMs: number }>();

  constructor(peers: Peers) {
    this.#peers = peers;
    setInterval(() => this.#hangUpOnStalled(), STALLED_RESPONSE_MS.whileOthersWait / 8).unref();
  }

  async run(peer: string, send: () => Promise<void>): Promise<void> {
    const answer = { peer };
    const turn = deferred();
    this.#waiting.set(answer, turn.resolve);
    this.#startWaiting();
    await turn.promise;
    await send().finally(() => {
      this.#running.delete(answer);
      this.#startWaiting();
    });
  }

  /** A write cannot be cancelled, so if it stalls, the peer's connection is closed. */
  watch(peer: string, writing: Promise<void>): Promise<void> {
    const write = { peer, startedMs: performance.now() };
    this.#writes.add(write);
    return writing.finally(() => this.#writes.delete(write));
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
        this.#running.add(answer);
        start();
      }
    }
  }

  #hangUpOnStalled(): void {
    const isRoomNeeded = [...this.#waiting.keys()].some((answer) => this.#countOf(answer) === 0);
    for (const { peer, startedMs } of this.#writes) {
      const givesWay = isRoomNeeded && !this.#peers.listed.has(peer);
      const limitMs = STALLED_RESPONSE_MS[givesWay ? "whileOthersWait" : "usual"];
      if (performance.now() - startedMs > limitMs) this.#peers.hangUp(peer);
    }
  }
}
