// RocksDB stops for good once it fails to open a file, and the binding cannot resume it. Its log
// holds every write, so closing it and opening it again loses nothing.
import pLimit from "p-limit";
import { ignore } from "../../../shared/async/promises.js";
import { asVerityError, VerityError } from "../../../shared/errors.js";
import type { Backend, ByteReader, KeyRange, Operation, Row, Snapshot } from "./backend.js";
import { isEmfile, retryOnEmfile } from "./file-descriptors.js";

interface HeldSnapshot {
  /** Absent while the backend is closed. */
  inner: Snapshot | undefined;
  /** How many writes came before it. */
  readonly writes: number;
  /** Families written between this snapshot and the last reopen, so `inner` has newer data for them. */
  lost: readonly string[];
}

/** A backend that is opened again when a write fails for lack of file descriptors. */
export class ReopeningBackend implements Backend {
  readonly persistent: boolean;
  readonly #open: () => Promise<Backend>;
  readonly #writeQueue = pLimit(1);
  readonly #snapshots = new Set<HeldSnapshot>();
  /** By family: the number of its last write. */
  readonly #lastWrites = new Map<string, number>();
  #writes = 0;
  /** Absent while it is closed. */
  #inner: Backend | undefined;
  #ready: Promise<Backend>;

  constructor(inner: Backend, open: () => Promise<Backend>) {
    this.persistent = inner.persistent;
    this.#inner = inner;
    this.#ready = Promise.resolve(inner);
    this.#open = open;
  }

  get(family: string, keys: readonly Uint8Array[]): Promise<(Buffer | undefined)[]> {
    return this.#whenOpen((inner) => inner.get(family, keys));
  }

  async *scan(family: string, range?: KeyRange): AsyncGenerator<Row[]> {
    yield* await this.#whenOpen((inner) => inner.scan(family, range));
  }

  write(operations: readonly Operation[]): Promise<void> {
    return this.#writeQueue(async () => {
      await (await this.#ready).write(operations).catch((error: unknown) => {
        if (!isEmfile(error)) throw error;
        this.#ready = this.#reopenAndWrite(operations);
        return this.#ready;
      });
      this.#writes++;
      for (const { family } of operations) this.#lastWrites.set(family, this.#writes);
    });
  }

  async sync(): Promise<void> {
    const ready = this.#ready;
    await this.#whenOpen((inner) => inner.sync()).catch(async (error: unknown) => {
      if (!isEmfile(error)) throw error;
      // The error may come from a failed write that reopens the backend, so wait for the write
      // queue.
      await this.#writeQueue(ignore);
      if (ready === this.#ready) throw error;
      await this.sync();
    });
  }

  snapshot(): Snapshot {
    const held: HeldSnapshot = { inner: this.#inner?.snapshot(), writes: this.#writes, lost: [] };
    this.#snapshots.add(held);
    const readerOf = (family: string): ByteReader => {
      if (!held.inner) throw new VerityError("CLOSED", "the snapshot has been released");
      if (!held.lost.includes(family)) return held.inner;
      const message = "the store was reopened for lack of file descriptors; start this read again";
      throw new VerityError("BUSY", message);
    };
    const whenOpen = this.#whenOpen.bind(this);
    return {
      get: (family, keys) => whenOpen(() => readerOf(family).get(family, keys)),
      async *scan(family, range) {
        yield* await whenOpen(() => readerOf(family).scan(family, range));
      },
      release: () => {
        this.#snapshots.delete(held);
        held.inner?.release();
        held.inner = undefined;
      },
    };
  }

  sizeBytes(family: string): Promise<number> {
    return this.#whenOpen((inner) => inner.sizeBytes(family));
  }

  compact(family: string): Promise<void> {
    return this.#whenOpen((inner) => inner.compact(family));
  }

  async close(): Promise<void> {
    await this.#writeQueue(ignore);
    await this.#inner?.close();
  }

  async #whenOpen<T>(use: (inner: Backend) => T | Promise<T>): Promise<T> {
    while (!this.#inner) await this.#ready;
    return use(this.#inner);
  }

  /** RocksDB opens its files before it logs a batch, so none of the failed one is stored. */
  async #reopenAndWrite(operations: readonly Operation[]): Promise<Backend> {
    const attempt = async (): Promise<Backend> => {
      await this.#closeInner();
      const inner = await this.#open();
      this.#restore(inner);
      await inner.write(operations);
      return inner;
    };
    return retryOnEmfile(attempt).catch((error: unknown) => {
      throw asVerityError(error, "IO_ERROR", "cannot reopen the store");
    });
  }

  async #closeInner(): Promise<void> {
    const inner = this.#inner;
    this.#inner = undefined;
    for (const held of this.#snapshots) {
      held.inner?.release();
      held.inner = undefined;
    }
    await inner?.close();
  }

  #restore(inner: Backend): void {
    this.#inner = inner;
    for (const held of this.#snapshots) {
      held.inner = inner.snapshot();
      held.lost = [...this.#lastWrites].flatMap(([name, at]) => (at > held.writes ? [name] : []));
    }
  }
}
