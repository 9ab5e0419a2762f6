import { type FileHandle, open } from "node:fs/promises";
import { setImmediate } from "node:timers/promises";
import { ignore } from "../async/promises.js";
import { asBuffer, copyInto } from "../bytes.js";
import { MIB } from "../constants.js";
import { VerityError } from "../errors.js";

/** A stream that writes its bytes where the engine wants them, so that the main thread copies none. */
export interface DirectSource {
  /**
   * Writes the next bytes to the start of `target`, which is shared memory that any thread may
   * fill. Resolves with their count, which is 0 only at the end. Nothing may write to `target`
   * once this has settled. Calls do not overlap.
   */
  readInto(target: Uint8Array): Promise<number>;
  /** No more is wanted. It may be called during a read, which should then settle soon. */
  close(): void;
}

/** A stream of bytes in pieces of any size. Each piece is copied before the next is asked for. */
export type ByteSource = AsyncIterable<Uint8Array> | Iterable<Uint8Array> | DirectSource;

type Pieces = Exclude<ByteSource, DirectSource>;

/** A source that never waits would keep timers from running, so it is paused after this much. */
const BYTES_PER_TURN = 4 * MIB;
/** A tiny piece takes about as long as copying this much. */
const MIN_PIECE_BYTES = 16_384;

async function* iterate(pieces: Pieces): AsyncGenerator<Uint8Array> {
  yield* pieces;
}

/** Copies the pieces of an iterable, once. */
class CopyingSource implements DirectSource {
  readonly #pieces: AsyncGenerator<Uint8Array>;
  #rest: Uint8Array = new Uint8Array();
  #turnBytes = 0;
  #isClosed = false;
  #stopWaiting: (result: IteratorResult<Uint8Array>) => void = ignore;

  constructor(pieces: Pieces) {
    this.#pieces = iterate(pieces);
  }

  async readInto(target: Uint8Array): Promise<number> {
    for (;;) {
      if (this.#turnBytes >= BYTES_PER_TURN) this.#turnBytes = await setImmediate(0);
      if (this.#isClosed) return 0;
      if (this.#rest.length > 0) break;
      const { done, value } = await this.#nextPiece();
      if (done) return 0;
      if (!(value instanceof Uint8Array)) {
        const message = `a source must yield bytes, not ${typeof value}s`;
        throw new VerityError("INVALID_ARGUMENT", message);
      }
      this.#rest = value;
      this.#turnBytes += MIN_PIECE_BYTES;
    }
    const part = this.#rest.subarray(0, target.length);
    copyInto(asBuffer(target), 0, part);
    this.#rest = this.#rest.subarray(part.length);
    this.#turnBytes += part.length;
    return part.length;
  }

  close(): void {
    this.#isClosed = true;
    this.#stopWaiting({ done: true, value: undefined });
    // Not awaited: a stalled source would not answer this either.
    this.#pieces.return(undefined).catch(ignore);
  }

  #nextPiece(): Promise<IteratorResult<Uint8Array>> {
    return new Promise((resolve, reject) => {
      this.#stopWaiting = resolve;
      this.#pieces.next().then(resolve, reject);
    });
  }
}

export function asDirectSource(source: ByteSource): DirectSource {
  const isDirect = source instanceof Object && "readInto" in source && "close" in source;
  return isDirect ? source : new CopyingSource(source);
}

/** Makes a direct source iterable as well. Each piece lies in the one buffer that `allocate` gives. */
export function withPieces(
  source: DirectSource,
  allocate: () => Uint8Array,
): AsyncGenerator<Uint8Array> & DirectSource {
  async function* pieces(): AsyncGenerator<Uint8Array> {
    try {
      const buffer = allocate();
      for (let count = await source.readInto(buffer); count > 0; ) {
        yield buffer.subarray(0, count);
        count = await source.readInto(buffer);
      }
    } finally {
      source.close();
    }
  }
  return Object.assign(pieces(), {
    readInto: (target: Uint8Array) => source.readInto(target),
    close: () => source.close(),
  });
}

/**
 * A file's bytes, which `importResponse` reads straight into shared memory. It can also be
 * iterated, and then a piece is valid only until the next is asked for.
 */
export function readResponseFile(path: string): AsyncGenerator<Uint8Array> & DirectSource {
  let file: Promise<FileHandle> | undefined;
  const source: DirectSource = {
    async readInto(target) {
      file ??= open(path);
      return (await (await file).read(target, 0, target.length, null)).bytesRead;
    },
    // A file that was only read loses nothing if closing it fails.
    close: () => void file?.then((opened) => opened.close()).catch(ignore),
  };
  return withPieces(source, () => Buffer.allocUnsafeSlow(MIB));
}
