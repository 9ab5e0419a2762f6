import type { BlockRef, ChainEvents, Database } from "../../index.js";
import { present } from "../../shared/errors.js";

export const TOPICS = [
  "head",
  "block",
  "justified_checkpoint",
  "finalized_checkpoint",
  "chain_reorg",
  "block_gossip",
  "attestation",
  "aggregate",
] as const;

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
        this.#send("block", async () => ({ slot: block.slot, block: block.root }));
        const latest = db.status().justified;
        // Only a block changes the justified checkpoint, and the status already reflects its
        // commit.
        if (latest.root === justified.root) return;
        justified = latest;
        queueMicrotask(() => this.#send("justified_checkpoint", () => this.#withState(latest)));
      }),
      db.on("gossipBlock", ({ slot, root }) =>
        this.#send("block_gossip", async () => ({ slot, block: root })),
      ),
      db.on("vote", ({ kind, voters, slot, head, target, source }) => {
        const signers =
          kind === "aggregate" ? { participants: voters } : { validator_id: voters[0] };
        this.#send(kind, async () => ({ ...signers, data: { slot, head, target, source } }));
      }),
      db.on("head", (head) => this.#send("head", () => this.#withState(head))),
      db.on("reorg", (reorg) => this.#send("chain_reorg", () => this.#describeReorg(reorg))),
      db.on("finalized", (finalized) =>
        this.#send("finalized_checkpoint", () => this.#withState(finalized)),
      ),
    ];
  }

  #send(topic: Topic, dataOf: () => Promise<object>): void {
    let text: Promise<string> | undefined;
    const format = async (): Promise<string> =>
      `event: ${topic}\ndata: ${JSON.stringify(await dataOf())}\n\n`;
    const event = { topic, text: () => (text ??= format()) };
    for (const listener of this.#listeners) listener(event);
  }

  async #stateRootOf({ root }: BlockRef): Promise<string> {
    return present(await this.#db.getHeader(root), "a header").stateRoot;
  }

  async #withState(block: BlockRef): Promise<object> {
    return { slot: block.slot, block: block.root, state: await this.#stateRootOf(block) };
  }

  /** The Beacon API's fields, but for those of epochs and execution. Its depth is in slots. */
  async #describeReorg({ from, to, commonAncestor }: ChainEvents["reorg"]): Promise<object> {
    return {
      slot: to.slot,
      depth: from.slot - commonAncestor.slot,
      old_head_block: from.root,
      new_head_block: to.root,
      old_head_state: await this.#stateRootOf(from),
      new_head_state: await this.#stateRootOf(to),
    };
  }
}
