import { createReadStream } from "node:fs";
import { Parser, type ReadEntry } from "tar";
import { MIB } from "../../../shared/constants.js";
import { decodeError } from "../../../shared/errors.js";

/** An entry is parsed as one string, and V8's longest is just under 512 MiB. */
export const MAX_ENTRY_BYTES = 256 * MIB;
/** Gzip expands at most about a thousandfold, so this bounds the entries that one read completes. */
const READ_BYTES = 32 * 1024;

export interface TarballEntry {
  readonly path: string;
  readonly sizeBytes: number;
  /** Absent for an entry over the bound, which is passed over unread. */
  readonly bytes: Buffer | undefined;
}

function collect(entry: ReadEntry, keep: boolean, done: (entry: TarballEntry) => void): void {
  const bytes = keep ? Buffer.allocUnsafe(entry.size) : undefined;
  let filled = 0;
  entry.on("end", () => done({ path: entry.path, sizeBytes: entry.size, bytes }));
  entry.on("data", (piece) => {
    bytes?.set(piece, filled);
    filled += piece.length;
  });
}

/** Yields the wanted files of a tarball, gzipped or not. A damaged archive is `DECODE_ERROR`. */
export async function* readTarball(
  file: string,
  isWanted: (path: string) => boolean,
  maxEntryBytes: number = MAX_ENTRY_BYTES,
): AsyncGenerator<TarballEntry> {
  const ready: TarballEntry[] = [];
  let problem: string | undefined;
  let sawEndMarker = false;
  // Hex of zeros compresses beyond the default ratio; the bound on an entry protects memory.
  const parser = new Parser({ strict: true, maxDecompressionRatio: Number.POSITIVE_INFINITY });
  parser.on("error", (error: Error) => {
    problem ??= error.message;
  });
  parser.on("eof", () => {
    sawEndMarker = true;
  });
  parser.on("entry", (entry: ReadEntry) => {
    if (entry.type !== "File" || !isWanted(entry.path)) entry.resume();
    else collect(entry, entry.size <= maxEntryBytes, (whole) => ready.push(whole));
  });
  const takeReady = (): TarballEntry[] => {
    if (problem) throw decodeError(`${file} is not a whole tarball: ${problem}`);
    return ready.splice(0);
  };

  // The parser inflates and emits within `write`, so nothing runs ahead of the consumer.
  for await (const piece of createReadStream(file, { highWaterMark: READ_BYTES })) {
    parser.write(piece);
    yield* takeReady();
  }
  parser.end();
  if (!sawEndMarker) problem ??= "it has no end marker";
  yield* takeReady();
}
