import type { Root } from "../../../shared/bytes.js";
import type { AcceptedBlock } from "./pass.js";

/** Blocks that connect, and wait for a descendant to be the head that a peer announces. */
export class UnannouncedBlocks {
  /** Of the buffers that they lie in. */
  bytes = 0;
  /** Parents come before their children. */
  #blocks: AcceptedBlock[] = [];

  add(accepted: AcceptedBlock): void {
    const { buffer } = accepted.block.chunk;
    if (buffer !== this.#blocks.at(-1)?.block.chunk.buffer) this.bytes += buffer.bytes.length;
    this.#blocks.push(accepted);
  }

  /** Removes these heads and their ancestors. */
  takeChainsOf(heads: readonly Root[]): AcceptedBlock[] {
    const chains = this.#chainsOf(heads);
    return this.#take(({ block }) => chains.has(block.root));
  }

  /** Removes the oldest blocks. Those that the newer half does not build on are on a side branch. */
  takeOldest(): { onChain: AcceptedBlock[]; onSide: AcceptedBlock[] } {
    const { length } = this.#blocks;
    const newer = this.#blocks.slice(Math.floor(length / 2));
    const chains = this.#chainsOf(newer.map(({ block }) => block.root));
    const oldest = this.#take((_, at) => at < length / 16);
    return {
      onChain: oldest.filter(({ block }) => chains.has(block.root)),
      onSide: oldest.filter(({ block }) => !chains.has(block.root)),
    };
  }

  takeAll(): AcceptedBlock[] {
    return this.#take(() => true);
  }

  #chainsOf(tips: readonly Root[]): Set<Root> {
    const roots = new Set(tips);
    for (const { block } of this.#blocks.toReversed())
      if (roots.has(block.root)) roots.add(block.parentRoot);
    return roots;
  }

  #take(isTaken: (accepted: AcceptedBlock, at: number) => boolean): AcceptedBlock[] {
    const taken: AcceptedBlock[] = [];
    this.bytes = 0;
    this.#blocks.splice(0).forEach((accepted, at) => {
      if (isTaken(accepted, at)) taken.push(accepted);
      else this.add(accepted);
    });
    return taken;
  }
}
