// Stage 2. The worker's side is `shared/tasks/decode.ts`.

import {
  asVerityError,
  deserializeError,
  present,
  type VerityError,
} from "../../../shared/errors.js";
import { packDecodeTask } from "../../../shared/tasks/decode.js";
import type { TaskInput, TaskKind, TaskResult } from "../../../shared/tasks/messages.js";
import type { FilledSlab } from "./fill-slabs.js";

/** Runs a task on a worker, with the import's priority. */
export type RunTask = <Kind extends TaskKind>(
  kind: Kind,
  input: TaskInput<Kind>,
) => Promise<TaskResult<Kind>>;

function endingAt(filled: FilledSlab, index: number, error: VerityError): FilledSlab {
  const { byteOffset } = present(filled.chunks[index], "the failed chunk");
  return { ...filled, chunks: filled.chunks.slice(0, index), stop: { error, byteOffset } };
}

/**
 * Has a worker unpack each chunk into its record in the slab, and compute the block's root. The
 * result ends before the first bad chunk.
 */
export async function decodeSlab(filled: FilledSlab, runTask: RunTask): Promise<FilledSlab> {
  if (filled.chunks.length === 0) return filled;
  try {
    const failure = await runTask("decode", packDecodeTask(filled.slab, filled.chunks));
    return failure ? endingAt(filled, failure.index, deserializeError(failure.error)) : filled;
  } catch (error) {
    return endingAt(filled, 0, asVerityError(error, "WORKER_FAILED", "cannot decode"));
  }
}
