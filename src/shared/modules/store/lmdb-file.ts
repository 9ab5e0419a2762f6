import { crc32 } from "node:zlib";
import type { Database, RootDatabase } from "lmdb";
import { asBuffer } from "../../bytes.js";
import { asVerityError } from "../../errors.js";
import { loadNative } from "../../installation.js";
import { entryBytes } from "./limits.js";
import { createForOwner } from "./ownership.js";
import { readerTablePath } from "./paths.js";
import type { Cursor, KeyPage } from "./types.js";
import { UndoLog } from "./undo-log.js";
import { type UndoEntry, type UndoExtent, type UndoRecord, unpackChanges } from "./undo-record.js";
import type { Changes, CommittedState } from "./write-buffer.js";

/** Declared here, since LMDB's own types would fail the type check of a user of this package. */
export interface Transaction {
  done(): void;
}

/** What the host keeps beside a module's keys, outside its quota. */
export interface Progress {
  readonly cursor?: Cursor | undefined;
  /** Why the module was parked, until it next commits. */
  readonly error?: string | undefined;
}

/** A committed call whose writes came too late. The module cannot go on until that is undone. */
export interface LostWrites {
  readonly slot: number;
  readonly cause: string;
}

export interface StoreSummary extends Progress {
  readonly lostWrites?: LostWrites | undefined;
  readonly usedBytes: number;
  /** The XOR of every entry's CRC-32, since LMDB checks nothing itself. */
  readonly checksum: number;
  readonly undo?: UndoExtent | undefined;
}

const lmdb = (): typeof import("lmdb") => loadNative("lmdb");

const SUMMARY_KEY = Buffer.from("summary-v1");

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
  /** The summary, and the undo records. */
  readonly #host: Database<Buffer, Buffer>;

  constructor(path: string, create = false) {
    this.#path = path;
    createForOwner(readerTablePath(path));
    // Never read-only: threads share one environment per file, with the flags of the first.
    this.#root = lmdb().open({ path, noSubdir: true, overlappingSync: false });
    const table = { create, encoding: "binary", keyEncoding: "binary" } as const;
    this.#state = this.#root.openDB("state", table);
    this.#host = this.#root.openDB("host", table);
    if (!this.#state || !this.#host) throw new Error("it lacks the tables of a module store");
    if (create) this.#putSummary({ usedBytes: 0, checksum: 0 });
  }

  /** Holds the newest commit for the reads that are given the result, until its `done`. */
  beginReading(): Transaction {
    this.#root.resetReadTxn();
    return this.#root.useReadTransaction();
  }

  summary(transaction?: Transaction): StoreSummary {
    const json = this.#host.get(SUMMARY_KEY, { transaction });
    if (json === undefined) throw new Error(`its record "${SUMMARY_KEY}" is missing`);
    return JSON.parse(asBuffer(json).toString());
  }

  get(key: string, transaction?: Transaction): Uint8Array | undefined {
    const value = this.#state.get(Buffer.from(key), { transaction });
    return value && new Uint8Array(value);
  }

  listKeys(
    prefix: string,
    { after = "", limit }: KeyPage = {},
    transaction?: Transaction,
  ): string[] {
    const lowest = Buffer.from(prefix);
    const last = Buffer.from(after);
    const start = last.compare(lowest) > 0 ? last : lowest;
    const keys: string[] = [];
    for (const bytes of this.#state.getKeys({ ...(start.length > 0 && { start }), transaction })) {
      const key = asBuffer(bytes).toString();
      if (keys.length === limit || !key.startsWith(prefix)) break;
      if (key !== after) keys.push(key);
    }
    return keys;
  }

  /** Commits durably. Without `progress` the stored one stays, and without `undo` the log is cleared. */
  commit(
    changes: Changes,
    progress?: Progress,
    undo?: readonly UndoEntry[],
    maxUndoBytes = Number.POSITIVE_INFINITY,
  ): void {
    this.#transact((before, log) => {
      if (!undo) log.clear();
      for (const entry of undo ?? []) log.add(entry);
      log.trim(maxUndoBytes);
      const { usedBytes, checksum } = this.#apply(changes, before);
      return { ...(progress ?? before), lostWrites: before.lostWrites, usedBytes, checksum };
    });
  }

  noteLostWrites(lostWrites: LostWrites): void {
    this.#transact((before) => ({ ...before, lostWrites }));
  }

  /** The record of the last block is at depth 1. */
  undoRecord(depth: number): UndoRecord {
    return new UndoLog(this.#host, this.summary().undo).at(depth);
  }

  /** Undoes the last `blocks` blocks in one commit, and tells whether that undid a run of `init`. */
  undo(blocks: number): boolean {
    let undidInit = false;
    this.#transact((before, log) => {
      let summary = before;
      for (let left = blocks; left > 0; left--) {
        const { before: cursor, hasInit, replaced } = log.pop();
        summary = { ...this.#apply(unpackChanges(replaced), summary), cursor, error: undefined };
        if (cursor.block.slot < (summary.lostWrites?.slot ?? 0))
          summary = { ...summary, lostWrites: undefined };
        undidInit ||= hasInit;
      }
      return summary;
    });
    return undidInit;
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
    if (usedBytes !== summary.usedBytes || checksum !== summary.checksum)
      throw new Error("its entries do not match their checksum");
    new UndoLog(this.#host, summary.undo).verify();
    this.#root.transactionSync(() => {
      this.#putSummary(summary);
      return lmdb().ABORT;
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

  #transact(change: (before: StoreSummary, log: UndoLog) => StoreSummary): void {
    try {
      // A reader that was killed would otherwise keep its snapshot's pages from being used again.
      this.#root.readerCheck();
      this.#root.transactionSync(() => {
        const before = this.summary();
        const log = new UndoLog(this.#host, before.undo);
        this.#putSummary({ ...change(before, log), undo: log.extent });
      });
    } catch (error) {
      // LMDB reports a write that stops short as an I/O error, whatever the reason.
      throw asVerityError(error, "IO_ERROR", `cannot commit to ${this.#path} (is its disk full?)`);
    }
  }

  #apply(changes: Changes, before: StoreSummary): StoreSummary {
    let { usedBytes, checksum } = before;
    for (const [text, value] of changes) {
      const key = Buffer.from(text);
      const previous = this.#state.getBinary(key);
      usedBytes += entryBytes(text, value) - entryBytes(text, previous);
      checksum ^= entryChecksum(key, value) ^ entryChecksum(key, previous);
      if (value === undefined) this.#state.removeSync(key);
      else this.#state.putSync(key, asBuffer(value));
    }
    return { ...before, usedBytes, checksum };
  }

  #putSummary(summary: StoreSummary): void {
    this.#host.putSync(SUMMARY_KEY, Buffer.from(JSON.stringify(summary)));
  }
}
