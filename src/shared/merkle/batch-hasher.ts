import { ROOT_BYTES, writeUint32 } from "../bytes.js";
import { type Bitlist, bitCount } from "../ssz/bitlist.js";
import { hashPairs } from "../ssz/hasher.js";
import { MAX_HEIGHT, subtreeRoot, zeroRoot } from "./subtree.js";

/** A node of a `MerkleBatch`. The first ids are the all-zero subtrees, by height. */
export type MerkleNode = number;

const WORDS = ROOT_BYTES / 8;
const PAIRS_PER_CALL = 512;

/** Copying took longer than hashing, so it moves the widest words, and has no loop. */
function copyChunk(target: BigInt64Array, to: number, source: BigInt64Array, from: number): void {
  target[to * WORDS] = source[from * WORDS] ?? 0n;
  target[to * WORDS + 1] = source[from * WORDS + 1] ?? 0n;
  target[to * WORDS + 2] = source[from * WORDS + 2] ?? 0n;
  target[to * WORDS + 3] = source[from * WORDS + 3] ?? 0n;
}

/**
 * Hashes many trees at once. One hash costs six times less in a batch than alone, but the hashes
 * of one block mostly wait on each other. So callers describe the trees of many blocks first, and
 * the batch then hashes all nodes of one depth together.
 */
export class MerkleBatch {
  #words = new BigInt64Array(1024 * WORDS);
  #bytes = Buffer.from(this.#words.buffer);
  /** How many rounds of hashing each node waits for. */
  #rounds = new Uint8Array(1024);
  /** The left and the right child of each node that is a pair. */
  #children = new Int32Array(2 * 1024);
  #nodeCount = MAX_HEIGHT;
  readonly #nodesByRound: MerkleNode[][] = [];
  readonly #input = new BigInt64Array(2 * PAIRS_PER_CALL * WORDS);
  readonly #output = new BigInt64Array(PAIRS_PER_CALL * WORDS);

  constructor() {
    for (let height = 0; height < MAX_HEIGHT; height++) {
      this.#bytes.set(zeroRoot(height), height * ROOT_BYTES);
    }
  }

  /** The values of the nodes that `describe` returns, 32 bytes each. */
  roots(describe: (batch: MerkleBatch) => readonly MerkleNode[]): Buffer {
    this.#nodeCount = MAX_HEIGHT;
    this.#nodesByRound.length = 0;
    const wanted = describe(this);
    for (const nodes of this.#nodesByRound) {
      for (let first = 0; first < nodes.length; first += PAIRS_PER_CALL) {
        this.#hash(nodes, first, Math.min(PAIRS_PER_CALL, nodes.length - first));
      }
    }
    const roots = Buffer.allocUnsafe(wanted.length * ROOT_BYTES);
    const words = new BigInt64Array(roots.buffer, roots.byteOffset, wanted.length * WORDS);
    for (let at = 0; at < wanted.length; at++) copyChunk(words, at, this.#words, wanted[at] ?? 0);
    return roots;
  }

  zero(height = 0): MerkleNode {
    return height;
  }

  /** Up to 32 bytes, padded with zeros. */
  chunk(bytes: Uint8Array, at = 0, length = ROOT_BYTES): MerkleNode {
    const node = this.#allocate(0);
    const chunks = this.#bytes;
    const start = node * ROOT_BYTES;
    if (length < ROOT_BYTES) copyChunk(this.#words, node, this.#words, this.zero());
    for (let byte = 0; byte < length; byte++) chunks[start + byte] = bytes[at + byte] ?? 0;
    return node;
  }

  pair(left: MerkleNode, right: MerkleNode): MerkleNode {
    if (left === right && left < MAX_HEIGHT - 1) return this.zero(left + 1);
    const round = Math.max(this.#rounds[left] ?? 0, this.#rounds[right] ?? 0);
    const node = this.#allocate(round + 1);
    this.#children[2 * node] = left;
    this.#children[2 * node + 1] = right;
    const peers = this.#nodesByRound[round];
    if (peers) peers.push(node);
    else this.#nodesByRound[round] = [node];
    return node;
  }

  /** The tree of `height` over `nodes` and as many zeros as it takes. Overwrites `nodes`. */
  tree(nodes: MerkleNode[], height: number, leafHeight = 0): MerkleNode {
    let count = nodes.length;
    if (count === 0) return this.zero(height);
    for (let level = leafHeight; level < height; level++, count = (count + 1) >> 1) {
      for (let at = 0; at < count; at += 2) {
        const right = at + 1 < count ? (nodes[at + 1] ?? 0) : this.zero(level);
        nodes[at >> 1] = this.pair(nodes[at] ?? 0, right);
      }
    }
    return nodes[0] ?? 0;
  }

  container(fields: MerkleNode[]): MerkleNode {
    return this.tree(fields, heightFor(fields.length));
  }

  withLength(node: MerkleNode, length: number): MerkleNode {
    const mixin = this.chunk(this.#bytes, 0, 0);
    writeUint32(this.#bytes, mixin * ROOT_BYTES, length);
    return this.pair(node, mixin);
  }

  /** The tree of `height` over `bytes` cut into chunks. */
  packed(bytes: Uint8Array, height: number): MerkleNode {
    if (bytes.length === 0) return this.zero(height);
    if (bytes.length <= ROOT_BYTES) return this.tree([this.chunk(bytes, 0, bytes.length)], height);
    // A long run is a batch by itself, and is hashed faster where it lies.
    const filled = heightFor(Math.ceil(bytes.length / ROOT_BYTES));
    return this.tree([this.chunk(subtreeRoot(bytes, filled))], height, filled);
  }

  bitlist(bits: Bitlist, limit: number): MerkleNode {
    const count = bitCount(bits);
    const content = Buffer.allocUnsafe((count + 7) >> 3);
    content.set(count % 8 === 0 ? bits.subarray(0, content.length) : bits);
    if (count % 8 !== 0) content[count >> 3] = (bits[count >> 3] ?? 0) ^ (1 << (count % 8));
    return this.withLength(this.packed(content, heightFor(limit / 256)), count);
  }

  #allocate(rounds: number): MerkleNode {
    if (this.#nodeCount === this.#rounds.length) this.#grow();
    this.#rounds[this.#nodeCount] = rounds;
    return this.#nodeCount++;
  }

  #grow(): void {
    const words = new BigInt64Array(2 * this.#words.length);
    const children = new Int32Array(2 * this.#children.length);
    const rounds = new Uint8Array(2 * this.#rounds.length);
    words.set(this.#words);
    children.set(this.#children);
    rounds.set(this.#rounds);
    this.#words = words;
    this.#bytes = Buffer.from(words.buffer);
    this.#children = children;
    this.#rounds = rounds;
  }

  #hash(nodes: readonly MerkleNode[], first: number, count: number): void {
    const words = this.#words;
    const children = this.#children;
    const input = this.#input;
    const output = this.#output;
    for (let at = 0; at < count; at++) {
      const node = nodes[first + at] ?? 0;
      copyChunk(input, 2 * at, words, children[2 * node] ?? 0);
      copyChunk(input, 2 * at + 1, words, children[2 * node + 1] ?? 0);
    }
    hashPairs(
      new Uint8Array(input.buffer, 0, 2 * count * ROOT_BYTES),
      new Uint8Array(output.buffer, 0, count * ROOT_BYTES),
    );
    for (let at = 0; at < count; at++) copyChunk(words, nodes[first + at] ?? 0, output, at);
  }
}

/** The height of the smallest tree with room for `leaves`. */
export function heightFor(leaves: number): number {
  return leaves <= 1 ? 0 : 32 - Math.clz32(leaves - 1);
}

/** This thread's batch. `roots` is synchronous, so callers cannot interleave. */
export const merkle = new MerkleBatch();
