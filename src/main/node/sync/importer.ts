import { deferred } from "../../../shared/async/promises.js";
import type { Root } from "../../../shared/bytes.js";
import {
  type ImportFailure,
  type ImportProgress,
  NO_PROGRESS,
} from "../../engine/ingest/import-result.js";
import type { ChunkSource, ReceivedChunk } from "../../engine/ingest/response-reader.js";
import type { DownloadedBlock } from "./batch.js";
import type { LocalChain } from "./local-chain.js";
import { type GateLimits, StatusGate } from "./status-gate.js";
import type { PeerState } from "./sync-peers.js";

/**
 * Imports the chunks of a source as one response. It reports every block in order, known ones too, without
 * waiting for more input, and `last` names the newest.
 */
export type ImportChunks = (
  source: ChunkSource,
  onProgress: (progress: ImportProgress) => void,
) => Promise<{ readonly failure?: ImportFailure }>;

/** The block that an import stopped at, and why. */
export type FailedBlock = DownloadedBlock & { readonly failure: ImportFailure };

/** What one commit stored. */
export interface CommittedBlocks extends Pick<ImportProgress, "imported" | "backfilled" | "last"> {
  readonly senders: ReadonlySet<PeerState>;
}

export interface ImporterDeps {
  readonly chain: LocalChain;
  readonly importChunks: ImportChunks;
  /** With them, a block above the checkpoint must first pass a `StatusGate`. */
  readonly gateLimits: GateLimits | undefined;
  /** Blocks above the head have been shown to exist. */
  onNewerBlocks(): void;
  onCommit(blocks: CommittedBlocks): void;
  /** The import takes no more blocks. */
  onClose(): void;
}

/** Imports the blocks of one pass as one response, so that the pipeline stays full. */
export class Importer {
  /** Given and not yet committed, in order. Each holds its buffer until then. */
  readonly pending = new Map<Root, DownloadedBlock>();
  isClosed = false;
  readonly #deps: ImporterDeps;
  readonly #gate: StatusGate | undefined;
  readonly #unread: ReceivedChunk[] = [];
  readonly #result: ReturnType<ImportChunks>;
  #progress = NO_PROGRESS;
  #changed = deferred();
  #headSlot: number;

  constructor(deps: ImporterDeps) {
    this.#deps = deps;
    this.#gate = deps.gateLimits && new StatusGate(deps.gateLimits, (block) => this.add(block));
    this.#headSlot = deps.chain.headSlot();
    const source = { read: () => this.#read(), close: () => this.#close() };
    this.#result = deps.importChunks(source, (progress) => this.#onCommit(progress));
    this.#result.then(source.close, source.close);
  }

  get hasCommitted(): boolean {
    return this.#progress.last !== undefined;
  }

  /** The blocks that it holds, those at the gate included. */
  get blockCount(): number {
    return this.pending.size + (this.#gate?.size ?? 0);
  }

  /** Whether the block is stored, or on its way. */
  has(root: Root): boolean {
    return this.pending.has(root) || this.#gate?.has(root) || this.#deps.chain.has(root);
  }

  /** For a block above the checkpoint, whose parent it `has`. */
  offer(block: DownloadedBlock): void {
    if (!this.#gate) {
      this.add(block);
      return;
    }
    this.#gate.add(block);
    // At the gate a block cannot move the head yet.
    if (block.slot > this.#deps.chain.headSlot()) this.#deps.onNewerBlocks();
  }

  add(block: DownloadedBlock): void {
    this.pending.set(block.root, block);
    this.#unread.push(block.chunk);
    this.#changed.resolve();
  }

  onHeadReported(root: Root): void {
    this.#gate?.report(root);
  }

  /** Waits for what was given. `onFailure` gets the block that failed, if one did, while it is readable. */
  async finish(onFailure: (block: FailedBlock) => void): Promise<void> {
    this.#close();
    try {
      const { failure } = await this.#result;
      // All the blocks before the failed one are committed.
      const [block] = this.pending.values();
      if (failure && block) onFailure({ ...block, failure });
    } finally {
      for (const { chunk } of this.pending.values()) chunk.buffer.release();
      this.#gate?.dropAll();
    }
  }

  async #read(): Promise<ReceivedChunk[]> {
    this.#changed = deferred();
    if (this.#unread.length === 0 && !this.isClosed) await this.#changed.promise;
    return this.#unread.splice(0);
  }

  #close(): void {
    this.isClosed = true;
    this.#changed.resolve();
    this.#deps.onClose();
  }

  #onCommit(progress: ImportProgress): void {
    const { chain, onNewerBlocks, onCommit } = this.#deps;
    const { last } = progress;
    const senders = new Set<PeerState>();
    for (const [root, { chunk, peer }] of this.pending) {
      this.pending.delete(root);
      chunk.buffer.release();
      senders.add(peer);
      if (root === last?.root) break;
    }
    if (progress.imported > 0 && chain.headSlot() > this.#headSlot) onNewerBlocks();
    this.#headSlot = chain.headSlot();
    const imported = progress.imported - this.#progress.imported;
    const backfilled = progress.backfilled - this.#progress.backfilled;
    this.#progress = progress;
    onCommit({ imported, backfilled, last, senders });
  }
}
