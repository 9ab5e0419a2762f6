import { types } from "node:util";
import { asBuffer, fromHex, toHex } from "../../bytes.js";
import { messageOf } from "../../errors.js";
import { type HostError, storeError } from "./host-error.js";
import type { LocalStore } from "./types.js";

const utf8 = new TextDecoder("utf-8", { fatal: true });

function notA(type: string, key: string, reason: string): HostError {
  const message = `the value of ${JSON.stringify(key)} is not ${type}: ${reason}`;
  return storeError("invalidValue", message);
}

/** Reads a value as JSON. `T` is the caller's claim and is not checked. */
export function getJson<T = unknown>(store: LocalStore, key: string): T | undefined {
  const bytes = store.get(key);
  try {
    return bytes && (JSON.parse(utf8.decode(bytes)) as T);
  } catch (error) {
    throw notA("JSON", key, messageOf(error));
  }
}

/** JSON has `{}` for these, and a promise is usually a forgotten `await`. */
function refuseEmptied(_key: string, value: unknown): unknown {
  if (types.isPromise(value)) throw new Error("it holds a promise; await it first");
  if (types.isMap(value) || types.isSet(value))
    throw new Error("it holds a Map or a Set; make that an object or a list");
  return value;
}

/** Stores a value as JSON in UTF-8. */
export function setJson(store: LocalStore, key: string, value: unknown): void {
  let text: string | undefined;
  try {
    text = JSON.stringify(value);
    // Only then, since a replacer is slow.
    if (text?.includes("{}")) JSON.stringify(value, refuseEmptied);
  } catch (error) {
    const advice = /BigInt/.test(messageOf(error)) ? "; use Number() or setValue" : "";
    throw notA("JSON", key, messageOf(error) + advice);
  }
  if (text === undefined) throw notA("JSON", key, `its type is ${typeof value}`);
  store.set(key, Buffer.from(text));
}

/** Reads what `setValue` stored. `T` is the caller's claim and is not checked. */
export function getValue<T = unknown>(store: LocalStore, key: string): T | undefined {
  const json = getJson(store, key);
  try {
    return fromTagged(json) as T | undefined;
  } catch (error) {
    throw notA("one that setValue wrote", key, messageOf(error));
  }
}

/** As `setJson`, but it keeps `bigint`s and `Uint8Array`s, and refuses what it would lose. */
export function setValue(store: LocalStore, key: string, value: unknown): void {
  let json: unknown;
  try {
    json = toTagged(value);
  } catch (error) {
    throw notA("one that setValue keeps", key, messageOf(error));
  }
  setJson(store, key, json);
}

/** Reads a value of 8 bytes, little-endian. */
export function getUint64(store: LocalStore, key: string): bigint | undefined {
  const bytes = store.get(key);
  if (bytes === undefined) return undefined;
  if (bytes.length !== 8) throw notA("a uint64", key, `it has ${bytes.length} bytes`);
  return asBuffer(bytes).readBigUInt64LE();
}

/** Stores a whole number from 0 to 2^64 − 1 as 8 bytes, little-endian. */
export function setUint64(store: LocalStore, key: string, value: bigint | number): void {
  const isExact = typeof value === "bigint" || Number.isSafeInteger(value);
  if (!isExact || value < 0 || value >= 2n ** 64n) throw notA("a uint64", key, String(value));
  const bytes = Buffer.allocUnsafe(8);
  bytes.writeBigUInt64LE(BigInt(value));
  store.set(key, bytes);
}

const UINT64_DIGITS = 20;

/**
 * A whole number for use in a key, padded with zeros so that keys sort as their numbers do. The
 * default of 20 digits fits any uint64, and 6 fit any block's slot. One that does not fit throws.
 */
export function sortableNumber(value: number | bigint, digits: number = UINT64_DIGITS): string {
  const isExact = typeof value === "bigint" || Number.isSafeInteger(value);
  if (isExact && value >= 0 && String(value).length <= digits)
    return String(value).padStart(digits, "0");
  throw storeError(
    "invalidKey",
    `${String(value)} is not an exact whole number of up to ${digits} digits`,
  );
}

// JSON that any tool reads, with `{"$bigint": "1"}` and `{"$bytes": "0x01"}` for what it lacks.
// A name of the user's that starts with `$` gets another, so it is never taken for a tag.
type Convert = (value: unknown) => unknown;

function mapFields(object: object, rename: (name: string) => string, convert: Convert): object {
  const fields = Object.entries(object).filter(([, field]) => field !== undefined);
  return Object.fromEntries(fields.map(([name, field]) => [rename(name), convert(field)]));
}

function toTagged(value: unknown): unknown {
  if (typeof value === "bigint") return { $bigint: String(value) };
  if (types.isUint8Array(value)) return { $bytes: toHex(value) };
  if (Array.isArray(value)) return Array.from(value, toTagged);
  const kind = Object.prototype.toString.call(value).slice("[object ".length, -1);
  if (kind === "Object") {
    return mapFields(Object(value), (name) => (name.startsWith("$") ? `$${name}` : name), toTagged);
  }
  if (["String", "Boolean", "Null"].includes(kind) || Number.isFinite(value)) return value;
  throw new Error(`it holds ${kind === "Number" ? value : `a value of the type ${kind}`}`);
}

function fromTagged(json: unknown): unknown {
  if (typeof json !== "object" || json === null) return json;
  if (Array.isArray(json)) return json.map(fromTagged);
  if ("$bigint" in json) return BigInt(String(json.$bigint));
  if ("$bytes" in json) return new Uint8Array(fromHex(json.$bytes as `0x${string}`));
  return mapFields(json, (name) => (name.startsWith("$$") ? name.slice(1) : name), fromTagged);
}
