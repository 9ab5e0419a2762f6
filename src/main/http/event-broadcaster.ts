import type { BlockRef, Database } from "../../index.js";
import { present } from "../../shared/errors.js";

export const TOPICS = ["head", "block", "justified_checkpoint", "finalized_checkpoint"] as const;

export type Topic = (typeof TOPICS)[number];

/** An event of the stream. Its text is made once, when the first client is ready for it. */
export interface StreamEvent {
  readonly topic: Topic;
  text(): Promise<string>;
}

/** Turns the database's events into stream events, and subscribes only while there is a client. */
export class EventBroadcaster {
  readonly #db: Database;
  readonly #listeners = new Set<(event: StreamEvent) => void>();
  #unlisten: (() => void)[] = [];

  constructor(db: Database) {
    this.#db = db;
  }

  /** Returns the function that removes the listener. */
  listen(listener: (event: StreamEvent) => void): () => void {
    if (this.#listeners.size === 0) this.#start();
    this.#listeners.add(listener);
    return () => {
      this.#listeners.delete(listener);
      if (this.#listeners.size === 0) for (const stop of this.#unlisten.splice(0)) stop();
    };
  }

  #start(): void {
    const db = this.#db;
    let { justified } = db.status();
    this.#unlisten = [
      db.on("block", (block) => {
        this.#send("block", block);
        const latest = db.status().justified;
        // Only a block changes the justified checkpoint, and the status already reflects its
        // commit.
        if (latest.root === justified.root) return;
        justified = latest;
        queueMicrotask(() => this.#send("justified_checkpoint", latest));
      }),
      db.on("head", (head) => this.#send("head", head)),
      db.on("finalized", (finalized) => this.#send("finalized_checkpoint", finalized)),
    ];
  }

  #send(topic: Topic, block: BlockRef): void {
    let text: Promise<string> | undefined;
    const event = { topic, text: () => (text ??= this.#format(topic, block)) };
    for (const listener of this.#listeners) listener(event);
  }

  async #format(topic: Topic, { slot, root }: BlockRef): Promise<string> {
    const state =
      topic === "block" ? undefined : present(await this.#db.getHeader(root), "a header").stateRoot;
    return `event: ${topic}\ndata: ${JSON.stringify({ slot, block: root, state })}\n\n`;
  }
}
