import { expect, it, onTestFinished } from "vitest";
import { INTERVALS_PER_SLOT } from "../../../src/index.js";
import { scratchFolder, sha256 } from "../../support/files.js";
import { Network, NODES, Node } from "./devnet.js";

function seeded(seed: number): () => number {
  let draws = 0;
  return () => Number.parseInt(sha256(Buffer.from(`${seed} ${draws++}`)).slice(0, 8), 16) / 2 ** 32;
}

it.each([1, 2])(
  "four nodes finalize one block through delay, loss, a partition and a restart; seed %i",
  { tags: "long" },
  async (seed) => {
    const network = new Network(seeded(seed));
    const { nodes, tally, signed } = network;
    for (let index = 0; index < NODES; index++) {
      const node = new Node(network, index, scratchFolder());
      onTestFinished(() => node.stop());
      await node.start();
      nodes.push(node);
    }
    const runUntil = async (slot: number, phase = 4) => {
      while (network.interval < slot * INTERVALS_PER_SLOT + phase) await network.step();
    };

    network.lossRate = 0.1;
    network.maxDelayIntervals = 3;
    await runUntil(10);
    network.connects = (a, b) => a.index < 2 === b.index < 2;
    await runUntil(15);
    expect(new Set(nodes.map(({ db }) => db!.status().head.root)).size).toBeGreaterThan(1);
    network.connects = () => true;

    // It comes back within the interval in which it attested, and tries to attest again.
    const restarted = nodes[seed % NODES]!;
    await runUntil(22, 1);
    await restarted.stop();
    await restarted.start();
    await restarted.onInterval();
    await restarted.stop();
    await runUntil(26);
    await restarted.start();
    await runUntil(34);
    network.lossRate = network.maxDelayIntervals = 0;
    await runUntil(60);

    const [first, ...others] = nodes.map(({ db }) => db!.status().finalized);
    expect(others).toEqual([first, first, first]);
    expect(first!.slot).toBeGreaterThan(26);
    expect(new Set(signed).size).toBe(signed.length);
    expect(network.blamed).toEqual([]);
    for (const [what, count] of Object.entries(tally)) expect(count, what).toBeGreaterThan(0);
  },
);
