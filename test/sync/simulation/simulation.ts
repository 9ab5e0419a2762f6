import assert from "node:assert/strict";
import { BufferPool, PooledBuffer } from "../../../src/main/pool/buffer-pool.js";
import type { Batch } from "../../../src/main/sync/machine/batches.js";
import { Peer as MachinePeer } from "../../../src/main/sync/machine/peer.js";
import { Session } from "../../../src/main/sync/machine/session.js";
import { SyncMachine } from "../../../src/main/sync/machine/sync-machine.js";
import type { Download, SyncSettings } from "../../../src/main/sync/machine/types.js";
import { PeerScore } from "../../../src/main/sync/peer-score.js";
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
  readonly session: Session;
  readonly machine: SyncMachine;
  nowMs = 0;
  readonly #world: World;
  readonly #importing: Importing;
  /** The latest first. */
  readonly #events: { atMs: number; happen(): void }[] = [];
  readonly #peers = new Map<MachinePeer, Peer>();
  readonly #open = new Set<Batch>();
  readonly #buffers = new Set<PooledBuffer>();
  #heldBytes = 0;
  #largestBytes = 0;
  #toImport: (Download & Block)[] = [];
  #isImporting = false;

  constructor(world: World, settings: SyncSettings, importing: Importing) {
    this.#world = world;
    this.#importing = importing;
    this.session = new Session(world.facts, settings, {
      request: (peer, batch) => this.#send(peer, batch),
      import: (block) => {
        this.#toImport.push(block);
        this.#import();
      },
      report() {},
      heldBytes: () => this.#heldBytes,
    });
    this.machine = new SyncMachine(this.session);
  }

  after(ms: number, happen: () => void): void {
    const atMs = this.nowMs + ms;
    const at = this.#events.findLastIndex((event) => event.atMs > atMs);
    this.#events.splice(at + 1, 0, { atMs, happen });
  }

  join(peer: Peer): MachinePeer {
    const { id, head, byRoot } = peer;
    const source: any = { id, status: { head, finalized: head }, requestRoots: byRoot };
    const joined = new MachinePeer(source, new PeerScore(() => this.nowMs));
    this.#peers.set(joined, peer);
    this.machine.join(joined);
    return joined;
  }

  run(): void {
    const tick = () => this.after(TICK_MS, tick);
    tick();
    for (this.machine.advance(0); !this.machine.isDone; this.machine.advance(this.nowMs)) {
      this.nowMs = this.#events.at(-1)!.atMs;
      assert(this.nowMs < LONGEST_RUN_MS, "the sync does not end");
      for (let count = 0; this.#events.at(-1)!.atMs === this.nowMs; count++) {
        assert(count < 1e6, "time stands still");
        this.#events.pop()!.happen();
      }
    }
    assert.equal(this.#open.size + this.#buffers.size, 0, "requests or blocks are left over");
  }

  #take(batch: Batch, minBytes: number): PooledBuffer | undefined {
    const length = BufferPool.sizeFor(minBytes);
    if (!this.machine.hasRoom(batch, length)) return undefined;
    const buffer = new PooledBuffer({ length } as Buffer, () => {
      this.#heldBytes -= length;
      this.#buffers.delete(buffer);
    });
    this.#buffers.add(buffer);
    this.#heldBytes += length;
    this.#largestBytes = Math.max(this.#largestBytes, length);
    const { aheadBytes } = this.session.settings;
    assert(this.#heldBytes <= aheadBytes + this.#largestBytes, "too much is held");
    return buffer;
  }

  #send(peer: MachinePeer, batch: Batch): () => void {
    const { from, to, root } = batch;
    this.#open.add(batch);
    assert(root || (from >= 1 && from < to && to - from <= 1024), `a request for ${from} to ${to}`);
    const toPeer = [...this.#open].filter((open) => open.peer === peer);
    assert(toPeer.length <= 2, "more than two requests to one peer");
    const { latencyMs, blockMs, blockBytes, answer, byRoot } = this.#peers.get(peer)!;
    const { blocks, end } = root ? byRoot!(root) : answer({ from, to });
    let buffer = this.#take(batch, batch.bufferBytes);
    let start = 0;
    const deliver = (at: number): void => {
      const block = blocks[at];
      if (!this.#open.has(batch)) return;
      if (!block) {
        if (end !== "never") this.machine.ended(peer, batch, end && { code: end, message: end });
        return;
      }
      // Blocks share buffers.
      if (!buffer || start + blockBytes > buffer.bytes.length) {
        buffer?.release();
        buffer = this.#take(batch, Math.max(batch.bufferBytes, blockBytes));
        start = 0;
      }
      if (!buffer) {
        this.machine.ended(peer, batch, "cancelled");
        return;
      }
      buffer.retain();
      const chunk: any = { buffer, start, end: start + blockBytes };
      start += blockBytes;
      this.machine.received(peer, batch, { ...block, hasProof: block.flaw !== "no proof", chunk });
      this.after(blockMs, () => deliver(at + 1));
    };
    this.after(latencyMs, () => deliver(0));
    return () => this.#open.delete(batch) && buffer?.release();
  }

  #import(): void {
    if (this.#isImporting || this.#toImport.length === 0) return;
    this.#isImporting = true;
    this.after(this.#importing.commitMs, () => {
      for (const block of this.#toImport.slice(0, 64)) {
        assert(this.#buffers.has(block.chunk.buffer), "a block is released during its import");
        const result = this.#importing.crashes(block)
          ? { code: "WORKER_FAILED" as const, message: "this once" }
          : this.#world.import(block);
        if (typeof result !== "boolean") {
          this.#toImport = [];
          this.machine.rejected(result);
          break;
        }
        this.#toImport.shift();
        this.machine.committed(1);
      }
      this.#isImporting = false;
      this.#import();
    });
  }
}
