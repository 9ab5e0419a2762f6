// RocksDB's own lock belongs to the process: it lets in a second thread, and ends when any code in
// the process closes the LOCK file. These locks belong to a descriptor, which no child inherits and
// which is closed with its thread or process. They are on files that RocksDB has made, so taking
// them changes nothing: LOCK keeps out writers that know only RocksDB's lock, and IDENTITY holds if
// someone deletes LOCK as stale.
import { type BigIntStats, closeSync, fstatSync, openSync, statSync } from "node:fs";
import { realpath } from "node:fs/promises";
import { join } from "node:path";
import { asVerityError, hasCode, VerityError } from "../../../shared/errors.js";
import { loadNative } from "../../../shared/installation.js";

const { tryLock } = loadNative<typeof import("fs-native-extensions")>("fs-native-extensions");

/** On Windows RocksDB opens LOCK exclusively, which suffices, and our lock would block readers. */
const IS_WINDOWS = process.platform === "win32";

/** The right to write to a datadir. */
export interface DatadirLock {
  /** The datadir's real path, which stays true if a link to it is changed. */
  readonly datadir: string;
  /** Runs the call that opens RocksDB for writing, which must have its LOCK file meanwhile. */
  open<Store extends { close(): Promise<void> }>(open: () => Promise<Store>): Promise<Store>;
  /** Throws if the locked files have been moved or deleted, so that another writer could get in. */
  requireHeld(): void;
  /** Only once the store is closed. */
  release(): Promise<void>;
}

/** Descriptors kept open, by inode, since closing one would release this process's RocksDB lock. */
const refusedDescriptors = new Map<string, number>();

const inodeOf = ({ dev, ino }: BigIntStats): string => `${dev}:${ino}`;

function inodeAt(path: string): string | undefined {
  const stats = statSync(path, { bigint: true, throwIfNoEntry: false });
  return stats && inodeOf(stats);
}

class FileLock {
  readonly #path: string;
  readonly #isRocksDbs: boolean;
  #descriptor: number | undefined;

  constructor(path: string, isRocksDbs: boolean) {
    this.#path = path;
    this.#isRocksDbs = isRocksDbs;
  }

  get isHeld(): boolean {
    if (this.#descriptor === undefined) return false;
    return inodeAt(this.#path) === inodeOf(fstatSync(this.#descriptor, { bigint: true }));
  }

  /** False if another has it. A missing file is passed over: RocksDB makes it as it opens. */
  take(): boolean {
    if (this.isHeld) return true;
    this.drop();
    const inode = inodeAt(this.#path);
    if (inode === undefined) return true;
    this.#descriptor = refusedDescriptors.get(inode) ?? openSync(this.#path, "r+");
    refusedDescriptors.delete(inode);
    if (tryLock(this.#descriptor)) return true;
    if (this.#isRocksDbs) {
      refusedDescriptors.set(inode, this.#descriptor);
      this.#descriptor = undefined;
    }
    return false;
  }

  drop(): void {
    if (this.#descriptor !== undefined) closeSync(this.#descriptor);
    this.#descriptor = undefined;
  }
}

/** Whether a writer, in this process or another, has the datadir open at this moment. */
export async function hasWriter(datadir: string): Promise<boolean> {
  try {
    await (await lockDatadir(datadir)).release();
    return false;
  } catch (error) {
    if (hasCode(error, "DATABASE_LOCKED")) return true;
    throw error;
  }
}

/** Throws `DATABASE_LOCKED` if the datadir has a writer. Changes no file and adds none. */
export async function lockDatadir(datadir: string): Promise<DatadirLock> {
  const real = await realpath(datadir).catch((error: unknown) => {
    if (!hasCode(error, "ENOENT")) throw asVerityError(error, "IO_ERROR", `cannot lock ${datadir}`);
    throw new VerityError("DATABASE_NOT_FOUND", `${datadir} holds no database`);
  });
  const lockPath = join(real, "chain", "LOCK");
  const shared = new FileLock(lockPath, true);
  const locks = IS_WINDOWS
    ? [shared]
    : [new FileLock(join(real, "chain", "IDENTITY"), false), shared];

  async function release(): Promise<void> {
    for (const lock of locks.toReversed()) lock.drop();
  }

  function takeAll(): void {
    try {
      if (locks.every((lock) => lock.take())) return;
    } catch (error) {
      // EBUSY is how Windows says that a file is taken.
      if (!hasCode(error, "EBUSY"))
        throw asVerityError(error, "IO_ERROR", `cannot lock ${datadir}`);
    }
    throw new VerityError("DATABASE_LOCKED", `${datadir} is in use by another writer`);
  }

  function requireHeld(): void {
    if (IS_WINDOWS || locks.some((lock) => lock.isHeld)) return;
    const message = `${datadir} was moved, replaced or deleted while open; reopen it`;
    throw new VerityError("DATABASE_LOCKED", message);
  }

  try {
    takeAll();
  } catch (error) {
    await release();
    throw error;
  }
  let hasOpened = false;
  return {
    datadir: real,
    release,
    async open(open) {
      if (hasOpened) requireHeld();
      shared.drop();
      const store = await open();
      hasOpened = true;
      if (IS_WINDOWS) return store;
      try {
        // Releases RocksDB's lock, which would otherwise block our own lock on the same file.
        closeSync(openSync(lockPath, "r"));
        takeAll();
        return store;
      } catch (error) {
        await store.close();
        throw asVerityError(error, "IO_ERROR", `cannot lock ${datadir}`);
      }
    },
    requireHeld,
  };
}
