import type { Stream, StreamMessageEvent } from "@libp2p/interface";
import { type Deferred, deferred } from "../../shared/async.js";
import { asBuffer, copyInto } from "../../shared/bytes.js";
import { STREAM_BUFFER_BYTES } from "../../shared/net/limits.js";
import { freeBuffer } from "./free-buffer.js";

/** A piece may keep its whole buffer, however few bytes it brought. */
const MAX_PIECES = 16;
/** Bytes gather in a target for this long, which saves many calls between the threads. */
const GATHER_MS = 50;

interface Read {
  readonly target: Buffer;
  readonly result: Deferred<number>;
  filled: number;
  timer?: NodeJS.Timeout;
}

/** Copies what arrives on a stream to its reader's memory. Between reads the sender is held back. */
export class StreamReader {
  readonly #stream: Stream;
  /** What has come, and has not been copied yet. */
  readonly #pieces: Uint8Array[] = [];
  #queuedBytes = 0;
  #read: Read | undefined;

  constructor(stream: Stream) {
    this.#stream = stream;
    stream.addEventListener("message", (event) => this.#add(event));
    stream.addEventListener("remoteCloseWrite", () => this.#copy());
    stream.addEventListener("close", () => this.#copy());
  }

  /** As `DirectSource.readInto`. */
  readInto(target: Uint8Array): Promise<number> {
    const result = deferred<number>();
    this.#read = { target: asBuffer(target), result, filled: 0 };
    this.#copy();
    if (this.#stream.readStatus === "paused" && !this.#isFull) this.#stream.resume();
    return result.promise;
  }

  get #hasEnded(): boolean {
    return this.#stream.remoteWriteStatus === "closed" && this.#stream.readBufferLength === 0;
  }

  get #isFull(): boolean {
    return this.#queuedBytes >= STREAM_BUFFER_BYTES || this.#pieces.length >= MAX_PIECES;
  }

  #add({ data }: StreamMessageEvent): void {
    this.#pieces.push(data.subarray());
    this.#queuedBytes += data.byteLength;
    this.#copy();
    if (this.#isFull && this.#stream.readStatus === "readable") this.#stream.pause();
  }

  #copy(): void {
    const read = this.#read;
    if (!read) return;
    const { target } = read;
    for (let piece = this.#pieces[0]; piece && read.filled < target.length; ) {
      const part = piece.subarray(0, target.length - read.filled);
      copyInto(target, read.filled, part);
      read.filled += part.length;
      this.#queuedBytes -= part.length;
      if (part.length < piece.length) this.#pieces[0] = piece.subarray(part.length);
      else {
        this.#pieces.shift();
        freeBuffer(piece);
      }
      piece = this.#pieces[0];
    }
    if (read.filled === target.length || this.#hasEnded) this.#finish(read);
    else if (read.filled > 0) read.timer ??= setTimeout(() => this.#finish(read), GATHER_MS);
  }

  #finish({ result, filled, timer }: Read): void {
    clearTimeout(timer);
    this.#read = undefined;
    if (filled > 0 || this.#stream.status !== "aborted") result.resolve(filled);
    else result.reject(new Error("the stream was cut off"));
  }
}
