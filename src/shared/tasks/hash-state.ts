import { sameBytes } from "../bytes.js";
import { decodeError } from "../errors.js";
import { frontierOf } from "../merkle/frontier.js";
import { type ChainConstants, stateRoot } from "../merkle/roots.js";
import { splitState } from "../ssz/state-bytes.js";
import type { HashStateTask, RebuiltState } from "./messages.js";

/** The costly part of a rebuild. The caller compares the root with the header's. */
export function hashState(
  constants: ChainConstants,
  { moved: bytes }: HashStateTask,
): RebuiltState {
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
