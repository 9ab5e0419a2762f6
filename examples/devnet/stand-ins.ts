// STAND-INS for XMSS. They prove nothing: anyone can make one.
import type { Verifier } from "verity-db";

const PROOF = Buffer.from("stand-in, not a proof");
const SIGNATURE_BYTES = 2536;

export const standInProof = (): Uint8Array => PROOF;
export const standInSignature = (): Uint8Array => Buffer.alloc(SIGNATURE_BYTES, PROOF);

export const verify: Verifier = ({ proof }) => PROOF.equals(proof.subarray(0, PROOF.length));
