import { abortable, type Deferred, deferred, ignore } from "../../../../shared/async/promises.js";
import { type BlockRef, type Root, refOf } from "../../../../shared/bytes.js";
import { present } from "../../../../shared/errors.js";
import {
  type Checkpoints,
  readCheckpoints,
  splitDiff,
  splitState,
} from "../../../../shared/ssz/state-bytes.js";
import type { ForkChoice } from "../../fork-choice/fork-choice.js";
import { tables } from "../../store/schema.js";
import type { TableReader } from "../../store/tables.js";
import { readBlockRows } from "./block-rows.js";
import type { CommittedChain } from "./committed-chain.js";

/** The chain as of the last fsync. */
export interface DurableChain {
  readonly head: BlockRef;
  readonly finalized: BlockRef;
}

/** The first steps from one block towards another. */
export interface Route {
  /** Blocks to leave, newest first. */
  readonly reverted: readonly BlockRef[];
  /** Blocks to join, oldest first. Empty until `reverted` has reached the common ancestor. */
  readonly applied: readonly BlockRef[];
}

/** A block's header and body as SSZ, checked against its root. */
export interface FeedBlock extends BlockRef {
  readonly header: Uint8Array;
  readonly body: Uint8Array;
  /** Those of its post-state, which a block below the anchor lacks. */
  readonly checkpoints: Checkpoints | undefined;
}

/** What a consumer needs in order to follow the durable chain from a cursor of its own. */
export interface ChainFeed {
  readonly anchor: BlockRef;
  /** The same object until the durable head or finalized checkpoint changes. */
  durable(): DurableChain;
  /** The head of the last commit, which may not be durable yet. */
  committedHead(): BlockRef;
  /**
   * Resolves once `durable()` is no longer `seen`, or `signal` aborts. While anyone waits, every
   * commit that moves the head is synced.
   */
  waitForChange(seen: DurableChain, signal: AbortSignal): Promise<void>;
  /** Makes all that is committed durable. */
  sync(): Promise<void>;
  /** Whether a block has a state here or is in the anchor's history. The calls below need that. */
  knows(block: BlockRef): boolean;
  /** The last of a block and its ancestors at or below `slot`, stored or not. */
  ancestorAt(block: BlockRef, slot: number): BlockRef;
  /** At most `limit` steps towards a block that has a state. */
  route(from: BlockRef, to: BlockRef, limit: number): Route;
  /** From this slot up, which is at least 1, every canonical block is stored. */
  storedFromSlot(): number;
  readBlocks(blocks: readonly BlockRef[]): Promise<FeedBlock[]>;
  /** A block's post-state as SSZ, if it has one. */
  readState(block: Root): Promise<Uint8Array | undefined>;
}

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

  committedHead(): BlockRef {
    return this.#committed.latest.status.head;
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

  knows({ slot, root }: BlockRef): boolean {
    const { latest } = this.#committed;
    if (slot >= this.anchor.slot) return latest.node(root) !== undefined;
    return latest.ancestry(slot, slot)[0]?.root === root;
  }

  ancestorAt(block: BlockRef, slot: number): BlockRef {
    const { latest } = this.#committed;
    let found: BlockRef | undefined = latest.node(block.root)?.atOrBefore(slot);
    for (let at = Math.min(slot, block.slot); !found && at >= 0; at--)
      [found] = latest.ancestry(at, at);
    return refOf(present(found, "genesis"));
  }

  route(from: BlockRef, to: BlockRef, limit: number): Route {
    const { latest } = this.#committed;
    if (from.slot < this.anchor.slot) {
      const applied: BlockRef[] = [];
      for (let slot = from.slot + 1; slot <= this.anchor.slot && applied.length < limit; slot++) {
        applied.push(...latest.ancestry(slot, slot));
      }
      return { reverted: [], applied };
    }
    const start = present(latest.node(from.root), "a route's first block");
    const end = present(latest.node(to.root), "a route's last block");
    const fork = start.commonAncestor(end);
    const reverted = start.ancestorsAbove(
      start.atDepth(Math.max(fork.depth, start.depth - limit)).slot,
    );
    const applied = end.atDepth(fork.depth + limit - reverted.length).ancestorsAbove(fork.slot);
    return { reverted: reverted.map(refOf), applied: applied.reverse().map(refOf) };
  }

  storedFromSlot(): number {
    return Math.max(1, this.#committed.latest.history.storedFromSlot);
  }

  readBlocks(blocks: readonly BlockRef[]): Promise<FeedBlock[]> {
    return this.#committed.read(async ({ reader }) => {
      const [rows, checkpoints] = await Promise.all([
        readBlockRows(reader, blocks),
        this.#readCheckpoints(reader, blocks),
      ]);
      return rows.map((row) => ({ ...row, checkpoints: checkpoints.get(row.root) }));
    });
  }

  async readState(block: Root): Promise<Uint8Array | undefined> {
    if (!this.#committed.latest.node(block)) return undefined;
    return (await this.#committed.reader.getState(block))?.ssz;
  }

  /** Each diff holds both checkpoints whole, so no state is rebuilt. The anchor has only a snapshot. */
  async #readCheckpoints(
    reader: TableReader,
    blocks: readonly BlockRef[],
  ): Promise<Map<Root, Checkpoints>> {
    const roots = blocks.filter(({ slot }) => slot > this.anchor.slot).map(({ root }) => root);
    const diffs = await reader.requireMany(tables.diffs, roots);
    const found = new Map(
      roots.map((root, at) => [root, readCheckpoints(splitDiff(present(diffs[at], "a diff")))]),
    );
    const { root } = this.anchor;
    if (blocks.some((block) => block.root === root)) {
      found.set(root, readCheckpoints(splitState(await reader.require(tables.snapshots, root))));
    }
    return found;
  }

  #isDurable({ head, finalized }: DurableChain): boolean {
    return head.root === this.#durable.head.root && finalized.root === this.#durable.finalized.root;
  }
}
