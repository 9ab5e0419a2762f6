// Byte streams between threads. The reader pulls, so one piece of a stream is in transit at most.
import { MessageChannel } from "node:worker_threads";
import { transfer } from "comlink";
import { ignore } from "../async.js";
import { STREAM_BUFFER_BYTES } from "./limits.js";

/** What the reading thread calls. */
export interface PipeEnd {
  /** The next piece, or `undefined` after the last. `spare` is memory that it may come in. */
  pull(pipe: number, spare?: ArrayBuffer): Promise<Uint8Array | undefined>;
  release(pipe: number): Promise<void>;
}

/** It gives away the whole buffer of each piece, and may get one back through `next`. */
export type PipeSource = AsyncGenerator<Uint8Array, void, ArrayBuffer | undefined>;

/** Has Comlink move the whole buffer of `bytes` to the other thread. */
const moved = (bytes: Uint8Array): Uint8Array => transfer(bytes, [bytes.buffer as ArrayBuffer]);

/** For bytes that the caller keeps, or whose memory belongs to native code and cannot move. */
export const movedCopy = (bytes: Uint8Array): Uint8Array => moved(new Uint8Array(bytes));

const { port1: nowhere } = new MessageChannel();
nowhere.close();

/** Frees a piece at once. Left as garbage, pieces make the thread collect its whole heap often. */
function discard({ buffer, length }: Uint8Array): void {
  if (buffer instanceof ArrayBuffer && buffer.byteLength === length)
    nowhere.postMessage(undefined, [buffer]);
}

/** Small pieces that cross as one, since a call between the threads costs more than a copy. */
export class Batch {
  #pieces: Uint8Array[] = [];
  sizeBytes = 0;

  get count(): number {
    return this.#pieces.length;
  }

  add(piece: Uint8Array): void {
    this.#pieces.push(piece);
    this.sizeBytes += piece.length;
  }

  /** Empties the batch into `spare`, if that is large enough. */
  take(spare?: ArrayBuffer, afterCopy: (piece: Uint8Array) => void = ignore): Uint8Array {
    const { sizeBytes } = this;
    const buffer = spare && spare.byteLength >= sizeBytes ? spare : new ArrayBuffer(sizeBytes);
    const bytes = new Uint8Array(buffer, 0, sizeBytes);
    let at = 0;
    for (const piece of this.#pieces) {
      bytes.set(piece, at);
      at += piece.length;
      afterCopy(piece);
    }
    this.#pieces = [];
    this.sizeBytes = 0;
    return bytes;
  }
}

/**
 * For a source that gives its pieces away and never waits long. What came before an error is
 * passed on before it.
 */
export async function* inBatches(source: AsyncIterable<Uint8Array>): PipeSource {
  const batch = new Batch();
  let spare: ArrayBuffer | undefined;
  try {
    for await (const piece of source) {
      batch.add(piece);
      if (batch.sizeBytes >= STREAM_BUFFER_BYTES) spare = yield batch.take(spare, discard);
    }
  } finally {
    if (batch.count > 0) yield batch.take(spare, discard);
  }
}

/** The streams that this thread offers to the other. */
export class Pipes implements PipeEnd {
  readonly #open = new Map<number, { pieces: PipeSource; stop: AbortController }>();
  #lastId = 0;

  /** `signal` aborts when the reader has lost interest. */
  offer(source: (signal: AbortSignal) => PipeSource): number {
    const stop = new AbortController();
    this.#open.set(++this.#lastId, { pieces: source(stop.signal), stop });
    return this.#lastId;
  }

  readonly pull = async (pipe: number, spare?: ArrayBuffer): Promise<Uint8Array | undefined> => {
    const next = await this.#open.get(pipe)?.pieces.next(spare);
    return next && !next.done ? moved(next.value) : undefined;
  };

  readonly release = async (pipe: number): Promise<void> => {
    const open = this.#open.get(pipe);
    this.#open.delete(pipe);
    open?.stop.abort();
    await open?.pieces.return().catch(ignore);
  };

  async releaseAll(): Promise<void> {
    await Promise.all([...this.#open.keys()].map(this.release));
  }
}

/**
 * Reads a stream of the other thread. `signal` releases it even while nobody iterates. With
 * `reuse`, a piece is valid only until the next is asked for, and a download leaves no garbage.
 */
export async function* readPipe(
  end: PipeEnd,
  pipe: number,
  signal: AbortSignal,
  reuse = false,
): AsyncGenerator<Uint8Array> {
  const release = (): void => void end.release(pipe).catch(ignore);
  signal.addEventListener("abort", release);
  try {
    for (let spare: ArrayBuffer | undefined; ; ) {
      signal.throwIfAborted();
      const piece = await end.pull(pipe, spare && transfer(spare, [spare]));
      signal.throwIfAborted();
      if (!piece) return;
      yield piece;
      if (reuse) spare = piece.buffer as ArrayBuffer;
    }
  } finally {
    signal.removeEventListener("abort", release);
    release();
  }
}
