// A state's `validators`, as SSZ. Each entry has two keys and an index.
import { asBuffer, readUint64 } from "../bytes.js";
import { ALL_SCHEMES, type SignatureScheme } from "../chain-parameters.js";
import { decodeError } from "../errors.js";

const INDEX_BYTES = 8;

export const validatorBytes = ({ publicKeyBytes }: SignatureScheme): number =>
  2 * publicKeyBytes + INDEX_BYTES;

/** Nine entries of one scheme are as long as fourteen of the other. The last index then tells. */
export function schemeOfRegistry(registry: Uint8Array): SignatureScheme {
  const { length } = registry;
  const fitting = ALL_SCHEMES.filter((scheme) => length % validatorBytes(scheme) === 0);
  const [first, second] = fitting;
  if (!first) throw decodeError("the registry ends in part of an item");
  if (!second || length === 0) return first;
  const count = readUint64(asBuffer(registry), length - INDEX_BYTES) + 1;
  const scheme = fitting.find((it) => count * validatorBytes(it) === length);
  if (scheme) return scheme;
  throw decodeError("the registry's last index is not its position, in either signature scheme");
}

export function countValidators({ validators }: { readonly validators: Uint8Array }): number {
  return validators.length / validatorBytes(schemeOfRegistry(validators));
}

/** A validator's public key. It is empty if there is no such index. */
export function keyOf(
  registry: Uint8Array,
  index: number,
  role: "attestation" | "proposal",
  scheme = schemeOfRegistry(registry),
): Uint8Array {
  const at = index * validatorBytes(scheme) + (role === "proposal" ? scheme.publicKeyBytes : 0);
  return registry.subarray(at, at + scheme.publicKeyBytes);
}
