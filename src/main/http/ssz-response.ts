import type { Type } from "@chainsafe/ssz";
import type { Context } from "hono";
import { accepts } from "hono/accepts";
import { asBuffer } from "../../shared/bytes.js";
import { sszToJson } from "../../shared/ssz/json.js";
import { gather, JSON_TYPE, sendJson } from "./large-json.js";

const SSZ = "application/octet-stream";

export const sendSsz = (c: Context, ssz: Uint8Array): Response =>
  c.body(ssz as Uint8Array<ArrayBuffer>, 200, { "Content-Type": SSZ });

/** SSZ, unless JSON is preferred. */
export async function sendContainer(
  c: Context,
  type: Type<unknown>,
  ssz: Uint8Array,
): Promise<Response> {
  c.header("Vary", "Accept");
  const wanted = accepts(c, { header: "Accept", supports: [SSZ, JSON_TYPE], default: SSZ });
  if (wanted === SSZ) return sendSsz(c, ssz);
  return sendJson(c, await gather(sszToJson(type, asBuffer(ssz))));
}
