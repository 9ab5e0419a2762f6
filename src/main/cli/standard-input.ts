import { fstatSync, read } from "node:fs";
import { Socket, type SocketConstructorOpts } from "node:net";
import { promisify } from "node:util";
import type { DirectSource } from "../../index.js";
import { deferred, ignore } from "../../shared/async/promises.js";
import { asBuffer, copyInto } from "../../shared/bytes.js";
import { asDirectSource } from "../../shared/wire/byte-source.js";

// `process.stdin` allocates a buffer for every 64 KiB, and collecting those costs more than an import does.

const DESCRIPTOR = 0;
/** Four times what a pipe holds on Linux, and small enough to stay in the CPU's cache. */
const PIECE_BYTES = 256 * 1024;
/** A read collects bytes for this long, so that the import wakes less often. */
const GATHER_MS = 5;

/** Reads a pipe through one buffer, and holds its writer back between calls. */
class PipeSource implements DirectSource {
  readonly #socket: Socket;
  /** What the last call had no room for. The socket is paused while there is any. */
  #rest: Uint8Array = new Uint8Array();
  #target: Buffer | undefined;
  #filled = 0;
  #timer: NodeJS.Timeout | undefined;
  #done = deferred();
  #error: unknown;

  constructor() {
    const buffer = Buffer.allocUnsafeSlow(PIECE_BYTES);
    const onread = { buffer, callback: (count: number) => this.#take(buffer.subarray(0, count)) };
    const options = { fd: DESCRIPTOR, readable: true, writable: false, onread };
    this.#socket = new Socket(options as SocketConstructorOpts)
      .on("error", (error) => {
        this.#error = error;
      })
      .on("close", () => this.#done.resolve());
  }

  async readInto(target: Uint8Array): Promise<number> {
    this.#target = asBuffer(target);
    this.#filled = 0;
    this.#done = deferred();
    if (this.#take(this.#rest) && !this.#socket.destroyed) {
      this.#socket.resume();
      await this.#done.promise;
    }
    clearTimeout(this.#timer);
    this.#target = this.#timer = undefined;
    if (this.#filled === 0 && this.#error) throw this.#error;
    return this.#filled;
  }

  /** A pipe that is still open would keep the process alive. */
  close(): void {
    this.#socket.destroy();
  }

  /** Returns whether there is room for more. */
  #take(bytes: Uint8Array): boolean {
    const target = this.#target;
    this.#rest = bytes;
    if (!target) return false;
    const part = bytes.subarray(0, target.length - this.#filled);
    copyInto(target, this.#filled, part);
    this.#rest = bytes.subarray(part.length);
    this.#filled += part.length;
    if (part.length > 0) this.#timer ??= setTimeout(this.#done.resolve, GATHER_MS);
    if (this.#filled < target.length) return true;
    this.#done.resolve();
    return false;
  }
}

/** Standard input, be it a pipe, a file or a terminal. */
export function readStandardInput(): DirectSource {
  const input = fstatSync(DESCRIPTOR);
  if (input.isFIFO() || input.isSocket()) return new PipeSource();
  const readAsync = promisify(read);
  // A folder fails here, where `process.stdin` would take it for an empty stream.
  if (!input.isCharacterDevice())
    return {
      readInto: async (target) =>
        (await readAsync(DESCRIPTOR, target, 0, target.length, null)).bytesRead,
      close: ignore,
    };
  const source = asDirectSource(process.stdin);
  return {
    readInto: (target) => source.readInto(target),
    close() {
      source.close();
      process.stdin.destroy();
    },
  };
}
