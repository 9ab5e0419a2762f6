import { ROOT_BYTES, type Root, sameBytes } from "../bytes.js";
import { decodeError, present } from "../errors.js";
import { frontierOf } from "../merkle/incremental-root.js";
import { type ChainConstants, stateRoot } from "../merkle/roots.js";
import { joinState, type StateFields, splitState } from "../ssz/state-bytes.js";
import { encodeState } from "../transition/post-state.js";
import type { HashStateTask, RebuiltState, SinceSnapshot } from "./messages.js";

/** The history's entries from the snapshot's slot up to the block's. */
function historySince({ slots, roots }: SinceSnapshot): Buffer {
  const first = present(slots[0], "the snapshot's slot");
  const history = Buffer.alloc((present(slots.at(-1), "the block's slot") - first) * ROOT_BYTES);
  const bytes = Buffer.from(roots, "hex");
  // Blocks in consecutive slots are copied together.
  for (let start = 0, end = 1; end < slots.length; end++) {
    const slot = slots[start] ?? 0;
    if (end < slots.length - 1 && slots[end] === slot + end - start) continue;
    bytes.copy(history, (slot - first) * ROOT_BYTES, start * ROOT_BYTES, end * ROOT_BYTES);
    start = end;
  }
  return history;
}

function fieldsOf(
  constants: ChainConstants,
  { snapshot, since }: HashStateTask,
): { fields: StateFields; bytes?: Buffer } {
  const base = splitState(snapshot);
  // The root is made from the chain's constants, so it would not show a change in these.
  if (
    !sameBytes(base.config, constants.config) ||
    !sameBytes(base.validators, constants.validators)
  ) {
    throw decodeError("its genesis time or registry is not this chain's");
  }
  if (!since) return { fields: base };
  // A diff holds whole values, so only the last one matters; parent links give the history.
  const bytes = encodeState(
    base,
    since.header,
    since.diff,
    base.historicalBlockHashes,
    historySince(since),
  );
  return { fields: splitState(bytes), bytes };
}

/** Puts a state together and hashes it. The caller compares the root with the header's. */
export function hashState(constants: ChainConstants, task: HashStateTask): RebuiltState {
  const { fields, bytes = joinState(fields) } = fieldsOf(constants, task);
  const frontier = frontierOf(fields.historicalBlockHashes);
  return { bytes, frontier, root: stateRoot(fields, constants, frontier) };
}

/** As `hashState`, for a caller that has no use for the megabytes of the state itself. */
export function rootOfState(constants: ChainConstants, task: HashStateTask): { root: Root } {
  return { root: stateRoot(fieldsOf(constants, task).fields, constants) };
}
