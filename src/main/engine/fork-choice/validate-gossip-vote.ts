import { readRoot, toHex } from "../../../shared/bytes.js";
import { slotOf } from "../../../shared/clock.js";
import { type RejectionReason, VerityError } from "../../../shared/errors.js";
import type { AttestationData } from "../../../shared/ssz/containers.js";
import type { BlockNode } from "./block-tree.js";
import type { ForkChoice } from "./fork-choice.js";

type Point = "source" | "target" | "head";

/** The error names the vote's slot, and the root of the checkpoint at fault. */
function refuse(
  data: AttestationData,
  point: Point,
  code: RejectionReason,
  problem: string,
): never {
  const details = { slot: Number(data.slot), root: toHex(data[point].root) };
  const missing = code.startsWith("UNKNOWN_") && { missingRoot: details.root };
  throw new VerityError(code, `the vote's ${problem}`, { ...details, ...missing });
}

function checkOrder(data: AttestationData): void {
  if (data.source.slot > data.target.slot)
    refuse(data, "source", "SOURCE_AFTER_TARGET", "source is after its target");
  if (data.target.slot > data.head.slot)
    refuse(data, "head", "HEAD_OLDER_THAN_TARGET", "head is older than its target");
}

function checkTime(data: AttestationData, currentInterval: number): void {
  if (data.slot < data.head.slot)
    refuse(data, "head", "ATTESTATION_SLOT_BEFORE_HEAD", "slot is before its head's");
  if (data.slot > slotOf(currentInterval + 1))
    refuse(data, "head", "ATTESTATION_TOO_FAR_IN_FUTURE", "slot has not begun");
}

/** Those checks on a gossip vote that can be made while its blocks are missing. */
export function checkVoteWithoutBlocks(data: AttestationData, currentInterval: number): void {
  checkOrder(data);
  checkTime(data, currentInterval);
}

/** The protocol's checks on the data of a gossip vote, in its order. Returns the vote's head. */
export function checkGossipVote(
  { tree, finalized }: ForkChoice,
  data: AttestationData,
  currentInterval: number,
): BlockNode {
  const stored = (point: Point, code: RejectionReason): BlockNode => {
    const root = readRoot(data[point].root, 0);
    return tree.get(root) ?? refuse(data, point, code, `${point}, ${root}, is not stored`);
  };
  const source = stored("source", "UNKNOWN_SOURCE_BLOCK");
  const target = stored("target", "UNKNOWN_TARGET_BLOCK");
  const head = stored("head", "UNKNOWN_HEAD_BLOCK");
  checkOrder(data);

  const checkSlot = (point: Point, { slot }: BlockNode, code: RejectionReason): void => {
    if (Number(data[point].slot) !== slot) refuse(data, point, code, `${point} is at slot ${slot}`);
  };
  checkSlot("source", source, "SOURCE_SLOT_MISMATCH");
  checkSlot("target", target, "TARGET_SLOT_MISMATCH");
  checkSlot("head", head, "HEAD_SLOT_MISMATCH");

  const refuseDescent = (
    point: Point,
    code: RejectionReason,
    child: Point,
    parent: string,
  ): never => refuse(data, point, code, `${child} does not descend from ${parent}`);
  if (!target.descendsFrom(source))
    refuseDescent("source", "SOURCE_NOT_ANCESTOR_OF_TARGET", "target", "its source");
  if (!head.descendsFrom(target))
    refuseDescent("target", "TARGET_NOT_ANCESTOR_OF_HEAD", "head", "its target");
  if (!head.descendsFrom(finalized))
    refuseDescent("head", "HEAD_NOT_DESCENDANT_OF_FINALIZED", "head", "the finalized block");
  checkTime(data, currentInterval);
  return head;
}
