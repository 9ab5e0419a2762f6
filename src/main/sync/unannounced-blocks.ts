import type { Root } from "../../shared/bytes.js";
import type { Download } from "./batch.js";

/** Keeps blocks from the importer until a descendant is the head that a peer announces. */
export class UnannouncedBlocks {
  /** Parents come before their children. Each buffer's size is counted with its first block. */
  readonly held = new Map<Root, { block: Download; bytes: number; hasChild: boolean }>();
  readonly #release: (block: Download) => void;
  #freeBytes: number;
  #lastBuffer: unknown;

  constructor(limitBytes: number, release: (block: Download) => void) {
    this.#release = release;
    this.#freeBytes = limitBytes;
  }

  /** Past the limit the oldest block is imported, or dropped if the later ones are on another branch. */
  add(block: Download): void {
    const { buffer } = block.chunk;
    const bytes = buffer === this.#lastBuffer ? 0 : buffer.bytes.length;
    const parent = this.held.get(block.parentRoot);
    if (parent) parent.hasChild = true;
    this.held.set(block.root, { block, bytes, hasChild: false });
    this.#freeBytes -= bytes;
    this.#lastBuffer = buffer;
    for (const [root, oldest] of this.held) {
      if (this.#freeBytes >= 0) break;
      this.#take(root);
      if (oldest.hasChild || this.held.size === 0) this.#release(oldest.block);
      else oldest.block.chunk.buffer.release();
    }
  }

  /** Imports the block `head` and its ancestors, as far as they are held. */
  announce(head: Root): void {
    const chain: Download[] = [];
    for (let block = this.#take(head); block; block = this.#take(block.parentRoot))
      chain.push(block);
    for (const block of chain.reverse()) this.#release(block);
  }

  #take(root: Root): Download | undefined {
    const entry = this.held.get(root);
    this.held.delete(root);
    this.#freeBytes += entry?.bytes ?? 0;
    return entry?.block;
  }
}
