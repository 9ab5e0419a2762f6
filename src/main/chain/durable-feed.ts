import { abortable, type Deferred, deferred, ignore } from "../../shared/async.js";
import { type BlockRef, type Root, readRoot, refOf } from "../../shared/bytes.js";
import { HEADER } from "../../shared/ssz/block-bytes.js";
import type { ForkChoice } from "../fork-choice/fork-choice.js";
import type { ChainFeed, DurableChain, FeedBlock, Route } from "./feed.js";
import { readBlockRows } from "./reads/block-rows.js";
import type { CommittedChain } from "./reads/view.js";

export class DurableFeed implements ChainFeed {
  readonly anchor: BlockRef;
  readonly sync: () => Promise<void>;
  readonly #forkChoice: ForkChoice;
  readonly #committed: CommittedChain;
  #durable: DurableChain;
  #changed: Deferred<void> = deferred();
  #waiters = 0;

  /** Opening for writing flushes the log, so what a database starts with is durable. */
  constructor(forkChoice: ForkChoice, committed: CommittedChain, sync: () => Promise<void>) {
    const { anchor, head, finalized } = committed.latest.status;
    this.anchor = anchor;
    this.sync = sync;
    this.#forkChoice = forkChoice;
    this.#committed = committed;
    this.#durable = { head, finalized };
  }

  get isAwaited(): boolean {
    return this.#waiters > 0;
  }

  durable(): DurableChain {
    return this.#durable;
  }

  onSynced({ head, finalized }: DurableChain): void {
    if (this.#isDurable({ head, finalized })) return;
    this.#durable = { head, finalized };
    this.#changed.resolve();
    this.#changed = deferred();
  }

  async waitForChange(seen: DurableChain, signal: AbortSignal): Promise<void> {
    if (seen !== this.#durable) return;
    this.#waiters++;
    // If the sync fails the writer has stopped, and says so itself.
    if (!this.#isDurable(this.#forkChoice)) this.sync().catch(ignore);
    await abortable(this.#changed.promise, signal).catch(ignore);
    this.#waiters--;
  }

  route(from: Root, to: Root, limit: number): Route | undefined {
    const [start, end] = [from, to].map((root) => this.#committed.latest.node(root));
    if (!start || !end) return undefined;
    const fork = start.commonAncestor(end);
    const reverted = start.lineageAbove(
      start.atDepth(Math.max(fork.depth, start.depth - limit)).slot,
    );
    const applied = end.atDepth(fork.depth + limit - reverted.length).lineageAbove(fork.slot);
    return { reverted: reverted.map(refOf), applied: applied.reverse().map(refOf) };
  }

  async readBlocks(blocks: readonly BlockRef[]): Promise<FeedBlock[]> {
    const rows = await this.#committed.read(({ reader }) => readBlockRows(reader, blocks));
    return rows.map((row) => ({ ...row, parentRoot: readRoot(row.header, HEADER.parentRoot) }));
  }

  #isDurable({ head, finalized }: DurableChain): boolean {
    return head.root === this.#durable.head.root && finalized.root === this.#durable.finalized.root;
  }
}
