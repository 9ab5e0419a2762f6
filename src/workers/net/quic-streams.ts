// Closes a gap in @chainsafe/libp2p-quic, which is pinned exactly for that reason. It reads every
// stream as fast as the peer sends, paused or not, so QUIC's flow control never holds a peer back.
import { quic } from "@chainsafe/libp2p-quic";
import type { Stream } from "@libp2p/interface";
import { present } from "../../shared/errors.js";
import {
  CONNECTION_WINDOW_BYTES,
  KIB,
  MAX_STREAMS,
  STREAM_BUFFER_BYTES,
  STREAM_WINDOW_BYTES,
} from "../../shared/net/limits.js";

interface NativeStream {
  read(maxBytes: number): Promise<Uint8Array | null>;
  write(bytes: Uint8Array): Promise<void>;
}

interface TransportStream extends Stream {
  readFromStream(): Promise<void>;
  sendResume(): void;
  sendReset(error: Error): void;
}

/** The library's 4 KiB take three times the CPU. A larger read gains little, and is zeroed first. */
const RESPONSE_READ_BYTES = 128 * KIB;

async function prototypeOf<T>(file: string, name: string): Promise<T> {
  const url = new URL(file, import.meta.resolve("@chainsafe/libp2p-quic"));
  return (await import(url.href))[name].prototype;
}

const native = await prototypeOf<NativeStream>("napi.js", "Stream");
const wrapper = await prototypeOf<TransportStream>("stream.js", "QuicStream");
const { read } = native;
const { readFromStream, sendReset } = wrapper;

const wrappers = new WeakMap<NativeStream, Stream>();
const natives = new WeakMap<Stream, NativeStream>();
const wakers = new WeakMap<Stream, () => void>();
/** The native stream is private, so it is captured from the wrapper's first, synchronous read. */
let starting: Stream;

wrapper.readFromStream = function () {
  starting = this;
  this.maxReadBufferLength = STREAM_BUFFER_BYTES;
  return readFromStream.call(this);
};

wrapper.sendResume = function () {
  wakers.get(this)?.();
};

wrapper.sendReset = function (error) {
  this.sendResume();
  sendReset.call(this, error);
};

native.read = async function (maxBytes) {
  const stream = wrappers.get(this) ?? starting;
  wrappers.set(this, stream);
  natives.set(stream, this);
  while (stream.readStatus === "paused")
    await new Promise<void>((resolve) => wakers.set(stream, resolve));
  return read.call(this, stream.direction === "outbound" ? RESPONSE_READ_BYTES : maxBytes);
};

/**
 * Resolves once QUIC has copied the bytes, and fails only once it no longer reads them. The
 * stream's own `send` tells neither: after an abort, the native write goes on.
 */
export function write(stream: Stream, bytes: Uint8Array): Promise<void> {
  return present(natives.get(stream), "the native stream").write(bytes);
}

/** The transport, with streams whose `pause()` holds the sender back. */
export const boundedQuic = (): ReturnType<typeof quic> =>
  quic({
    maxConcurrentStreamLimit: MAX_STREAMS,
    maxStreamData: STREAM_WINDOW_BYTES,
    maxConnectionData: CONNECTION_WINDOW_BYTES,
  });
