import { asBuffer, ROOT_BYTES, readRoot, readUint32, readUint64, writeUint32 } from "../bytes.js";
import { serializeError } from "../errors.js";
import { merkle } from "../merkle/batch-hasher.js";
import { FRONTIER_BYTES, type Frontier } from "../merkle/incremental-root.js";
import { type ChainConstants, postStateNode } from "../merkle/roots.js";
import { HEADER, HEADER_BYTES } from "../ssz/block-bytes.js";
import { splitDiff } from "../ssz/state-bytes.js";
import { stateRootMismatch } from "../transition/apply-block.js";
import type { CheckRootsTask, TaskFailure } from "./messages.js";

/** All that a post-state's root depends on, beyond the chain's constants. */
export interface PostStateParts {
  readonly header: Uint8Array;
  readonly frontier: Frontier;
  readonly diff: Uint8Array;
}

const FRONTIER_AT = HEADER_BYTES;
const DIFF_SIZE_AT = FRONTIER_AT + FRONTIER_BYTES;
const DIFF_AT = DIFF_SIZE_AT + 4;

/** One buffer crosses to a worker far faster than three for each block. */
export function packPostStates(states: readonly PostStateParts[]): CheckRootsTask {
  const packed = Buffer.allocUnsafeSlow(
    states.reduce((sum, { diff }) => sum + DIFF_AT + diff.length, 0),
  );
  let at = 0;
  for (const { header, frontier, diff } of states) {
    packed.set(header, at);
    packed.set(frontier, at + FRONTIER_AT);
    writeUint32(packed, at + DIFF_SIZE_AT, diff.length);
    packed.set(diff, at + DIFF_AT);
    at += DIFF_AT + diff.length;
  }
  return { packed };
}

/** Finds the first header whose state root is not the root of its post-state. */
export function checkRoots(
  constants: ChainConstants,
  task: CheckRootsTask,
): TaskFailure | undefined {
  const packed = asBuffer(task.packed);
  const starts: number[] = [];
  for (let at = 0; at < packed.length; at += DIFF_AT + readUint32(packed, at + DIFF_SIZE_AT)) {
    starts.push(at);
  }
  const roots = merkle.roots((batch) =>
    starts.map((at, index) => {
      const header = packed.subarray(at, at + HEADER_BYTES);
      const diff = splitDiff(packed.subarray(at + DIFF_AT, starts[index + 1]));
      const frontier = packed.subarray(at + FRONTIER_AT, at + DIFF_SIZE_AT);
      const length = readUint64(header, HEADER.slot);
      return postStateNode(batch, constants, header, diff, { frontier, length });
    }),
  );
  for (const [index, at] of starts.entries()) {
    const computed = readRoot(roots, index * ROOT_BYTES);
    const claimed = readRoot(packed, at + HEADER.stateRoot);
    if (computed !== claimed)
      return { index, error: serializeError(stateRootMismatch(computed, claimed)) };
  }
  return undefined;
}
