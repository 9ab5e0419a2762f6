import { isUtf8 } from "node:buffer";
import { asBuffer, toHex } from "../../bytes.js";
import { asVerityError } from "../../errors.js";

export const VALUE_FORMATS = ["auto", "hex", "text", "json", "uint64"] as const;
export type ValueFormat = (typeof VALUE_FORMATS)[number];

/** A value for people and for JSON. `type` says how to get its bytes back. */
export interface ShownValue {
  readonly type: Exclude<ValueFormat, "auto">;
  readonly value: unknown;
}

const CONTROL_CHARACTER = /[^\P{Cc}\t\n\r]/u;
const START_OF_JSON = /^[-\d"[{tfn]/;
const STRING_OR_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"|\d[\d.eE+-]*/g;
const STRING_OR_SPACE = /"[^"\\]*(?:\\.[^"\\]*)*"|\s+/g;

function readText(bytes: Buffer): string {
  if (!isUtf8(bytes)) throw new Error("it is not UTF-8");
  return bytes.toString();
}

const significantDigits = (number: string): string =>
  number.replace(/e.*|\./gi, "").replace(/^0+|0+$/g, "");

/** Whether JavaScript would print other digits. */
function isRounded(token: string): boolean {
  if (token.startsWith('"')) return false;
  const value = Number(token);
  if (/^\d+$/.test(token)) return String(value) !== token;
  return significantDigits(token) !== significantDigits(String(value));
}

/** Other languages write numbers that JavaScript would round. */
function readJson(bytes: Buffer): unknown {
  const text = readText(bytes);
  const value: unknown = JSON.parse(text);
  const rounded = text.match(STRING_OR_NUMBER)?.find(isRounded);
  if (rounded) throw new Error(`${rounded} would be rounded; read it as text`);
  return value;
}

/** JSON on one line, with each of its tokens as stored. It throws if the text is not JSON. */
export function compactJson(text: string): string {
  JSON.parse(text);
  return text.replace(STRING_OR_SPACE, (token) => (token.startsWith('"') ? token : ""));
}

const READERS: Record<ShownValue["type"], (bytes: Buffer) => unknown> = {
  hex: toHex,
  text: readText,
  json: readJson,
  // A string, since JSON's readers round large numbers.
  uint64: (bytes) => {
    if (bytes.length !== 8) throw new Error(`it has ${bytes.length} bytes`);
    return String(bytes.readBigUInt64LE());
  },
};

/** Only what `setJson` could have written, so that text such as `1e5` stays text. */
function asCompactJson(text: string): ShownValue | undefined {
  if (!START_OF_JSON.test(text)) return undefined;
  try {
    const value: unknown = JSON.parse(text);
    return JSON.stringify(value) === text ? { type: "json", value } : undefined;
  } catch {
    return undefined;
  }
}

function guessValue(bytes: Buffer): ShownValue {
  const text = isUtf8(bytes) && bytes.toString();
  const json = text !== false && asCompactJson(text);
  if (json) return json;
  if (text !== false && !CONTROL_CHARACTER.test(text)) return { type: "text", value: text };
  const type = bytes.length === 8 ? "uint64" : "hex";
  return { type, value: READERS[type](bytes) };
}

function readAs<T>(key: string, type: string, read: () => T): T {
  try {
    return read();
  } catch (error) {
    throw asVerityError(
      error,
      "DECODE_ERROR",
      `the value of ${JSON.stringify(key)} is not ${type}`,
    );
  }
}

export function showValue(key: string, bytes: Uint8Array, type: ValueFormat): ShownValue {
  if (type === "auto") return guessValue(asBuffer(bytes));
  return { type, value: readAs(key, type, () => READERS[type](asBuffer(bytes))) };
}

/** A value that is JSON, as text, so that no number is rounded or respelt. */
export function showJsonText(key: string, bytes: Uint8Array): string {
  return readAs(key, "json", () => compactJson(readText(asBuffer(bytes))));
}

export function textOf({ type, value }: ShownValue): string {
  return type === "json" ? JSON.stringify(value) : String(value);
}
