import {
  type BlockRef,
  fromHex,
  ROOT_BYTES,
  type Root,
  readRoot,
  writeRoot,
  ZERO_ROOT,
} from "../bytes.js";
import { extendFrontier, type Frontier, frontierOf } from "../merkle/frontier.js";

interface Link extends BlockRef {
  readonly previous: Link | undefined;
}

/**
 * A state's `historical_block_hashes`, immutable: the bytes of an earlier state's history, and
 * links to the blocks since. States on all branches share both, so a block copies neither.
 */
export class History {
  readonly length: number;
  readonly frontier: Frontier;
  readonly #base: Buffer;
  readonly #newest: Link | undefined;

  private constructor(base: Buffer, newest: Link | undefined, length: number, frontier: Frontier) {
    this.#base = base;
    this.#newest = newest;
    this.length = length;
    this.frontier = frontier;
  }

  static of(bytes: Buffer, frontier: Frontier = frontierOf(bytes)): History {
    return new History(bytes, undefined, bytes.length / ROOT_BYTES, frontier);
  }

  /** The bytes that this history keeps alive, whether or not others share them. */
  get sizeBytes(): number {
    return this.#base.length;
  }

  /** Appends `root`, then a zero root for each empty slot. */
  extend(root: Root, emptySlots: number): History {
    const length = this.length + 1 + emptySlots;
    const link: Link = { slot: this.length, root, previous: this.#newest };
    const frontier = extendFrontier(this.frontier, this.length, fromHex(root), length);
    return new History(this.#base, link, length, frontier);
  }

  /** The zero root for an empty slot, or for one past the end. */
  rootAt(slot: number): Root {
    if (slot * ROOT_BYTES < this.#base.length) return readRoot(this.#base, slot * ROOT_BYTES);
    let link = this.#newest;
    while (link && link.slot > slot) link = link.previous;
    return link?.slot === slot ? link.root : ZERO_ROOT;
  }

  /** The roots in the slots above `after`, up to and including `last`. */
  rootsBetween(after: number, last: number): Set<Root> {
    const roots = new Set<Root>();
    for (let link = this.#newest; link && link.slot > after; link = link.previous) {
      if (link.slot <= last) roots.add(link.root);
    }
    const baseEnd = Math.min(last + 1, this.#base.length / ROOT_BYTES);
    for (let slot = after + 1; slot < baseEnd; slot++) roots.add(this.rootAt(slot));
    return roots;
  }

  toBytes(): Buffer {
    const bytes = Buffer.allocUnsafe(this.length * ROOT_BYTES).fill(0, this.#base.length);
    bytes.set(this.#base);
    for (let link = this.#newest; link; link = link.previous) {
      writeRoot(bytes, link.slot * ROOT_BYTES, link.root);
    }
    return bytes;
  }
}
