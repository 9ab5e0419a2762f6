// Reaches the native streams of @chainsafe/libp2p-quic, which is pinned exactly for that reason. Its
// own streams read as fast as the peer sends, so QUIC's flow control never holds a peer back.
// `readBuffer` is a protected member of @libp2p/utils, which is pinned as well.
import { setTimeout } from "node:timers/promises";
import type { Stream } from "@libp2p/interface";
import { deferred } from "../../shared/async/promises.js";
import { present } from "../../shared/errors.js";
import { KIB, STREAM_BUFFER_BYTES } from "../../shared/net/limits.js";
import { freeBuffer } from "./free-buffer.js";

/** The next bytes of a stream, or `null` at its end. */
type Read = Promise<Uint8Array | null>;

interface NativeStream {
  read(maxBytes: number): Read;
  write(bytes: Uint8Array): Promise<void>;
}

interface TransportStream extends Stream {
  readonly readBuffer: { subarray(): Uint8Array };
  readFromStream(): Promise<void>;
}

/** The library's 4 KiB take three times the CPU. A larger read gains little, and is zeroed first. */
const READ_BYTES = 128 * KIB;

/** Enough for the votes that come in one pause. */
const GATHERED_READ_BYTES = 64 * KIB;
const GATHER_MS = 4;

async function prototypeOf<T>(file: string, name: string): Promise<T> {
  const url = new URL(file, import.meta.resolve("@chainsafe/libp2p-quic"));
  return (await import(url.href))[name].prototype;
}

const native = await prototypeOf<NativeStream>("napi.js", "Stream");
const wrapper = await prototypeOf<TransportStream>("stream.js", "QuicStream");
const { read } = native;
const { readFromStream } = wrapper;
const natives = new WeakMap<Stream, NativeStream>();
/** The library's latest read of each stream, and for one that is taken over, the end that its next read gets. */
const latestReads = new WeakMap<NativeStream, Read>();
const ends = new WeakMap<NativeStream, Read>();
const gatheredReads = new WeakMap<NativeStream, () => Read>();
let lastRead: NativeStream;

native.read = function (maxBytes) {
  const reading = ends.get(this) ?? gatheredReads.get(this)?.() ?? read.call(this, maxBytes);
  latestReads.set(this, reading);
  lastRead = this;
  return reading;
};

// The native stream is private, so it is captured from the wrapper's first, synchronous read.
wrapper.readFromStream = function () {
  const reading = readFromStream.call(this);
  natives.set(this, lastRead);
  this.maxReadBufferLength = STREAM_BUFFER_BYTES;
  return reading;
};

/**
 * Has the library pause after each read that empties the stream. A read wakes two threads, which would
 * otherwise happen for every vote. Bytes that come after a quiet spell, or while `isUrgent`, are read at once.
 */
export function gatherReads(stream: Stream, isUrgent: () => boolean): void {
  const source = present(natives.get(stream), "the native stream");
  let isEmptied = false;
  gatheredReads.set(source, async () => {
    if (isEmptied && !isUrgent()) await setTimeout(GATHER_MS);
    const bytes = await read.call(source, GATHERED_READ_BYTES);
    if (!bytes) return bytes;
    isEmptied = bytes.length < GATHERED_READ_BYTES;
    // A few bytes that wait for the rest of their frame must not keep all of the buffer.
    const copy = new Uint8Array(bytes);
    freeBuffer(bytes);
    return copy;
  });
}

/** Stops the library from reading a stream. Between calls of the returned function the sender is held back. */
export function takeOverReads(stream: Stream): () => Read {
  const source = present(natives.get(stream), "the native stream");
  // The library also gets the result of its pending read, but never uses it.
  const early = [(stream as TransportStream).readBuffer.subarray(), latestReads.get(source)];
  const end = deferred<null>();
  ends.set(source, end.promise);
  return async () => {
    // A reset by the peer counts as the end, as it does in the library.
    const bytes = await Promise.resolve(early.shift() ?? read.call(source, READ_BYTES)).catch(
      () => null,
    );
    if (!bytes) end.resolve(null);
    return bytes;
  };
}

/**
 * Resolves once QUIC has copied the bytes, and fails only once it no longer reads them. The
 * stream's own `send` tells neither: after an abort, the native write goes on.
 */
export async function write(stream: Stream, bytes: Uint8Array): Promise<void> {
  if (stream.status !== "open") throw new Error("the stream was cut off");
  return present(natives.get(stream), "the native stream").write(bytes);
}
