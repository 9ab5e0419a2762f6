import { fromHex } from "../../shared/bytes.js";
import { PUBLIC_KEY_BYTES } from "../../shared/constants.js";
import { attestationDataRoot } from "../../shared/merkle/roots.js";
import { setBitIndexes } from "../../shared/ssz/bitlist.js";
import { ATTESTATION_DATA, type AttestationBytes } from "../../shared/ssz/block-bytes.js";
import { VALIDATOR_BYTES } from "../../shared/ssz/state-bytes.js";
import type { SignedClaim } from "../../shared/tasks/verify.js";
import type { PreparedBlock } from "../../shared/transition/trial.js";

function publicKey(
  validators: Uint8Array,
  index: number,
  role: "attestation" | "proposal",
): Uint8Array {
  const at = index * VALIDATOR_BYTES + (role === "proposal" ? PUBLIC_KEY_BYTES : 0);
  return validators.subarray(at, at + PUBLIC_KEY_BYTES);
}

function voteClaim(validators: Uint8Array, { voters, data }: AttestationBytes): SignedClaim {
  return {
    publicKeys: setBitIndexes(voters).map((index) => publicKey(validators, index, "attestation")),
    message: fromHex(attestationDataRoot(data)),
    slot: data.readBigUInt64LE(ATTESTATION_DATA.slot),
  };
}

export function blockClaims(validators: Uint8Array, block: PreparedBlock): SignedClaim[] {
  const proposal: SignedClaim = {
    publicKeys: [publicKey(validators, block.proposerIndex, "proposal")],
    message: fromHex(block.root),
    slot: BigInt(block.slot),
  };
  return [...block.attestations.map((vote) => voteClaim(validators, vote)), proposal];
}
