// One of two nodes on loopback: the one that gossips a slot's block and votes, or the one that follows.
import { randomBytes } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import type { Database } from "../../src/index.js";
import type { Network } from "../../src/net.js";
import { present } from "../../src/shared/errors.js";
import { SignedAttestation } from "../../src/shared/ssz/containers.js";
import { generateChain } from "../../src/testing.js";
import { type Build, loadLibrary, loadNetwork } from "../harness/build.js";
import { answerParent } from "../harness/child.js";
import { cpuByThreadMs } from "../harness/usage.js";

export interface SlotJob {
  readonly build: Build;
  readonly datadir: string;
  readonly validators: number;
  readonly slots: number;
  readonly genesisTime: number;
  readonly bootnodes: readonly string[];
}

const SIGNATURE_BYTES = 2536;
const POLL_MS = 100;
const MAX_WAIT_MS = 60_000;

const { build, datadir, validators, slots, genesisTime, bootnodes }: SlotJob = JSON.parse(
  process.argv[2] ?? "",
);
const chain = generateChain({ slots, validators, genesisTime });
const blocks = chain.blocks()[Symbol.iterator]();
const options = { datadir, genesis: chain.genesis, verifier: "none", ...build.settings };
const db: Database = await (await loadLibrary(build)).openDatabase(options);
const network: Network = await (await loadNetwork(build)).startNetwork(db, {
  listen: "/ip4/127.0.0.1/udp/0/quic-v1",
  bootnodes,
  keepSignatures: false,
});
let slotsHeard = 0;
let headAtMs = Number.NaN;
db.on("head", () => {
  headAtMs = Date.now();
});

async function metricReaches(series: RegExp, count: number): Promise<void> {
  const read = async (): Promise<number> => Number(series.exec(await network.metrics())?.[1] ?? 0);
  for (const endMs = performance.now() + MAX_WAIT_MS; (await read()) < count; await sleep(POLL_MS))
    if (performance.now() > endMs)
      throw new Error(`${series} stays at ${await read()} of ${count}`);
}

answerParent({
  address: () => network.addresses[0],
  "head time": () => headAtMs,
  cpu: cpuByThreadMs,
  peak: () => process.resourceUsage().maxRSS * 1024,
  mesh: () => metricReaches(/^lean_gossip_mesh_peers\{client="verity-db"\} (\d+)/m, 1),
  hear: () =>
    metricReaches(
      /^verity_accepted_gossip_total\{kind="attestation"\} (\d+)/m,
      ++slotsHeard * validators,
    ),

  async "publish block"(): Promise<void> {
    await network.publishBlock(present(blocks.next().value, "the next block").ssz);
  },

  async "publish votes"(): Promise<void> {
    const data = await db.attestationData(db.status().head.slot);
    for (let index = 0; index < validators; index++) {
      const vote = { validatorIndex: BigInt(index), data, signature: randomBytes(SIGNATURE_BYTES) };
      await network.publishAttestation(SignedAttestation.serialize(vote));
    }
  },
});
