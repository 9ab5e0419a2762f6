import pLimit from "p-limit";
import { ignore, SharedRun } from "../../../../shared/async/promises.js";
import type { PageFile } from "../../../../shared/files/direct-io.js";
import type { PageLayout } from "./page-layout.js";
import type { SegmentFiles } from "./segment-files.js";

/** The range of a segment that one append writes. */
export interface Extent {
  readonly segment: number;
  readonly at: number;
  readonly end: number;
  /** The file has the bytes, so their memory is free again. */
  readonly written: Promise<void>;
  /** Makes these bytes, those before them and the segment's name survive a power cut. */
  sync(): Promise<void>;
}

interface OpenSegment {
  readonly number: number;
  readonly file: Promise<PageFile>;
  /** Syncs run one at a time, because only one of two concurrent fsyncs would report a failure. */
  readonly syncs: SharedRun;
  end: number;
  last: Extent | undefined;
  /** Every write so far has succeeded. */
  written: Promise<unknown>;
  /** Every write so far has ended, one way or the other. */
  idle: Promise<unknown>;
  /** Set once it takes no more pages: the sync that covers all of them. */
  lastSync: Promise<void> | undefined;
}

/** Two keep the disk busy, and leave threads of libuv's pool for reads and for other syncs. */
const MAX_WRITES = 2;

/** Adds pages to the newest segment, and starts the next when that is full. */
export class SegmentAppender {
  readonly #files: SegmentFiles;
  readonly #segmentBytes: number;
  readonly #writes = pLimit(MAX_WRITES);
  #newest: number;
  #open: OpenSegment | undefined;
  #closed: Promise<unknown> = Promise.resolve();

  /** `newest` is the highest number ever used. */
  constructor(files: SegmentFiles, segmentBytes: number, newest: number) {
    this.#files = files;
    this.#segmentBytes = segmentBytes;
    this.#newest = newest;
  }

  /** Continues the newest segment, so that a restart does not create a new file. */
  resume(committedBytes: number): void {
    this.#start(committedBytes);
  }

  append({ buffers, sizeBytes }: PageLayout): Extent {
    if (this.#open && this.#open.end >= this.#segmentBytes) this.finish(this.#open.number);
    if (!this.#open) this.#newest++;
    const segment = this.#open ?? this.#start(0);
    const at = segment.end;
    const written = this.#writes(async () => (await segment.file).write(at, buffers));
    const allWritten = Promise.all([segment.written, written]).then(ignore);
    allWritten.catch(ignore);
    let synced: Promise<void> | undefined;
    const sync = (): Promise<void> => {
      synced ??= segment.lastSync ?? allWritten.then(() => segment.syncs.run());
      return synced;
    };
    segment.end += sizeBytes;
    segment.written = allWritten;
    segment.idle = Promise.allSettled([segment.idle, written]).then(ignore);
    segment.last = { segment: segment.number, at, end: segment.end, written, sync };
    return segment.last;
  }

  /** Nothing more goes into this segment. Resolves once its file is closed. */
  finish(segment: number): Promise<void> {
    const open = this.#open;
    if (open?.number !== segment) return Promise.resolve();
    this.#open = undefined;
    open.lastSync = open.last?.sync();
    const close = async (): Promise<void> => {
      await Promise.allSettled([open.idle, open.lastSync]);
      await open.syncs.idle();
      await (await open.file).close();
    };
    // What was committed is synced, so a failure to close loses nothing.
    const closed = close().catch(ignore);
    this.#closed = this.#closed.then(() => closed);
    return closed;
  }

  async close(): Promise<void> {
    await this.finish(this.#newest);
    await this.#closed;
  }

  #start(end: number): OpenSegment {
    const file = this.#files.open(this.#newest, end);
    // A segment with committed bytes has had its name synced.
    let named: Promise<void> | undefined = end > 0 ? Promise.resolve() : undefined;
    const syncs = new SharedRun(async () => {
      named ??= this.#files.syncNames();
      await Promise.all([named, file.then((opened) => opened.sync())]);
    });
    this.#open = {
      number: this.#newest,
      file,
      syncs,
      end,
      last: undefined,
      written: Promise.resolve(),
      idle: file.catch(ignore),
      lastSync: undefined,
    };
    return this.#open;
  }
}
