import { constants } from "node:fs";
import { type FileHandle, mkdir, open, readdir, rm, stat } from "node:fs/promises";
import { dirname, join } from "node:path";
import pLimit from "p-limit";
import { ignoreCode } from "../../../../shared/errors.js";
import { type PageFile, pageFile, readPages } from "../../../../shared/files/direct-io.js";
import { syncDirectory } from "../../../../shared/files/durable-writes.js";
import { retryOnEmfile } from "../file-descriptors.js";
import { SegmentChangeDetector } from "./segment-change-detector.js";

/** All that the value log does to a disk, so that a test can cut the power at any step. */
export interface SegmentFiles {
  pathOf(segment: number): string;
  /** The length of each segment that exists. */
  list(): Promise<Map<number, number>>;
  /** Creates the segment if it is missing, and cuts off all past `lengthBytes`. */
  open(segment: number, lengthBytes: number): Promise<PageFile>;
  /** Makes the segments' names durable. */
  syncNames(): Promise<void>;
  /** Fills `target` with whole pages, as far as the file goes. Throws `ENOENT` if there is none. */
  read(segment: number, at: number, target: Buffer, bypassesCache: boolean): Promise<number>;
  remove(segment: number): Promise<void>;
  /** Throws if a segment that was listed or opened has been deleted, replaced or cut short since. */
  requireUnchanged(): void;
}

const SEGMENT_NAME = /^\d{8,10}\.segment$/;
/** Each read has a descriptor to itself, so this bounds them whatever the number of segments. */
const MAX_READS = 8;
/** Two keep the disk busy, and leave threads of libuv's pool to RocksDB. */
const MAX_BULK_READS = 2;

const unlessMissing = ignoreCode("ENOENT");

/** Segments in a folder of their own, which is made along with the first of them. */
export function segmentFolder(folder: string, directIo: boolean): SegmentFiles {
  const pathOf = (segment: number): string =>
    join(folder, `${String(segment).padStart(8, "0")}.segment`);
  const openFile = (segment: number, flags: number): Promise<FileHandle> =>
    retryOnEmfile(() => open(pathOf(segment), flags));
  const reads = pLimit(MAX_READS);
  const bulkReads = pLimit(MAX_BULK_READS);

  let isFolderDurable = false;
  const watch = new SegmentChangeDetector(folder, pathOf);
  return {
    pathOf,
    async list() {
      const names = (await readdir(folder).catch(unlessMissing)) ?? [];
      const lengths = new Map<number, number>();
      const measure = async (name: string): Promise<void> => {
        const stats = await stat(join(folder, name)).catch(unlessMissing);
        if (!stats) return;
        lengths.set(Number.parseInt(name, 10), stats.size);
        watch.add(Number.parseInt(name, 10), stats);
      };
      await Promise.all(names.filter((name) => SEGMENT_NAME.test(name)).map(measure));
      return lengths;
    },
    async open(segment, lengthBytes) {
      await mkdir(folder, { recursive: true });
      const buffered = await openFile(segment, constants.O_RDWR | constants.O_CREAT);
      try {
        await buffered.truncate(lengthBytes);
        const guard = watch.open(segment, await buffered.stat());
        const reopen = (flags: number): Promise<FileHandle> => openFile(segment, flags);
        return guard(await pageFile(buffered, directIo ? reopen : undefined));
      } catch (error) {
        await buffered.close();
        throw error;
      }
    },
    syncNames: () =>
      retryOnEmfile(async () => {
        await syncDirectory(folder);
        if (!isFolderDurable) await syncDirectory(dirname(folder));
        isFolderDurable = true;
      }),
    read: (segment, at, target, bypassesCache) =>
      (bypassesCache ? bulkReads : reads)(() =>
        readPages(pathOf(segment), at, target, directIo && bypassesCache),
      ),
    remove(segment) {
      watch.delete(segment);
      return rm(pathOf(segment), { force: true });
    },
    requireUnchanged: () => watch.requireUnchanged(),
  };
}
