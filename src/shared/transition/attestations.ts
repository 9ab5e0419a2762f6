import { type BlockRef, fromHex, ROOT_BYTES, ZERO_ROOT } from "../bytes.js";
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
import { isJustifiable } from "./justifiable.js";
import type { Justifications, Tally } from "./post-state.js";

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

/** `exactSlot` gives the slot for a message, where a number would round it. */
export function isJustified(
  { finalized, justifiedSlots }: Justifications,
  slot: number,
  exactSlot = (): number | bigint => slot,
): boolean {
  if (slot <= finalized.slot) return true;
  const index = slot - finalized.slot - 1;
  if (index >= bitCount(justifiedSlots)) {
    const message = `an attestation names slot ${exactSlot()}, which the state does not track yet`;
    throw new VerityError("JUSTIFIED_SLOT_OUT_OF_RANGE", message);
  }
  return hasBit(justifiedSlots, index);
}

export function isOnChain(history: History, { root, slot }: BlockRef): boolean {
  return root !== ZERO_ROOT && history.rootAt(slot) === root;
}

/** The source is finalized when the target is the very next slot that could be justified. */
export function finalizes(source: BlockRef, target: BlockRef, finalizedSlot: number): boolean {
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

export function applyAttestation(
  before: Justifications,
  history: History,
  validatorCount: number,
  { voters, data }: AttestationBytes,
): Justifications {
  const source = readCheckpoint(data, ATTESTATION_DATA.source);
  const target = readCheckpoint(data, ATTESTATION_DATA.target);
  const counts =
    isJustified(before, source.slot, () =>
      data.readBigUInt64LE(ATTESTATION_DATA.source + ROOT_BYTES),
    ) &&
    !isJustified(before, target.slot, () =>
      data.readBigUInt64LE(ATTESTATION_DATA.target + ROOT_BYTES),
    ) &&
    isOnChain(history, source) &&
    isOnChain(history, target) &&
    isOnChain(history, readCheckpoint(data, ATTESTATION_DATA.head)) &&
    target.slot > source.slot &&
    isJustifiable(target.slot, before.finalized.slot);
  if (!counts) return before;
  checkVoters(voters, validatorCount, "VALIDATOR_INDEX_OUT_OF_RANGE");

  const { tallies } = before;
  const at = tallies.findLastIndex(({ root }) => root < target.root) + 1;
  const earlier = tallies[at]?.root === target.root ? tallies[at] : undefined;
  const total = emptyBitlist(validatorCount);
  if (earlier) total.set(earlier.voters);
  mergeBits(total, 0, voters, 0, Math.min(bitCount(voters), validatorCount));
  if (countSetBits(total) >= supermajority(validatorCount)) {
    return justify(before, history, source, target);
  }
  const tally: Tally = { root: target.root, rootBytes: fromHex(target.root), voters: total };
  return { ...before, tallies: tallies.toSpliced(at, earlier ? 1 : 0, tally) };
}
