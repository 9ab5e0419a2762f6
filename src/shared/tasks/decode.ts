import { serializeError, VerityError } from "../errors.js";
import type { ChunkExtent } from "../wire/chunk-scanner.js";
import { decodeFrames } from "../wire/frames.js";
import type { DecodeTask, TaskFailure } from "./messages.js";
import {
  hashRecords,
  type ParsedRecord,
  parseRecord,
  recordPayload,
  startRecord,
} from "./slab-block-layout.js";

/** A block to decode, and where in the slab its record goes. */
export interface ChunkToDecode {
  /** Absent if its SSZ lies in its record already. */
  readonly received?: ChunkExtent & { readonly buffer: { readonly bytes: Buffer } };
  readonly recordAt: number;
  readonly payloadBytes: number;
}

const NUMBERS_PER_CHUNK = 5;

/** One array of numbers crosses to a worker far faster than an object for each block. */
export function packDecodeTask(slab: Buffer, chunks: readonly ChunkToDecode[]): DecodeTask {
  const buffers: SharedArrayBuffer[] = [];
  const positions = new Int32Array(NUMBERS_PER_CHUNK * chunks.length);
  chunks.forEach(({ received, recordAt, payloadBytes }, index) => {
    const buffer = received?.buffer.bytes.buffer as SharedArrayBuffer | undefined;
    if (buffer && buffer !== buffers.at(-1)) buffers.push(buffer);
    const at = NUMBERS_PER_CHUNK * index;
    positions[at] = recordAt;
    positions[at + 1] = payloadBytes;
    positions[at + 2] = received ? buffers.length - 1 : -1;
    positions[at + 3] = received?.framesStart ?? 0;
    positions[at + 4] = received?.end ?? 0;
  });
  return { slab: slab.buffer as SharedArrayBuffer, buffers, positions };
}

/** Decodes chunks up to the first bad one. */
export function decode(task: DecodeTask): TaskFailure | undefined {
  const { positions } = task;
  const slab = Buffer.from(task.slab);
  const buffers = task.buffers.map((buffer) => Buffer.from(buffer));
  const records: ParsedRecord[] = [];
  let failure: TaskFailure | undefined;
  try {
    for (let at = 0; at < positions.length; at += NUMBERS_PER_CHUNK) {
      const recordAt = positions[at] ?? 0;
      const frames = buffers[positions[at + 2] ?? -1]?.subarray(
        positions[at + 3],
        positions[at + 4],
      );
      startRecord(slab, recordAt, positions[at + 1] ?? 0);
      const crc = frames && decodeFrames(frames, recordPayload(slab, recordAt));
      records.push(parseRecord(slab, recordAt, crc));
    }
  } catch (error) {
    if (!(error instanceof VerityError)) throw error;
    failure = { index: records.length, error: serializeError(error) };
  }
  hashRecords(slab, records);
  return failure;
}
