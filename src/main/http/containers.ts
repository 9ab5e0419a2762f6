import type { Type } from "@chainsafe/ssz";
import type { Context } from "hono";
import { accepts } from "hono/accepts";

const SSZ = "application/octet-stream";
const JSON_TYPE = "application/json";

function withSnakeCaseKeys(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(withSnakeCaseKeys);
  if (typeof value !== "object" || value === null) return value;
  return Object.fromEntries(
    Object.entries(value).map(([name, field]) => [
      name.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`),
      withSnakeCaseKeys(field),
    ]),
  );
}

/** SSZ, unless JSON is preferred. That is SSZ's canonical JSON, where a uint64 is a string. */
export function sendContainer<Value>(c: Context, type: Type<Value>, ssz: Uint8Array): Response {
  c.header("Vary", "Accept");
  const wanted = accepts(c, { header: "Accept", supports: [SSZ, JSON_TYPE], default: SSZ });
  if (wanted === SSZ) return c.body(ssz as Uint8Array<ArrayBuffer>, 200, { "Content-Type": SSZ });
  const json = JSON.stringify(withSnakeCaseKeys(type.toJson(type.deserialize(ssz))));
  return c.body(json, 200, { "Content-Type": JSON_TYPE });
}
