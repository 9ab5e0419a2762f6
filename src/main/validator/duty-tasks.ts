import { BitArray } from "@chainsafe/ssz";
import type { Database, SignatureGroup, SignedClaim, SigningRole } from "../../index.js";
import { fromHex, uint64Bytes } from "../../shared/bytes.js";
import {
  AttestationData,
  SignedAggregatedAttestation,
  SignedBlock,
} from "../../shared/ssz/containers.js";
import type { Network } from "../net/network.js";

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

// What a validating node does in each interval. A task makes and publishes one message.
/** Where a node's own messages go: a `Network`, or the same calls on another transport. */
export type Publisher = Pick<Network, "publishBlock" | "publishAggregate" | "publishAttestation"> &
  Partial<Pick<Network, "setValidatorRole" | "checkHealth">>;

export interface DutyContext {
  readonly db: Database;
  readonly network: Publisher;
  readonly signer: Signer;
  readonly slot: number;
  /** Returns false if the slot is refused, and the duty is to be skipped. */
  reserve(validator: number, role: SigningRole): Promise<boolean>;
  /** Calls the signer. It throws once the duty is given up, so that nothing more is done for it. */
  ask(call: () => Uint8Array | Promise<Uint8Array>): Promise<Uint8Array>;
}

export async function propose(
  { db, network, signer, slot, reserve, ask }: DutyContext,
  proposer: number,
): Promise<void> {
  const { block, root, aggregates, claims } = await db.buildBlock(slot);
  if (!(await reserve(proposer, "proposal"))) return;
  const signature = await ask(() => signer.sign(proposer, "proposal", fromHex(root), slot));
  const proof = await ask(() => signer.proveBlock(claims, aggregates, signature));
  await network.publishBlock(SignedBlock.serialize({ block, proof: { proof } }));
}

/** Starts a task for each validator. They all sign the same vote. */
export async function attest(
  { db, network, signer, slot, reserve, ask }: DutyContext,
  validators: readonly number[],
): Promise<Promise<void>[]> {
  if (validators.length === 0) return [];
  const data = await db.attestationData(slot);
  const root = AttestationData.hashTreeRoot(data);
  const dataSsz = AttestationData.serialize(data);
  return validators.map(async (validator) => {
    if (!(await reserve(validator, "attestation"))) return;
    // A copy, since a signer may transfer it to another thread.
    const signature = await ask(() =>
      signer.sign(validator, "attestation", new Uint8Array(root), slot),
    );
    // A container would pad or cut a signature of the wrong length. This way the database names the fault.
    await network.publishAttestation(Buffer.concat([uint64Bytes(validator), dataSsz, signature]));
  });
}

export async function aggregate(
  { db, network, signer, ask }: DutyContext,
  { data, signatures }: SignatureGroup,
): Promise<void> {
  const participants = BitArray.fromBitLen(db.validatorCount);
  for (const { validator } of signatures) participants.set(validator, true);
  const proof = await ask(() => signer.proveAggregate(data, signatures));
  await network.publishAggregate(
    SignedAggregatedAttestation.serialize({ data, proof: { participants, proof } }),
  );
}
