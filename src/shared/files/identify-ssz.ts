import { asBuffer, readUint64 } from "../bytes.js";
import type { SchemeName } from "../chain-parameters.js";
import { VALIDATOR_REGISTRY_LIMIT } from "../constants.js";
import { decodeError, hasCode, messageOf } from "../errors.js";
import { readAttestations, splitSignedBlock } from "../ssz/block-bytes.js";
import { schemeOfRegistry } from "../ssz/registry.js";
import { splitState } from "../ssz/state-bytes.js";
import { decodeSsz, type SszTypeName, schemeOfAttestation, sszTypeOf } from "../ssz/values.js";

/** One SSZ value, and its container in `verity-db/ssz`. */
export interface DecodedValue {
  /** The name of the container. */
  readonly type: SszTypeName;
  /** Of a `State` or a `SignedAttestation`, whose container is then that of `containersOf(scheme)`. */
  readonly scheme?: SchemeName;
  /** Its canonical encoding. */
  readonly ssz: Uint8Array;
}

/** These have readers of our own, which are faster than the library's and give short reasons. */
const EXPLAINED_TYPES: readonly SszTypeName[] = ["State", "SignedBlock"];

function readAs(type: SszTypeName, ssz: Uint8Array): DecodedValue {
  if (type === "State")
    return { type, scheme: schemeOfRegistry(splitState(ssz).validators).name, ssz };
  const scheme = type === "SignedAttestation" ? schemeOfAttestation(ssz.length)?.name : undefined;
  if (type === "SignedBlock") readAttestations(splitSignedBlock(asBuffer(ssz)).body);
  else decodeSsz(sszTypeOf(type, scheme), ssz);
  // Only its index tells a single vote from text, or from anything else of its length.
  if (
    type.endsWith("SignedAttestation") &&
    readUint64(asBuffer(ssz), 0) >= VALIDATOR_REGISTRY_LIMIT
  )
    throw decodeError("no registry has its validator");
  return { type, ...(scheme && { scheme }), ssz };
}

/** The first of `names` that the bytes are a canonical encoding of. Throws why none fits. */
export function identifySsz(bytes: Uint8Array, names: readonly SszTypeName[]): DecodedValue {
  const reasons: string[] = [];
  for (const name of names) {
    try {
      return readAs(name, bytes);
    } catch (error) {
      if (!hasCode(error, "DECODE_ERROR")) throw error;
      // The library's reasons are long, and spell out the whole type.
      reasons.push(EXPLAINED_TYPES.includes(name) ? `${name} (${messageOf(error)})` : name);
    }
  }
  throw decodeError(`${bytes.length} bytes fit none of ${reasons.join(", ")}`);
}
