import type { Root } from "../../../shared/bytes.js";
import type { DownloadedBlock } from "./batch.js";

export interface GateLimits {
  /** A block passes once this many bytes of its own descendants have come. */
  readonly descendantBytes: number;
  /** The most that the buffers of the held blocks may take. */
  readonly memoryBytes: number;
}

/** The held blocks are weighed once for each such share of `descendantBytes` that arrives. */
const WEIGHING_SHARE = 1 / 16;

const wireBytesOf = ({ chunk }: DownloadedBlock): number => chunk.end - chunk.start;

/**
 * Decides which blocks a node without a verifier imports: a head that a peer's Status reports, and
 * its ancestors. In a long sync that head is far off, so enough descendants stand in for it.
 */
export class StatusGate {
  /** Parents come before their children. */
  readonly #held = new Map<Root, DownloadedBlock>();
  /** How many of the held blocks lie in each buffer. */
  readonly #buffers = new Map<Buffer, number>();
  readonly #limits: GateLimits;
  readonly #pass: (block: DownloadedBlock) => void;
  #memoryBytes = 0;
  #unweighedBytes = 0;

  constructor(limits: GateLimits, pass: (block: DownloadedBlock) => void) {
    this.#limits = limits;
    this.#pass = pass;
  }

  get size(): number {
    return this.#held.size;
  }

  has(root: Root): boolean {
    return this.#held.has(root);
  }

  /** The block's parent is stored, passed or held. */
  add(block: DownloadedBlock): void {
    const { bytes } = block.chunk.buffer;
    const others = this.#buffers.get(bytes) ?? 0;
    this.#buffers.set(bytes, others + 1);
    if (others === 0) this.#memoryBytes += bytes.length;
    this.#held.set(block.root, block);
    this.#unweighedBytes += wireBytesOf(block);
    const isDue = this.#unweighedBytes >= WEIGHING_SHARE * this.#limits.descendantBytes;
    if (isDue || this.#isFull) this.#passOldest();
  }

  /** A peer reports `head`, which lets it and its ancestors pass. */
  report(head: Root): void {
    const chain: DownloadedBlock[] = [];
    for (let block = this.#held.get(head); block; block = this.#held.get(block.parentRoot))
      chain.push(block);
    for (const block of chain.reverse()) this.#pass(this.#take(block));
  }

  dropAll(): void {
    for (const block of this.#held.values()) this.#take(block).chunk.buffer.release();
  }

  get #isFull(): boolean {
    return this.#memoryBytes > this.#limits.memoryBytes;
  }

  /** When memory is short, the oldest blocks of the heaviest branch pass, and other branches are dropped. */
  #passOldest(): void {
    this.#unweighedBytes = 0;
    const { weights, heaviest } = this.#weigh();
    const dropped = new Set<Root>();
    for (const block of this.#held.values()) {
      const { root, parentRoot } = block;
      const isBuried = (weights.get(root) ?? 0) >= this.#limits.descendantBytes;
      if (dropped.has(parentRoot) || (!isBuried && this.#isFull && !heaviest.has(root))) {
        dropped.add(root);
        this.#take(block).chunk.buffer.release();
      } else if (isBuried || this.#isFull) this.#pass(this.#take(block));
    }
  }

  /** The bytes of each block's descendants, and the blocks of the branch with the most bytes. */
  #weigh(): { weights: Map<Root, number>; heaviest: Set<Root> } {
    const weights = new Map<Root, number>();
    /** By parent. The blocks whose parents are not held share one entry. */
    const heaviestChild = new Map<Root | undefined, { root: Root; bytes: number }>();
    for (const block of [...this.#held.values()].reverse()) {
      const { root, parentRoot } = block;
      const bytes = (weights.get(root) ?? 0) + wireBytesOf(block);
      const parent = this.#held.has(parentRoot) ? parentRoot : undefined;
      weights.set(parentRoot, (weights.get(parentRoot) ?? 0) + bytes);
      if (bytes > (heaviestChild.get(parent)?.bytes ?? 0))
        heaviestChild.set(parent, { root, bytes });
    }
    const heaviest = new Set<Root>();
    for (let next = heaviestChild.get(undefined); next; next = heaviestChild.get(next.root))
      heaviest.add(next.root);
    return { weights, heaviest };
  }

  #take(block: DownloadedBlock): DownloadedBlock {
    const { bytes } = block.chunk.buffer;
    const others = (this.#buffers.get(bytes) ?? 0) - 1;
    this.#held.delete(block.root);
    if (others > 0) this.#buffers.set(bytes, others);
    else if (this.#buffers.delete(bytes)) this.#memoryBytes -= bytes.length;
    return block;
  }
}
