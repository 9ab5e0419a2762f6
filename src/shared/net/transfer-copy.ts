import { transfer } from "comlink";

/**
 * A copy that Comlink moves to the other thread. It is for bytes that the caller keeps, or whose
 * memory belongs to native code and cannot move.
 */
export function transferCopy(bytes: Uint8Array): Uint8Array {
  const copy = new Uint8Array(bytes);
  return transfer(copy, [copy.buffer]);
}
