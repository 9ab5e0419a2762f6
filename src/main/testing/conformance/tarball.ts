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

/**
 * Passes each file of a tarball, gzipped or not, to `onFile`, which must read or resume it. It yields
 * after each piece of the tarball. A damaged archive is `DECODE_ERROR`.
 */
export async function* parseTarball(
  file: string,
  onFile: (entry: ReadEntry) => void,
): AsyncGenerator<void> {
  let problem: string | undefined;
  let sawEndMarker = false;
  // Hex of zeros compresses beyond the default ratio, so callers bound what they keep.
  const parser = new Parser({ strict: true, maxDecompressionRatio: Number.POSITIVE_INFINITY });
  parser.on("error", (error: Error) => {
    problem ??= error.message;
  });
  parser.on("eof", () => {
    sawEndMarker = true;
  });
  parser.on("entry", (entry: ReadEntry) =>
    entry.type === "File" ? onFile(entry) : entry.resume(),
  );
  const requireWhole = (): void => {
    if (problem) throw decodeError(`${file} is not a whole tarball, plain or gzipped: ${problem}`);
  };

  // The parser inflates and emits within `write`, so nothing runs ahead of the consumer.
  for await (const piece of createReadStream(file, { highWaterMark: READ_BYTES })) {
    parser.write(piece);
    requireWhole();
    yield;
  }
  parser.end();
  if (!sawEndMarker) problem ??= "it has no end marker";
  requireWhole();
  yield;
}

/** Yields the wanted files of a tarball. */
export async function* readTarball(
  file: string,
  isWanted: (path: string) => boolean,
  maxEntryBytes: number = MAX_ENTRY_BYTES,
): AsyncGenerator<TarballEntry> {
  const ready: TarballEntry[] = [];
  const onFile = (entry: ReadEntry): unknown =>
    isWanted(entry.path)
      ? collect(entry, entry.size <= maxEntryBytes, (whole) => ready.push(whole))
      : entry.resume();
  for await (const _ of parseTarball(file, onFile)) yield* ready.splice(0);
}
