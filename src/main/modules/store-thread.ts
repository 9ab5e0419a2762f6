import { proxy, type Remote, releaseProxy } from "comlink";
import { closeOnFailure } from "../../shared/async/promises.js";
import { asVerityError, messageOf } from "../../shared/errors.js";
import type {
  Manifest,
  ModuleInstanceApi,
  ModuleServices,
  ProcessEnd,
  StoreThreadApi,
  UndoMarks,
} from "../../shared/modules/messages.js";
import type { StoreSummary } from "../../shared/modules/store/lmdb-file.js";
import type { SnapshotReader } from "../../shared/modules/store/snapshot.js";
import type { Compaction } from "../../shared/modules/store/store-writer.js";
import type { Cursor } from "../../shared/modules/store/types.js";
import { Thread } from "../../shared/threads/thread.js";

/** One process that runs a module's code. */
export interface ModuleInstance
  extends Omit<ModuleInstanceApi, "death" | "commit" | "undo" | "end"> {
  /** Aborts, with the cause, when the process has exited. */
  readonly ended: AbortSignal;
  commit(cursor: Cursor, marks: UndoMarks | undefined): Promise<void>;
  /** Undoes the last `blocks` blocks, and returns whether that undid a run of `init`. */
  undo(blocks: number): Promise<boolean>;
  /** Stops the process, unless it has exited. */
  end(): Promise<void>;
}

/** A module's store, on a thread of its own so that neither reads nor fsyncs hold up the chain. */
export class StoreThread {
  readonly #thread = new Thread<StoreThreadApi>("module-store");
  /** As of the last commit. */
  summary: StoreSummary = { usedBytes: 0, checksum: 0 };

  static async open(path: string, services: ModuleServices): Promise<StoreThread> {
    const store = new StoreThread();
    const opening = store.#call((api) => api.open(path, proxy(services)));
    store.summary = await closeOnFailure({ close: () => store.#thread.end() }, opening);
    return store;
  }

  async spawn(manifest: Manifest): Promise<ModuleInstance> {
    const thread = this.#thread;
    const instance = await thread.call((api) => api.spawn(manifest));
    const death = new AbortController();
    const dead = thread
      .call(() => instance.death())
      .catch((error: unknown): ProcessEnd => ({ cause: messageOf(error) }))
      .then(({ cause, summary = this.summary }) => {
        this.summary = summary;
        death.abort(new Error(cause));
      });
    return {
      ended: death.signal,
      load: (timing) => thread.call(() => instance.load(timing)),
      run: (calls) => thread.call(() => instance.run(calls)),
      commit: async (cursor, marks) => {
        this.summary = await this.#call(() => instance.commit(cursor, marks));
      },
      undo: async (blocks) => {
        const { summary, undidInit } = await this.#call(() => instance.undo(blocks));
        this.summary = summary;
        return undidInit;
      },
      end: () => Promise.race([dead, instance.end()]).then(() => dead),
    };
  }

  /** Where the module stood before its last `blocks` blocks. */
  cursorBefore(blocks: number): Promise<Cursor> {
    return this.#call((api) => api.cursorBefore(blocks));
  }

  async noteError(error: string): Promise<void> {
    this.summary = await this.#call((api) => api.noteError(error));
  }

  async snapshot(): Promise<SnapshotReader> {
    const thread = this.#thread;
    const snapshot = await thread.call((api) => api.snapshot());
    return {
      summary: () => thread.call(() => snapshot.summary()),
      get: (key) => thread.call(() => snapshot.get(key)),
      listKeys: (prefix, page) => thread.call(() => snapshot.listKeys(prefix, page)),
      listEntries: (...page) => thread.call(() => snapshot.listEntries(...page)),
      close: () => thread.call(() => snapshot.close()).finally(() => snapshot[releaseProxy]()),
    };
  }

  backup(destination: string): Promise<void> {
    return this.#call((api) => api.backup(destination));
  }

  compact(): Promise<Compaction> {
    return this.#call((api) => api.compact());
  }

  async close(): Promise<void> {
    try {
      if (!this.#thread.ended.aborted) await this.#thread.call((api) => api.close());
    } finally {
      await this.#thread.end();
    }
  }

  /** LMDB's errors have none of our codes, so they become `IO_ERROR`. */
  #call<T>(request: (api: Remote<StoreThreadApi>) => Promise<T>): Promise<T> {
    return this.#thread.call(request).catch((error: unknown) => {
      throw asVerityError(error, "IO_ERROR", "the module's store failed");
    });
  }
}
