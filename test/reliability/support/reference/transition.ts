// The state transition as the protocol words it, on a tree-backed state. It shares only the SSZ
// types with the engine, so it serves as the oracle in tests as well as the baseline.
import { BitArray, type CompositeViewDU } from "@chainsafe/ssz";
import { toHex, ZERO_ROOT } from "../../../../src/shared/bytes.js";
import { HISTORICAL_ROOTS_LIMIT, MAX_ATTESTATIONS_DATA } from "../../../../src/shared/constants.js";
import { type RejectionReason, VerityError } from "../../../../src/shared/errors.js";
import {
  type AggregatedAttestation,
  type Block,
  BlockHeader,
  Checkpoint,
  State,
} from "../../../../src/shared/ssz/containers.js";

export type StateView = CompositeViewDU<typeof State>;

export function expect(holds: boolean, reason: RejectionReason): asserts holds {
  if (!holds) throw new VerityError(reason, reason);
}

export function isJustifiable(distance: number): boolean {
  return (
    distance <= 5 ||
    Number.isInteger(Math.sqrt(distance)) ||
    Number.isInteger(Math.sqrt(4 * distance + 1))
  );
}

export function votersOf(
  bits: BitArray,
  validatorCount: number,
  unknown: RejectionReason = "VALIDATOR_INDEX_OUT_OF_RANGE",
): number[] {
  const voters = bits.getTrueBitIndexes();
  expect(voters.length > 0, "EMPTY_AGGREGATION_BITS");
  expect((voters.at(-1) ?? 0) < validatorCount, unknown);
  return voters;
}

const bitsView = <T>(type: { toViewDU(bits: BitArray): T }, bits: boolean[]): T =>
  type.toViewDU(BitArray.fromBoolArray(bits));

function processHeader(state: StateView, block: Block, bodyRoot: Uint8Array): void {
  const previous = state.latestBlockHeader.toValue();
  expect(block.slot > state.slot, "BLOCK_SLOT_NOT_IN_FUTURE");
  if (toHex(previous.stateRoot) === ZERO_ROOT) previous.stateRoot = state.hashTreeRoot();
  state.slot = block.slot;

  expect(block.proposerIndex === block.slot % BigInt(state.validators.length), "WRONG_PROPOSER");
  expect(
    toHex(block.parentRoot) === toHex(BlockHeader.hashTreeRoot(previous)),
    "PARENT_ROOT_MISMATCH",
  );
  expect(block.slot <= HISTORICAL_ROOTS_LIMIT, "HISTORY_FULL");
  if (previous.slot === 0n) {
    state.latestJustified = Checkpoint.toViewDU({ root: block.parentRoot, slot: 0n });
    state.latestFinalized = Checkpoint.toViewDU({ root: block.parentRoot, slot: 0n });
  }
  const zero = new Uint8Array(32);
  state.historicalBlockHashes.push(block.parentRoot);
  for (let slot = previous.slot + 1n; slot < block.slot; slot++)
    state.historicalBlockHashes.push(zero);
  state.latestBlockHeader = BlockHeader.toViewDU({ ...block, stateRoot: zero, bodyRoot });
}

function processAttestations(
  state: StateView,
  attestations: readonly AggregatedAttestation[],
): void {
  const validatorCount = state.validators.length;
  const history = state.historicalBlockHashes;
  let finalizedSlot = Number(state.latestFinalized.slot);
  let justifiedSlots = state.justifiedSlots.toBoolArray();
  while (justifiedSlots.length < Number(state.slot) - 1 - finalizedSlot) justifiedSlots.push(false);
  const tallyBits = state.justificationsValidators.toBoolArray();
  const tallies = new Map<string, boolean[]>();
  for (let at = 0; at < state.justificationsRoots.length; at++) {
    tallies.set(
      toHex(state.justificationsRoots.get(at)),
      tallyBits.slice(at * validatorCount, (at + 1) * validatorCount),
    );
  }

  const isJustified = ({ slot }: Checkpoint): boolean => {
    const bit = slot <= finalizedSlot || justifiedSlots[Number(slot) - finalizedSlot - 1];
    expect(bit !== undefined, "JUSTIFIED_SLOT_OUT_OF_RANGE");
    return bit;
  };
  const isOnChain = ({ root, slot }: Checkpoint): boolean =>
    toHex(root) !== ZERO_ROOT &&
    slot < history.length &&
    Buffer.compare(history.get(Number(slot)), root) === 0;

  for (const { aggregationBits, data } of attestations) {
    const { source, target, head } = data;
    const sourceSlot = Number(source.slot);
    const targetSlot = Number(target.slot);
    if (!isJustified(source) || isJustified(target) || ![source, target, head].every(isOnChain))
      continue;
    if (targetSlot <= sourceSlot || !isJustifiable(targetSlot - finalizedSlot)) continue;

    const tally = tallies.get(toHex(target.root)) ?? new Array<boolean>(validatorCount).fill(false);
    tallies.set(toHex(target.root), tally);
    for (const voter of votersOf(aggregationBits, validatorCount)) tally[voter] = true;
    if (3 * tally.reduce((count, voted) => count + Number(voted), 0) < 2 * validatorCount) continue;

    justifiedSlots[targetSlot - finalizedSlot - 1] = true;
    tallies.delete(toHex(target.root));
    if (target.slot > state.latestJustified.slot)
      state.latestJustified = Checkpoint.toViewDU(target);
    let between = sourceSlot + 1;
    while (between < targetSlot && !isJustifiable(between - finalizedSlot)) between++;
    if (sourceSlot <= finalizedSlot || between < targetSlot) continue;

    for (let slot = finalizedSlot + 1; slot <= sourceSlot; slot++)
      tallies.delete(toHex(history.get(slot)));
    justifiedSlots = justifiedSlots.slice(sourceSlot - finalizedSlot);
    finalizedSlot = sourceSlot;
    state.latestFinalized = Checkpoint.toViewDU(source);
  }

  state.justifiedSlots = bitsView(State.fields.justifiedSlots, justifiedSlots);
  if (tallies.size === 0 && tallyBits.length === 0) return;
  const roots = [...tallies.keys()].sort();
  state.justificationsRoots = State.fields.justificationsRoots.toViewDU(
    roots.map((root) => Buffer.from(root.slice(2), "hex")),
  );
  state.justificationsValidators = bitsView(
    State.fields.justificationsValidators,
    ([] as boolean[]).concat(...roots.map((root) => tallies.get(root) ?? [])),
  );
}

/** `dataRoots` are those of the block's attestations, which the caller needs as well. */
export function transition(
  parent: StateView,
  block: Block,
  bodyRoot: Uint8Array,
  dataRoots: readonly string[],
): StateView {
  const state = parent.clone();
  processHeader(state, block, bodyRoot);
  expect(new Set(dataRoots).size <= MAX_ATTESTATIONS_DATA, "TOO_MANY_ATTESTATION_DATA");
  processAttestations(state, block.body.attestations);
  expect(Buffer.compare(state.batchHashTreeRoot(), block.stateRoot) === 0, "STATE_ROOT_MISMATCH");
  return state;
}
