import { type Remote, transfer } from "comlink";
import { VOTE_BATCH_MS } from "../../shared/net/limits.js";
import type {
  GossipMessage,
  MessageKind,
  NetworkHost,
  Verdict,
} from "../../shared/net/messages.js";
import { Batcher } from "../../shared/threads/batcher.js";

/** The gossip messages that the main thread is validating. The caller bounds them. */
export class Validations {
  readonly #waiting = new Map<number, (isAccepted: boolean) => void>();
  readonly #batcher: Batcher<GossipMessage>;
  #lastNumber = 0;

  constructor(host: Remote<NetworkHost>) {
    this.#batcher = new Batcher(VOTE_BATCH_MS.messages, (messages) => {
      const buffers = messages.map(({ ssz }) => ssz.buffer as ArrayBuffer);
      const unjudged = messages.map(({ number }) => ({ number, isAccepted: false }));
      host.validate(transfer(messages, buffers)).catch(() => this.report(unjudged));
    });
  }

  /** Resolves with whether the database accepted the message. */
  run(peer: string, kind: MessageKind, ssz: Uint8Array): Promise<boolean> {
    const number = ++this.#lastNumber;
    return new Promise((resolve) => {
      this.#waiting.set(number, resolve);
      // Native code owns the bytes, so a copy is what moves.
      this.#batcher.add({ number, peer, kind, ssz: new Uint8Array(ssz) }, kind !== "attestation");
    });
  }

  report(verdicts: readonly Verdict[]): void {
    for (const { number, isAccepted } of verdicts) {
      this.#waiting.get(number)?.(isAccepted);
      this.#waiting.delete(number);
    }
  }
}
