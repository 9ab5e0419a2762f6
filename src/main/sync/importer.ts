import { type Deferred, deferred } from "../../shared/async.js";
import { present } from "../../shared/errors.js";
import type { ImportFailure, ImportProgress } from "../ingest/import-result.js";
import type { Ingest } from "../ingest/ingest.js";
import type { ChunkSource, ReceivedChunk } from "../ingest/response-reader.js";

export interface ImportListener {
  /** `stored` counts what is new since the last call, as `blocks` counts all. */
  committed(blocks: number, stored: Pick<ImportProgress, "imported" | "backfilled" | "last">): void;
  rejected(failure: ImportFailure): void;
  /** The database has failed. */
  failed(error: unknown): void;
}

/** Imports blocks in the order given. While they keep coming they are one response, so the pipeline stays full. */
export class Importer {
  readonly #ingest: Ingest;
  readonly #signal: AbortSignal;
  readonly #listener: ImportListener;
  /** Given, and not yet committed. The first `#sent` are with the pipeline. */
  #chunks: ReceivedChunk[] = [];
  #sent = 0;
  #changed: Deferred<void> | undefined;
  #running: Promise<void> | undefined;

  constructor(ingest: Ingest, signal: AbortSignal, listener: ImportListener) {
    this.#ingest = ingest;
    this.#signal = signal;
    this.#listener = listener;
  }

  /** The caller keeps the chunk's buffer until the block is committed, or the import has stopped. */
  add(chunk: ReceivedChunk): void {
    this.#chunks.push(chunk);
    this.#changed?.resolve();
    this.#running ??= this.#run().catch(this.#listener.failed);
  }

  async drain(): Promise<void> {
    await this.#running;
  }

  async #run(): Promise<void> {
    while (this.#chunks.length > 0) {
      const failure = await this.#importResponse();
      if (!failure) continue;
      this.#chunks = [];
      this.#sent = 0;
      if (!this.#signal.aborted) this.#listener.rejected(failure);
    }
    this.#running = undefined;
  }

  async #importResponse(): Promise<ImportFailure | undefined> {
    let told = { imported: 0, backfilled: 0, bytes: 0 };
    const tell = (progress: ImportProgress): void => {
      let blocks = 0;
      for (let left = progress.bytes - told.bytes; left > 0; blocks++) {
        const { start, end } = present(this.#chunks[blocks], "a committed block");
        left -= end - start;
      }
      if (blocks === 0) return;
      this.#chunks.splice(0, blocks);
      this.#sent -= blocks;
      this.#changed?.resolve();
      const imported = progress.imported - told.imported;
      const backfilled = progress.backfilled - told.backfilled;
      told = progress;
      this.#listener.committed(blocks, { imported, backfilled, last: progress.last });
    };
    const options = { signal: this.#signal, onProgress: tell };
    const result = await this.#ingest.importChunks(this.#source(), options);
    tell(result);
    return result.failure;
  }

  /** Ends once all is committed. */
  #source(): ChunkSource {
    let isClosed = false;
    return {
      read: async () => {
        while (!isClosed && this.#sent > 0 && this.#sent === this.#chunks.length) {
          this.#changed = deferred();
          await this.#changed.promise;
        }
        const chunks = isClosed ? [] : this.#chunks.slice(this.#sent);
        this.#sent += chunks.length;
        return chunks;
      },
      close: () => {
        isClosed = true;
        this.#changed?.resolve();
      },
    };
  }
}
