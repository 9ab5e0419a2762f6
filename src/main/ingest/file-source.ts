import { open } from "node:fs/promises";
import { ignore } from "../../shared/async.js";
import { MIB } from "../../shared/constants.js";

const PIECE_BYTES = MIB;

/**
 * A file's bytes, for `importResponse`. It reads ahead into two buffers and so allocates nothing
 * more; a piece is valid only until the next is asked for.
 */
export async function* readResponseFile(path: string): AsyncGenerator<Uint8Array> {
  const file = await open(path);
  let reading = file.read(Buffer.allocUnsafeSlow(PIECE_BYTES), 0, PIECE_BYTES, null);
  let spare = Buffer.allocUnsafeSlow(PIECE_BYTES);
  try {
    for (let piece = await reading; piece.bytesRead > 0; piece = await reading) {
      reading = file.read(spare, 0, PIECE_BYTES, null);
      reading.catch(ignore);
      spare = piece.buffer;
      yield piece.buffer.subarray(0, piece.bytesRead);
    }
  } finally {
    await file.close();
  }
}
