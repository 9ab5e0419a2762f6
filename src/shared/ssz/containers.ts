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
import { type SchemeName, SIGNATURE_SCHEMES, type SignatureScheme } from "../chain-parameters.js";
import {
  HISTORICAL_ROOTS_LIMIT,
  MAX_PROOF_BYTES,
  MAX_REQUEST_BLOCKS,
  VALIDATOR_REGISTRY_LIMIT,
} from "../constants.js";

// A bigint throughout, since a valid vote can name any slot up to 2^64 − 1.
const uint64 = new UintBigintType(8);
const bytes32 = new ByteVectorType(32);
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

/** The chain's start, in Unix seconds. */
export const GenesisConfig = new ContainerType({ genesisTime: uint64 });
/** A value of the container of this name. */
export type GenesisConfig = ValueOf<typeof GenesisConfig>;

function signedAttestationWith(signatureBytes: number) {
  const signature = new ByteVectorType(signatureBytes);
  return new ContainerType({ validatorIndex: uint64, data: AttestationData, signature });
}

function defineContainers({ publicKeyBytes, signatureBytes }: SignatureScheme) {
  const publicKey = new ByteVectorType(publicKeyBytes);
  const Validator = new ContainerType({
    attestationPublicKey: publicKey,
    proposalPublicKey: publicKey,
    index: uint64,
  });
  const State = new ContainerType({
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
  return { Validator, State, SignedAttestation: signedAttestationWith(signatureBytes) };
}

const leansig = defineContainers(SIGNATURE_SCHEMES.leansig);

/** One validator's vote, in the leansig scheme. The signature is opaque here, so the root is not the protocol's. */
export const SignedAttestation = leansig.SignedAttestation;
/** A value of the container of this name, in any signature scheme. */
export type SignedAttestation = ValueOf<typeof SignedAttestation>;

/** `SignedAttestation` with the shorter signature that leansig has for tests. */
export const TestSchemeSignedAttestation = signedAttestationWith(424);

/** An entry of the registry, in the leansig scheme; `index` is its position. */
export const Validator = leansig.Validator;
/** A value of the container of this name, in any signature scheme. */
export type Validator = ValueOf<typeof Validator>;

/** The consensus state, in the leansig scheme. */
export const State = leansig.State;
/** A value of the container of this name, in any signature scheme. */
export type State = ValueOf<typeof State>;

/** The containers that hold a key or a signature. All others are the same in both schemes. */
export interface SchemeContainers {
  /** An entry of the registry. */
  readonly Validator: typeof Validator;
  /** The consensus state. */
  readonly State: typeof State;
  /** One validator's vote. */
  readonly SignedAttestation: typeof SignedAttestation;
}

const CONTAINERS = { leansig, leanvm: defineContainers(SIGNATURE_SCHEMES.leanvm) };

/** The containers of a signature scheme, such as `db.scheme` or `"leanvm"`. */
export function containersOf(scheme: SignatureScheme | SchemeName): SchemeContainers {
  return CONTAINERS[typeof scheme === "string" ? scheme : scheme.name];
}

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
