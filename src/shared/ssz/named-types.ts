import type { Type } from "@chainsafe/ssz";
import {
  AggregatedAttestation,
  Block,
  SignedAggregatedAttestation,
  SignedAttestation,
  SignedBlock,
  State,
  Status,
  TestSchemeSignedAttestation,
} from "./containers.js";

/** The containers that files and messages hold. */
export type SszTypeName =
  | "SignedBlock"
  | "Block"
  | "State"
  | "SignedAggregatedAttestation"
  | "AggregatedAttestation"
  | "SignedAttestation"
  | "TestSchemeSignedAttestation"
  | "Status";

export const SSZ_TYPES: Readonly<Record<SszTypeName, Type<unknown>>> = {
  SignedBlock,
  Block,
  State,
  SignedAggregatedAttestation,
  AggregatedAttestation,
  SignedAttestation,
  TestSchemeSignedAttestation,
  Status,
};
