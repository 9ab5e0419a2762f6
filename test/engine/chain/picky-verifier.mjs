import { createHash } from "node:crypto";

/** Stands in for a proof: a digest of the whole statement, in order. */
export function digestOf(kind, claims) {
  const hash = createHash("sha256").update(kind);
  for (const { publicKeys, message, slot } of claims) {
    for (const key of publicKeys) hash.update(key);
    hash.update(message).update(`${typeof slot} ${slot};`);
  }
  return hash.digest();
}

export function verify({ kind, claims, proof }) {
  if (proof.length === 0) throw new Error("out of order");
  return digestOf(kind, claims).equals(proof.subarray(0, 32));
}
