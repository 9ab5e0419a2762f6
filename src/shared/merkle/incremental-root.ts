import { copyOf, ROOT_BYTES } from "../bytes.js";
import { HISTORICAL_ROOTS_LIMIT } from "../constants.js";
import { heightFor, type MerkleBatch, type MerkleNode } from "./batch-hasher.js";
import { hashPair, subtreeRoot, zeroRoot } from "./subtree.js";

/** For each set bit of a history's length, the root of the full subtree of that height. */
export type Frontier = Uint8Array;

const HEIGHT = heightFor(HISTORICAL_ROOTS_LIMIT);
export const FRONTIER_BYTES = (HEIGHT + 1) * ROOT_BYTES;

const hasPeak = (length: number, height: number): boolean => ((length >> height) & 1) === 1;

export function frontierOf(history: Uint8Array): Frontier {
  const frontier = Buffer.alloc(FRONTIER_BYTES);
  let at = 0;
  for (let height = HEIGHT; height >= 0; height--) {
    if (!hasPeak(history.length / ROOT_BYTES, height)) continue;
    const end = at + (ROOT_BYTES << height);
    frontier.set(subtreeRoot(history.subarray(at, end), height), height * ROOT_BYTES);
    at = end;
  }
  return frontier;
}

function appendSubtree(frontier: Buffer, length: number, root: Uint8Array, height: number): void {
  let carry = root;
  let at = height;
  for (; hasPeak(length, at); at++) {
    carry = hashPair(frontier.subarray(at * ROOT_BYTES, (at + 1) * ROOT_BYTES), carry);
  }
  frontier.set(carry, at * ROOT_BYTES);
}

/** The frontier after appending `root`, and then zeros up to `newLength`. */
export function extendFrontier(
  frontier: Frontier,
  length: number,
  root: Uint8Array,
  newLength: number,
): Frontier {
  const extended = copyOf(frontier);
  appendSubtree(extended, length, root, 0);
  for (let at = length + 1; at < newLength; ) {
    // Zeros go in as the largest aligned subtree that fits, so a long gap costs little.
    const height = 31 - Math.max(Math.clz32(at & -at), Math.clz32(newLength - at));
    appendSubtree(extended, at, zeroRoot(height), height);
    at += 1 << height;
  }
  return extended;
}

export function historyNode(batch: MerkleBatch, frontier: Frontier, length: number): MerkleNode {
  const peak = (height: number): MerkleNode => batch.chunk(frontier, height * ROOT_BYTES);
  if (length === HISTORICAL_ROOTS_LIMIT) return batch.withLength(peak(HEIGHT), length);
  let node = batch.zero();
  for (let height = 0; height < HEIGHT; height++) {
    node = hasPeak(length, height)
      ? batch.pair(peak(height), node)
      : batch.pair(node, batch.zero(height));
  }
  return batch.withLength(node, length);
}
