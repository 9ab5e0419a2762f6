import { EventEmitter, once } from "node:events";
import { onTestFinished } from "vitest";
import type { HistoryOutlook } from "../../src/main/engine/chain/history/history-outlook.js";
import type { HistoryRuns } from "../../src/main/engine/chain/history/history-runs.js";
import type {
  ChainFeed,
  DurableChain,
  FeedBlock,
} from "../../src/main/engine/chain/reads/chain-feed.js";
import { ModuleHost } from "../../src/main/modules/module-host.js";
import { type BlockRef, fromHex, type Root, refOf, toHex } from "../../src/shared/bytes.js";
import { BlockBody, BlockHeader } from "../../src/shared/ssz/containers.js";
import { scratchFolder } from "../support/files.js";
import { silentLogger } from "../support/logger.js";
import { dump, writeModule } from "../support/modules.js";

type ScriptedBlock = FeedBlock & { parentRoot: Root };

/** A tree of empty blocks whose head and finality the test sets. */
class ScriptedFeed implements ChainFeed {
  readonly anchor: BlockRef = { slot: 0, root: `0x${"aa".repeat(32)}` };
  private chain: DurableChain = { head: this.anchor, finalized: this.anchor };
  private readonly blocks = new Map<Root, ScriptedBlock>();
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
      const checkpoints = { justified: parent, finalized: this.anchor };
      this.blocks.set(root, { slot, root, parentRoot: parent.root, header, body, checkpoints });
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
  committedHead = () => this.chain.head;
  sync = async () => {};

  async waitForChange(seen: DurableChain, signal: AbortSignal): Promise<void> {
    this.waiting++;
    if (seen === this.chain) await once(this.changes, "change", { signal }).catch(() => {});
    this.waiting--;
  }

  readonly outlook = { changed: new Promise(() => {}) } as HistoryOutlook;
  history = () =>
    ({ anchor: this.anchor, checkpoint: this.anchor, storedFromSlot: 0 }) as HistoryRuns;
  statesDue = () => undefined;
  readState = async (block: Root) => fromHex(block);
  knows = ({ root }: BlockRef) => root === this.anchor.root || this.blocks.has(root);

  ancestorAt({ root }: BlockRef, slot: number): BlockRef {
    let at = this.blocks.get(root);
    while (at && at.slot > slot) at = this.blocks.get(at.parentRoot);
    return refOf(at ?? this.anchor);
  }

  route(from: BlockRef, to: BlockRef, limit: number) {
    const [left, joined] = [this.ancestry(from.root), this.ancestry(to.root)];
    const reverted = [...left.difference(joined)].slice(0, limit);
    const applied = [...joined.difference(left)].reverse().slice(0, limit - reverted.length);
    return { reverted: reverted.map(refOf), applied: applied.map(refOf) };
  }

  async readBlocks(blocks: readonly BlockRef[]): Promise<FeedBlock[]> {
    this.reads++;
    return blocks.map(({ root }) => this.blocks.get(root)!);
  }

  private ancestry(root: Root) {
    const all = new Set<ScriptedBlock>();
    for (let at = this.blocks.get(root); at; at = this.blocks.get(at.parentRoot)) all.add(at);
    const difference = (other: { all: Set<ScriptedBlock> }) =>
      [...all].filter((block) => !other.all.has(block));
    return { all, difference };
  }
}

export const MANUAL = 'reverts = "manual"\n';

export const slotsUpTo = (last: number) => Array.from({ length: last }, (_, index) => index + 1);

const chainInfo = { genesisTime: 1234, constants: { validators: new Uint8Array(224).fill(1) } };

/** Appends each event to the key "events", and then runs `after`. */
export const recorder = (after = "") => `
  export async function onEvent(event, store, chain) {
    const { slot } = event.block ?? event.checkpoint;
    const sign = { "block-applied": "+", "block-reverted": "-", finalized: "f" }[event.type];
    lib.setJson(store, "events", (lib.getJson(store, "events") ?? "") + sign + slot);
    ${after}
  }`;

export const eventsOf = async (datadir: string, name = "a") =>
  JSON.parse((await dump(datadir, name)).events ?? '""');

export function startHost(feed = new ScriptedFeed(), datadir = scratchFolder()) {
  const log: string[] = [];
  const note = (line: string) => void log.push(line);
  const logger = { ...silentLogger, info: note, warn: note, error: note };
  const registry = chainInfo.constants.validators;
  const timing = { genesisTime: chainInfo.genesisTime, slotMs: 4000 };
  const host = new ModuleHost({ datadir, readOnly: false, feed, registry, timing, logger });
  onTestFinished(() => host.close());
  const load = (name: string, source: string, settings?: string) =>
    host.load(writeModule(datadir, name, source, settings));
  return { host, feed, datadir, log, load };
}

/** Waits for a condition, with a limit that only guards against a hang. */
export const PATIENTLY = { timeout: 120_000, interval: 5 };
