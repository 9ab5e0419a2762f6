import type { Root } from "../bytes.js";
import { HISTORICAL_ROOTS_LIMIT, MAX_ATTESTATIONS_DATA } from "../constants.js";
import { VerityError } from "../errors.js";
import { padBitlist } from "../ssz/bitlist.js";
import { type AttestationBytes, HEADER, type Header } from "../ssz/block-bytes.js";
import { applyAttestation } from "./attestations.js";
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

function checkHeader(parent: PostState, block: BlockContent): void {
  const { slot, proposerIndex, parentRoot } = block;
  if (slot <= parent.slot) {
    const message = `the block's slot is not above its parent's, ${parent.slot}`;
    throw new VerityError("BLOCK_SLOT_NOT_IN_FUTURE", message);
  }
  if (slot <= parent.block.slot) {
    const message = `the block's slot is not above the latest header's, ${parent.block.slot}`;
    throw new VerityError("BLOCK_OLDER_THAN_LATEST_HEADER", message);
  }
  if (parent.validatorCount === 0) {
    throw new VerityError("EMPTY_VALIDATOR_REGISTRY", "there is no validator to propose");
  }
  const proposer = slot % parent.validatorCount;
  if (proposerIndex !== proposer) {
    throw new VerityError(
      "WRONG_PROPOSER",
      `the proposer is ${proposer}, not ${exactProposer(block)}`,
    );
  }
  if (parentRoot !== parent.block.root) {
    const message = `the parent is ${parent.block.root}, not ${parentRoot}`;
    throw new VerityError("PARENT_ROOT_MISMATCH", message);
  }
}

/**
 * The state transition, up to its last step. It takes the block's root on trust and so hashes no
 * state; the caller owes the check of `state_root`, which is free to run on another thread.
 */
export function applyBlock(parent: PostState, block: BlockContent): PostState {
  const { slot, attestations } = block;
  const { validatorCount } = parent;
  checkHeader(parent, block);

  const emptySlots = slot - parent.block.slot - 1;
  if (parent.history.length + 1 + emptySlots > HISTORICAL_ROOTS_LIMIT) {
    throw new VerityError("HISTORY_FULL", `this fork ends at slot ${HISTORICAL_ROOTS_LIMIT}`);
  }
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

  const mayBeTooMany = attestations.length > MAX_ATTESTATIONS_DATA;
  if (mayBeTooMany && countDistinctData(attestations) > MAX_ATTESTATIONS_DATA) {
    const message = `a block holds at most ${MAX_ATTESTATIONS_DATA} distinct votes`;
    throw new VerityError("TOO_MANY_ATTESTATION_DATA", message);
  }
  for (const attestation of attestations) {
    state = applyAttestation(state, history, validatorCount, attestation);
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
