import type { Root } from "../../shared/bytes.js";
import type { SentBlock } from "./importer.js";

/** Blocks that connect, and wait for a descendant to be the head that a peer announces. */
export class UnannouncedBlocks {
  /** The size of the buffers that hold the blocks. Each is counted with its first block. */
  bytes = 0;
  /** Parents come before their children. */
  readonly held = new Map<Root, SentBlock & { readonly bytes: number; hasChild: boolean }>();
  #lastBuffer: unknown;

  add({ block, peer }: SentBlock): void {
    const { buffer } = block.chunk;
    const bytes = buffer === this.#lastBuffer ? 0 : buffer.bytes.length;
    const parent = this.held.get(block.parentRoot);
    if (parent) parent.hasChild = true;
    this.held.set(block.root, { block, peer, bytes, hasChild: false });
    this.bytes += bytes;
    this.#lastBuffer = buffer;
  }

  /** Removes a block and its ancestors, and returns them oldest first. */
  takeChainOf(tip: Root): SentBlock[] {
    const chain: SentBlock[] = [];
    for (let sent = this.#take(tip); sent; sent = this.#take(sent.block.parentRoot))
      chain.push(sent);
    return chain.reverse();
  }

  /** Removes the oldest block, and returns it unless the later blocks are on another branch. */
  takeOldest(): SentBlock[] {
    const [oldest] = this.held.values();
    if (!oldest) return [];
    this.#take(oldest.block.root);
    if (oldest.hasChild || this.held.size === 0) return [oldest];
    oldest.block.chunk.buffer.release();
    return [];
  }

  #take(root: Root): SentBlock | undefined {
    const sent = this.held.get(root);
    this.held.delete(root);
    this.bytes -= sent?.bytes ?? 0;
    return sent;
  }
}
