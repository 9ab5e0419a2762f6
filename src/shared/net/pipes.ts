// Byte streams between threads. The reader pulls, so one piece of a stream is in transit at most.
import { transfer } from "comlink";
import { ignore } from "../async.js";

/** What the reading thread calls. */
export interface PipeEnd {
  /** The next piece, or `undefined` after the last. */
  pull(pipe: number): Promise<Uint8Array | undefined>;
  release(pipe: number): Promise<void>;
}

/** Marks bytes that the caller has done with, so that Comlink moves them to the other thread. */
export function moved(bytes: Uint8Array): Uint8Array {
  const { buffer } = bytes;
  const isSoleOwner = buffer instanceof ArrayBuffer && buffer.byteLength === bytes.length;
  return isSoleOwner ? transfer(bytes, [buffer]) : movedCopy(bytes);
}

/** For bytes that the caller keeps, or whose memory belongs to native code and cannot move. */
export function movedCopy(bytes: Uint8Array): Uint8Array {
  const copy = new Uint8Array(bytes);
  return transfer(copy, [copy.buffer]);
}

/** The streams that this thread offers to the other. */
export class Pipes implements PipeEnd {
  readonly #open = new Map<number, { pieces: AsyncIterator<Uint8Array>; stop: AbortController }>();
  #lastId = 0;

  /** `signal` aborts when the reader has lost interest. */
  offer(source: (signal: AbortSignal) => AsyncIterable<Uint8Array>): number {
    const stop = new AbortController();
    this.#open.set(++this.#lastId, { pieces: source(stop.signal)[Symbol.asyncIterator](), stop });
    return this.#lastId;
  }

  readonly pull = async (pipe: number): Promise<Uint8Array | undefined> => {
    const next = await this.#open.get(pipe)?.pieces.next();
    return next && !next.done ? moved(next.value) : undefined;
  };

  readonly release = async (pipe: number): Promise<void> => {
    const open = this.#open.get(pipe);
    this.#open.delete(pipe);
    open?.stop.abort();
    await open?.pieces.return?.().catch(ignore);
  };

  async releaseAll(): Promise<void> {
    await Promise.all([...this.#open.keys()].map(this.release));
  }
}

/** Reads a stream of the other thread. `signal` releases it even while nobody iterates. */
export async function* readPipe(
  end: PipeEnd,
  pipe: number,
  signal: AbortSignal,
): AsyncGenerator<Uint8Array> {
  const release = (): void => void end.release(pipe).catch(ignore);
  signal.addEventListener("abort", release);
  try {
    for (;;) {
      signal.throwIfAborted();
      const piece = await end.pull(pipe);
      signal.throwIfAborted();
      if (!piece) return;
      yield piece;
    }
  } finally {
    signal.removeEventListener("abort", release);
    release();
  }
}
