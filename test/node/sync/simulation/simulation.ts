import assert from "node:assert/strict";
import { setImmediate } from "node:timers";
import { vi } from "vitest";
import { PeerSet, type SyncOptions, type SyncResult } from "../../../../src/index.js";
import { NO_PROGRESS } from "../../../../src/main/engine/ingest/import-result.js";
import { PooledBuffer } from "../../../../src/main/engine/pool/buffer-pool.js";
import type { BlockQuery, DownloadOptions } from "../../../../src/main/node/sync/download.js";
import { RangeSync } from "../../../../src/main/node/sync/range-sync.js";
import { VerityError } from "../../../../src/shared/errors.js";
import type { Peer } from "./peers.js";
import type { Block, World } from "./world.js";

const LONGEST_RUN_MS = 12 * 3_600_000;
const realSetImmediate = setImmediate;

export interface Importing {
  /** How long a group of blocks takes. */
  readonly commitMs: number;
  /** Whether our own verifier fails at this attempt. */
  crashes(block: Block): boolean;
}

/**
 * Runs a sync in a time of its own, on peers and a database that know blocks only by name, and checks
 * its bounds at every step. The test must mock `setImmediate`.
 */
export class Simulation {
  readonly peers = new PeerSet();
  nowMs = 0;
  readonly #world: World;
  readonly #options: SyncOptions & { aheadBytes: number };
  readonly #importing: Importing;
  /** The latest first. */
  readonly #events: { atMs: number; happen(): void }[] = [];
  readonly #open = new Set<{ peer: string }>();
  readonly #buffers = new Set<PooledBuffer>();
  #largestBytes = 0;

  constructor(world: World, options: SyncOptions & { aheadBytes: number }, importing: Importing) {
    this.#world = world;
    this.#options = options;
    this.#importing = importing;
  }

  after(ms: number, happen: () => void) {
    const event = { atMs: this.nowMs + ms, happen };
    this.#events.splice(this.#events.findLastIndex(({ atMs }) => atMs > event.atMs) + 1, 0, event);
    return event;
  }

  /** Adds a peer, or tells its new head. */
  set(peer: Peer): void {
    const { id, head, byRoot } = peer;
    this.peers.set({
      id,
      status: { head, finalized: head },
      requestRoots: byRoot,
      simulated: peer,
    } as any);
  }

  async run(): Promise<SyncResult> {
    vi.stubGlobal("performance", { now: () => this.nowMs });
    vi.stubGlobal("setTimeout", (happen: () => void, ms: number) => this.after(ms, happen));
    vi.stubGlobal("clearTimeout", (event: any) => Object.assign(event ?? {}, { happen() {} }));
    try {
      const { signal } = new AbortController();
      const sync = new RangeSync(this.#deps(), this.peers, { ...this.#options, signal } as any);
      this.peers.onChange(sync.wake);
      let isDone = false;
      const result = sync.run().finally(() => (isDone = true));
      result.catch(() => {});
      for (await new Promise(realSetImmediate); !isDone; await new Promise(realSetImmediate)) {
        this.nowMs = this.#events.at(-1)!.atMs;
        assert(this.nowMs < LONGEST_RUN_MS, "the sync does not end");
        while (this.#events.at(-1)?.atMs === this.nowMs) this.#events.pop()!.happen();
      }
      await result;
      assert.equal(this.#open.size + this.#buffers.size, 0, "requests or blocks are left over");
      return result;
    } finally {
      vi.unstubAllGlobals();
    }
  }

  #deps(): any {
    return {
      chain: this.#world.chain,
      buffers: { take: (length: number, onFree: () => void) => this.#take(length, onFree) },
      download: (source: any, query: BlockQuery, options: DownloadOptions) =>
        this.#download(source.simulated, query, options),
      importChunks: (source: any, onProgress: any) => this.#import(source, onProgress),
      onRejected() {},
      onNewerBlocks() {},
    };
  }

  #take(length: number, onFree: () => void): PooledBuffer {
    const buffer = new PooledBuffer({ length } as Buffer, () => {
      this.#buffers.delete(buffer);
      onFree();
    });
    this.#buffers.add(buffer);
    this.#largestBytes = Math.max(this.#largestBytes, length);
    const heldBytes = [...this.#buffers].reduce((sum, { bytes }) => sum + bytes.length, 0);
    assert(heldBytes <= this.#options.aheadBytes + this.#largestBytes, "too much is held");
    return buffer;
  }

  #sleep(ms: number): Promise<void> {
    return new Promise((resolve) => this.after(ms, resolve));
  }

  async #download(peer: Peer, query: BlockQuery, options: DownloadOptions): Promise<void> {
    const { from, to, root } = query;
    const { bufferBytes, take, signal, onBlock } = options;
    const request = { peer: peer.id };
    const { latencyMs, blockMs, blockBytes } = peer;
    assert(root || (from >= 1 && from < to && to - from <= 1024), `a request for ${from} to ${to}`);
    const toPeer = [...this.#open].filter((open) => open.peer === peer.id);
    assert(toPeer.length < 2, "more than two requests to one peer");
    let [buffer, start] = [take(bufferBytes) as PooledBuffer | undefined, 0];
    this.#open.add(request);
    signal.addEventListener("abort", () => this.#open.delete(request) && buffer?.release());
    const { blocks, end } = root ? peer.byRoot!(root) : peer.answer({ from, to });
    await this.#sleep(latencyMs);
    for (const block of blocks) {
      if (!this.#open.has(request)) return;
      // Blocks share buffers.
      if (start + blockBytes > buffer!.bytes.length) {
        buffer!.release();
        [buffer, start] = [undefined, 0];
        buffer = take(Math.max(bufferBytes, blockBytes));
      }
      const chunk: any = { block, buffer, start, end: start + blockBytes };
      start += blockBytes;
      onBlock({ ...block, hasProof: block.flaw !== "no proof", chunk });
      if (blockMs > 0) await this.#sleep(blockMs);
    }
    if (end === "never") await new Promise(() => {});
    else if (end) throw new VerityError(end, end);
  }

  async #import(source: any, onProgress: (progress: unknown) => void) {
    let progress = NO_PROGRESS;
    for (let chunks = await source.read(); chunks.length > 0; chunks = await source.read()) {
      for (const [at, { block, buffer }] of chunks.entries()) {
        if (at % 64 === 0) await this.#sleep(this.#importing.commitMs);
        assert(this.#buffers.has(buffer), "a block is released during its import");
        const result = this.#importing.crashes(block)
          ? { code: "WORKER_FAILED", message: "this once" }
          : this.#world.import(block);
        if (typeof result !== "boolean") {
          source.close();
          return { failure: result };
        }
        progress = { ...progress, imported: progress.imported + Number(result), last: block };
        onProgress(progress);
      }
    }
    return {};
  }
}
