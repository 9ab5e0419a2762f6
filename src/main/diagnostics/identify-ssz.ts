import { asBuffer } from "../../shared/bytes.js";
import { decodeError, hasCode, messageOf } from "../../shared/errors.js";
import { readAttestations, splitSignedBlock } from "../../shared/ssz/block-bytes.js";
import { decodeSsz } from "../../shared/ssz/decode.js";
import { SSZ_TYPES, type SszTypeName } from "../../shared/ssz/named-types.js";
import { splitState } from "../../shared/ssz/state-bytes.js";

/** These are faster than the library on large values, and tell a block of an earlier fork. */
const OWN_READERS: Partial<Record<SszTypeName, (bytes: Uint8Array) => unknown>> = {
  State: splitState,
  SignedBlock: (bytes) => readAttestations(splitSignedBlock(asBuffer(bytes)).body),
};

/** The first of `names` that the bytes are a canonical encoding of. Throws why none fits. */
export function identifySsz<Name extends SszTypeName>(
  bytes: Uint8Array,
  names: readonly Name[],
): Name {
  const reasons: string[] = [];
  for (const name of names) {
    try {
      const read = OWN_READERS[name];
      if (read) read(bytes);
      else decodeSsz(SSZ_TYPES[name], bytes);
      return name;
    } catch (error) {
      if (!hasCode(error, "DECODE_ERROR")) throw error;
      // The library's reasons are long, and spell out the whole type.
      reasons.push(name in OWN_READERS ? `${name} (${messageOf(error)})` : name);
    }
  }
  throw decodeError(`${bytes.length} bytes fit none of ${reasons.join(", ")}`);
}
