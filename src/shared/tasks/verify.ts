import { asBuffer, fromHex } from "../bytes.js";
import { messageOf, VerityError } from "../errors.js";
import { attestationDataRoot } from "../merkle/roots.js";
import { setBitIndexes } from "../ssz/bitlist.js";
import { ATTESTATION_DATA, type AttestationBytes, HEADER, proofOf } from "../ssz/block-bytes.js";
import { keyOf, schemeOfRegistry } from "../ssz/registry.js";
import type { VerifyBlockTask, VerifyVoteTask } from "./messages.js";
import { DecodedBlock } from "./slab-block-layout.js";

/** That the holders of `publicKeys` signed `message` for `slot`. */
export interface SignedClaim {
  /** Ascending by validator, of 52 or 32 bytes as the chain's scheme has them. */
  readonly publicKeys: readonly Uint8Array[];
  /** The root of the vote or the block. */
  readonly message: Uint8Array;
  /** The vote's or the block's. */
  readonly slot: bigint;
}

/** What a verifier is asked. Its bytes are valid only during the call: neither change nor keep them. */
export interface VerificationRequest {
  /** `attestation` has one key and a raw signature as its `proof`. */
  readonly kind: "block" | "aggregate" | "attestation";
  /** For a block: each attestation in order, then the proposer. Otherwise a single claim. */
  readonly claims: readonly SignedClaim[];
  /** What must prove all the claims at once. */
  readonly proof: Uint8Array;
}

/** The function that a verifier module exports as `verify`. */
export type Verifier = (request: VerificationRequest) => boolean | Promise<boolean>;

export async function loadVerifier(url: string): Promise<Verifier> {
  const loaded: { verify?: unknown } = await import(url).catch((error: unknown) => {
    throw new VerityError("VERIFIER_FAILED", `cannot load the verifier: ${messageOf(error)}`);
  });
  if (typeof loaded.verify === "function") return loaded.verify as Verifier;
  throw new VerityError("VERIFIER_FAILED", `${url} exports no function named verify`);
}

/** A verifier that breaks says nothing about the proof, so the sender is not blamed. */
async function ask(verifier: Verifier, request: VerificationRequest): Promise<boolean> {
  let answer: unknown;
  try {
    answer = await verifier(request);
  } catch (error) {
    throw new VerityError("VERIFIER_FAILED", `the verifier threw: ${messageOf(error)}`);
  }
  if (typeof answer === "boolean") return answer;
  throw new VerityError("VERIFIER_FAILED", `the verifier returned ${typeof answer}, not a boolean`);
}

function voteClaim(validators: Uint8Array, { voters, data }: AttestationBytes): SignedClaim {
  const scheme = schemeOfRegistry(validators);
  return {
    publicKeys: setBitIndexes(voters).map((index) =>
      keyOf(validators, index, "attestation", scheme),
    ),
    message: fromHex(attestationDataRoot(data)),
    slot: data.readBigUInt64LE(ATTESTATION_DATA.slot),
  };
}

/** What a block's proof must prove: each attestation in order, then the proposal. */
export function blockClaims(
  validators: Uint8Array,
  block: Pick<DecodedBlock, "root" | "header" | "proposerIndex" | "attestations">,
): SignedClaim[] {
  const proposal: SignedClaim = {
    publicKeys: [keyOf(validators, block.proposerIndex, "proposal")],
    message: fromHex(block.root),
    slot: block.header.readBigUInt64LE(HEADER.slot),
  };
  return [...block.attestations.map((vote) => voteClaim(validators, vote)), proposal];
}

export function verifyBlock(
  verifier: Verifier,
  validators: Uint8Array,
  { slab, recordAt }: VerifyBlockTask,
): Promise<boolean> {
  const block = new DecodedBlock(Buffer.from(slab), recordAt);
  const claims = blockClaims(validators, block);
  return ask(verifier, { kind: "block", claims, proof: proofOf(block.aggregate) });
}

export function verifyVote(
  verifier: Verifier,
  validators: Uint8Array,
  { kind, voters, data, proof }: VerifyVoteTask,
): Promise<boolean> {
  const claim = voteClaim(validators, { voters, data: asBuffer(data) });
  return ask(verifier, { kind, claims: [claim], proof });
}
