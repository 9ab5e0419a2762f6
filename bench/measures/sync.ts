import {
  type BlockRef,
  type Database,
  type Genesis,
  INTERVAL_MS,
  INTERVALS_PER_SLOT,
  type SyncPeer,
} from "../../src/index.js";
import { importAll } from "../../src/main/testing/bench/bench-chain.js";
import {
  blocksPerSecond,
  type Contestant,
  race,
  seriesOf,
  timed,
} from "../../src/main/testing/bench/race.js";
import { generateChain } from "../../src/main/testing/generate/generate-chain.js";
import { refOf } from "../../src/shared/bytes.js";
import { present } from "../../src/shared/errors.js";
import { encodeChunk, RESPONSE_CODES } from "../../src/shared/wire/chunks.js";
import { ownBuild } from "../harness/build.js";
import { runChild } from "../harness/child.js";
import { outcomeOf, withEngine } from "../harness/engine.js";
import { type Context, type Findings, inFolder, type Measure, ratio } from "../harness/measure.js";
import { badPeers, honestPeers, NO_DELAY, type ServedChain } from "../stand-ins/peers.js";
import type { SyncJob } from "./sync-child.js";

const MANY_PEERS = 64;

interface Chain extends ServedChain {
  readonly genesis: Genesis;
  readonly chunks: readonly Buffer[];
}

/** Returns the first so many blocks of one chain, held as wire bytes. */
function chainsUpTo(most: number): (blocks: number) => Chain {
  const { genesis, blocks: all } = generateChain({ slots: most });
  const heads: BlockRef[] = [];
  const chunks: Buffer[] = [];
  for (const block of all()) {
    heads.push(refOf(block));
    chunks.push(encodeChunk(RESPONSE_CODES.SUCCESS, block.ssz));
  }
  return (blocks) => ({
    genesis,
    chunks: chunks.slice(0, blocks),
    head: present(heads[blocks - 1], "the head"),
    chunkAt: (slot) => present(chunks[slot - 1], "the block"),
  });
}

/** Timed until all is on disk, with the clock a slot past the head. */
function filling(
  context: Context,
  chain: Chain,
  fill: (db: Database) => Promise<void>,
): Contestant {
  const { genesis, head } = chain;
  const nowMs = 1000 * genesis.genesisTime + (head.slot + 1) * INTERVALS_PER_SLOT * INTERVAL_MS;
  return () =>
    inFolder(context, (datadir) =>
      withEngine(context, { datadir, genesis, clock: () => nowMs }, async (db) => ({
        elapsedMs: await timed(() => fill(db).then(() => db.flush())),
        outcome: await outcomeOf(db),
      })),
    );
}

const syncing = (context: Context, chain: Chain, peers: () => SyncPeer[]): Contestant =>
  filling(context, chain, async (db) => {
    const { outcome, head } = await db.syncFrom(peers());
    if (outcome !== "synced" || head.root !== chain.head.root)
      throw new Error(`the sync ended ${outcome} at slot ${head.slot}`);
  });

async function peakMemory(context: Context, chain: Chain): Promise<Findings> {
  const script = new URL("sync-child.js", import.meta.url);
  const blocks = chain.head.slot;
  const proofBytes = Math.round(chain.chunks.reduce((sum, { length }) => sum + length, 0) / blocks);
  const peaks: number[] = [];
  for (let round = 0; round < context.longRounds; round++) {
    const job = { build: ownBuild(context.engine), blocks, peers: MANY_PEERS, proofBytes };
    const peakBytes = await inFolder(context, async (datadir) =>
      runChild<number>(script, { ...job, datadir } satisfies SyncJob),
    );
    peaks.push(peakBytes / 1e6);
  }
  const series = seriesOf(`${MANY_PEERS} peers`, "MB", peaks);
  return {
    title: `Peak memory of a process that syncs ${blocks} blocks`,
    series: [series],
    figures: [{ name: "highest peak", value: series.max, unit: "MB" }],
  };
}

export const sync: Measure = async (context) => {
  const { onePeerBlocks, syncBlocks } = context.sizes;
  const chainOf = chainsUpTo(syncBlocks);
  const short = chainOf(onePeerBlocks);
  const long = chainOf(syncBlocks);
  const compare = async (
    { head }: Chain,
    rounds: number,
    contestants: Record<string, Contestant>,
  ): Promise<Findings> => {
    const series = Object.values(await race(contestants, rounds, blocksPerSecond(head.slot)));
    const ours = present(series[0], "a series");
    const reference = present(series[1], "a series");
    const figures = [ratio(ours, reference)];
    return { title: `Sync of ${head.slot} blocks`, series, figures };
  };
  return [
    await compare(short, context.longRounds, {
      "eight peers": syncing(context, short, () => honestPeers(8, short)),
      "one peer": syncing(context, short, () => honestPeers(1, short)),
    }),
    await compare(long, context.longRounds, {
      "with four bad peers": syncing(context, long, () => [
        ...badPeers(long),
        ...honestPeers(8, long),
      ]),
      "eight peers": syncing(context, long, () => honestPeers(8, long)),
    }),
    await compare(long, context.rounds, {
      "peers without delay": syncing(context, long, () => honestPeers(8, long, NO_DELAY)),
      importResponse: filling(context, long, (db) => importAll(db, long.chunks)),
    }),
    await peakMemory(context, long),
  ];
};
