import pLimit from "p-limit";
import { ignore } from "../../../../shared/async/promises.js";
import { asVerityError, present, VerityError } from "../../../../shared/errors.js";
import type { Logger } from "../../../../shared/telemetry.js";
import {
  type Backend,
  type ByteReader,
  getShared,
  type KeyRange,
  type Operation,
  type Row,
  type Snapshot,
} from "../backend.js";
import { PreparedBatch } from "./prepared-batch.js";
import { SegmentAppender } from "./segment-appender.js";
import { isPointedAt, RetiredSegments } from "./segment-expiry.js";
import type { SegmentFiles } from "./segment-files.js";
import { SegmentIndex } from "./segment-index.js";
import { SegmentReader, type StoredRow } from "./segment-reader.js";

export interface ValueLogOptions {
  /** The family whose large values go to segments. */
  readonly family: string;
  readonly files: SegmentFiles;
  /** A segment takes no further write once it holds this much. */
  readonly segmentBytes: number;
  readonly logger?: Logger;
  /** For a reader beside a writer: throws `DATABASE_CHANGED` if the segment has been removed since. */
  readonly requireCurrent?: (segment: number) => Promise<void>;
}

/**
 * A backend that writes the large values of one family once, to segment files, and gives the
 * backend beneath it only where they lie. That one's batch is the commit, and follows the sync of
 * the segment, so no pointer outlives its bytes.
 */
export class ValueLog implements Backend {
  readonly persistent: boolean;
  readonly get: ByteReader["get"];
  readonly scan: ByteReader["scan"];
  readonly getShared: NonNullable<ByteReader["getShared"]>;
  readonly #inner: Backend;
  readonly #options: ValueLogOptions;
  readonly #index: SegmentIndex;
  readonly #appender: SegmentAppender;
  readonly #reader: SegmentReader;
  readonly #retired: RetiredSegments;
  /** No `Map`, whose discarded tables would keep the rows alive until a full collection. */
  #prepared: PreparedBatch[] = [];
  readonly #writeQueue = pLimit(1);
  /** How many batches have changed the family. */
  #version = 0;
  #failure: VerityError | undefined;
  /** Every write to a segment so far has ended, one way or the other. */
  #copied: Promise<void> = Promise.resolve();

  private constructor(inner: Backend, options: ValueLogOptions, index: SegmentIndex) {
    const { family, files, segmentBytes, requireCurrent = async () => {} } = options;
    this.persistent = inner.persistent;
    this.#inner = inner;
    this.#options = options;
    this.#index = index;
    this.#appender = new SegmentAppender(files, segmentBytes, index.newest);
    this.#retired = new RetiredSegments(files, options.logger);
    const committedBytes = (segment: number): number =>
      index.records.get(segment)?.committedBytes ?? this.#retired.sizeOf(segment);
    this.#reader = new SegmentReader({ family, files, committedBytes, requireCurrent });
    ({
      get: this.get,
      scan: this.scan,
      getShared: this.getShared,
    } = this.#readerOver(inner, () => this.#version));
  }

  /** `inner` must have `SEGMENT_FAMILY`. Opening changes nothing, and looks at no segment. */
  static async open(inner: Backend, options: ValueLogOptions): Promise<ValueLog> {
    return new ValueLog(inner, options, await SegmentIndex.read(inner));
  }

  /** Refuses a database that has lost a segment, or the end of one. */
  async checkSegments(): Promise<void> {
    const { files, requireCurrent } = this.#options;
    const lengths = await files.list();
    for (const [segment, { committedBytes }] of this.#index.records) {
      const length = lengths.get(segment);
      if (length !== undefined && length >= committedBytes) continue;
      await requireCurrent?.(segment);
      const problem =
        length === undefined ? "is missing" : `has ${length} of its ${committedBytes} bytes`;
      throw new VerityError("DATABASE_CORRUPT", `${files.pathOf(segment)} ${problem}`);
    }
  }

  /** Removes what a crash left unreferenced. Call it once, after locking and validating the database. */
  async recover(): Promise<void> {
    const { files, family } = this.#options;
    const { records, newest } = this.#index;
    for (const [segment, length] of await files.list()) {
      const committedBytes = records.get(segment)?.committedBytes;
      if (length === committedBytes) continue;
      // Sync first, because a killed writer may not have synced the commit that freed this data.
      await this.#inner.sync();
      if (committedBytes !== undefined) await (await files.open(segment, committedBytes)).close();
      else if (segment > newest || !(await isPointedAt(this.#inner, family, segment)))
        await files.remove(segment);
      else
        throw new VerityError("DATABASE_CORRUPT", `${files.pathOf(segment)} has lost its record`);
    }
    const last = records.get(newest);
    if (last) this.#appender.resume(last.committedBytes);
  }

  copy(operations: readonly Operation[]): Promise<void> {
    if (!this.#failure) this.#prepare(operations);
    return this.#copied;
  }

  async prepare(operations: readonly Operation[]): Promise<void> {
    await this.#prepare(operations)
      .sync()
      .catch((error: unknown) => this.#fail(error));
  }

  async write(operations: readonly Operation[]): Promise<void> {
    const prepared = this.#prepare(operations);
    const synced = prepared.sync();
    synced.catch(ignore);
    await this.#writeQueue(async () => {
      try {
        await synced.catch((error: unknown) => this.#fail(error));
        this.#requireHealthy();
        const records = [...prepared.segments].map(([segment, { extent, keys }]) =>
          this.#index.extend(segment, extent.end, keys),
        );
        await this.#inner.write(prepared.operations.concat(records));
        if (operations.some(({ family }) => family === this.#options.family)) this.#version++;
      } finally {
        this.#prepared = this.#prepared.filter((batch) => batch !== prepared);
      }
    });
  }

  async sync(): Promise<void> {
    this.#requireHealthy();
    await this.#inner.sync();
  }

  snapshot(): Snapshot {
    const snapshot = this.#inner.snapshot();
    const version = this.#version;
    const releaseVersion = this.#retired.hold(version);
    const release = (): void => {
      snapshot.release();
      releaseVersion();
    };
    return { ...this.#readerOver(snapshot, () => version), release };
  }

  async sizeBytes(family: string): Promise<number> {
    const inSegments = family === this.#options.family ? this.#index.totalBytes : 0;
    return inSegments + (await this.#inner.sizeBytes(family));
  }

  async compact(family: string): Promise<void> {
    if (family === this.#options.family) await this.#expire();
    await this.#inner.compact(family);
  }

  async close(): Promise<void> {
    await this.#writeQueue(ignore);
    await this.#appender.close();
    await this.#retired.idle();
    await this.#inner.close();
  }

  #prepare(operations: readonly Operation[]): PreparedBatch {
    if (this.#failure) throw this.#failure;
    const known = this.#prepared.find(({ given }) => given === operations);
    const prepared = known ?? new PreparedBatch(operations, this.#options.family, this.#appender);
    // An empty batch need not be written, and only a write removes its entry.
    if (!known && operations.length > 0) this.#prepared.push(prepared);
    const extent = prepared.extend();
    if (extent) this.#copied = Promise.allSettled([this.#copied, extent.written]).then(ignore);
    return prepared;
  }

  /** Deletes each segment that nothing points to: first its record, then a sync, then its file. */
  async #expire(): Promise<void> {
    const { records } = this.#index;
    // Runs between writes, because during one a segment's record is updated before its pointers.
    for (const [segment, record] of await this.#writeQueue(() => [...records])) {
      const range = { from: record.firstKey, to: Buffer.concat([record.lastKey, Buffer.of(0)]) };
      if (await isPointedAt(this.#inner, this.#options.family, segment, range)) continue;
      await this.#writeQueue(async () => {
        // Check again, because writes during the search may have used this segment or be about to.
        const isAwaited = this.#prepared.some((batch) => batch.segments.has(segment));
        if (this.#failure || isAwaited || records.get(segment) !== record) return;
        await this.#appender.finish(segment);
        await this.#inner.write(this.#index.removal(segment));
        await this.#inner.sync();
        records.delete(segment);
        this.#retired.add(segment, record.committedBytes, this.#version);
      });
    }
    await this.#retired.idle();
  }

  /** Nothing more is acknowledged once a segment has been lost under this writer. */
  #requireHealthy(): void {
    if (this.#failure) throw this.#failure;
    try {
      this.#options.files.requireUnchanged();
    } catch (error) {
      this.#fail(error);
    }
  }

  /** After a failed write or fsync nobody knows what the disk holds, so nothing may follow it. */
  #fail(error: unknown): never {
    this.#failure ??= asVerityError(error, "IO_ERROR", "a write to a segment failed");
    throw this.#failure;
  }

  #readerOver(stored: ByteReader, version: () => number): Required<ByteReader> {
    const { family: own } = this.#options;
    const reader = this.#reader;
    const hold = (): (() => void) => this.#retired.hold(version());
    const withRows = <T>(
      keys: readonly Uint8Array[],
      read: (rows: StoredRow[]) => Promise<T>,
    ): Promise<T> => {
      const releaseVersion = hold();
      return stored
        .get(own, keys)
        .then((values) => read(keys.map((key, at) => ({ key, value: values[at] }))))
        .finally(releaseVersion);
    };
    async function* scanOwn(range: KeyRange | undefined): AsyncGenerator<Row[]> {
      const releaseVersion = hold();
      try {
        for await (const page of stored.scan(own, range)) {
          const values = await reader.resolve(page);
          yield page.map(({ key }, at) => ({ key, value: present(values[at], "a value") }));
        }
      } finally {
        releaseVersion();
      }
    }
    return {
      get: (family, keys) =>
        family === own ? withRows(keys, (rows) => reader.resolve(rows)) : stored.get(family, keys),
      getShared: (family, keys, read) =>
        family === own
          ? withRows(keys, (rows) => reader.resolveShared(rows, read))
          : getShared(stored, family, keys, read),
      scan: (family, range) =>
        family === own && !range?.keysOnly ? scanOwn(range) : stored.scan(family, range),
    };
  }
}
