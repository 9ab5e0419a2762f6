import { MIB } from "../../constants.js";
import { present, VerityError } from "../../errors.js";
import type { LmdbFile, StoreSummary, Transaction } from "./lmdb-file.js";
import type { KeyPage } from "./types.js";

/** A page ends with the entry that takes it past this size. */
const PAGE_BYTES = MIB;

/** A key of a module and its value. */
export interface ModuleEntry {
  /** The key. */
  readonly key: string;
  /** A copy of the value. */
  readonly value: Uint8Array;
}

/** Some of a module's entries, in the order of their keys' UTF-8 bytes. */
export interface EntryPage {
  /** As many as were asked for, or fewer if they pass 1 MiB or no more are left. */
  readonly entries: readonly ModuleEntry[];
  /** The `after` of the next page, if there is one. */
  readonly next: string | undefined;
}

/** One commit of a store, whatever its writer does meanwhile. */
export class StoreSnapshot {
  readonly #file: LmdbFile;
  readonly #onClose: () => void;
  #transaction: Transaction | undefined;

  constructor(file: LmdbFile, onClose: () => void) {
    this.#file = file;
    this.#transaction = file.beginReading();
    this.#onClose = onClose;
  }

  summary(): StoreSummary {
    return this.#file.summary(this.#held());
  }

  get(key: string): Uint8Array | undefined {
    return this.#file.get(key, this.#held());
  }

  listKeys(prefix: string, page: KeyPage): string[] {
    return this.#file.listKeys(prefix, page, this.#held());
  }

  listEntries(prefix: string, after: string | undefined, limit: number): EntryPage {
    const entries: ModuleEntry[] = [];
    let bytes = 0;
    for (const key of this.listKeys(prefix, { after, limit: limit + 1 })) {
      if (entries.length === limit || bytes > PAGE_BYTES)
        return { entries, next: entries.at(-1)?.key };
      const value = present(this.get(key), "the value of a listed key");
      entries.push({ key, value });
      bytes += value.length;
    }
    return { entries, next: undefined };
  }

  close(): void {
    if (!this.#transaction) return;
    this.#transaction.done();
    this.#transaction = undefined;
    this.#onClose();
  }

  #held(): Transaction {
    if (this.#transaction) return this.#transaction;
    throw new VerityError("CLOSED", "the view is closed");
  }
}

/** A snapshot on this thread or another. */
export type SnapshotReader = {
  [Name in keyof StoreSnapshot]: (
    ...args: Parameters<StoreSnapshot[Name]>
  ) => ReturnType<StoreSnapshot[Name]> | Promise<ReturnType<StoreSnapshot[Name]>>;
};
