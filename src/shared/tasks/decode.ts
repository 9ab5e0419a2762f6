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
  for (const [index, { received, recordAt, payloadBytes }] of chunks.entries()) {
    const buffer = received?.buffer.bytes.buffer as SharedArrayBuffer | undefined;
    if (buffer && buffer !== buffers.at(-1)) buffers.push(buffer);
    const frames = received ? [buffers.length - 1, received.framesStart, received.end] : [-1];
    positions.set([recordAt, payloadBytes, ...frames], NUMBERS_PER_CHUNK * index);
  }
  return { slab: slab.buffer as SharedArrayBuffer, buffers, positions };
}

/** Decodes chunks up to the first bad one. */
export function decode(task: DecodeTask): TaskFailure | undefined {
  const slab = Buffer.from(task.slab);
  const buffers = task.buffers.map((buffer) => Buffer.from(buffer));
  const records: ParsedRecord[] = [];
  let failure: TaskFailure | undefined;
  try {
    for (let at = 0; at < task.positions.length; at += NUMBERS_PER_CHUNK) {
      const [recordAt = 0, payloadBytes = 0, buffer = -1, start, end] = task.positions.subarray(at);
      const frames = buffers[buffer]?.subarray(start, end);
      startRecord(slab, recordAt, payloadBytes);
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
