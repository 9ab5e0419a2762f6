import {
  asBuffer,
  ROOT_BYTES,
  readRoot,
  readUint32,
  readUint64,
  sameRoot,
  writeUint32,
} from "../bytes.js";
import { present, serializeError } from "../errors.js";
import { merkle } from "../merkle/batch-hasher.js";
import { type Frontier, historyNode } from "../merkle/incremental-root.js";
import { type ChainConstants, postStateNode } from "../merkle/roots.js";
import { HEADER, HEADER_BYTES } from "../ssz/block-bytes.js";
import { splitDiff } from "../ssz/state-bytes.js";
import { stateRootMismatch } from "../transition/apply-block.js";
import type { CheckRootsTask, TaskFailure } from "./messages.js";

/** All that a post-state's root depends on, beyond the chain's constants. */
export interface PostStateParts {
  readonly header: Uint8Array;
  /** The frontier of its history, or the history's root. All states of one task give the same kind. */
  readonly history: Frontier | Uint8Array;
  readonly diff: Uint8Array;
}

const DIFF_SIZE_AT = HEADER_BYTES;
const HISTORY_AT = DIFF_SIZE_AT + 4;

/** One buffer crosses to a worker far faster than three for each block. */
export function packPostStates(states: readonly PostStateParts[]): CheckRootsTask {
  const historyBytes = states[0]?.history.length ?? 0;
  const diffAt = HISTORY_AT + historyBytes;
  const packed = Buffer.allocUnsafeSlow(
    states.reduce((sum, { diff }) => sum + diffAt + diff.length, 0),
  );
  let at = 0;
  for (const { header, history, diff } of states) {
    packed.set(header, at);
    writeUint32(packed, at + DIFF_SIZE_AT, diff.length);
    packed.set(history, at + HISTORY_AT);
    packed.set(diff, at + diffAt);
    at += diffAt + diff.length;
  }
  return { packed, historyBytes };
}

/** Finds the first header whose state root is not the root of its post-state. */
export function checkRoots(
  constants: ChainConstants,
  task: CheckRootsTask,
): TaskFailure | undefined {
  const packed = asBuffer(task.packed);
  const diffAt = HISTORY_AT + task.historyBytes;
  const starts: number[] = [];
  for (let at = 0; at < packed.length; at += diffAt + readUint32(packed, at + DIFF_SIZE_AT)) {
    starts.push(at);
  }
  const roots = merkle.roots((batch) =>
    starts.map((at, index) => {
      const header = packed.subarray(at, at + HEADER_BYTES);
      const diff = splitDiff(packed.subarray(at + diffAt, starts[index + 1]));
      const history =
        task.historyBytes === ROOT_BYTES
          ? batch.chunk(packed, at + HISTORY_AT)
          : historyNode(
              batch,
              packed.subarray(at + HISTORY_AT, at + diffAt),
              readUint64(header, HEADER.slot),
            );
      return postStateNode(batch, constants, header, diff, history);
    }),
  );
  const index = starts.findIndex(
    (at, index) => !sameRoot(roots, index * ROOT_BYTES, packed, at + HEADER.stateRoot),
  );
  if (index < 0) return undefined;
  const claimed = readRoot(packed, present(starts[index], "the state") + HEADER.stateRoot);
  const computed = readRoot(roots, index * ROOT_BYTES);
  return { index, error: serializeError(stateRootMismatch(computed, claimed)) };
}
