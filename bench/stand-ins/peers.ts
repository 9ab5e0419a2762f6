import { setTimeout as sleep } from "node:timers/promises";
import type { BlockRef, SyncPeer } from "../../src/index.js";
import { ZERO_ROOT } from "../../src/shared/bytes.js";
import { BlocksByRangeRequest, SignedBlock } from "../../src/shared/ssz/containers.js";
import {
  decodeRequest,
  decodeResponse,
  encodeChunk,
  RESPONSE_CODES,
} from "../../src/shared/wire/chunks.js";

/** A chain with a block in every slot. */
export interface ServedChain {
  readonly head: BlockRef;
  chunkAt(slot: number): Buffer;
}

interface Connection {
  readonly latencyMs: number;
  readonly bytesPerMs: number;
}

const USUAL: Connection = { latencyMs: 100, bytesPerMs: 10_000 };
export const NO_DELAY: Connection = { latencyMs: 0, bytesPerMs: Number.POSITIVE_INFINITY };

/** Its requests share one link. */
export function peerOf(
  id: string,
  chain: ServedChain,
  { latencyMs, bytesPerMs } = USUAL,
): SyncPeer {
  let freeAtMs = 0;
  return {
    id,
    status: { head: chain.head, finalized: { slot: 0, root: ZERO_ROOT } },
    async *requestRange(request, signal) {
      const { startSlot, count } = BlocksByRangeRequest.deserialize(decodeRequest(request));
      const last = Math.min(Number(startSlot + count) - 1, chain.head.slot);
      const firstAtMs = performance.now() + latencyMs;
      if (latencyMs > 0) await sleep(latencyMs, undefined, { signal });
      for (let slot = Number(startSlot); slot <= last; slot++) {
        const chunk = chain.chunkAt(slot);
        // Counted from when it was due, so that late timers do not add up.
        freeAtMs = Math.max(freeAtMs, firstAtMs) + chunk.length / bytesPerMs;
        const waitMs = freeAtMs - performance.now();
        if (waitMs > 0) await sleep(waitMs, undefined, { signal });
        yield chunk;
      }
    },
  };
}

export const honestPeers = (count: number, chain: ServedChain, link?: Connection): SyncPeer[] =>
  Array.from({ length: count }, (_, at) => peerOf(`honest ${at}`, chain, link));

function withWrongStateRoot(chunk: Buffer): Buffer {
  const [signed] = [...decodeResponse(chunk)].map(({ payload }) =>
    SignedBlock.deserialize(payload),
  );
  signed?.block.stateRoot.fill(7);
  return signed ? encodeChunk(RESPONSE_CODES.SUCCESS, SignedBlock.serialize(signed)) : chunk;
}

/** The liar announces a head above the chain's, and has no block for any range. */
export function badPeers(chain: ServedChain): SyncPeer[] {
  const falseHead = { slot: chain.head.slot + 1, root: `0x${"ab".repeat(32)}` } as const;
  return [
    peerOf("silent", chain, { ...USUAL, latencyMs: 3_600_000 }),
    peerOf("trickling", chain, { ...USUAL, bytesPerMs: USUAL.bytesPerMs / 50 }),
    peerOf("lying", { head: falseHead, chunkAt: () => Buffer.alloc(0) }),
    peerOf("invalid", { ...chain, chunkAt: (slot) => withWrongStateRoot(chain.chunkAt(slot)) }),
  ];
}
