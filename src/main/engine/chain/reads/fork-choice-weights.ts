import { setImmediate } from "node:timers/promises";
import pLimit from "p-limit";
import { pagesInTurns } from "../../../../shared/async/event-loop.js";
import type { BlockRef, Root } from "../../../../shared/bytes.js";
import { readHeader } from "../../../../shared/ssz/block-bytes.js";
import { proposerOf } from "../../../../shared/transition/apply-block.js";
import type { BlockNode } from "../../fork-choice/block-tree.js";
import { readHeaderRow } from "./block-rows.js";
import type { CommitSnapshot } from "./commit-snapshot.js";

/** A block of the fork-choice tree. */
export interface WeightedBlock extends BlockRef {
  /** The root of the block before it. */
  readonly parentRoot: Root;
  /** The validator that proposed it. */
  readonly proposerIndex: number;
  /** The known votes for this block or a descendant; 0 at the finalized slot and below. */
  readonly weight: number;
}

/** Each block's weight, indexed by ordinal. `nodes` lists parents before their children. */
function countVotes(commit: CommitSnapshot, nodes: readonly BlockNode[]): Uint32Array {
  const weights = new Uint32Array(commit.blockCount);
  const add = (node: BlockNode | undefined, weight: number): void => {
    if (node) weights[node.ordinal] = (weights[node.ordinal] ?? 0) + weight;
  };
  for (const { head, weight } of commit.support) add(head, weight);
  for (const { ordinal, parent } of nodes.toReversed()) add(parent, weights[ordinal] ?? 0);
  return weights;
}

async function weighTree(
  commit: CommitSnapshot,
  fromSlot: number,
  validatorCount: number,
): Promise<WeightedBlock[]> {
  const isWanted = ({ slot }: BlockNode): boolean => slot >= fromSlot;
  const weighed = commit.nodes().filter(isWanted);
  const weights = countVotes(commit, weighed);
  const older = new Set(
    commit.history.olderTrees.flatMap(({ tree, blockCount }) =>
      tree.highestSlot < fromSlot ? [] : tree.nodes(blockCount).filter(isWanted),
    ),
  );
  const nodes = [...older, ...weighed];
  nodes.sort((a, b) => a.slot - b.slot || (a.root < b.root ? -1 : 1));

  const blocks: WeightedBlock[] = [];
  for await (const page of pagesInTurns(nodes)) {
    for (const node of page) {
      const { slot, root, ordinal, parent } = node;
      // The transition has checked the proposer of every block but an anchor, so no other header is read.
      const { parentRoot, proposerIndex } = parent
        ? { parentRoot: parent.root, proposerIndex: proposerOf(slot, validatorCount) }
        : readHeader(await readHeaderRow(commit.reader, root));
      const hasWeight = slot > commit.status.finalized.slot && !older.has(node);
      const weight = hasWeight ? (weights[ordinal] ?? 0) : 0;
      blocks.push(Object.freeze({ slot, root, parentRoot, proposerIndex, weight }));
    }
  }
  return blocks;
}

/** Computes weights in short steps and shares equal requests, since a stall makes the tree large. */
export class ForkChoiceWeights {
  readonly #oneAtATime = pLimit(1);
  readonly #underWay = new WeakMap<CommitSnapshot, Map<number, Promise<WeightedBlock[]>>>();
  readonly #validatorCount: number;

  constructor(validatorCount: number) {
    this.#validatorCount = validatorCount;
  }

  /** The blocks from `fromSlot` up, on every branch, ascending by slot. */
  async weigh(commit: CommitSnapshot, fromSlot: number): Promise<WeightedBlock[]> {
    const asked = this.#underWay.get(commit) ?? new Map<number, Promise<WeightedBlock[]>>();
    this.#underWay.set(commit, asked);
    const answer =
      asked.get(fromSlot) ??
      this.#oneAtATime(async () => {
        await setImmediate();
        return weighTree(commit, fromSlot, this.#validatorCount);
      }).finally(() => asked.delete(fromSlot));
    asked.set(fromSlot, answer);
    return [...(await answer)];
  }
}
