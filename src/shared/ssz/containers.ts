import "./hasher.js";
import {
  BitListType,
  ByteListType,
  ByteVectorType,
  ContainerType,
  ListCompositeType,
  UintBigintType,
  type ValueOf,
} from "@chainsafe/ssz";
import {
  HISTORICAL_ROOTS_LIMIT,
  MAX_PROOF_BYTES,
  MAX_REQUEST_BLOCKS,
  PUBLIC_KEY_BYTES,
  VALIDATOR_REGISTRY_LIMIT,
} from "../constants.js";

// A bigint throughout, since a valid vote can name any slot up to 2^64 − 1.
const uint64 = new UintBigintType(8);
const bytes32 = new ByteVectorType(32);
const publicKey = new ByteVectorType(PUBLIC_KEY_BYTES);
const proofBytes = new ByteListType(MAX_PROOF_BYTES);
const validatorBits = new BitListType(VALIDATOR_REGISTRY_LIMIT);
const rootsBySlot = new ListCompositeType(bytes32, HISTORICAL_ROOTS_LIMIT);
const justifiedSlots = new BitListType(HISTORICAL_ROOTS_LIMIT);
const tallies = new BitListType(HISTORICAL_ROOTS_LIMIT * VALIDATOR_REGISTRY_LIMIT);

/** A block as a vote or a state names it. */
export const Checkpoint = new ContainerType({ root: bytes32, slot: uint64 });
/** A value of the container of this name. */
export type Checkpoint = ValueOf<typeof Checkpoint>;

/** What a validator votes for. */
export const AttestationData = new ContainerType({
  slot: uint64,
  head: Checkpoint,
  target: Checkpoint,
  source: Checkpoint,
});
/** A value of the container of this name. */
export type AttestationData = ValueOf<typeof AttestationData>;

/** One vote and its voters, inside a block. */
export const AggregatedAttestation = new ContainerType({
  aggregationBits: validatorBits,
  data: AttestationData,
});
/** A value of the container of this name. */
export type AggregatedAttestation = ValueOf<typeof AggregatedAttestation>;

/** The votes that a block carries. */
export const BlockBody = new ContainerType({
  attestations: new ListCompositeType(AggregatedAttestation, VALIDATOR_REGISTRY_LIMIT),
});
/** A value of the container of this name. */
export type BlockBody = ValueOf<typeof BlockBody>;

const blockFields = {
  slot: uint64,
  proposerIndex: uint64,
  parentRoot: bytes32,
  stateRoot: bytes32,
};

/** A block with the root of its body in place of the body. Both have the same root. */
export const BlockHeader = new ContainerType({ ...blockFields, bodyRoot: bytes32 });
/** A value of the container of this name. */
export type BlockHeader = ValueOf<typeof BlockHeader>;

/** A block without its proof. */
export const Block = new ContainerType({ ...blockFields, body: BlockBody });
/** A value of the container of this name. */
export type Block = ValueOf<typeof Block>;

/** The proof of all the signatures in a block. */
export const MultiMessageAggregate = new ContainerType({ proof: proofBytes });
/** A value of the container of this name. */
export type MultiMessageAggregate = ValueOf<typeof MultiMessageAggregate>;

/** A block as it travels between nodes. */
export const SignedBlock = new ContainerType({ block: Block, proof: MultiMessageAggregate });
/** A value of the container of this name. */
export type SignedBlock = ValueOf<typeof SignedBlock>;

/** The proof that some validators signed one message. */
export const SingleMessageAggregate = new ContainerType({
  participants: validatorBits,
  proof: proofBytes,
});
/** A value of the container of this name. */
export type SingleMessageAggregate = ValueOf<typeof SingleMessageAggregate>;

/** An aggregate from gossip. */
export const SignedAggregatedAttestation = new ContainerType({
  data: AttestationData,
  proof: SingleMessageAggregate,
});
/** A value of the container of this name. */
export type SignedAggregatedAttestation = ValueOf<typeof SignedAggregatedAttestation>;

const attestationFields = { validatorIndex: uint64, data: AttestationData };

/** One validator's vote. The signature is opaque here, so the root is not the protocol's. */
export const SignedAttestation = new ContainerType({
  ...attestationFields,
  signature: new ByteVectorType(2536),
});
/** A value of the container of this name, in either signature scheme. */
export type SignedAttestation = ValueOf<typeof SignedAttestation>;

/** `SignedAttestation` with the shorter signature of the protocol's test scheme. */
export const TestSchemeSignedAttestation = new ContainerType({
  ...attestationFields,
  signature: new ByteVectorType(424),
});

/** An entry of the registry; `index` is its position. */
export const Validator = new ContainerType({
  attestationPublicKey: publicKey,
  proposalPublicKey: publicKey,
  index: uint64,
});
/** A value of the container of this name. */
export type Validator = ValueOf<typeof Validator>;

/** The chain's start, in Unix seconds. */
export const GenesisConfig = new ContainerType({ genesisTime: uint64 });
/** A value of the container of this name. */
export type GenesisConfig = ValueOf<typeof GenesisConfig>;

/** The consensus state. */
export const State = new ContainerType({
  config: GenesisConfig,
  slot: uint64,
  latestBlockHeader: BlockHeader,
  latestJustified: Checkpoint,
  latestFinalized: Checkpoint,
  historicalBlockHashes: rootsBySlot,
  justifiedSlots,
  validators: new ListCompositeType(Validator, VALIDATOR_REGISTRY_LIMIT),
  justificationsRoots: rootsBySlot,
  justificationsValidators: tallies,
});
/** A value of the container of this name. */
export type State = ValueOf<typeof State>;

/** The fields of a post-state that no header or parent link implies. For storage only. */
export const StateDiff = new ContainerType({
  baseBlockRoot: bytes32,
  slot: uint64,
  latestJustified: Checkpoint,
  latestFinalized: Checkpoint,
  justifiedSlots,
  justificationsRoots: rootsBySlot,
  justificationsValidators: tallies,
});
/** A value of the container of this name. */
export type StateDiff = ValueOf<typeof StateDiff>;

/** The handshake between peers. */
export const Status = new ContainerType({ finalized: Checkpoint, head: Checkpoint });
/** A value of the container of this name. */
export type Status = ValueOf<typeof Status>;

/** A request for the canonical blocks of `count` slots. */
export const BlocksByRangeRequest = new ContainerType({ startSlot: uint64, count: uint64 });
/** A value of the container of this name. */
export type BlocksByRangeRequest = ValueOf<typeof BlocksByRangeRequest>;

/** A request for blocks by their roots. */
export const BlocksByRootRequest = new ContainerType({
  roots: new ListCompositeType(bytes32, MAX_REQUEST_BLOCKS),
});
/** A value of the container of this name. */
export type BlocksByRootRequest = ValueOf<typeof BlocksByRootRequest>;
