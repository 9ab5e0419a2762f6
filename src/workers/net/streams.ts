import { once } from "node:events";
import type { Stream, StreamMessageEvent } from "@libp2p/interface";
import { deferred } from "../../shared/async.js";
import { STREAM_BUFFER_BYTES } from "../../shared/net/limits.js";
import { Batch } from "../../shared/net/pipes.js";

/** A read may keep its whole buffer, however few bytes it brought. */
const MAX_PIECES = 64;
/** Bytes gather for this long, which saves many small calls between the threads. */
const GATHER_MS = 4;

/** The bytes that arrive on a stream. The sender is held back while the buffer is full. */
export class Inbox {
  readonly #stream: Stream;
  readonly #batch = new Batch();
  #ready = deferred();
  #gathering: NodeJS.Timeout | undefined;

  constructor(stream: Stream) {
    this.#stream = stream;
    stream.addEventListener("message", (event) => this.#add(event));
    stream.addEventListener("remoteCloseWrite", () => this.#ready.resolve());
    stream.addEventListener("close", () => this.#ready.resolve());
  }

  /** All that has arrived, in `spare` if that is large enough; `undefined` at the end. */
  async take(spare?: ArrayBuffer): Promise<Uint8Array | undefined> {
    const stream = this.#stream;
    const hasEnded = (): boolean =>
      stream.remoteWriteStatus === "closed" && stream.readBufferLength === 0;
    if (!hasEnded()) await this.#ready.promise;
    clearTimeout(this.#gathering);
    this.#ready = deferred();
    if (this.#batch.sizeBytes === 0) {
      if (stream.status === "aborted") throw new Error("the stream was cut off");
      return hasEnded() ? undefined : this.take(spare);
    }
    const bytes = this.#batch.take(spare);
    if (stream.readStatus === "paused") stream.resume();
    return bytes;
  }

  #add({ data }: StreamMessageEvent): void {
    if (this.#batch.sizeBytes === 0)
      this.#gathering = setTimeout(() => this.#ready.resolve(), GATHER_MS);
    this.#batch.add(data.subarray());
    if (this.#batch.sizeBytes < STREAM_BUFFER_BYTES && this.#batch.count < MAX_PIECES) return;
    if (this.#stream.readStatus === "readable") this.#stream.pause();
    this.#ready.resolve();
  }
}

/** Resolves once QUIC has copied the bytes. The stream's own `onDrain` waits only the first time. */
export async function send(stream: Stream, bytes: Uint8Array, signal: AbortSignal): Promise<void> {
  stream.send(bytes);
  // The first drain may be that of an earlier write.
  while (stream.writableNeedsDrain || stream.writeBufferLength > 0)
    await once(stream, "drain", { signal });
}

/** Aborts when the stream has closed, for whatever reason. */
export function closeSignal(stream: Stream): AbortSignal {
  const closed = new AbortController();
  stream.addEventListener("close", () => closed.abort());
  return closed.signal;
}
