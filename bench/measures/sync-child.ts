// Syncs from many peers in a process of its own, and reports its peak memory.
import { randomBytes } from "node:crypto";
import { refOf } from "../../src/shared/bytes.js";
import { present } from "../../src/shared/errors.js";
import { encodeChunk, RESPONSE_CODES } from "../../src/shared/wire/chunks.js";
import { generateChain } from "../../src/testing.js";
import { type Build, withBuild } from "../harness/build.js";
import { honestPeers } from "../stand-ins/peers.js";

export interface SyncJob {
  readonly build: Build;
  readonly datadir: string;
  readonly blocks: number;
  readonly peers: number;
  readonly proofBytes: number;
}

const job: SyncJob = JSON.parse(process.argv[2] ?? "");
const chain = generateChain({ slots: job.blocks, proofBytes: 0 });
const blocks = [...chain.blocks()];
// A block's SSZ ends with its proof. Adding one as it is sent keeps the chain out of this memory.
const proof = randomBytes(job.proofBytes);
const peers = honestPeers(job.peers, {
  head: refOf(present(blocks.at(-1), "the last block")),
  chunkAt: (slot) =>
    encodeChunk(
      RESPONSE_CODES.SUCCESS,
      Buffer.concat([present(blocks[slot - 1], "the block").ssz, proof]),
    ),
});

await withBuild(job.build, { datadir: job.datadir, genesis: chain.genesis }, async (db) => {
  const { outcome, imported } = await db.syncFrom(peers);
  if (imported !== job.blocks) throw new Error(`${outcome} after ${imported} blocks`);
  process.stdout.write(String(process.resourceUsage().maxRSS * 1024));
});
