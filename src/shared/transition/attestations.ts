import { type BlockRef, ROOT_BYTES, readUint64, rootBytes, ZERO_ROOT } from "../bytes.js";
import { VerityError } from "../errors.js";
import {
  type Bitlist,
  bitCount,
  countSetBits,
  emptyBitlist,
  hasBit,
  lastSetBit,
  mergeBits,
  setBit,
  sliceBitlist,
} from "../ssz/bitlist.js";
import { ATTESTATION_DATA, type AttestationBytes, readCheckpoint } from "../ssz/block-bytes.js";
import type { History } from "./history.js";
import type { Justifications, Tally } from "./post-state.js";

/**
 * A slot can be justified if its distance from the finalized slot is at most 5, a perfect square,
 * or of the form k(k + 1).
 */
export function isJustifiable(slot: number, finalizedSlot: number): boolean {
  const distance = slot - finalizedSlot;
  if (distance <= 5) return distance >= 0;
  const root = Math.floor(Math.sqrt(distance));
  return distance === root * root || distance === root * (root + 1);
}

/** A vote needs a voter, and all of its voters are in the registry. */
export function checkVoters(
  voters: Bitlist,
  validatorCount: number,
  unknownVoter: "VALIDATOR_INDEX_OUT_OF_RANGE" | "VALIDATOR_NOT_IN_STATE",
): void {
  const last = lastSetBit(voters);
  if (last < 0) throw new VerityError("EMPTY_AGGREGATION_BITS", "an attestation has no voter");
  if (last >= validatorCount)
    throw new VerityError(unknownVoter, `voter ${last} is not among ${validatorCount} validators`);
}

export function supermajority(validatorCount: number): number {
  return Math.ceil((2 * validatorCount) / 3);
}

/** Nothing if the state does not track the slot yet. */
function justifiedAt(
  { finalized, justifiedSlots }: Justifications,
  slot: number,
): boolean | undefined {
  if (slot <= finalized.slot) return true;
  const index = slot - finalized.slot - 1;
  return index < bitCount(justifiedSlots) ? hasBit(justifiedSlots, index) : undefined;
}

function refuseUntracked(slot: number | bigint): never {
  const message = `an attestation names slot ${slot}, which the state does not track yet`;
  throw new VerityError("JUSTIFIED_SLOT_OUT_OF_RANGE", message);
}

export function isJustified(state: Justifications, slot: number): boolean {
  return justifiedAt(state, slot) ?? refuseUntracked(slot);
}

/** As `isJustified`, for the checkpoint at `at` of a vote. Its bytes give the exact slot for a message. */
function isJustifiedIn(state: Justifications, data: Buffer, at: number): boolean {
  const slotAt = at + ROOT_BYTES;
  return (
    justifiedAt(state, readUint64(data, slotAt)) ?? refuseUntracked(data.readBigUInt64LE(slotAt))
  );
}

export function isOnChain(history: History, { root, slot }: BlockRef): boolean {
  return root !== ZERO_ROOT && history.rootAt(slot) === root;
}

/** The source is finalized when the target is the very next slot that could be justified. */
export function finalizes(
  source: Pick<BlockRef, "slot">,
  target: Pick<BlockRef, "slot">,
  finalizedSlot: number,
): boolean {
  if (source.slot <= finalizedSlot) return false;
  for (let slot = source.slot + 1; slot < target.slot; slot++) {
    if (isJustifiable(slot, finalizedSlot)) return false;
  }
  return true;
}

function justify(
  before: Justifications,
  history: History,
  source: BlockRef,
  target: BlockRef,
): Justifications {
  const from = before.finalized.slot;
  const finalized = finalizes(source, target, from) ? source : before.finalized;
  const moved = finalized.slot - from;
  const tracked = bitCount(before.justifiedSlots) - moved;
  const justifiedSlots = sliceBitlist(before.justifiedSlots, moved, tracked);
  setBit(justifiedSlots, target.slot - finalized.slot - 1);

  let tallies = before.tallies.filter(({ root }) => root !== target.root);
  if (moved > 0 && tallies.length > 0) {
    const open = tallies.map(({ root }) => root);
    const settled = history.findBetween(open, from, finalized.slot);
    tallies = tallies.filter(({ root }) => !settled.has(root));
  }
  const justified = target.slot > before.justified.slot ? target : before.justified;
  return { justified, finalized, justifiedSlots, tallies };
}

/** The rule by which the transition skips an attestation. */
export type SkipRule =
  | "SOURCE_NOT_JUSTIFIED"
  | "TARGET_ALREADY_JUSTIFIED"
  | "SOURCE_NOT_ON_CHAIN"
  | "TARGET_NOT_ON_CHAIN"
  | "HEAD_NOT_ON_CHAIN"
  | "TARGET_NOT_AFTER_SOURCE"
  | "TARGET_NOT_JUSTIFIABLE";

/** The first rule, in the protocol's order, that skips a vote. */
export function skipRuleOf(
  state: Justifications,
  history: History,
  data: Buffer,
  source: BlockRef,
  target: BlockRef,
): SkipRule | undefined {
  if (!isJustifiedIn(state, data, ATTESTATION_DATA.source)) return "SOURCE_NOT_JUSTIFIED";
  if (isJustifiedIn(state, data, ATTESTATION_DATA.target)) return "TARGET_ALREADY_JUSTIFIED";
  if (!isOnChain(history, source)) return "SOURCE_NOT_ON_CHAIN";
  if (!isOnChain(history, target)) return "TARGET_NOT_ON_CHAIN";
  if (!isOnChain(history, readCheckpoint(data, ATTESTATION_DATA.head))) return "HEAD_NOT_ON_CHAIN";
  if (target.slot <= source.slot) return "TARGET_NOT_AFTER_SOURCE";
  return isJustifiable(target.slot, state.finalized.slot) ? undefined : "TARGET_NOT_JUSTIFIABLE";
}

/** Is told of each attestation: the rule that skipped it, or its target's votes with it counted. */
export type AttestationListener = (
  outcome: SkipRule | { readonly votes: number; readonly finalizesSource: boolean },
) => void;

export function applyAttestation(
  before: Justifications,
  history: History,
  validatorCount: number,
  { voters, data }: AttestationBytes,
  listener?: AttestationListener,
): Justifications {
  const source = readCheckpoint(data, ATTESTATION_DATA.source);
  const target = readCheckpoint(data, ATTESTATION_DATA.target);
  const skipRule = skipRuleOf(before, history, data, source, target);
  if (skipRule) {
    listener?.(skipRule);
    return before;
  }
  checkVoters(voters, validatorCount, "VALIDATOR_INDEX_OUT_OF_RANGE");

  const { tallies } = before;
  const at = tallies.findLastIndex(({ root }) => root < target.root) + 1;
  const earlier = tallies[at]?.root === target.root ? tallies[at] : undefined;
  const total = emptyBitlist(validatorCount);
  if (earlier) total.set(earlier.voters);
  mergeBits(total, 0, voters, 0, Math.min(bitCount(voters), validatorCount));
  const votes = countSetBits(total);
  if (votes >= supermajority(validatorCount)) {
    const after = justify(before, history, source, target);
    listener?.({ votes, finalizesSource: after.finalized !== before.finalized });
    return after;
  }
  listener?.({ votes, finalizesSource: false });
  const tally: Tally = { root: target.root, rootBytes: rootBytes(target.root), voters: total };
  return { ...before, tallies: tallies.toSpliced(at, earlier ? 1 : 0, tally) };
}
