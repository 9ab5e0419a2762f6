import { sameBytes } from "../bytes.js";
import { decodeError } from "../errors.js";
import { frontierOf } from "../merkle/frontier.js";
import { type ChainConstants, stateRoot } from "../merkle/roots.js";
import { splitState } from "../ssz/state-bytes.js";
import { encodeState } from "../transition/post-state.js";
import type { RebuildTask, RebuiltState } from "./messages.js";

/** A diff holds whole values, so only the last one matters; parent links give the history. */
function advance({ header, snapshot, since }: RebuildTask): Uint8Array {
  if (!since) return snapshot;
  const base = splitState(snapshot);
  const history = Buffer.concat([base.historicalBlockHashes, since.history]);
  return encodeState(base, header, since.diff, history);
}

/** Puts a stored state together and hashes it. The caller compares the root with the header's. */
export function rebuild(constants: ChainConstants, task: RebuildTask): RebuiltState {
  const bytes = advance(task);
  const fields = splitState(bytes);
  // The root below is made from the chain's constants, so it would not show a change in these.
  if (
    !sameBytes(fields.config, constants.config) ||
    !sameBytes(fields.validators, constants.validators)
  ) {
    throw decodeError("its genesis time or registry is not this chain's");
  }
  const frontier = frontierOf(fields.historicalBlockHashes);
  return { bytes, frontier, root: stateRoot(fields, constants, frontier) };
}
