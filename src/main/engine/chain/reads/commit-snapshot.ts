import { setImmediate } from "node:timers/promises";
import { type BlockRef, type Root, refOf, ZERO_ROOT } from "../../../../shared/bytes.js";
import type { Snapshot } from "../../backend/backend.js";
import type { BlockNode, BlockTree } from "../../fork-choice/block-tree.js";
import type { ForkChoice } from "../../fork-choice/fork-choice.js";
import type { HeadVotes } from "../../fork-choice/lmd-ghost.js";
import { tables } from "../../store/schema.js";
import { corruption, missingRow, TableReader } from "../../store/tables.js";
import type { ChainStatus } from "../chain-status.js";
import type { HistoryRuns, TreeAtCommit } from "../history/history-runs.js";

/** A few milliseconds of work. */
const SLOTS_PER_PAGE = 2048;

interface TreeSnapshot {
  readonly tree: BlockTree;
  readonly blockCount: number;
  readonly support: readonly HeadVotes[];
}

/** A block with a state, and the highest canonical block of its tree. */
export interface TreePlace {
  readonly node: BlockNode;
  readonly tip: BlockNode;
}

/** The tree only grows, so its size stands for its blocks. The weights change, and are copied. */
export function snapshotOfTree({ tree, known }: ForkChoice): TreeSnapshot {
  return {
    tree,
    blockCount: tree.size,
    support: known.support.map(({ head, weight }) => ({ head, weight })),
  };
}

/** The chain as of one commit. It holds a backend snapshot until its last user releases it. */
export class CommitSnapshot {
  readonly status: ChainStatus;
  readonly history: HistoryRuns;
  readonly reader: TableReader;
  readonly blockCount: number;
  /** The known votes, by their heads. */
  readonly support: readonly HeadVotes[];
  readonly #snapshot: Snapshot;
  readonly #tree: BlockTree;
  readonly #head: BlockNode;
  #users = 1;

  constructor(
    snapshot: Snapshot,
    status: ChainStatus,
    history: HistoryRuns,
    { tree, blockCount, support }: TreeSnapshot,
  ) {
    this.status = status;
    this.history = history;
    this.reader = new TableReader(snapshot);
    this.blockCount = blockCount;
    this.support = support;
    this.#snapshot = snapshot;
    this.#tree = tree;
    this.#head = tree.require(status.head.root);
  }

  hold(): this {
    this.#users++;
    return this;
  }

  release(): void {
    if (--this.#users === 0) this.#snapshot.release();
  }

  /** Keeps this snapshot open while `read` runs. */
  async during<T>(read: (commit: CommitSnapshot) => Promise<T>): Promise<T> {
    try {
      return await read(this.hold());
    } finally {
      this.release();
    }
  }

  /** Finds a block in fork choice's tree, unless it was added after this commit. */
  node(root: Root): BlockNode | undefined {
    const node = this.#tree.get(root);
    return node && node.ordinal < this.blockCount ? node : undefined;
  }

  /** Those of fork choice's tree. Parents come before their children. */
  nodes(): BlockNode[] {
    return this.#tree.nodes(this.blockCount);
  }

  /** Every tree, oldest first. */
  get trees(): readonly TreeAtCommit[] {
    const { blockCount } = this;
    return [...this.history.olderTrees, { tree: this.#tree, blockCount, tip: this.#head }];
  }

  /** Finds a block with a state, in whichever tree. */
  locate(root: Root): TreePlace | undefined {
    for (const { tree, blockCount, tip } of this.trees) {
      const node = tree.get(root);
      if (node && node.ordinal < blockCount) return { node, tip };
    }
    return undefined;
  }

  nodeWithState(root: Root): BlockNode | undefined {
    return this.node(root) ?? this.locate(root)?.node;
  }

  /** Those of every tree. Parents come before their children. */
  nodesWithStates(): BlockNode[] {
    return ([] as BlockNode[]).concat(...this.trees.map((it) => it.tree.nodes(it.blockCount)));
  }

  /** Whether the head or one of its ancestors has this slot, stored or not. */
  hasCanonicalBlock(slot: number): boolean {
    if (slot < this.status.checkpoint.slot) return !this.history.isEmptyAt(slot);
    return this.#head.atOrBefore(slot)?.slot === slot;
  }

  /** The head's ancestry between two slots, both included and ascending, stored or not. */
  ancestry(from: number, to: number): BlockRef[] {
    const earlier: BlockRef[] = [];
    for (let slot = from; slot <= to && slot < this.status.checkpoint.slot; slot++) {
      const root = this.history.rootAt(slot);
      if (root !== ZERO_ROOT) earlier.push({ slot, root });
    }
    const last = this.#head.atOrBefore(to);
    return earlier.concat(
      last
        ?.ancestorsAbove(from - 1)
        .reverse()
        .map(refOf) ?? [],
    );
  }

  /** As `ancestry`, for any number of slots. Timers and sockets get a turn between two pages. */
  async *ancestryInPages(from: number, to: number): AsyncGenerator<BlockRef[]> {
    const last = Math.min(to, this.status.head.slot);
    for (let first = from; first <= last; first += SLOTS_PER_PAGE) {
      if (first > from) await setImmediate();
      yield this.ancestry(first, Math.min(last, first + SLOTS_PER_PAGE - 1));
    }
  }

  /** The stored canonical blocks of these slots. A missing row that must exist is corruption. */
  async canonicalBlocks(from: number, to: number): Promise<BlockRef[]> {
    const blocks: BlockRef[] = [];
    for await (const page of this.ancestryInPages(from, to))
      blocks.push(...(await this.#storedAmong(page)));
    return blocks;
  }

  async #storedAmong(expected: readonly BlockRef[]): Promise<BlockRef[]> {
    const roots = await this.reader.getMany(
      tables.canonical,
      expected.map(({ slot }) => slot),
    );
    return expected.filter((block, at) => {
      const root = roots[at];
      if (root === undefined && this.history.hasHeader(block.slot))
        throw missingRow(tables.canonical, block.slot);
      if (root === undefined || root === block.root) return root !== undefined;
      throw corruption(tables.canonical, block.slot, `the head's ancestor there is ${block.root}`);
    });
  }
}
