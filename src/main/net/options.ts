import type { CheckpointUrl } from "../../index.js";
import { requireInteger } from "../../shared/errors.js";
import { MAX_BOOTNODES } from "../../shared/net/limits.js";
import type { NodeConfig } from "../../shared/net/messages.js";
import type { Bootnode } from "./addresses.js";
import { checkNodeKey, randomNodeKey } from "./node-key.js";
import { requireNetworkPackages } from "./require-libp2p.js";

/** How a node joins a network. */
export interface NetworkOptions {
  /**
   * The peers to dial and keep, as multiaddrs or ENRs; at most 128. A database without a verifier
   * takes blocks and votes from these alone.
   */
  readonly bootnodes?: readonly string[];
  /** A multiaddr; port 0 picks a free one. Default `/ip4/0.0.0.0/udp/9000/quic-v1`. */
  readonly listen?: string;
  /** The secp256k1 secret behind the peer id. By default a new one, which no peer has listed. */
  readonly nodeKey?: Uint8Array;
  /** The number of attestation subnets, all of which are joined; at most 64. By default that of the genesis, or 1. */
  readonly attestationCommitteeCount?: number;
  /**
   * Without a verifier, imports a bootnode's gossip before its Status vouches for the block. Anyone
   * who can reach a bootnode can then forge the chain, so it is for closed test networks. Default false.
   */
  readonly trustGossip?: boolean;
  /** The database moves to this server's checkpoint whenever no peer serves the blocks that it needs. */
  readonly checkpoint?: CheckpointUrl | undefined;
  /** Pools the signatures of single votes for `drainSignatures`. Default true. */
  readonly keepSignatures?: boolean;
}

export const DEFAULT_LISTEN = "/ip4/0.0.0.0/udp/9000/quic-v1";
const MAX_SUBNETS = 64;

export async function parseBootnodes(typed: readonly string[]): Promise<Bootnode[]> {
  const { parseBootnode } = await import("./addresses.js");
  requireInteger("the number of bootnodes", typed.length, 0, MAX_BOOTNODES);
  const bootnodes = typed.map((text) => parseBootnode(text));
  return [...new Map(bootnodes.map((bootnode) => [bootnode.address, bootnode])).values()];
}

/** Finds every mistake in the options without opening a socket. */
export async function resolveNetworkOptions(
  options: NetworkOptions,
  subnetsOfGenesis = 1,
): Promise<Pick<NodeConfig, "listen" | "secretKey" | "subnets"> & { bootnodes: Bootnode[] }> {
  requireNetworkPackages();
  const { parseListenAddress } = await import("./addresses.js");
  const { bootnodes = [], listen = DEFAULT_LISTEN } = options;
  const subnets = options.attestationCommitteeCount ?? subnetsOfGenesis;
  return {
    bootnodes: await parseBootnodes(bootnodes),
    listen: parseListenAddress(listen),
    secretKey: checkNodeKey(options.nodeKey ?? randomNodeKey()),
    subnets: requireInteger("ATTESTATION_COMMITTEE_COUNT", subnets, 1, MAX_SUBNETS),
  };
}
