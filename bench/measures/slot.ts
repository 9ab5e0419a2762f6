import { setTimeout as sleep } from "node:timers/promises";
import { INTERVAL_MS, INTERVALS_PER_SLOT } from "../../src/index.js";
import { ownBuild } from "../harness/build.js";
import { type Ask, withChild } from "../harness/child.js";
import { inFolder, type Measure, medianOf } from "../harness/measure.js";
import { Notes } from "../harness/race.js";
import { type CpuByThread, cpuSince } from "../harness/usage.js";
import type { SlotJob } from "./slot-child.js";

const SLOT_MS = INTERVALS_PER_SLOT * INTERVAL_MS;
const SCRIPT = new URL("slot-child.js", import.meta.url);
const ALL = "all threads";

/** What a slot costs a node that follows by gossip. The first slot warms it up, and is not counted. */
export const liveSlot: Measure = async (context) => {
  const validators = context.sizes.votingValidators;
  const slots = context.rounds + 1;
  const genesisTime = Math.floor((Date.now() - slots * SLOT_MS) / 1000);
  const job = { build: ownBuild(context.engine), validators, slots, genesisTime };
  const withNode = <T>(bootnodes: string[], use: (ask: Ask) => Promise<T>): Promise<T> =>
    inFolder(context, (datadir) =>
      withChild(SCRIPT, { ...job, bootnodes, datadir } satisfies SlotJob, use),
    );
  const notes = new Notes<"cpu" | "head">();

  async function follow(publisher: Ask, follower: Ask): Promise<number> {
    await Promise.all([publisher("mesh"), follower("mesh")]);
    for (let slot = 1; slot <= slots; slot++) {
      const before = await follower<CpuByThread>("cpu");
      const slotEnd = sleep(SLOT_MS);
      await publisher("publish block");
      await sleep(INTERVAL_MS);
      await publisher("publish votes");
      await slotEnd;
      await follower("hear");
      if (slot === 1) continue;
      const theirsMs = await publisher<number>("head time");
      const oursMs = await follower<number>("head time");
      notes.add("head", "after the peer's", oursMs - theirsMs);
      const cpu = Object.entries(cpuSince(before, await follower("cpu")));
      const allMs = cpu.reduce((sum, [, ms]) => sum + ms, 0);
      for (const [thread, ms] of [...cpu, [ALL, allMs] as const]) notes.add("cpu", thread, ms);
    }
    return follower("peak");
  }

  const peakBytes = await withNode([], async (publisher) =>
    withNode([await publisher("address")], (follower) => follow(publisher, follower)),
  );
  const cpu = notes.series("cpu", "ms");
  const delays = Object.values(notes.series("head", "ms"));
  return [
    {
      title: `CPU time of a slot in which ${validators} validators vote by gossip`,
      series: Object.values(cpu),
      figures: [
        { name: "a vote", value: (cpu[ALL]?.median ?? Number.NaN) / validators, unit: "ms" },
        { name: "peak memory", value: peakBytes / 1e6, unit: "MB" },
      ],
    },
    {
      title: "The head of a node without a verifier",
      series: delays,
      figures: delays.map((delay) => medianOf(delay, { atMost: INTERVAL_MS })),
    },
  ];
};
