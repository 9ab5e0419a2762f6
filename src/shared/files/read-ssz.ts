// The one reader of states and blocks in files. It takes whatever `decodeAny` takes.
import { decodeError, messageOf, VerityError } from "../errors.js";
import { Block } from "../ssz/containers.js";
import { type SszTypeName, signedBlockOf } from "../ssz/values.js";
import { type Decoded, decodeAny } from "./decode-any.js";
import type { DecodedValue } from "./identify-ssz.js";

/** A file's content, with what to call the file in a message. */
export interface NamedBytes {
  readonly name: string;
  readonly bytes: Uint8Array;
}

export function decodeNamed({ name, bytes }: NamedBytes): Decoded {
  try {
    return decodeAny(bytes);
  } catch (error) {
    throw error instanceof VerityError
      ? new VerityError(error.code, `${name}: ${messageOf(error)}`)
      : error;
  }
}

function onlyValue(file: NamedBytes, types: readonly SszTypeName[]): DecodedValue {
  const { values } = decodeNamed(file);
  const value = values.length === 1 ? values[0] : undefined;
  if (value && types.includes(value.type)) return value;
  const found = value ? `a ${value.type}` : `a response with ${values.length} values`;
  throw decodeError(`${file.name} holds ${found}, and not one ${types.join(" or ")}`);
}

/** The SSZ of the `State` in a file. */
export const stateIn = (file: NamedBytes): Uint8Array => onlyValue(file, ["State"]).ssz;

/** The SSZ of the `SignedBlock` in a file. A `Block` is given an empty proof. */
export function signedBlockIn(file: NamedBytes): Uint8Array {
  const { type, ssz } = onlyValue(file, ["SignedBlock", "Block"]);
  return type === "Block" ? signedBlockOf(Block.deserialize(ssz)) : ssz;
}

/** The first value in bytes that may as well be something else. */
export function firstValueIn(bytes: Uint8Array): DecodedValue | undefined {
  try {
    return decodeAny(bytes).values[0];
  } catch {
    return undefined;
  }
}
