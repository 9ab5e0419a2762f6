import { asBuffer } from "../../shared/bytes.js";
import { decodeError, hasCode, messageOf } from "../../shared/errors.js";
import { readAttestations, splitSignedBlock } from "../../shared/ssz/block-bytes.js";
import { decodeSsz } from "../../shared/ssz/decode.js";
import { SSZ_TYPES, type SszTypeName } from "../../shared/ssz/named-types.js";
import { splitState } from "../../shared/ssz/state-bytes.js";

function check(name: SszTypeName, bytes: Uint8Array): void {
  // The engine's own readers are faster on large values, and tell a block of an earlier fork.
  if (name === "State") splitState(bytes);
  else if (name === "SignedBlock") readAttestations(splitSignedBlock(asBuffer(bytes)).body);
  else decodeSsz(SSZ_TYPES[name], bytes);
}

/** The first of `names` that the bytes are a canonical encoding of. Throws why none fits. */
export function identifySsz<Name extends SszTypeName>(
  bytes: Uint8Array,
  names: readonly Name[],
): Name {
  const reasons: string[] = [];
  for (const name of names) {
    try {
      check(name, bytes);
      return name;
    } catch (error) {
      if (!hasCode(error, "DECODE_ERROR")) throw error;
      reasons.push(`${name} (${messageOf(error)})`);
    }
  }
  throw decodeError(`${bytes.length} bytes fit none of: ${reasons.join("; ")}`);
}
