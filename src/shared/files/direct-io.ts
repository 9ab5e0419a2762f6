import { closeSync, constants, openSync, read } from "node:fs";
import type { FileHandle } from "node:fs/promises";
import { promisify } from "node:util";
import { ignoreCode } from "../errors.js";
import { isInAlignedMemory } from "../threads/shared-memory.js";

// Direct I/O moves whole pages between the disk and aligned memory, past the page cache. That spares
// a copy of each byte, and leaves the cache to data that is read again. Wherever the system refuses
// it, the same reads and writes are buffered.

/** A file that is open for writing. */
export interface PageFile {
  /** `at`, and the buffers together, are whole pages. Writes to different pages may overlap in time. */
  write(at: number, buffers: readonly Uint8Array[]): Promise<void>;
  /** Makes the writes that have resolved durable, but not the file's name. */
  sync(): Promise<void>;
  close(): Promise<void>;
}

/** macOS and Windows have no such flag. */
const HAS_DIRECT_IO = constants.O_DIRECT !== undefined;

/** EINVAL is how a file system refuses direct I/O, be it at the open or later. */
const unlessRefused = ignoreCode("EINVAL");

/** A write may stop short, so it is repeated with what is left. */
async function writeAll(
  file: FileHandle,
  at: number,
  buffers: readonly Uint8Array[],
): Promise<void> {
  for (let rest = [...buffers], position = at; rest.length > 0; ) {
    let { bytesWritten } = await file.writev(rest, position);
    if (bytesWritten === 0) throw new Error("the file takes no more bytes");
    position += bytesWritten;
    rest = rest.flatMap((buffer) => {
      const start = bytesWritten;
      bytesWritten = Math.max(0, start - buffer.length);
      return start < buffer.length ? buffer.subarray(start) : [];
    });
  }
}

/**
 * Takes over `buffered`. With `reopen`, which opens the same file with other flags, buffers in
 * aligned memory are written directly.
 */
export async function pageFile(
  buffered: FileHandle,
  reopen?: (flags: number) => Promise<FileHandle>,
): Promise<PageFile> {
  const direct = HAS_DIRECT_IO
    ? await reopen?.(constants.O_WRONLY | constants.O_DIRECT).catch(unlessRefused)
    : undefined;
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

const readAsync = promisify(read);

/** Opening and closing take microseconds, far less than a trip to the thread pool would. */
async function readWith(
  flags: number,
  path: string,
  at: number,
  target: Uint8Array,
): Promise<number> {
  const descriptor = openSync(path, flags);
  try {
    let filled = 0;
    while (filled < target.length) {
      const rest = target.length - filled;
      const { bytesRead } = await readAsync(descriptor, target, filled, rest, at + filled);
      if (bytesRead === 0) break;
      filled += bytesRead;
    }
    return filled;
  } finally {
    closeSync(descriptor);
  }
}

/** Fills `target` as far as the file goes, and returns how far that is. `at` and `target` are whole pages. */
export async function readPages(
  path: string,
  at: number,
  target: Uint8Array,
  isDirect: boolean,
): Promise<number> {
  const { O_RDONLY, O_DIRECT } = constants;
  const direct =
    isDirect && HAS_DIRECT_IO && isInAlignedMemory(target)
      ? await readWith(O_RDONLY | O_DIRECT, path, at, target).catch(unlessRefused)
      : undefined;
  return direct ?? readWith(O_RDONLY, path, at, target);
}
