// QUIC allocates a buffer for each read. Left as garbage, every 15 MB of them make V8 collect this
// thread's whole heap, which costs as much as receiving them does.
import type { ReadableByteStreamController } from "node:stream/web";
import { MessageChannel } from "node:worker_threads";

// Node refuses to transfer a native buffer, but a byte stream takes it over as one that can be.
let controller: ReadableByteStreamController;
const takenOver = new ReadableStream({
  type: "bytes",
  start(given): void {
    controller = given;
  },
}).getReader();

// What is transferred to a closed port is freed.
const { port1: closedPort } = new MessageChannel();
closedPort.close();

/** Frees bytes that nothing reads any more, if they have their buffer to themselves. */
export function freeBuffer(bytes: Uint8Array): void {
  if (bytes.length === 0 || bytes.length < bytes.buffer.byteLength) return;
  controller.enqueue(bytes);
  void takenOver
    .read()
    .then(({ value }) => closedPort.postMessage(null, [value?.buffer as ArrayBuffer]));
}
