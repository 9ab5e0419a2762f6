// STAND-INS for XMSS. They prove nothing: anyone can make one.
import type { SignatureScheme, Verifier } from "verity-db";
import type { Signer } from "verity-db/net";

const PROOF = Buffer.from("stand-in, not a proof");

export const standInSigner = ({ signatureBytes }: SignatureScheme): Signer => ({
  sign: () => Buffer.alloc(signatureBytes, PROOF),
  proveAggregate: () => PROOF,
  proveBlock: () => PROOF,
});

export const verify: Verifier = ({ proof }) => PROOF.equals(proof.subarray(0, PROOF.length));
