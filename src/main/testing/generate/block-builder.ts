import { BitArray } from "@chainsafe/ssz";
import { type BlockRef, fromHex, type Root } from "../../../shared/bytes.js";
import type { ChainConstants } from "../../../shared/merkle/roots.js";
import { attestationDataOf, type VotePoints } from "../../../shared/ssz/attestation-data.js";
import { EMPTY_AGGREGATE, signedBlockStart } from "../../../shared/ssz/block-bytes.js";
import type { AggregatedAttestation } from "../../../shared/ssz/containers.js";
import { splitState } from "../../../shared/ssz/state-bytes.js";
import { proposerOf } from "../../../shared/transition/apply-block.js";
import { completeBlock, prepareBlock } from "../../../shared/transition/draft-block.js";
import { type PostState, readPostState } from "../../../shared/transition/post-state.js";
import { genesisAnchor } from "../../engine/genesis/anchor.js";
import type { Genesis } from "../../engine/genesis/genesis-file.js";

/** A valid block with a made-up proof. */
export interface GeneratedBlock extends BlockRef {
  /** The root of the block before it. */
  readonly parentRoot: Root;
  /** The root of the state after it. */
  readonly stateRoot: Root;
  /** The `SignedBlock`. */
  readonly ssz: Uint8Array;
}

export interface BuiltBlock extends GeneratedBlock {
  readonly state: PostState;
}

export function attestationOf(
  vote: VotePoints & { readonly slot: number },
  voters: boolean[],
): AggregatedAttestation {
  return {
    aggregationBits: BitArray.fromBoolArray(voters),
    data: attestationDataOf(vote.slot, vote),
  };
}

/** Builds valid blocks on any parent. */
export class BlockBuilder {
  readonly genesisState: PostState;
  readonly #constants: ChainConstants;

  constructor(genesis: Genesis) {
    const anchor = genesisAnchor(genesis);
    this.genesisState = readPostState(splitState(anchor.state), anchor.root);
    this.#constants = anchor.constants;
  }

  build(
    parent: PostState,
    slot: number,
    attestations: AggregatedAttestation[],
    proof: Uint8Array,
  ): BuiltBlock {
    const parentRoot = parent.block.root;
    const prepared = prepareBlock({
      slot: BigInt(slot),
      proposerIndex: BigInt(proposerOf(slot, parent.validatorCount)),
      parentRoot: fromHex(parentRoot),
      body: { attestations },
    });
    const { header, state, stateRoot } = completeBlock(this.#constants, parent, prepared);
    const ssz = Buffer.concat([signedBlockStart(header, prepared.body), EMPTY_AGGREGATE, proof]);
    return { ...state.block, parentRoot, stateRoot, ssz, state };
  }
}
