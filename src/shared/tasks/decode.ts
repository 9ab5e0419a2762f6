import { VerityError } from "../errors.js";
import { decodeFrames } from "../wire/frames.js";
import {
  hashRecords,
  type ParsedRecord,
  parseRecord,
  recordPayload,
  startRecord,
} from "./block-record.js";
import type { DecodeTask, TaskFailure } from "./messages.js";

/** Decodes chunks up to the first bad one. */
export function decode(task: DecodeTask): TaskFailure | undefined {
  const slab = Buffer.from(task.slab);
  const records: ParsedRecord[] = [];
  let failure: TaskFailure | undefined;
  try {
    for (let at = 0; at < task.positions.length; at += 4) {
      const frames = slab.subarray(task.positions[at], task.positions[at + 1]);
      const recordAt = task.positions[at + 2] ?? 0;
      startRecord(slab, recordAt, task.positions[at + 3] ?? 0);
      const crc =
        frames.length > 0 ? decodeFrames(frames, recordPayload(slab, recordAt)) : undefined;
      records.push(parseRecord(slab, recordAt, crc));
    }
  } catch (error) {
    if (!(error instanceof VerityError)) throw error;
    failure = { index: records.length, code: error.code, message: error.message };
  }
  hashRecords(slab, records);
  return failure;
}
