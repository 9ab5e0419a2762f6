import type { Root } from "../../shared/bytes.js";
import type { SentBlock } from "./importer.js";

/** Blocks that connect, and wait for a descendant to be the head that a peer announces. */
export class UnannouncedBlocks {
  /** Of the buffers that they lie in. */
  bytes = 0;
  /** Parents come before their children. */
  readonly held = new Map<Root, SentBlock>();
  #lastBuffer: unknown;

  add(sent: SentBlock): void {
    const { buffer } = sent.block.chunk;
    if (buffer !== this.#lastBuffer) this.bytes += buffer.bytes.length;
    this.#lastBuffer = buffer;
    this.held.set(sent.block.root, sent);
  }

  /** Returns `tips` and their ancestors among the oldest `count` blocks. With `dropsOthers`, the rest of those go. */
  take(tips: readonly Root[], count = this.held.size, dropsOthers = false): SentBlock[] {
    const [all, roots] = [[...this.held.values()], new Set(tips)];
    for (const { block } of all.toReversed())
      if (roots.has(block.root)) roots.add(block.parentRoot);
    this.held.clear();
    this.bytes = 0;
    this.#lastBuffer = undefined;
    return all.filter((sent, at) => {
      if (at < count && roots.has(sent.block.root)) return true;
      if (at < count && dropsOthers) sent.block.chunk.buffer.release();
      else this.add(sent);
      return false;
    });
  }

  /** Makes room. Of the oldest blocks, those that no later one builds on are dropped. */
  takeOldest(): SentBlock[] {
    const count = Math.ceil(this.held.size / 16);
    return this.take([...this.held.keys()].slice(Math.min(count, this.held.size - 1)), count, true);
  }
}
