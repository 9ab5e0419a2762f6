// Loaded only once libp2p is known to be installed.

import { ENR, SignableENR } from "@chainsafe/enr";
import { privateKeyFromRaw } from "@libp2p/crypto/keys";
import { peerIdFromPrivateKey, peerIdFromString } from "@libp2p/peer-id";
import { type Multiaddr, multiaddr } from "@multiformats/multiaddr";
import { messageOf, VerityError } from "../../shared/errors.js";
import type { NodeEntry } from "../../shared/net/messages.js";

export interface Bootnode {
  readonly id: string;
  /** A multiaddr that ends in the id. */
  readonly address: string;
}

const LISTEN_FORM = "/ip4/IP/udp/PORT/quic-v1";
const BOOTNODE_FORM = `${LISTEN_FORM}/p2p/ID`;

/** Runs `parse` on what a person typed, and names that in any failure. */
function parseNamed<T>(what: string, text: string, parse: (text: string) => T): T {
  try {
    return parse(text.trim());
  } catch (error) {
    throw new VerityError(
      "INVALID_ARGUMENT",
      `${what} ${JSON.stringify(text)}: ${messageOf(error)}`,
    );
  }
}

/** The address, which has a host, a UDP port and QUIC v1, and then what `form` has. */
function parseQuic(text: string, form: string): Multiaddr {
  const wrong = (reason: string): Error => new Error(`${reason}; write ${form}`);
  if (!text.startsWith("/")) throw wrong("not a multiaddr");
  let address: Multiaddr;
  try {
    address = multiaddr(text);
  } catch (error) {
    throw wrong(messageOf(error));
  }
  const [host, transport, protocol, ...rest] = address.getComponents().map(({ name }) => name);
  const isBootnode = form === BOOTNODE_FORM;
  if (!(isBootnode ? /^(ip[46]|dns[46]?)$/ : /^ip[46]$/).test(host ?? ""))
    throw wrong(`it must start with an IP address${isBootnode ? ", or /dns and a host name" : ""}`);
  if (transport !== "udp" || protocol !== "quic-v1") throw wrong("only QUIC v1 over UDP is spoken");
  const wanted = isBootnode ? "p2p" : "";
  if (rest.length === 0 && wanted) throw wrong("it has no peer id");
  if (rest.join() !== wanted) throw wrong(`/${rest.at(-1)} has no place in it`);
  return address;
}

function addressOfRecord(text: string): string {
  let record: ENR;
  try {
    record = ENR.decodeTxt(text);
  } catch (error) {
    throw new Error(`the ENR is mistyped or cut short (${messageOf(error)})`);
  }
  const { ip, ip6, quic, udp, quic6, udp6, peerId } = record;
  if (!ip && !ip6) throw new Error("the ENR has no IP address");
  const port = ip ? (quic ?? udp) : (quic6 ?? quic ?? udp6 ?? udp);
  if (port === undefined) throw new Error("the ENR has neither a quic nor a udp port");
  return `${ip ? `/ip4/${ip}` : `/ip6/${ip6}`}/udp/${port}/quic-v1/p2p/${peerId}`;
}

function idOf(text: string): string {
  try {
    return peerIdFromString(text).toString();
  } catch {
    throw new Error("its peer id is mistyped or cut short");
  }
}

/** A multiaddr or an ENR. `what` says where it was typed. */
export function parseBootnode(typed: string, what = "the bootnode"): Bootnode {
  return parseNamed(what, typed, (text) => {
    const isRecord = text.startsWith("enr:");
    if (!isRecord && !text.startsWith("/"))
      throw new Error(`neither an ENR, which starts with enr:, nor a multiaddr, ${BOOTNODE_FORM}`);
    const address = parseQuic(isRecord ? addressOfRecord(text) : text, BOOTNODE_FORM);
    const [, port, , id] = address.getComponents();
    if (Number(port?.value) === 0) throw new Error("port 0 cannot be dialled");
    return { id: idOf(id?.value ?? ""), address: address.toString() };
  });
}

export function parseListenAddress(typed: string): string {
  return parseNamed("the address to listen on", typed, (text) =>
    parseQuic(text, LISTEN_FORM).toString(),
  );
}

export function entryOf(nodeKey: Uint8Array, typed: string | undefined): NodeEntry {
  const key = privateKeyFromRaw(nodeKey);
  const peerId = peerIdFromPrivateKey(key).toString();
  if (typed === undefined) return { peerId };
  return parseNamed("the node's address", typed, (text) => {
    const address = parseQuic(text, LISTEN_FORM);
    const [host, port] = address.getComponents();
    if (["0.0.0.0", "::"].includes(host?.value ?? "") || Number(port?.value) === 0)
      throw new Error("peers cannot dial it; give this machine's own IP address, and a port");
    const record = SignableENR.createFromPrivateKey(key);
    record.setLocationMultiaddr(address);
    return { peerId, enr: record.encodeTxt(), multiaddr: `${address}/p2p/${peerId}` };
  });
}
