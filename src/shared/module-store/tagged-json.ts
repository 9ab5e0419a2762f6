// JSON that any tool reads, with `{"$bigint": "1"}` and `{"$bytes": "0x01"}` for what it lacks.
// A name of the user's that starts with `$` gets another, so it is never taken for a tag.
import { types } from "node:util";
import { fromHex, toHex } from "../bytes.js";

type Convert = (value: unknown) => unknown;

function mapFields(object: object, rename: (name: string) => string, convert: Convert): object {
  const fields = Object.entries(object).filter(([, field]) => field !== undefined);
  return Object.fromEntries(fields.map(([name, field]) => [rename(name), convert(field)]));
}

export function toTagged(value: unknown): unknown {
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

export function fromTagged(json: unknown): unknown {
  if (typeof json !== "object" || json === null) return json;
  if (Array.isArray(json)) return json.map(fromTagged);
  if ("$bigint" in json) return BigInt(String(json.$bigint));
  if ("$bytes" in json) return new Uint8Array(fromHex(json.$bytes as `0x${string}`));
  return mapFields(json, (name) => (name.startsWith("$$") ? name.slice(1) : name), fromTagged);
}
