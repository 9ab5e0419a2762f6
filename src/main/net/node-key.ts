import { createECDH, randomBytes } from "node:crypto";
import { existsSync } from "node:fs";
import { fromHex, toHex } from "../../shared/bytes.js";
import { VerityError } from "../../shared/errors.js";
import { readFileLimited } from "../../shared/files/read-file.js";
import { createSecretFile } from "../../shared/files/write-output-file.js";
import type { NodeEntry } from "../../shared/net/messages.js";
import { requireNetworkPackages } from "./require-libp2p.js";

const KEY_BYTES = 32;
const MAX_KEY_FILE_BYTES = 4096;

export const randomNodeKey = (): Uint8Array => randomBytes(KEY_BYTES);

export function checkNodeKey(key: Uint8Array, what = "the node key"): Uint8Array {
  try {
    if (key.length !== KEY_BYTES) throw new Error("wrong length");
    createECDH("secp256k1").setPrivateKey(key);
    return key;
  } catch {
    throw new VerityError("INVALID_ARGUMENT", `${what} is not a secp256k1 secret of 32 bytes`);
  }
}

/**
 * Reads a node key file: a secp256k1 secret in hex, with or without `0x`. With `create`, a
 * missing file is first made, readable only by its owner.
 */
export async function readNodeKey(
  path: string,
  options: {
    /** Default false. */
    readonly create?: boolean;
  } = {},
): Promise<Uint8Array> {
  if (options.create && !existsSync(path))
    await createSecretFile(path, `${toHex(randomNodeKey()).slice(2)}\n`);
  const bytes = await readFileLimited(path, MAX_KEY_FILE_BYTES, "INVALID_ARGUMENT");
  const [, digits] = /^(?:0x)?([\da-f]{64})$/i.exec(new TextDecoder().decode(bytes).trim()) ?? [];
  // What the file holds is a secret, so no message shows it.
  if (!digits)
    throw new VerityError("INVALID_ARGUMENT", `${path} must hold 64 hex digits, as UTF-8 text`);
  return checkNodeKey(fromHex(`0x${digits}`), `the key in ${path}`);
}

/**
 * The peer id of a node key, without starting a network. With the `address` at which peers can dial
 * the node, such as `/ip4/192.0.2.1/udp/9000/quic-v1`, it also gives the entry for a `nodes.yaml`.
 */
export async function describeNodeKey(nodeKey: Uint8Array, address?: string): Promise<NodeEntry> {
  requireNetworkPackages();
  const { entryOf } = await import("./addresses.js");
  return entryOf(checkNodeKey(nodeKey), address);
}
