import { VerityError } from "../../shared/errors.js";

/** The bytes of `0x` hex, such as a root. Anything else throws `INVALID_ARGUMENT`. */
export function fromHex(hex: string): Uint8Array {
  const bytes = Buffer.from(hex.slice(2), "hex");
  // `Buffer.from` stops in silence at the first digit that it cannot read.
  if (`0x${bytes.toString("hex")}` === hex.toLowerCase()) return bytes;
  const message = `${JSON.stringify(hex.slice(0, 80))} is not 0x and pairs of hex digits`;
  throw new VerityError("INVALID_ARGUMENT", message);
}
