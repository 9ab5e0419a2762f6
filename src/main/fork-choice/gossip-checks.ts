import { toHex } from "../../shared/bytes.js";
import { slotOf } from "../../shared/clock.js";
import { type RejectionReason, VerityError } from "../../shared/errors.js";
import type { AttestationData } from "../../shared/ssz/types.js";
import type { BlockNode } from "./block-tree.js";
import type { ForkChoice } from "./fork-choice.js";

function expect(holds: boolean, code: RejectionReason, problem: string): asserts holds {
  if (!holds) throw new VerityError(code, `the vote's ${problem}`);
}

/** The protocol's checks on the data of a gossip vote, in its order. Returns the vote's head. */
export function checkGossipVote(
  { tree, finalized }: ForkChoice,
  data: AttestationData,
  currentInterval: number,
): BlockNode {
  const stored = (point: "source" | "target" | "head", code: RejectionReason): BlockNode => {
    const root = toHex(data[point].root);
    const node = tree.get(root);
    expect(node !== undefined, code, `${point}, ${root}, is not stored`);
    return node;
  };
  const source = stored("source", "UNKNOWN_SOURCE_BLOCK");
  const target = stored("target", "UNKNOWN_TARGET_BLOCK");
  const head = stored("head", "UNKNOWN_HEAD_BLOCK");

  expect(data.source.slot <= data.target.slot, "SOURCE_AFTER_TARGET", "source is after its target");
  expect(
    data.target.slot <= data.head.slot,
    "HEAD_OLDER_THAN_TARGET",
    "head is older than its target",
  );

  expect(
    Number(data.source.slot) === source.slot,
    "SOURCE_SLOT_MISMATCH",
    `source is at slot ${source.slot}`,
  );
  expect(
    Number(data.target.slot) === target.slot,
    "TARGET_SLOT_MISMATCH",
    `target is at slot ${target.slot}`,
  );
  expect(
    Number(data.head.slot) === head.slot,
    "HEAD_SLOT_MISMATCH",
    `head is at slot ${head.slot}`,
  );

  expect(
    target.descendsFrom(source),
    "SOURCE_NOT_ANCESTOR_OF_TARGET",
    "target does not descend from its source",
  );
  expect(
    head.descendsFrom(target),
    "TARGET_NOT_ANCESTOR_OF_HEAD",
    "head does not descend from its target",
  );
  expect(
    head.descendsFrom(finalized),
    "HEAD_NOT_DESCENDANT_OF_FINALIZED",
    "head does not descend from the finalized block",
  );

  expect(data.slot >= head.slot, "ATTESTATION_SLOT_BEFORE_HEAD", "slot is before its head's");
  expect(
    data.slot <= slotOf(currentInterval + 1),
    "ATTESTATION_TOO_FAR_IN_FUTURE",
    "slot has not begun",
  );
  return head;
}
