import type { BlockRef } from "../bytes.js";

/** A peer that is connected or listed. What is not known of it is `null`. */
export interface PeerInfo {
  /** Its libp2p identity. */
  readonly id: string;
  /** The multiaddr of its connection, or else the first that it is listed at. */
  readonly address: string | null;
  /** Which side dialled. It is `null` while there is no connection. */
  readonly direction: "inbound" | "outbound" | null;
  /** The name of its software, or `unknown`. */
  readonly client: string;
  /** Whether it is a bootnode. */
  readonly listed: boolean;
  /** By its last Status. */
  readonly head: BlockRef | null;
  /** By its last Status. */
  readonly finalized: BlockRef | null;
  /** The value of its `PeerScore`. */
  readonly score: number;
  /** What last went wrong with it, for people. */
  readonly lastFault: string | null;
}

/** How other nodes name a node in their lists of bootnodes. */
export interface NodeEntry {
  /** The node's libp2p identity. */
  readonly peerId: string;
  /** Its entry for a `nodes.yaml`, which every client reads. Present if an address was given. */
  readonly enr?: string;
  /** The same as a multiaddr. */
  readonly multiaddr?: string;
}
