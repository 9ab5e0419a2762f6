import { pagesInTurns } from "../../../shared/async/event-loop.js";
import type { BlockRef, Root } from "../../../shared/bytes.js";
import { present, type VerityError } from "../../../shared/errors.js";
import type { TreeAtCommit } from "../chain/history/history-runs.js";
import type { CommitSnapshot } from "../chain/reads/commit-snapshot.js";
import type { SharedReadDeps } from "../chain/reads/shared-proofs.js";
import type { BlockNode } from "../fork-choice/block-tree.js";
import type { Table } from "../store/schema.js";
import { corruption } from "../store/tables.js";
import type { ReportProgress } from "./progress.js";

/** The blocks of one commit, numbered: those of each tree by their ordinals, then those without states. */
export class StoredBlocks {
  readonly nodes: readonly BlockNode[];
  readonly backfilled: readonly BlockRef[];
  /** Each with the number of its anchor. */
  readonly trees: readonly (TreeAtCommit & { readonly first: number })[];
  readonly #backfilledNumbers = new Map<Root, number>();

  private constructor(commit: CommitSnapshot, backfilled: readonly BlockRef[]) {
    let count = 0;
    this.trees = commit.trees.map((tree) => {
      count += tree.blockCount;
      return { ...tree, first: count - tree.blockCount };
    });
    this.nodes = commit.nodesWithStates();
    this.backfilled = backfilled;
  }

  static async of(commit: CommitSnapshot): Promise<StoredBlocks> {
    let backfilled: BlockRef[] = [];
    let gapFrom = 0;
    for (const { from, to } of commit.history.stateRuns) {
      backfilled = backfilled.concat(await commit.canonicalBlocks(gapFrom, from - 1));
      gapFrom = to;
    }
    const blocks = new StoredBlocks(commit, backfilled);
    const numbers = blocks.#backfilledNumbers;
    for await (const page of pagesInTurns(blocks.backfilled))
      for (const { root } of page) numbers.set(root, blocks.nodes.length + numbers.size);
    return blocks;
  }

  get count(): number {
    return this.nodes.length + this.backfilled.length;
  }

  numberOf(root: Root): number | undefined {
    for (const { tree, blockCount, first } of this.trees) {
      const ordinal = tree.get(root)?.ordinal ?? blockCount;
      if (ordinal < blockCount) return first + ordinal;
    }
    return this.#backfilledNumbers.get(root);
  }

  at(number: number): BlockRef {
    return present(this.nodes[number] ?? this.backfilled[number - this.nodes.length], "the block");
  }

  /** The first block that `seen` does not mark, among those that `needsRow`. */
  findUnseen(
    seen: Uint8Array,
    needsRow: (block: BlockRef, number: number) => boolean,
  ): BlockRef | undefined {
    for (let number = seen.indexOf(0); number >= 0; number = seen.indexOf(0, number + 1))
      if (needsRow(this.at(number), number)) return this.at(number);
    return undefined;
  }
}

export interface VerifyContext extends SharedReadDeps {
  readonly commit: CommitSnapshot;
  readonly blocks: StoredBlocks;
  readonly signal: AbortSignal | undefined;
  readonly advance: ReportProgress;
}

export function orphanRow<Key, Value>(table: Table<Key, Value>, key: Key): VerityError {
  return corruption(table, key, "no stored block calls for this row");
}
