// Stored proofs on their way out. Each task returns their CRC-32C, for the backend to compare.

import { RESPONSE_CODES } from "../wire/chunks.js";
import { crc32c, joinCrcs } from "../wire/crc.js";
import { plainChunkBytes, writePlainChunk } from "../wire/uncompressed-frames.js";
import type { FrameBlocksTask, SharedValues } from "./messages.js";

/** One array of numbers crosses to a worker far faster than a view for each value. */
export function packValues(memory: Buffer, values: readonly Buffer[]): SharedValues {
  const positions = new Int32Array(2 * values.length);
  values.forEach(({ byteOffset, length }, index) => {
    positions[2 * index] = byteOffset;
    positions[2 * index + 1] = length;
  });
  return { buffer: memory.buffer as SharedArrayBuffer, positions };
}

function unpackValues({ buffer, positions }: SharedValues): Buffer[] {
  return Array.from({ length: positions.length / 2 }, (_, index) =>
    Buffer.from(buffer, positions[2 * index], positions[2 * index + 1]),
  );
}

export function checksums(values: SharedValues): number[] {
  return unpackValues(values).map((value) => crc32c(value));
}

/** One pass over the bytes gives the checksums of the frames and of the proofs. */
export function frameBlocks({ target, starts, startBytes, proofs }: FrameBlocksTask): number[] {
  let chunkAt = 0;
  let startAt = 0;
  return unpackValues(proofs).map((proof, index) => {
    const start = starts.subarray(startAt, startAt + (startBytes[index] ?? 0));
    const chunk = Buffer.from(target, chunkAt, plainChunkBytes(start.length + proof.length));
    const payloadCrc = writePlainChunk(chunk, RESPONSE_CODES.SUCCESS, [start, proof]);
    chunkAt += chunk.length;
    startAt += start.length;
    return joinCrcs(crc32c(start), payloadCrc, proof.length);
  });
}
