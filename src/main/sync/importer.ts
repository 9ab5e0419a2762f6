import { deferred } from "../../shared/async.js";
import type { Root } from "../../shared/bytes.js";
import { type ImportFailure, type ImportProgress, NO_PROGRESS } from "../ingest/import-result.js";
import type { ReceivedChunk } from "../ingest/response-reader.js";
import type { Download } from "./batch.js";
import type { Peer } from "./peer.js";
import type { Session } from "./session.js";

export interface SentBlock {
  readonly block: Download;
  readonly peer: Peer;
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
  readonly #session: Session;
  readonly #unread: ReceivedChunk[] = [];
  readonly #result: Promise<{ failure?: ImportFailure }>;
  #changed = deferred();
  #headSlot: number;

  constructor(session: Session, onCommit: (peer: Peer) => void) {
    this.#session = session;
    this.#headSlot = session.parts.forkChoice.head.slot;
    const read = async (): Promise<ReceivedChunk[]> => {
      this.#changed = deferred();
      if (this.#unread.length === 0 && !this.isClosed) await this.#changed.promise;
      return this.#unread.splice(0);
    };
    this.#result = session.parts.ingest.importChunks(
      { read, close: () => this.#close() },
      { signal: session.options.signal, onProgress: (now) => this.#committed(now, onCommit) },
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
      return failure && sent && { ...sent, failure };
    } finally {
      for (const { block } of this.pending.values()) block.chunk.buffer.release();
      this.pending.clear();
    }
  }

  #close(): void {
    this.isClosed = true;
    this.#changed.resolve();
    this.#session.wake();
  }

  #committed(now: ImportProgress, onCommit: (peer: Peer) => void): void {
    const { stored, parts, options } = this.#session;
    for (const [root, { block, peer }] of this.pending) {
      this.pending.delete(root);
      block.chunk.buffer.release();
      onCommit(peer);
      if (root === now.last?.root) break;
    }
    const { slot } = parts.forkChoice.head;
    if (now.imported > 0 && slot > this.#headSlot) parts.syncActivity.movedHead(this.#session);
    this.#headSlot = slot;
    stored.imported += now.imported - this.progress.imported;
    stored.backfilled += now.backfilled - this.progress.backfilled;
    this.progress = now;
    this.#session.wake();
    if (options.onProgress && now.last)
      parts.events.notify("progress", options.onProgress, now.last);
  }
}
