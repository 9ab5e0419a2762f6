import { deferred } from "../../shared/async.js";
import type { Root } from "../../shared/bytes.js";
import { type ImportFailure, type ImportProgress, NO_PROGRESS } from "../ingest/import-result.js";
import type { ReceivedChunk } from "../ingest/response-reader.js";
import type { Download } from "./batch.js";
import { logRejectedChunk } from "./log-rejected-chunk.js";
import type { PeerSyncState } from "./peer-sync-state.js";
import type { SyncContext } from "./sync-context.js";

export interface SentBlock {
  readonly block: Download;
  readonly peer: PeerSyncState;
}

/** The block that an import stopped at, and why. */
export interface FailedBlock extends SentBlock {
  readonly failure: ImportFailure;
}

/** Imports the blocks of one pass as one response, so that the pipeline stays full. */
export class Importer {
  /** Given and not yet committed, in order. Each holds its buffer until then. */
  readonly pending = new Map<Root, SentBlock>();
  progress = NO_PROGRESS;
  isClosed = false;
  readonly #sync: SyncContext;
  readonly #unread: ReceivedChunk[] = [];
  readonly #result: Promise<{ failure?: ImportFailure }>;
  #changed = deferred();
  #headSlot: number;

  constructor(sync: SyncContext, onCommit: (peer: PeerSyncState) => void) {
    this.#sync = sync;
    this.#headSlot = sync.deps.forkChoice.head.slot;
    const read = async (): Promise<ReceivedChunk[]> => {
      this.#changed = deferred();
      if (this.#unread.length === 0 && !this.isClosed) await this.#changed.promise;
      return this.#unread.splice(0);
    };
    this.#result = sync.deps.ingest.importChunks(
      { read, close: () => this.#close() },
      { signal: sync.options.signal, onProgress: (now) => this.#committed(now, onCommit) },
    );
    this.#result.catch(() => this.#close());
  }

  add(sent: SentBlock): void {
    this.pending.set(sent.block.root, sent);
    this.#unread.push(sent.block.chunk);
    this.#changed.resolve();
  }

  /** Waits for what was given. Returns the block that failed, if one did. */
  async finish(): Promise<FailedBlock | undefined> {
    this.#close();
    try {
      const { failure } = await this.#result;
      const [sent] = this.pending.values();
      if (!failure || !sent) return undefined;
      // An empty proof says only that the peer has none.
      if (failure.code !== "INVALID_BLOCK_PROOF" || sent.block.hasProof)
        logRejectedChunk(this.#sync.deps.rejections, sent.block.chunk, failure, sent.peer.source);
      return { ...sent, failure };
    } finally {
      for (const { block } of this.pending.values()) block.chunk.buffer.release();
      this.pending.clear();
    }
  }

  #close(): void {
    this.isClosed = true;
    this.#changed.resolve();
    this.#sync.wake();
  }

  #committed(now: ImportProgress, onCommit: (peer: PeerSyncState) => void): void {
    const { stored, deps, options } = this.#sync;
    for (const [root, { block, peer }] of this.pending) {
      this.pending.delete(root);
      block.chunk.buffer.release();
      onCommit(peer);
      if (root === now.last?.root) break;
    }
    const { slot } = deps.forkChoice.head;
    if (now.imported > 0 && slot > this.#headSlot) deps.syncActivity.movedHead(this.#sync);
    this.#headSlot = slot;
    stored.imported += now.imported - this.progress.imported;
    stored.backfilled += now.backfilled - this.progress.backfilled;
    this.progress = now;
    this.#sync.wake();
    if (options.onProgress && now.last)
      deps.events.notify("progress", options.onProgress, now.last);
  }
}
