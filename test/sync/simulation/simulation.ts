import assert from "node:assert/strict";
import { BufferPool } from "../../../src/main/pool/buffer-pool.js";
import type { Command } from "../../../src/main/sync/machine/session.js";
import type { Request, Standing } from "../../../src/main/sync/machine/standing.js";
import { SyncMachine } from "../../../src/main/sync/machine/sync-machine.js";
import type { Download, SyncSettings } from "../../../src/main/sync/machine/terms.js";
import type { Peer } from "./peers.js";
import type { Block, World } from "./world.js";

const TICK_MS = 50;
const LONGEST_RUN_MS = 12 * 3_600_000;

export interface Importing {
  /** How long a group of blocks takes. */
  readonly commitMs: number;
  /** Whether our own verifier fails at this attempt. */
  crashes(block: Block): boolean;
}

/** Drives the machine as `RangeSync` does, in a time of its own, and checks its bounds at every step. */
export class Simulation {
  readonly machine: SyncMachine;
  nowMs = 0;
  readonly #world: World;
  readonly #settings: SyncSettings;
  readonly #importing: Importing;
  /** The latest first. */
  readonly #events: { atMs: number; happen(): void }[] = [];
  readonly #peers = new Map<Standing, Peer>();
  readonly #open = new Set<Request>();
  readonly #held = new Map<Download, Block>();
  #heldBytes = 0;
  #largestBytes = 0;
  #toImport: Download[] = [];
  #isImporting = false;

  constructor(world: World, settings: SyncSettings, importing: Importing) {
    this.#world = world;
    this.#settings = settings;
    this.#importing = importing;
    this.machine = new SyncMachine(world.facts, settings);
  }

  after(ms: number, happen: () => void): void {
    const atMs = this.nowMs + ms;
    const at = this.#events.findLastIndex((event) => event.atMs > atMs);
    this.#events.splice(at + 1, 0, { atMs, happen });
  }

  join(peer: Peer): Standing {
    const standing = this.machine.join(peer.id, { head: peer.head, finalized: peer.head });
    this.#peers.set(standing, peer);
    return standing;
  }

  run(): void {
    const tick = () => this.after(TICK_MS, tick);
    tick();
    for (;;) {
      this.machine.advance(this.nowMs);
      this.#carryOut();
      if (this.machine.isDone) break;
      this.nowMs = this.#events.at(-1)!.atMs;
      assert(this.nowMs < LONGEST_RUN_MS, "the sync does not end");
      while (this.#events.at(-1)!.atMs === this.nowMs) {
        this.#events.pop()!.happen();
        this.#carryOut();
      }
    }
    assert.equal(this.#open.size + this.#held.size, 0, "requests or blocks are left over");
  }

  #carryOut(): void {
    for (const command of this.machine.takeCommands()) this.#obey(command);
  }

  #obey(command: Command): void {
    if (command.kind === "request") this.#send(command.request);
    if (command.kind === "cancel") this.#open.delete(command.request);
    if (command.kind === "import") {
      assert(this.#held.has(command.block), "a block is imported after its release");
      this.#toImport.push(command.block);
      this.#import();
    }
    if (command.kind === "release") {
      assert(!this.#toImport.includes(command.block), "a block is released during its import");
      assert(this.#held.delete(command.block), "a block is released twice");
      this.#heldBytes -= command.block.sizeBytes;
    }
  }

  #send(request: Request): void {
    const { from, to, peer: standing } = request;
    this.#open.add(request);
    assert(from >= 1 && from < to && to - from <= 1024, `a request for ${from} to ${to}`);
    const toPeer = [...this.#open].filter(({ peer }) => peer === standing);
    assert(toPeer.length <= 2, "more than two requests to one peer");
    const { latencyMs, blockMs, blockBytes: wireBytes, answer } = this.#peers.get(standing)!;
    const { blocks, end } = answer(request);
    let roomBytes = 0;
    const deliver = (at: number): void => {
      const block = blocks[at];
      if (!this.#open.has(request)) return;
      if (!block) {
        if (end !== "never") this.machine.ended(request, end && { code: end, message: end });
        return;
      }
      // Blocks share buffers, and the first in each counts for all of it.
      const sizeBytes =
        wireBytes > roomBytes ? BufferPool.sizeFor(Math.max(request.bufferBytes, wireBytes)) : 0;
      if (sizeBytes > 0 && !this.machine.reserve(request, sizeBytes)) return;
      roomBytes = (sizeBytes || roomBytes) - wireBytes;
      const hasProof = block.flaw !== "no proof";
      const download = { ...block, hasProof, wireBytes, sizeBytes, chunk: undefined as any };
      this.#held.set(download, block);
      this.#heldBytes += sizeBytes;
      this.#largestBytes = Math.max(this.#largestBytes, sizeBytes);
      assert(this.#heldBytes <= this.#settings.aheadBytes + this.#largestBytes, "too much is held");
      this.machine.received(request, download);
      this.after(blockMs, () => deliver(at + 1));
    };
    this.after(latencyMs, () => deliver(0));
  }

  #import(): void {
    if (this.#isImporting || this.#toImport.length === 0) return;
    this.#isImporting = true;
    this.after(this.#importing.commitMs, () => {
      for (const download of this.#toImport.slice(0, 64)) {
        const block = this.#held.get(download)!;
        const result = this.#importing.crashes(block)
          ? { code: "WORKER_FAILED" as const, message: "this once" }
          : this.#world.import(block);
        if (typeof result !== "boolean") {
          this.#toImport = [];
          this.machine.rejected(result);
          break;
        }
        this.#toImport.shift();
        this.machine.committed(1, result);
      }
      this.#isImporting = false;
      this.#import();
    });
  }
}
