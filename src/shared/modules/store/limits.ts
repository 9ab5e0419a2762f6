import { types } from "node:util";
import { MIB } from "../../constants.js";
import { storeError } from "./host-error.js";
import type { KeyPage } from "./types.js";

/** The most that LMDB takes. */
const MAX_KEY_BYTES = 1978;
const MAX_VALUE_BYTES = 64 * MIB;

const LONE_SURROGATE = /\p{Surrogate}/u;

function checkText(what: "key" | "prefix" | "page's start", text: string, minBytes: number): void {
  // UTF-8 has no form for a lone surrogate, so two such keys would be stored as one.
  if (typeof text !== "string" || LONE_SURROGATE.test(text))
    throw storeError("invalidKey", `a ${what} must be a string of well-formed Unicode`);
  const bytes = Buffer.byteLength(text);
  if (bytes < minBytes || bytes > MAX_KEY_BYTES) {
    const expected = `${minBytes} to ${MAX_KEY_BYTES} bytes of UTF-8`;
    throw storeError("invalidKey", `a ${what} must be ${expected}, not ${bytes}`);
  }
}

export function checkKey(key: string): void {
  checkText("key", key, 1);
}

export function checkListing(prefix: string, { after = "", limit }: KeyPage): void {
  checkText("prefix", prefix, 0);
  checkText("page's start", after, 0);
  if (limit === undefined || (Number.isInteger(limit) && limit > 0)) return;
  throw storeError("invalidValue", `a page's limit must be a whole number above 0, not ${limit}`);
}

export function checkValue(key: string, value: Uint8Array): void {
  if (types.isUint8Array(value) && value.length <= MAX_VALUE_BYTES) return;
  const expected = `a Uint8Array of at most ${MAX_VALUE_BYTES} bytes`;
  throw storeError("invalidValue", `the value of ${JSON.stringify(key)} must be ${expected}`);
}

/** What an entry counts against the quota. */
export function entryBytes(key: string, value: Uint8Array | undefined): number {
  return value === undefined ? 0 : Buffer.byteLength(key) + value.length;
}
