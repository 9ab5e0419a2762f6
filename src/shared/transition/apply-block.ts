import type { Root } from "../bytes.js";
import { HISTORICAL_ROOTS_LIMIT, MAX_ATTESTATIONS_DATA } from "../constants.js";
import { VerityError } from "../errors.js";
import { padBitlist } from "../ssz/bitlist.js";
import { type AttestationBytes, HEADER, type Header } from "../ssz/block-bytes.js";
import { type AttestationListener, applyAttestation } from "./attestations.js";
import type { Justifications, PostState } from "./post-state.js";

/** What the transition reads of a block. */
export interface BlockContent extends Header {
  readonly root: Root;
  readonly header: Buffer;
  readonly attestations: readonly AttestationBytes[];
}

export function countDistinctData(attestations: readonly AttestationBytes[]): number {
  if (attestations.length < 2) return attestations.length;
  return new Set(attestations.map(({ data }) => data.toString("latin1"))).size;
}

/** For messages, where a number would round it. */
export const exactProposer = ({ header }: BlockContent): bigint =>
  header.readBigUInt64LE(HEADER.proposerIndex);

/** Validators propose in turn. */
export const proposerOf = (slot: number, validatorCount: number): number => slot % validatorCount;

export function checkProposer(block: BlockContent, validatorCount: number): void {
  const proposer = proposerOf(block.slot, validatorCount);
  if (block.proposerIndex === proposer) return;
  const message = `the proposer is ${proposer}, not ${exactProposer(block)}`;
  throw new VerityError("WRONG_PROPOSER", message);
}

export function checkHistoryLength(slots: number): void {
  if (slots > HISTORICAL_ROOTS_LIMIT)
    throw new VerityError("HISTORY_FULL", `this fork ends at slot ${HISTORICAL_ROOTS_LIMIT}`);
}

export function checkAttestationCount({ attestations }: BlockContent): void {
  if (attestations.length <= MAX_ATTESTATIONS_DATA) return;
  if (countDistinctData(attestations) <= MAX_ATTESTATIONS_DATA) return;
  const message = `a block holds at most ${MAX_ATTESTATIONS_DATA} distinct votes`;
  throw new VerityError("TOO_MANY_ATTESTATION_DATA", message);
}

function checkHeader(parent: PostState, block: BlockContent): void {
  const { slot, parentRoot } = block;
  if (slot <= parent.slot) {
    const message = `the block's slot is not above its parent's, ${parent.slot}`;
    throw new VerityError("BLOCK_SLOT_NOT_IN_FUTURE", message);
  }
  if (slot <= parent.block.slot) {
    const message = `the block's slot is not above the latest header's, ${parent.block.slot}`;
    throw new VerityError("BLOCK_OLDER_THAN_LATEST_HEADER", message);
  }
  if (parent.validatorCount === 0)
    throw new VerityError("EMPTY_VALIDATOR_REGISTRY", "there is no validator to propose");
  checkProposer(block, parent.validatorCount);
  if (parentRoot !== parent.block.root) {
    const message = `the parent is ${parent.block.root}, not ${parentRoot}`;
    throw new VerityError("PARENT_ROOT_MISMATCH", message);
  }
}

/** The state transition without the check of `state_root`, which the caller must make. */
export function applyBlock(
  parent: PostState,
  block: BlockContent,
  listener?: AttestationListener,
): PostState {
  const { slot, attestations } = block;
  const { validatorCount } = parent;
  checkHeader(parent, block);

  const emptySlots = slot - parent.block.slot - 1;
  checkHistoryLength(parent.history.length + 1 + emptySlots);
  const history = parent.history.extend(block.parentRoot, emptySlots);

  // The genesis state cannot name its own block, so the first block fills that in.
  const followsGenesis = parent.block.slot === 0;
  const finalized = followsGenesis ? parent.block : parent.finalized;
  let state: Justifications = {
    justified: followsGenesis ? parent.block : parent.justified,
    finalized,
    justifiedSlots: padBitlist(parent.justifiedSlots, slot - 1 - finalized.slot),
    tallies: parent.tallies,
  };

  checkAttestationCount(block);
  if (parent.tallyError) throw parent.tallyError;
  for (const attestation of attestations) {
    state = applyAttestation(state, history, validatorCount, attestation, listener);
  }
  return {
    justified: state.justified,
    finalized: state.finalized,
    justifiedSlots: state.justifiedSlots,
    tallies: state.tallies,
    slot,
    block: { slot, root: block.root },
    history,
    validatorCount,
  };
}

export function stateRootMismatch(computed: Root, claimed: Root): VerityError {
  const message = `the post-state's root is ${computed}, but the block says ${claimed}`;
  return new VerityError("STATE_ROOT_MISMATCH", message);
}
