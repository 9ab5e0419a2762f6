import { open } from "node:fs/promises";
import { closeOnFailure, forEachAhead } from "../async/promises.js";
import { copyInto } from "../bytes.js";
import { MIB } from "../constants.js";
import { allocateShared, pageEnd } from "../threads/shared-memory.js";
import { pageFile } from "./direct-io.js";

const BUFFER_BYTES = 8 * MIB;
/** One buffer fills while the others are written. */
const BUFFERS = 3;

/** Writes a new file with direct I/O, where that works. Each piece is copied before the next is asked for. */
export async function writeStream(
  path: string,
  pieces: AsyncIterable<Uint8Array> | Iterable<Uint8Array>,
): Promise<void> {
  const buffered = await open(path, "wx");
  const file = await closeOnFailure(
    buffered,
    pageFile(buffered, (flags) => open(path, flags)),
  );
  const buffers: Buffer[] = [];
  let sizeBytes = 0;

  /** Yields each buffer once it is full, and then the rest. */
  async function* fill(): AsyncGenerator<{ at: number; bytes: Buffer }> {
    let buffer: Buffer | undefined;
    for await (const piece of pieces) {
      for (let copied = 0; copied < piece.length; ) {
        const filled = sizeBytes % BUFFER_BYTES;
        const index = Math.floor(sizeBytes / BUFFER_BYTES) % BUFFERS;
        buffer = buffers[index] ?? allocateShared(BUFFER_BYTES);
        buffers[index] = buffer;
        const part = piece.subarray(copied, copied + BUFFER_BYTES - filled);
        copyInto(buffer, filled, part);
        copied += part.length;
        sizeBytes += part.length;
        if (sizeBytes % BUFFER_BYTES === 0) yield { at: sizeBytes - BUFFER_BYTES, bytes: buffer };
      }
    }
    const rest = sizeBytes % BUFFER_BYTES;
    if (buffer && rest > 0)
      yield { at: sizeBytes - rest, bytes: buffer.subarray(0, pageEnd(rest)) };
  }

  try {
    await forEachAhead(fill(), BUFFERS, ({ at, bytes }) => file.write(at, [bytes]));
    // The last page was written whole.
    await buffered.truncate(sizeBytes);
  } finally {
    await file.close();
  }
}
