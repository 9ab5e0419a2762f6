import { deferred } from "../../shared/async.js";
import type { Root } from "../../shared/bytes.js";
import { type ImportFailure, type ImportProgress, NO_PROGRESS } from "../ingest/import-result.js";
import type { ReceivedChunk } from "../ingest/response-reader.js";
import type { Download } from "./batch.js";
import { StatusGate } from "./status-gate.js";
import type { SyncContext } from "./sync-context.js";

/** The block that an import stopped at, and why. */
export type FailedBlock = Download & { readonly failure: ImportFailure };

/** Imports the blocks of one pass as one response, so that the pipeline stays full. */
export class Importer {
  /** Given and not yet committed, in order. Each holds its buffer until then. */
  readonly pending = new Map<Root, Download>();
  readonly gate: StatusGate;
  progress = NO_PROGRESS;
  isClosed = false;
  readonly #sync: SyncContext;
  readonly #unread: ReceivedChunk[] = [];
  readonly #result: Promise<{ failure?: ImportFailure }>;
  #changed = deferred();
  #headSlot: number;

  constructor(sync: SyncContext, onCommit: (block: Download) => void) {
    this.#sync = sync;
    const { aheadBytes, signal, isLookup } = sync.options;
    // A lookup's blocks all lead to one root, and none may pass before that has come.
    const limits = isLookup
      ? { descendantBytes: Number.POSITIVE_INFINITY, memoryBytes: Number.POSITIVE_INFINITY }
      : { descendantBytes: aheadBytes / 4, memoryBytes: aheadBytes / 2 };
    this.gate = new StatusGate(limits, (block) => this.add(block));
    this.#headSlot = sync.deps.forkChoice.head.slot;
    const read = async (): Promise<ReceivedChunk[]> => {
      this.#changed = deferred();
      if (this.#unread.length === 0 && !this.isClosed) await this.#changed.promise;
      return this.#unread.splice(0);
    };
    this.#result = sync.deps.ingest.importChunks(
      { read, close: this.#close },
      { signal, isLookup, onProgress: (now) => this.#committed(now, onCommit) },
    );
    this.#result.catch(this.#close);
  }

  /** Whether the block is stored, or on its way. */
  has(root: Root): boolean {
    return this.pending.has(root) || this.gate.has(root) || this.#sync.holds(root);
  }

  /** For a block above the anchor, whose parent it `has`. */
  offer(block: Download): void {
    if (this.#sync.options.announcedOnly) this.gate.add(block);
    else this.add(block);
  }

  add(block: Download): void {
    this.pending.set(block.root, block);
    this.#unread.push(block.chunk);
    this.#changed.resolve();
  }

  /** Waits for what was given. `onEnd` gets the block that failed, if one did, while it is readable. */
  async finish(onEnd: (failed?: FailedBlock) => void): Promise<void> {
    this.#close();
    try {
      const { failure } = await this.#result;
      const [block] = this.pending.values();
      if (!this.#sync.options.signal.aborted) onEnd(failure && block && { ...block, failure });
    } finally {
      for (const { chunk } of this.pending.values()) chunk.buffer.release();
      this.gate.dropAll();
    }
  }

  readonly #close = (): void => {
    this.isClosed = true;
    this.#changed.resolve();
    this.#sync.wake();
  };

  #committed(now: ImportProgress, onCommit: (block: Download) => void): void {
    const { stored, deps, options, wake } = this.#sync;
    for (const [root, block] of this.pending) {
      this.pending.delete(root);
      block.chunk.buffer.release();
      onCommit(block);
      if (root === now.last?.root) break;
    }
    const { slot } = deps.forkChoice.head;
    if (now.imported > 0 && slot > this.#headSlot) deps.syncActivity.movedHead(this.#sync);
    this.#headSlot = slot;
    stored.imported += now.imported - this.progress.imported;
    stored.backfilled += now.backfilled - this.progress.backfilled;
    this.progress = now;
    wake();
    if (options.onProgress && now.last)
      deps.events.notify("progress", options.onProgress, now.last);
  }
}
