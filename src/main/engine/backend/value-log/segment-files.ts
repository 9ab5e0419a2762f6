import { constants } from "node:fs";
import { type FileHandle, mkdir, open, readdir, rm, stat } from "node:fs/promises";
import { dirname, join } from "node:path";
import pLimit from "p-limit";
import { ignoreCode } from "../../../../shared/errors.js";
import { syncDirectory } from "../../../../shared/files/durable-writes.js";
import { isInAlignedMemory } from "../../../../shared/threads/shared-memory.js";
import { retryOnEmfile } from "../file-descriptors.js";
import { SegmentChangeDetector } from "./segment-change-detector.js";

/** A segment that is open for writing. */
export interface SegmentFile {
  /** `at`, and the buffers together, are whole pages. Writes to different pages may overlap in time. */
  write(at: number, buffers: readonly Uint8Array[]): Promise<void>;
  /** Makes the writes that have resolved durable, but not the file's name. */
  sync(): Promise<void>;
  close(): Promise<void>;
}

/** All that the value log does to a disk, so that a test can cut the power at any step. */
export interface SegmentFiles {
  pathOf(segment: number): string;
  /** The length of each segment that exists. */
  list(): Promise<Map<number, number>>;
  /** Creates the segment if it is missing, and cuts off all past `lengthBytes`. */
  open(segment: number, lengthBytes: number): Promise<SegmentFile>;
  /** Makes the segments' names durable. */
  syncNames(): Promise<void>;
  /** Fills `targets` in order, as far as the file goes. Throws `ENOENT` if there is none. */
  read(segment: number, at: number, targets: readonly Buffer[]): Promise<number>;
  remove(segment: number): Promise<void>;
  /** Throws if a segment that was listed or opened has been deleted, replaced or cut short since. */
  requireUnchanged(): void;
}

const SEGMENT_NAME = /^\d{8,10}\.segment$/;
/** Each read has a descriptor to itself, so this bounds them whatever the number of segments. */
const MAX_READS = 8;

/** Repeats a vectored read or write, which may stop short, until it is done or the file ends. */
async function moveAll(
  buffers: readonly Uint8Array[],
  move: (rest: Uint8Array[], doneBytes: number) => Promise<number>,
): Promise<number> {
  let doneBytes = 0;
  for (let rest = [...buffers]; rest.length > 0; ) {
    let movedBytes = await move(rest, doneBytes);
    if (movedBytes === 0) break;
    doneBytes += movedBytes;
    rest = rest.flatMap((buffer) => {
      const start = movedBytes;
      movedBytes = Math.max(0, start - buffer.length);
      return start < buffer.length ? buffer.subarray(start) : [];
    });
  }
  return doneBytes;
}

async function writeAll(
  file: FileHandle,
  at: number,
  buffers: readonly Uint8Array[],
): Promise<void> {
  await moveAll(buffers, async (rest, doneBytes) => {
    const { bytesWritten } = await file.writev(rest, at + doneBytes);
    if (bytesWritten === 0) throw new Error("the file takes no more bytes");
    return bytesWritten;
  });
}

/** EINVAL is how a file system refuses direct I/O, be it at the open or at a write. */
const unlessRefused = ignoreCode("EINVAL");
const unlessMissing = ignoreCode("ENOENT");

function segmentFile(buffered: FileHandle, direct: FileHandle | undefined): SegmentFile {
  let isRefused = false;
  return {
    async write(at, buffers) {
      if (direct && !isRefused && buffers.every(isInAlignedMemory)) {
        try {
          return await writeAll(direct, at, buffers);
        } catch (error) {
          unlessRefused(error);
          isRefused = true;
        }
      }
      await writeAll(buffered, at, buffers);
    },
    sync: () => buffered.datasync(),
    close: async () => void (await Promise.all([buffered.close(), direct?.close()])),
  };
}

/** Segments in a folder of their own, which is made along with the first of them. */
export function segmentFolder(folder: string, directIo: boolean): SegmentFiles {
  const pathOf = (segment: number): string =>
    join(folder, `${String(segment).padStart(8, "0")}.segment`);
  const openFile = (segment: number, flags: number): Promise<FileHandle> =>
    retryOnEmfile(() => open(pathOf(segment), flags));
  const reads = pLimit(MAX_READS);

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
        // macOS and Windows have no such flag.
        if (!directIo || !constants.O_DIRECT) return guard(segmentFile(buffered, undefined));
        const direct = openFile(segment, constants.O_WRONLY | constants.O_DIRECT);
        return guard(segmentFile(buffered, await direct.catch(unlessRefused)));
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
    read: (segment, at, targets) =>
      reads(async () => {
        const file = await open(pathOf(segment));
        const read = async (rest: Uint8Array[], doneBytes: number): Promise<number> =>
          (await file.readv(rest, at + doneBytes)).bytesRead;
        return moveAll(targets, read).finally(() => file.close());
      }),
    remove(segment) {
      watch.delete(segment);
      return rm(pathOf(segment), { force: true });
    },
    requireUnchanged: () => watch.requireUnchanged(),
  };
}
