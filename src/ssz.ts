/**
 * The protocol's SSZ containers, as `@chainsafe/ssz` types. Every uint64 is a bigint.
 *
 * @packageDocumentation
 */

export { BitArray } from "@chainsafe/ssz";
export {
  AggregatedAttestation,
  AttestationData,
  Block,
  BlockBody,
  BlockHeader,
  BlocksByRangeRequest,
  BlocksByRootRequest,
  Checkpoint,
  containersOf,
  GenesisConfig,
  MultiMessageAggregate,
  type SchemeContainers,
  SignedAggregatedAttestation,
  SignedAttestation,
  SignedBlock,
  SingleMessageAggregate,
  State,
  Status,
  TestSchemeSignedAttestation,
  Validator,
} from "./shared/ssz/containers.js";
export { decodeSsz, type SszCodec } from "./shared/ssz/values.js";
