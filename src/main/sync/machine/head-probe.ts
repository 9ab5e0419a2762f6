import type { Activity, Session } from "./session.js";
import type { Request, Standing } from "./standing.js";
import type { Download, Failure } from "./terms.js";

/** Asks a peer for its last slot alone, which exposes a false Status sooner than a search would. */
export class HeadProbe implements Activity {
  readonly peer: Standing;
  /** Whether a block came, once that is known. */
  isBacked: boolean | undefined;
  refusal: Failure | undefined;
  readonly #session: Session;

  constructor(session: Session, peer: Standing) {
    this.#session = session;
    this.peer = peer;
  }

  advance(): boolean {
    const [session, peer] = [this.#session, this.peer];
    if (this.isBacked !== undefined || !session.pursues(peer)) return false;
    const to = session.endOf(peer);
    if (peer.isFreeAt(session.nowMs)) session.open(peer, { from: to - 1, to });
    return true;
  }

  received(request: Request, block: Download): void {
    this.#session.close(request);
    this.#session.commands.push({ kind: "release", block });
    this.isBacked = true;
  }

  answered(): void {
    this.isBacked = false;
  }

  refused(_: Request, failure: Failure): void {
    this.refusal = failure;
    this.isBacked = false;
  }
}
