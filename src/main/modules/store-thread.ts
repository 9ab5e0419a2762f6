import { MessageChannel } from "node:worker_threads";
import { type Remote, transfer } from "comlink";
import type { Progress, StoreSummary } from "../../shared/module-store/lmdb-file.js";
import type { Compaction } from "../../shared/module-store/store-writer.js";
import type { Changes } from "../../shared/module-store/write-buffer.js";
import {
  type Outcome,
  type ReadLine,
  type StoreThreadApi,
  unwrap,
} from "../../shared/modules/messages.js";
import { Thread } from "../../shared/thread.js";

async function ask<T>(
  thread: Thread<StoreThreadApi>,
  request: (api: Remote<StoreThreadApi>) => Promise<Outcome<T>>,
): Promise<T> {
  return unwrap(await thread.call(request));
}

/** A module's store, on a thread of its own so that neither reads nor fsyncs hold up the chain. */
export class StoreThread {
  readonly #thread: Thread<StoreThreadApi>;
  /** As of the last commit. */
  summary: StoreSummary;

  private constructor(thread: Thread<StoreThreadApi>, summary: StoreSummary) {
    this.#thread = thread;
    this.summary = summary;
  }

  static async open(path: string): Promise<StoreThread> {
    const thread = new Thread<StoreThreadApi>("module-store.js");
    try {
      return new StoreThread(thread, await ask<StoreSummary>(thread, (api) => api.open(path)));
    } catch (error) {
      await thread.end();
      throw error;
    }
  }

  async openReadLine(): Promise<ReadLine> {
    const { port1, port2 } = new MessageChannel();
    const answered = new Int32Array(new SharedArrayBuffer(Int32Array.BYTES_PER_ELEMENT));
    await this.#thread.call((api) => api.serveReads(transfer({ port: port1, answered }, [port1])));
    return { port: port2, answered };
  }

  async commit(changes: Changes, progress: Progress): Promise<void> {
    this.summary = await ask<StoreSummary>(this.#thread, (api) => api.commit(changes, progress));
  }

  backup(destination: string): Promise<void> {
    return ask<void>(this.#thread, (api) => api.backup(destination));
  }

  compact(): Promise<Compaction> {
    return ask<Compaction>(this.#thread, (api) => api.compact());
  }

  async close(): Promise<void> {
    try {
      if (!this.#thread.ended.aborted) await this.#thread.call((api) => api.close());
    } finally {
      await this.#thread.end();
    }
  }
}
