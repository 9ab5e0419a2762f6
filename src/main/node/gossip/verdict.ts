import type { Root } from "../../../shared/bytes.js";
import { type ErrorCode, isRejection, type VerityError } from "../../../shared/errors.js";

/** What gossipsub is to do with a message. */
export interface GossipVerdict {
  /**
   * `accept`: valid and new, so forward it. `reject`: the sender's own fault, so penalize it.
   * `ignore`: neither, as for a duplicate, a message that waits, or a fault of this node.
   */
  readonly verdict: "accept" | "ignore" | "reject";
  /** Why it was not accepted. A duplicate has none. */
  readonly code?: ErrorCode;
  /** The same, for people. */
  readonly message?: string;
  /** The block to fetch by root. */
  readonly missingRoot?: Root;
}

export const accepted = (): GossipVerdict => ({ verdict: "accept" });
export const notNew = (): GossipVerdict => ({ verdict: "ignore", message: "it is not new" });

/** An honest sender can cause these errors, if its blocks, clock or finality differ from ours. */
const POSSIBLY_HONEST_ERRORS: ReadonlySet<ErrorCode> = new Set<ErrorCode>([
  "ATTESTATION_TOO_FAR_IN_FUTURE",
  "BLOCK_TOO_FAR_IN_FUTURE",
  "HEAD_NOT_DESCENDANT_OF_FINALIZED",
  "UNKNOWN_HEAD_BLOCK",
  "UNKNOWN_PARENT_BLOCK",
  "UNKNOWN_SOURCE_BLOCK",
  "UNKNOWN_TARGET_BLOCK",
]);

export function verdictFor(error: VerityError): "ignore" | "reject" {
  return isRejection(error) && !POSSIBLY_HONEST_ERRORS.has(error.code) ? "reject" : "ignore";
}

export function refused(error: VerityError, missingRoot?: Root): GossipVerdict {
  const { code, message } = error;
  return { verdict: verdictFor(error), code, message, ...(missingRoot && { missingRoot }) };
}
