import { transfer } from "comlink";

/** A copy that Comlink transfers, for bytes that the caller keeps or that native code owns. */
export function transferCopy(bytes: Uint8Array): Uint8Array {
  const copy = new Uint8Array(bytes);
  return transfer(copy, [copy.buffer]);
}
