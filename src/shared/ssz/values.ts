import type { Type } from "@chainsafe/ssz";
import { sameBytes } from "../bytes.js";
import { ALL_SCHEMES, type SchemeName, type SignatureScheme } from "../chain-parameters.js";
import { asVerityError, decodeError } from "../errors.js";
import {
  AggregatedAttestation,
  Block,
  containersOf,
  SignedAggregatedAttestation,
  type SignedAttestation,
  SignedBlock,
  Status,
  TestSchemeSignedAttestation,
} from "./containers.js";

/** The part of an SSZ type that turns values into bytes and back. */
export interface SszCodec<T> {
  /** The longest encoding, in bytes. */
  readonly maxSize: number;
  /** Gives the canonical encoding. */
  serialize(value: T): Uint8Array;
  /** May accept more than the canonical encoding. */
  deserialize(bytes: Uint8Array): T;
}

/** Decodes the one canonical encoding of a value, and refuses anything else as `DECODE_ERROR`. */
export function decodeSsz<T>(type: SszCodec<T>, bytes: Uint8Array): T {
  if (bytes.length > type.maxSize)
    throw decodeError(`${bytes.length} bytes of SSZ, where at most ${type.maxSize} fit`);
  try {
    const value = type.deserialize(bytes);
    if (sameBytes(type.serialize(value), bytes)) return value;
  } catch (error) {
    throw asVerityError(error, "DECODE_ERROR", "malformed SSZ");
  }
  throw decodeError("the SSZ encoding is not canonical");
}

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

/** The SSZ of a `SignedBlock`. An empty proof stands for one that is not known. */
export function signedBlockOf(block: Block, proof: Uint8Array = new Uint8Array()): Uint8Array {
  return SignedBlock.serialize({ block, proof: { proof } });
}

/** leansig has shorter signatures for tests, with keys of the usual size. */
export function signedAttestationType(
  scheme: SignatureScheme,
  sizeBytes: number,
): typeof SignedAttestation {
  const isTestScheme =
    scheme.name === "leansig" && sizeBytes === TestSchemeSignedAttestation.fixedSize;
  return isTestScheme ? TestSchemeSignedAttestation : containersOf(scheme).SignedAttestation;
}

/** The scheme whose `SignedAttestation` is this long, if there is one. */
export function schemeOfAttestation(sizeBytes: number): SignatureScheme | undefined {
  return ALL_SCHEMES.find(
    (scheme) => signedAttestationType(scheme, sizeBytes).fixedSize === sizeBytes,
  );
}
