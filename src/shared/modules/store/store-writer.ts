import { statSync } from "node:fs";
import { dirname } from "node:path";
import pLimit from "p-limit";
import { InFlight } from "../../async/in-flight.js";
import { asVerityError, VerityError } from "../../errors.js";
import { syncDirectory } from "../../files/durable-writes.js";
import { requireIntact } from "./check-integrity.js";
import { LmdbFile } from "./lmdb-file.js";
import { lockAsReader, lockAsWriter, type Unlock, withoutReaders } from "./locks.js";
import { giveToOwner } from "./ownership.js";
import { draftPath, storeExists } from "./paths.js";
import { backUp, removeLmdbFile, writeLmdbFile } from "./replace-file.js";
import { StoreSnapshot } from "./snapshot.js";

const MAX_QUEUED_OPERATIONS = 1024;

/** The size of a store's file around a compaction. */
export interface Compaction {
  /** The size before, in bytes. */
  readonly beforeBytes: number;
  /** The size after, in bytes. */
  readonly afterBytes: number;
}

// LMDB takes an empty file for a new store, so a file gets its name only once it is whole.
async function create(path: string): Promise<void> {
  await writeLmdbFile(path, (draft) => new LmdbFile(draft, true).close());
  giveToOwner(path);
  await syncDirectory(dirname(dirname(path)));
}

/** The one holder of a store's write lock. Its operations run one at a time. */
export class StoreWriter {
  readonly #queue = pLimit(1);
  readonly #operations: InFlight;
  readonly #snapshots = new Set<StoreSnapshot>();
  #closing: Promise<void> | undefined;
  readonly #path: string;
  file: LmdbFile;
  readonly #unlock: Unlock;

  private constructor(path: string, file: LmdbFile, unlock: Unlock) {
    this.#path = path;
    this.#operations = new InFlight(`operations on ${path}`, 1 + MAX_QUEUED_OPERATIONS);
    this.file = file;
    this.#unlock = unlock;
  }

  static async open(path: string): Promise<StoreWriter> {
    let unlock: Unlock | undefined;
    try {
      unlock = lockAsWriter(path);
      removeLmdbFile(draftPath(path));
      if (storeExists(path)) await requireIntact(path);
      else await create(path);
      return new StoreWriter(path, new LmdbFile(path), unlock);
    } catch (error) {
      unlock?.();
      throw asVerityError(error, "IO_ERROR", `cannot open the module store ${path}`);
    }
  }

  async enqueue<T>(work: (file: LmdbFile) => T | Promise<T>): Promise<T> {
    this.#requireOpen();
    return this.#operations.run(() => this.#queue(() => work(this.file)));
  }

  /** Compaction is refused until it closes, which it does with the writer at the latest. */
  async snapshot(): Promise<StoreSnapshot> {
    const unlock = await lockAsReader(this.#path);
    if (this.#closing) unlock();
    this.#requireOpen();
    const snapshot: StoreSnapshot = new StoreSnapshot(this.file, () => {
      this.#snapshots.delete(snapshot);
      unlock();
    });
    this.#snapshots.add(snapshot);
    return snapshot;
  }

  backup(destination: string): Promise<void> {
    return this.enqueue((file) => backUp(file, destination));
  }

  /** Reads go on meanwhile, and commits wait. */
  compact(): Promise<Compaction> {
    return this.enqueue(async (file) => {
      const beforeBytes = statSync(this.#path).size;
      await writeLmdbFile(this.#path, (draft) => file.copyTo(draft), {
        whileClosed: (rename) => withoutReaders(this.#path, () => this.#reopenAfter(rename)),
      }).catch((error: unknown) => {
        throw asVerityError(error, "IO_ERROR", `cannot compact ${this.#path}`);
      });
      return { beforeBytes, afterBytes: statSync(this.#path).size };
    });
  }

  close(): Promise<void> {
    this.#closing ??= this.#queue(() => {
      for (const snapshot of this.#snapshots) snapshot.close();
      this.file.close();
      this.#unlock();
    });
    return this.#closing;
  }

  #requireOpen(): void {
    if (this.#closing) throw new VerityError("CLOSED", `the module store ${this.#path} is closed`);
  }

  #reopenAfter(rename: () => void): void {
    this.file.close();
    try {
      rename();
      giveToOwner(this.#path);
    } finally {
      this.file = new LmdbFile(this.#path);
    }
  }
}
