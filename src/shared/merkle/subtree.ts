import { ROOT_BYTES } from "../bytes.js";
import { hashPairs } from "../ssz/hasher.js";

export const MAX_HEIGHT = 32;

const zeroRoots = Buffer.alloc(MAX_HEIGHT * ROOT_BYTES);

/** The root of 2^height zero chunks. */
export function zeroRoot(height: number): Buffer {
  return zeroRoots.subarray(height * ROOT_BYTES, (height + 1) * ROOT_BYTES);
}

for (let height = 1; height < MAX_HEIGHT; height++) {
  hashPairs(Buffer.concat([zeroRoot(height - 1), zeroRoot(height - 1)]), zeroRoot(height));
}

/** Subtrees up to this height are hashed in one piece, in scratch space that stays in cache. */
const PIECE_HEIGHT = 12;
const PIECE_BYTES = ROOT_BYTES << PIECE_HEIGHT;
const scratch = [Buffer.alloc(PIECE_BYTES), Buffer.alloc(PIECE_BYTES)] as const;

/** The root of `bytes` padded to 2^height chunks. The result is valid until the next call. */
export function subtreeRoot(bytes: Uint8Array, height: number, leafHeight = 0): Buffer {
  if (bytes.length > PIECE_BYTES) {
    const pieceRoots = Buffer.allocUnsafe(Math.ceil(bytes.length / PIECE_BYTES) * ROOT_BYTES);
    for (let piece = 0; piece * PIECE_BYTES < bytes.length; piece++) {
      const pieceBytes = bytes.subarray(piece * PIECE_BYTES, (piece + 1) * PIECE_BYTES);
      pieceRoots.set(subtreeRoot(pieceBytes, PIECE_HEIGHT, leafHeight), piece * ROOT_BYTES);
    }
    return subtreeRoot(pieceRoots, height - PIECE_HEIGHT, leafHeight + PIECE_HEIGHT);
  }
  let [level, next] = scratch;
  let size = Math.max(1, Math.ceil(bytes.length / ROOT_BYTES)) * ROOT_BYTES;
  level.set(bytes);
  level.fill(0, bytes.length, size);
  for (let at = leafHeight; at < leafHeight + height; at++) {
    if (size % (2 * ROOT_BYTES) !== 0) {
      level.set(zeroRoot(at), size);
      size += ROOT_BYTES;
    }
    hashPairs(level.subarray(0, size), next.subarray(0, size / 2));
    size /= 2;
    [level, next] = [next, level];
  }
  return level.subarray(0, ROOT_BYTES);
}
