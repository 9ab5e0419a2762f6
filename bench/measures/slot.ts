import { setTimeout as sleep } from "node:timers/promises";
import { INTERVAL_MS, INTERVALS_PER_SLOT } from "../../src/index.js";
import type { Series } from "../../src/main/testing/bench/race.js";
import { type Build, ownBuild } from "../harness/build.js";
import { type Ask, withChild } from "../harness/child.js";
import { type Findings, inFolder, type Measure, ratioIfRun } from "../harness/measure.js";
import { Notes } from "../harness/notes.js";
import { type CpuByThread, cpuSince } from "../harness/usage.js";
import type { SlotJob } from "./slot-child.js";

const SLOT_MS = INTERVALS_PER_SLOT * INTERVAL_MS;
const SCRIPT = new URL("slot-child.js", import.meta.url);
const OURS = "verity-db";
const RELEASE = "release";
const SLOTS = 4;

type Kind = "cpu" | "threads" | "head" | "peak";

/** Follows the publisher for a few slots. The first warms both up, and is not counted. */
async function follow(
  publisher: Ask,
  follower: Ask,
  note: (kind: Kind, thread: string, value: number) => void,
): Promise<void> {
  await Promise.all([publisher("mesh"), follower("mesh")]);
  for (let slot = 1; slot <= SLOTS; slot++) {
    const before = await follower<CpuByThread>("cpu");
    const slotEnd = sleep(SLOT_MS);
    await publisher("publish block");
    await sleep(INTERVAL_MS);
    await publisher("publish votes");
    await slotEnd;
    await follower("hear");
    if (slot === 1) continue;
    note(
      "head",
      "",
      (await follower<number>("head time")) - (await publisher<number>("head time")),
    );
    const cpu = Object.entries(cpuSince(before, await follower("cpu")));
    for (const [thread, ms] of cpu) note("threads", `, ${thread}`, ms);
    note(
      "cpu",
      "",
      cpu.reduce((sum, [, ms]) => sum + ms, 0),
    );
  }
  note("peak", "", (await follower<number>("peak")) / 1e6);
}

/** What a slot costs a node that follows by gossip. The publisher is always this checkout. */
export const liveSlot: Measure = async (context) => {
  const { against, sizes } = context;
  const validators = sizes.votingValidators;
  const own = ownBuild(context.engine);
  const notes = new Notes<Kind>();
  for (let round = 0; round < context.rounds; round++) {
    for (const [name, build] of Object.entries({
      [OURS]: own,
      ...(against && { [RELEASE]: against }),
    })) {
      const genesisTime = Math.floor((Date.now() - SLOTS * SLOT_MS) / 1000);
      const withNode = <T>(
        build: Build,
        bootnodes: string[],
        use: (ask: Ask) => Promise<T>,
      ): Promise<T> =>
        inFolder(context, (datadir) =>
          withChild(
            SCRIPT,
            { build, validators, slots: SLOTS, genesisTime, bootnodes, datadir } satisfies SlotJob,
            use,
          ),
        );
      await withNode(own, [], async (publisher) =>
        withNode(build, [await publisher("address")], (follower) =>
          follow(publisher, follower, (kind, thread, value) =>
            notes.add(kind, name + thread, value),
          ),
        ),
      );
    }
  }
  const findings = (title: string, series: Record<string, Series>): Findings => ({
    title,
    series: Object.values(series),
    figures: ratioIfRun(series[OURS], series[RELEASE]),
  });
  return [
    findings(
      `CPU time of a slot in which ${validators} validators vote by gossip`,
      notes.series("cpu", "ms"),
    ),
    findings("The same by thread", notes.series("threads", "ms")),
    findings(
      "How long after its bootnode's the head changes, without a verifier",
      notes.series("head", "ms"),
    ),
    findings("Peak memory", notes.series("peak", "MB")),
  ];
};
