import { expect, vi } from "vitest";
import type { Random } from "../../src/main/testing/generate/random.js";
import { MIB } from "../../src/shared/constants.js";
import {
  ALL_KINDS,
  COMPLETE_KINDS,
  type Peer,
  peerOfKind,
  withFalseStatus,
} from "../node/sync/simulation/peers.js";
import { Simulation } from "../node/sync/simulation/simulation.js";
import { tipOf, World } from "../node/sync/simulation/world.js";
import { chance, check, pick } from "./support/cases.js";

vi.mock("node:timers/promises", () => ({ setImmediate: async () => {} }));

function simulationOf(world: World, random: Random): Simulation {
  const settings = {
    rangeSlots: pick(random, [undefined, undefined, 5, 64, 1024]),
    timeoutMs: 10_000,
    backfill: true,
    announcedOnly: chance(random, 0.3),
    aheadBytes: pick(random, [8, 128]) * MIB,
  };
  const crashSlot = random.integer(1, 2 * world.clockSlot);
  let crashes = 1;
  return new Simulation(world, settings, {
    commitMs: pick(random, [1, 1, 50, 12_000]),
    crashes: ({ slot }) => slot === crashSlot && crashes-- > 0,
  });
}

/** The peer may join late, announce another head, and leave. */
function comeAndGo(peer: Peer, simulation: Simulation, world: World, random: Random): void {
  const sometimes = (happen: () => void) =>
    chance(random, 0.2) && simulation.after(random.integer(0, 5000), happen);
  const join = () => {
    simulation.set(peer);
    const changed = withFalseStatus(peer, world, random);
    sometimes(() => simulation.peers.scoreOf(peer.id) && simulation.set(changed));
    sometimes(() => simulation.peers.delete(peer.id));
  };
  if (chance(random, 0.2)) simulation.after(random.integer(0, 3000), join);
  else join();
}

check(
  "with one honest peer that holds the chain, sync reaches its head and marks no honest peer invalid",
  { quick: 60, soak: 1000, unit: "networks", tags: "long" },
  async (random) => {
    const world = new World(random);
    const simulation = simulationOf(world, random);
    const others = Array.from({ length: random.integer(0, 12) }, (_, at) => {
      const kind = pick(random, ALL_KINDS);
      const peer = peerOfKind(kind, `${kind} ${at}`, world, random);
      return chance(random, 0.25) ? withFalseStatus(peer, world, random) : peer;
    });
    const honest = peerOfKind(pick(random, COMPLETE_KINDS), "the honest one", world, random);
    const peers = others.toSpliced(random.integer(0, others.length), 0, honest);
    for (const peer of peers) {
      if (peer === honest) simulation.set(peer);
      else comeAndGo(peer, simulation, world, random);
    }
    const { faults, outcome } = await simulation.run();

    const blamed = faults.filter(({ invalid }) => invalid).map(({ peer }) => peer);
    expect(peers.filter(({ id, isHonest }) => isHonest && blamed.includes(id))).toEqual([]);
    expect(world.holds(tipOf(world.main).root)).toBe(true);
    expect(world.isBackfilled).toBe(true);
    expect(outcome).not.toBe("checkpoint-required");
  },
);
