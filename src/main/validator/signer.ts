import type { SignatureGroup, SignedClaim, SigningRole } from "../../index.js";
import type { AttestationData, SignedAggregatedAttestation } from "../../shared/ssz/containers.js";

/** A node's keys and its prover. Each function may be asynchronous, and calls may overlap. */
export interface Signer {
  /** Signs a root with one of a validator's keys. It is asked only once the slot is reserved on disk. */
  sign(
    validator: number,
    role: SigningRole,
    message: Uint8Array,
    slot: number,
  ): Uint8Array | Promise<Uint8Array>;
  /** Proves, in at most 512 KiB, that all these validators signed `data`. Only an aggregator is asked. */
  proveAggregate(
    data: AttestationData,
    signatures: SignatureGroup["signatures"],
  ): Uint8Array | Promise<Uint8Array>;
  /** Proves all the claims of a block, from each attestation's aggregates and the proposer's signature. */
  proveBlock(
    claims: readonly SignedClaim[],
    aggregates: readonly (readonly SignedAggregatedAttestation[])[],
    signature: Uint8Array,
  ): Uint8Array | Promise<Uint8Array>;
}
