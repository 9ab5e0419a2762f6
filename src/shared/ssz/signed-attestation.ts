import { ALL_SCHEMES, type SignatureScheme } from "../chain-parameters.js";
import { containersOf, type SignedAttestation, TestSchemeSignedAttestation } from "./containers.js";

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
