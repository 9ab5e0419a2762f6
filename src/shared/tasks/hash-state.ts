import { ROOT_BYTES, sameBytes } from "../bytes.js";
import { decodeError, present } from "../errors.js";
import { frontierOf } from "../merkle/incremental-root.js";
import { type ChainConstants, stateRoot } from "../merkle/roots.js";
import { joinState, splitState } from "../ssz/state-bytes.js";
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

/** Puts a state together and hashes it. The caller compares the root with the header's. */
export function hashState(
  constants: ChainConstants,
  { snapshot, since }: HashStateTask,
): RebuiltState {
  const base = splitState(snapshot);
  // The root below is made from the chain's constants, so it would not show a change in these.
  if (
    !sameBytes(base.config, constants.config) ||
    !sameBytes(base.validators, constants.validators)
  ) {
    throw decodeError("its genesis time or registry is not this chain's");
  }
  // A diff holds whole values, so only the last one matters; parent links give the history.
  const bytes = since
    ? encodeState(base, since.header, since.diff, base.historicalBlockHashes, historySince(since))
    : joinState(base);
  const fields = splitState(bytes);
  const frontier = frontierOf(fields.historicalBlockHashes);
  return { bytes, frontier, root: stateRoot(fields, constants, frontier) };
}
