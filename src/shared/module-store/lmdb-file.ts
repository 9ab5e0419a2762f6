import { crc32 } from "node:zlib";
import { ABORT, type Database, open, type RootDatabase } from "lmdb";
import { asBuffer, type BlockRef } from "../bytes.js";
import { asVerityError } from "../errors.js";
import { entryBytes } from "./limits.js";
import type { Changes, CommittedState } from "./write-buffer.js";

/** How far a module has followed the chain. */
export interface Cursor {
  readonly block: BlockRef;
  readonly finalized: BlockRef;
}

/** What the host keeps beside a module's keys, outside its quota. */
export interface Progress {
  readonly cursor?: Cursor | undefined;
  /** Why the module was parked, until it next commits. */
  readonly error?: string | undefined;
}

export interface StoreSummary extends Progress {
  readonly usedBytes: number;
  /** The XOR of every entry's CRC-32, since LMDB checks nothing itself. */
  readonly checksum: number;
}

const SUMMARY_KEY = "summary-v1";

function entryChecksum(key: Uint8Array, value: Uint8Array | undefined): number {
  if (value === undefined) return 0;
  const ofKey = crc32(key, key.length);
  return value.length === 0 ? ofKey : crc32(value, ofKey);
}

/** One LMDB file. A damaged one can kill the process that reads it: see `requireIntact`. */
export class LmdbFile implements CommittedState {
  readonly #path: string;
  readonly #root: RootDatabase;
  readonly #state: Database<Buffer, Buffer>;
  readonly #host: Database<StoreSummary, string>;

  constructor(path: string, create = false) {
    this.#path = path;
    // Never read-only: threads share one environment per file, with the flags of the first.
    this.#root = open({ path, noSubdir: true, overlappingSync: false });
    const table = { create, encoding: "binary", keyEncoding: "binary" } as const;
    this.#state = this.#root.openDB("state", table);
    this.#host = this.#root.openDB("host", { ...table, encoding: "json", keyEncoding: undefined });
    if (!this.#state || !this.#host) throw new Error("it lacks the tables of a module store");
    if (create) this.#host.putSync(SUMMARY_KEY, { usedBytes: 0, checksum: 0 });
  }

  summary(): StoreSummary {
    const summary = this.#host.get(SUMMARY_KEY);
    if (summary === undefined) throw new Error(`its record "${SUMMARY_KEY}" is missing`);
    return summary;
  }

  get(key: string): Uint8Array | undefined {
    const value = this.#state.getBinary(Buffer.from(key));
    return value && new Uint8Array(value);
  }

  listKeys(prefix: string): string[] {
    const keys: string[] = [];
    for (const bytes of this.#state.getKeys(prefix ? { start: Buffer.from(prefix) } : {})) {
      const key = asBuffer(bytes).toString();
      if (!key.startsWith(prefix)) break;
      keys.push(key);
    }
    return keys;
  }

  /** Durable when it returns. Without `progress`, the stored one stays. */
  commit(changes: Changes, progress?: Progress): void {
    try {
      this.#commit(changes, progress);
    } catch (error) {
      // LMDB reports a write that stops short as an I/O error, whatever the reason.
      throw asVerityError(error, "IO_ERROR", `cannot commit to ${this.#path} (is its disk full?)`);
    }
  }

  #commit(changes: Changes, progress?: Progress): void {
    this.#root.transactionSync(() => {
      const before = this.summary();
      let { usedBytes, checksum } = before;
      for (const [text, value] of changes) {
        const key = Buffer.from(text);
        const previous = this.#state.getBinary(key);
        usedBytes += entryBytes(text, value) - entryBytes(text, previous);
        checksum ^= entryChecksum(key, value) ^ entryChecksum(key, previous);
        if (value === undefined) this.#state.removeSync(key);
        else this.#state.putSync(key, asBuffer(value));
      }
      this.#host.putSync(SUMMARY_KEY, { ...(progress ?? before), usedBytes, checksum });
    });
  }

  /** Reads every entry, and the list of free pages by way of a write that it abandons. */
  verify(): void {
    const summary = this.summary();
    let usedBytes = 0;
    let checksum = 0;
    for (const { key, value } of this.#state.getRange()) {
      usedBytes += key.length + value.length;
      checksum ^= entryChecksum(key, value);
    }
    if (usedBytes !== summary.usedBytes || checksum !== summary.checksum) {
      throw new Error("its entries do not match their checksum");
    }
    this.#root.transactionSync(() => {
      this.#host.putSync(SUMMARY_KEY, summary);
      return ABORT;
    });
  }

  /** The page size, and the length up to the last page that was ever allocated. */
  extent(): { pageBytes: number; allocatedBytes: number } {
    const stats = this.#root.getStats() as { pageSize: number; lastPageNumber: number };
    const allocatedBytes = (stats.lastPageNumber + 1) * stats.pageSize;
    return { pageBytes: stats.pageSize, allocatedBytes };
  }

  /** Writes one snapshot, without its free pages, to a new file. */
  copyTo(path: string): Promise<void> {
    return this.#root.backup(path, true);
  }

  /** Immediate, since every read and write here is synchronous. */
  close(): void {
    void this.#root.close();
  }
}
