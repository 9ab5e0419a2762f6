import { ROOT_BYTES, type Root, writeRoot } from "../bytes.js";
import { HISTORICAL_ROOTS_LIMIT } from "../constants.js";
import { hashPairs } from "../ssz/hasher.js";
import { heightFor, type MerkleBatch, type MerkleNode } from "./batch-hasher.js";
import { subtreeRoot, zeroRoot } from "./subtree.js";

/** For each set bit of a history's length, the root of the full subtree of that height. */
export type Frontier = Uint8Array;

const HEIGHT = heightFor(HISTORICAL_ROOTS_LIMIT);
const FRONTIER_BYTES = (HEIGHT + 1) * ROOT_BYTES;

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

/** `pair` holds a peak, and then the root that is being carried up. */
const pair = Buffer.alloc(2 * ROOT_BYTES);
const carry = pair.subarray(ROOT_BYTES);
const joined = Buffer.alloc(ROOT_BYTES);

/** Appends the subtree of `height` whose root is in `carry`. */
function appendCarry(frontier: Frontier, length: number, height: number): void {
  let at = height;
  for (; hasPeak(length, at); at++) {
    for (let byte = 0; byte < ROOT_BYTES; byte++)
      pair[byte] = frontier[at * ROOT_BYTES + byte] ?? 0;
    hashPairs(pair, joined);
    carry.set(joined);
  }
  frontier.set(carry, at * ROOT_BYTES);
}

/** The frontier after appending `root`, and then zeros up to `newLength`. */
export function extendFrontier(
  frontier: Frontier,
  length: number,
  root: Root,
  newLength: number,
): Frontier {
  const extended = Buffer.allocUnsafe(FRONTIER_BYTES);
  extended.set(frontier);
  writeRoot(carry, 0, root);
  appendCarry(extended, length, 0);
  for (let at = length + 1; at < newLength; ) {
    // Zeros go in as the largest aligned subtree that fits, so a long gap costs little.
    const height = 31 - Math.max(Math.clz32(at & -at), Math.clz32(newLength - at));
    carry.set(zeroRoot(height));
    appendCarry(extended, at, height);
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
