import { EventEmitter, once } from "node:events";
import { onTestFinished } from "vitest";
import type { ChainFeed, DurableChain, FeedBlock } from "../../src/main/chain/feed.js";
import { ModuleHost } from "../../src/main/modules/module-host.js";
import { silentLogger } from "../../src/main/telemetry/logger.js";
import { type BlockRef, fromHex, type Root, refOf, toHex } from "../../src/shared/bytes.js";
import { BlockBody, BlockHeader } from "../../src/shared/ssz/types.js";
import { scratchFolder } from "../support/files.js";
import { writeModule } from "../support/modules.js";

/** A tree of empty blocks whose head and finality the test sets. */
class ScriptedFeed implements ChainFeed {
  readonly anchor: BlockRef = { slot: 0, root: `0x${"aa".repeat(32)}` };
  private chain: DurableChain = { head: this.anchor, finalized: this.anchor };
  private readonly blocks = new Map<Root, FeedBlock>();
  private readonly changes = new EventEmitter();
  waiting = 0;
  reads = 0;

  /** Adds a block at each slot and makes the last one the head. */
  extend(slots: number[], from = this.chain.head): BlockRef[] {
    let parent = from;
    const added = slots.map((slot) => {
      const value = {
        ...BlockHeader.defaultValue(),
        slot: BigInt(slot),
        proposerIndex: BigInt(this.blocks.size),
        parentRoot: fromHex(parent.root),
      };
      const root = toHex(BlockHeader.hashTreeRoot(value));
      const header = BlockHeader.serialize(value);
      const body = BlockBody.serialize({ attestations: [] });
      this.blocks.set(root, { slot, root, parentRoot: parent.root, header, body });
      parent = { slot, root };
      return parent;
    });
    this.set({ head: parent });
    return added;
  }

  set(change: Partial<DurableChain>): void {
    this.chain = { ...this.chain, ...change };
    this.changes.emit("change");
  }

  durable = () => this.chain;
  sync = async () => {};

  async waitForChange(seen: DurableChain, signal: AbortSignal): Promise<void> {
    this.waiting++;
    if (seen === this.chain) await once(this.changes, "change", { signal }).catch(() => {});
    this.waiting--;
  }

  route(from: Root, to: Root, limit: number) {
    if (from !== this.anchor.root && !this.blocks.has(from)) return undefined;
    const [left, joined] = [this.ancestry(from), this.ancestry(to)];
    const reverted = [...left.difference(joined)].slice(0, limit);
    const applied = [...joined.difference(left)].reverse().slice(0, limit - reverted.length);
    return { reverted: reverted.map(refOf), applied: applied.map(refOf) };
  }

  async readBlocks(blocks: readonly BlockRef[]): Promise<FeedBlock[]> {
    this.reads++;
    return blocks.map(({ root }) => this.blocks.get(root)!);
  }

  private ancestry(root: Root) {
    const all = new Set<FeedBlock>();
    for (let at = this.blocks.get(root); at; at = this.blocks.get(at.parentRoot)) all.add(at);
    const difference = (other: { all: Set<FeedBlock> }) =>
      [...all].filter((block) => !other.all.has(block));
    return { all, difference };
  }
}

export const slotsUpTo = (last: number) => Array.from({ length: last }, (_, index) => index + 1);

export function startHost(feed = new ScriptedFeed(), datadir = scratchFolder()) {
  const log: string[] = [];
  const note = (line: string) => void log.push(line);
  const logger = { ...silentLogger, info: note, warn: note, error: note };
  const host = new ModuleHost({ datadir, readOnly: false, feed, logger });
  onTestFinished(() => host.close());
  const load = (name: string, source: string, settings?: string) =>
    host.load(writeModule(datadir, name, source, settings));
  return { host, feed, datadir, log, load };
}

/** Waits for a condition, with a limit that only guards against a hang. */
export const PATIENTLY = { timeout: 120_000, interval: 5 };
