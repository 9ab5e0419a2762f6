import { type Deferred, deferred } from "../../shared/async.js";
import type { ImportFailure, ImportProgress } from "../ingest/import-result.js";
import type { Ingest } from "../ingest/ingest.js";

export interface ImportListener {
  /** `stored` counts what is new since the last call, as `blocks` counts all. */
  committed(blocks: number, stored: Pick<ImportProgress, "imported" | "backfilled" | "last">): void;
  rejected(failure: ImportFailure): void;
  /** The database has failed. */
  failed(error: unknown): void;
}

/** Imports blocks in the order given, all as one response, so that the pipeline never drains. */
export class Importer {
  readonly #ingest: Ingest;
  readonly #signal: AbortSignal;
  readonly #listener: ImportListener;
  /** Given, and not yet committed. The first `#sent` are with the pipeline. */
  #chunks: Uint8Array[] = [];
  #sent = 0;
  #more: Deferred<void> | undefined;
  #running: Promise<void> | undefined;
  #isEnding = false;

  constructor(ingest: Ingest, signal: AbortSignal, listener: ImportListener) {
    this.#ingest = ingest;
    this.#signal = signal;
    this.#listener = listener;
  }

  add(chunk: Uint8Array): void {
    this.#chunks.push(chunk);
    this.#more?.resolve();
    this.#running ??= this.#run().catch(this.#listener.failed);
  }

  async end(): Promise<void> {
    this.#isEnding = true;
    this.#more?.resolve();
    await this.#running;
  }

  async #run(): Promise<void> {
    let told = { imported: 0, backfilled: 0, bytes: 0 };
    const tell = (progress: ImportProgress): void => {
      let blocks = 0;
      for (let left = progress.bytes - told.bytes; left > 0; blocks++)
        left -= this.#chunks[blocks]?.length ?? left;
      if (blocks === 0) return;
      this.#chunks.splice(0, blocks);
      this.#sent -= blocks;
      const imported = progress.imported - told.imported;
      const backfilled = progress.backfilled - told.backfilled;
      told = progress;
      this.#listener.committed(blocks, { imported, backfilled, last: progress.last });
    };
    const options = { signal: this.#signal, onProgress: tell };
    const result = await this.#ingest.importResponse(this.#source(this.#chunks), options);
    tell(result);
    this.#chunks = [];
    this.#sent = 0;
    this.#running = undefined;
    this.#more?.resolve();
    if (result.failure && !this.#signal.aborted) this.#listener.rejected(result.failure);
  }

  /** Ends when its import has, which leaves `chunks` behind. */
  async *#source(chunks: readonly Uint8Array[]): AsyncGenerator<Uint8Array> {
    while (chunks === this.#chunks) {
      const chunk = chunks[this.#sent];
      if (chunk) {
        this.#sent++;
        yield chunk;
      } else if (this.#isEnding) return;
      else {
        this.#more = deferred();
        await this.#more.promise;
      }
    }
  }
}
