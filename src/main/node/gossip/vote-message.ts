import { asBuffer, toHex } from "../../../shared/bytes.js";
import { describeScheme, type SignatureScheme } from "../../../shared/chain-parameters.js";
import { decodeError, type ErrorDetails, VerityError } from "../../../shared/errors.js";
import { type Bitlist, bitlistOf } from "../../../shared/ssz/bitlist.js";
import {
  AttestationData,
  SignedAggregatedAttestation,
  type SignedAttestation,
  SingleMessageAggregate,
} from "../../../shared/ssz/containers.js";
import {
  decodeSsz,
  schemeOfAttestation,
  signedAttestationType,
} from "../../../shared/ssz/values.js";
import type { VerifyVoteTask } from "../../../shared/tasks/messages.js";
import { checkVoters } from "../../../shared/transition/attestations.js";
import { messageId } from "./verification.js";

export type VoteKind = VerifyVoteTask["kind"];

/** A decoded vote. It shares no memory with the bytes that it came from. */
export type VoteMessage = { readonly id: string; readonly sizeBytes: number } & (
  | { readonly kind: "aggregate"; readonly signed: SignedAggregatedAttestation }
  | { readonly kind: "attestation"; readonly signed: SignedAttestation }
);

function decodeAttestation(scheme: SignatureScheme, ssz: Uint8Array): SignedAttestation {
  const found = schemeOfAttestation(ssz.length);
  if (found === scheme) return decodeSsz(signedAttestationType(scheme, ssz.length), ssz);
  const what = found ? `is signed in ${describeScheme(found)}` : `has ${ssz.length} bytes`;
  throw decodeError(
    `the attestation ${what}, but this chain has ${describeScheme(scheme)}, with signatures of ${scheme.signatureBytes} bytes`,
  );
}

export function decodeVote(scheme: SignatureScheme, kind: VoteKind, ssz: Uint8Array): VoteMessage {
  const decoded =
    kind === "aggregate"
      ? { kind, signed: decodeSsz(SignedAggregatedAttestation, ssz) }
      : { kind, signed: decodeAttestation(scheme, ssz) };
  return { ...decoded, id: messageId(kind, ssz), sizeBytes: ssz.length };
}

/** What an error says of the vote: its slot, and its head. */
export function detailsOf({ signed: { data } }: VoteMessage): ErrorDetails & { slot: number } {
  return { slot: Number(data.slot), root: toHex(data.head.root) };
}

function votersOf({ kind, signed }: VoteMessage, validatorCount: number): Bitlist {
  if (kind === "aggregate") {
    const voters = SingleMessageAggregate.fields.participants.serialize(signed.proof.participants);
    checkVoters(voters, validatorCount, "VALIDATOR_NOT_IN_STATE");
    return voters;
  }
  const validator = Number(signed.validatorIndex);
  if (validator < validatorCount) return bitlistOf([validator], validator + 1);
  throw new VerityError("VALIDATOR_NOT_IN_STATE", `there is no validator ${signed.validatorIndex}`);
}

/** What the verifier is to be asked. Throws unless there are voters, all in the registry. */
export function verifyTaskOf(message: VoteMessage, validatorCount: number): VerifyVoteTask {
  const { kind, signed } = message;
  return {
    kind,
    voters: votersOf(message, validatorCount),
    data: asBuffer(AttestationData.serialize(signed.data)),
    proof: kind === "aggregate" ? signed.proof.proof : signed.signature,
  };
}
