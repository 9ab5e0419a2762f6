import type { Type } from "@chainsafe/ssz";
import type { SchemeName } from "../chain-parameters.js";
import {
  AggregatedAttestation,
  Block,
  containersOf,
  SignedAggregatedAttestation,
  SignedBlock,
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

export function sszTypeOf(name: SszTypeName, scheme: SchemeName = "leansig"): Type<unknown> {
  const types = {
    SignedBlock,
    Block,
    SignedAggregatedAttestation,
    AggregatedAttestation,
    TestSchemeSignedAttestation,
    Status,
    ...containersOf(scheme),
  };
  return types[name];
}
