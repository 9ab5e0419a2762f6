import { once } from "node:events";
import type { Stream, StreamMessageEvent } from "@libp2p/interface";
import { deferred } from "../../shared/async.js";
import { STREAM_BUFFER_BYTES } from "../../shared/net/limits.js";

/** A read may keep its whole buffer, however few bytes it brought. */
const MAX_PIECES = 64;

/** The bytes that arrive on a stream. The sender is held back while the buffer is full. */
export class Inbox {
  readonly #stream: Stream;
  #pieces: Uint8Array[] = [];
  #sizeBytes = 0;
  #changed = deferred();

  constructor(stream: Stream) {
    this.#stream = stream;
    stream.addEventListener("message", (event) => this.#add(event));
    stream.addEventListener("remoteCloseWrite", () => this.#changed.resolve());
    stream.addEventListener("close", () => this.#changed.resolve());
  }

  /** All that has arrived, in memory of its own; `undefined` at the end. */
  async take(): Promise<Buffer | undefined> {
    const stream = this.#stream;
    while (this.#sizeBytes === 0) {
      if (stream.status === "aborted") throw new Error("the stream was cut off");
      if (stream.remoteWriteStatus === "closed" && stream.readBufferLength === 0) return undefined;
      this.#changed = deferred();
      await this.#changed.promise;
    }
    const bytes = Buffer.concat(this.#pieces);
    this.#pieces = [];
    this.#sizeBytes = 0;
    if (stream.readStatus === "paused") stream.resume();
    return bytes;
  }

  #add({ data }: StreamMessageEvent): void {
    const piece = data.subarray();
    this.#pieces.push(piece);
    this.#sizeBytes += piece.length;
    const isFull = this.#sizeBytes >= STREAM_BUFFER_BYTES || this.#pieces.length >= MAX_PIECES;
    if (isFull && this.#stream.readStatus === "readable") this.#stream.pause();
    this.#changed.resolve();
  }
}

/** Resolves once QUIC has taken the bytes. The stream's own `onDrain` waits only the first time. */
export async function send(stream: Stream, bytes: Uint8Array, signal: AbortSignal): Promise<void> {
  if (!stream.send(bytes)) await once(stream, "drain", { signal });
}

/** Aborts when the stream has closed, for whatever reason. */
export function closeSignal(stream: Stream): AbortSignal {
  const closed = new AbortController();
  stream.addEventListener("close", () => closed.abort());
  return closed.signal;
}
