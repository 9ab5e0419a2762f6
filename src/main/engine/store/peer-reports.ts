import { ByteListType, ContainerType, ListCompositeType } from "@chainsafe/ssz";
import {
  asBuffer,
  type BlockRef,
  fromHex,
  type Root,
  toHex,
  ZERO_ROOT,
} from "../../../shared/bytes.js";
import { checkpointOf } from "../../../shared/ssz/attestation-data.js";
import { Checkpoint } from "../../../shared/ssz/containers.js";
import { decodeSsz } from "../../../shared/ssz/values.js";

/** What a peer that the operator trusts has last reported in its Status. */
export interface PeerReport {
  /** Its id, of at most 128 bytes. */
  readonly peer: string;
  /** No duty is done while this node's chain lacks it. */
  readonly finalized: BlockRef;
  /** For a node without a verifier: votes can only choose among the chains of these blocks. */
  readonly head?: Root | undefined;
}

export const MAX_PEER_REPORTS = 256;
export const MAX_PEER_ID_BYTES = 128;

const PeerReports = new ListCompositeType(
  new ContainerType({
    finalized: Checkpoint,
    head: Checkpoint.fields.root,
    peer: new ByteListType(MAX_PEER_ID_BYTES),
  }),
  MAX_PEER_REPORTS,
);

export function encodePeerReports(reports: readonly PeerReport[]): Uint8Array {
  return PeerReports.serialize(
    reports.map(({ peer, finalized, head = ZERO_ROOT }) => ({
      finalized: checkpointOf(finalized),
      head: fromHex(head),
      peer: Buffer.from(peer),
    })),
  );
}

export function decodePeerReports(bytes: Buffer): PeerReport[] {
  return decodeSsz(PeerReports, bytes).map(({ finalized, head, peer }) => ({
    peer: asBuffer(peer).toString(),
    finalized: { slot: Number(finalized.slot), root: toHex(finalized.root) },
    head: toHex(head) === ZERO_ROOT ? undefined : toHex(head),
  }));
}
