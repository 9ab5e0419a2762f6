import { crc32c, joinCrcs } from "../crc.js";
import { RESPONSE_CODES } from "../wire/chunks.js";
import { frameChunk, plainChunkBytes } from "../wire/uncompressed-frames.js";
import type { FrameBlocksTask } from "./messages.js";

/** Frames each block, and returns the CRC-32C of its proof. One pass over the bytes gives both. */
export function frameBlocks({ buffer, starts, startBytes, proofBytes }: FrameBlocksTask): number[] {
  let [chunkAt, startAt] = [0, 0];
  return startBytes.map((length, index) => {
    const restBytes = proofBytes[index] ?? 0;
    const chunk = Buffer.from(buffer, chunkAt, plainChunkBytes(length + restBytes));
    const payloadCrc = frameChunk(chunk, RESPONSE_CODES.SUCCESS, length + restBytes);
    const startCrc = crc32c(starts.subarray(startAt, startAt + length));
    chunkAt += chunk.length;
    startAt += length;
    return joinCrcs(startCrc, payloadCrc, restBytes);
  });
}
