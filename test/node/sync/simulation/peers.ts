import type { SlotRun } from "../../../../src/main/engine/chain/history/slot-runs.js";
import type { Failure } from "../../../../src/main/node/sync/types.js";
import type { Random } from "../../../../src/main/testing/generate/random.js";
import type { BlockRef, Root } from "../../../../src/shared/bytes.js";
import { chance, pick } from "../../../reliability/support/cases.js";
import { type Block, type Branch, tipOf, upTo, type World } from "./world.js";

export interface Answer {
  readonly blocks: readonly Block[];
  /** Without one, the stream ends cleanly. */
  readonly end?: Failure["code"] | "never";
}

export interface Peer {
  readonly id: string;
  /** It sends nothing that an honest peer would not, however useless it may be. */
  readonly isHonest: boolean;
  readonly head: BlockRef;
  readonly latencyMs: number;
  readonly blockMs: number;
  readonly blockBytes: number;
  answer(range: SlotRun): Answer;
  /** Absent if it cannot be asked by root. */
  readonly byRoot?: (root: Root) => Answer;
}

type Habits = Partial<Omit<Peer, "id">>;

const blocksIn = (branch: Branch, { from, to }: SlotRun) =>
  branch.filter(({ slot }) => from <= slot && slot < to);

const serving = (branch: Branch) => ({
  head: tipOf(branch),
  answer: (range: SlotRun): Answer => ({ blocks: blocksIn(branch, range) }),
});

/** Serves the main chain through `change`. */
const altering = (world: World, change: (blocks: Block[], range: SlotRun) => Answer): Habits => ({
  answer: (range) => change(blocksIn(world.main, range), range),
});

const flawed = (flaw: Block["flaw"], isHonest: boolean) => (world: World, random: Random) => ({
  isHonest,
  ...altering(world, (blocks) => ({
    blocks: blocks.map((block) => (chance(random, 0.1) ? { ...block, flaw } : block)),
  })),
});

/** Holds the whole chain. Its answers may end early or fail, but never twice in a row. */
function imperfect(world: World, random: Random): Habits {
  const most = pick(random, [3, 32, 1024, 1024]);
  const failureRate = pick(random, [0, 0, 0.1, 0.5]);
  let hasFailed = false;
  return altering(world, (all) => {
    const blocks = all.slice(0, most);
    hasFailed = !hasFailed && chance(random, failureRate);
    if (!hasFailed) return { blocks };
    const end = pick(random, ["SOURCE_FAILED", "SERVER_ERROR"] as const);
    const sent = blocks.slice(0, random.integer(0, blocks.length));
    return { blocks: sent, end: sent.length > 0 && chance(random, 0.1) ? "never" : end };
  });
}

const holding = (blocks: readonly Block[]) => (root: Root) => ({
  blocks: blocks.filter((block) => block.root === root).slice(0, 1),
});

/** Its index by slot holds side blocks too: beside the canonical block or, if it can be asked by root, in its place. */
function ream(world: World, random: Random): Habits {
  const [rate, isAskedByRoot] = [pick(random, [0.02, 0.1]), chance(random, 0.7)];
  const runFrom = random.integer(1, 4 * tipOf(world.main).slot);
  const sideBlocks = Array.from({ length: tipOf(world.main).slot }, (_, at) => at + 1)
    .filter((slot) => chance(random, rate) || (slot >= runFrom && slot < runFrom + 15))
    .map((slot) => {
      const parent = tipOf(upTo(world.main, Math.max(0, slot - random.integer(1, 40))));
      const late = { slot, root: world.newRoot(), parentRoot: parent.root };
      const forked = pick(random, world.forks).find((block) => block.slot === slot);
      return forked && !world.main.includes(forked) && chance(random, 0.5) ? forked : late;
    });
  const replaced = new Set(isAskedByRoot ? sideBlocks.map(({ slot }) => slot) : []);
  const index = [...sideBlocks, ...world.main.filter(({ slot }) => !replaced.has(slot))];
  index.sort((a, b) => a.slot - b.slot);
  return {
    answer: (range) => ({ blocks: blocksIn(index, range) }),
    byRoot: isAskedByRoot ? holding([world.main, sideBlocks, ...world.forks].flat()) : undefined,
  };
}

/** By root it also serves blocks that it has not accepted. It leaves pruned blocks out of a range. */
function ethlambda(world: World, random: Random): Habits {
  const lowest = random.integer(1, tipOf(world.main).slot);
  const held = world.main.filter(({ slot }) => slot >= lowest);
  return { ...serving(held), byRoot: holding([held, ...world.forks].flat()) };
}

/** gean, lantern and zeam differ only on the wire, which `test/net/clients.test.ts` covers. */
const canonical = (world: World): Habits => ({ byRoot: holding(world.main) });

/** The kinds that hold the whole chain and give it out. */
export const COMPLETE_KINDS = ["imperfect", "imperfect", "ream"] as const;

const KINDS = {
  imperfect,
  ream,
  ethlambda,
  gean: canonical,
  lantern: canonical,
  zeam: canonical,
  leanSpec: (world) => ({
    head: world.main[0]!,
    answer: () => ({ blocks: [], end: "RESOURCE_UNAVAILABLE" }),
    byRoot: () => ({ blocks: [] }),
  }),
  "pq-devnet-4": () => ({ answer: () => ({ blocks: [], end: "UNSUPPORTED_FORK" }) }),
  behind: (world, random) => serving(upTo(world.main, random.integer(0, tipOf(world.main).slot))),
  forked: (world, random) => serving(pick(random, world.forks)),
  refusing: (world, random) => {
    const lowest = random.integer(1, tipOf(world.main).slot);
    return altering(world, (blocks, { from }) =>
      from < lowest ? { blocks: [], end: "RESOURCE_UNAVAILABLE" } : { blocks },
    );
  },
  pruned: (world, random) => {
    const lowest = random.integer(1, tipOf(world.main).slot);
    return serving(world.main.filter(({ slot }) => slot >= lowest));
  },
  proofless: flawed("no proof", true),
  silent: () => ({ answer: () => ({ blocks: [], end: "never" }) }),
  failing: () => ({ answer: () => ({ blocks: [], end: "SERVER_ERROR" }) }),
  trickling: (_, random) => ({ blockMs: pick(random, [400, 3000]) }),
  empty: () => ({ latencyMs: 0, answer: () => ({ blocks: [] }) }),
  gappy: (world, random) =>
    altering(world, (blocks) => ({ blocks: blocks.filter(() => chance(random, 0.9)) })),
  bloated: () => ({ blockBytes: 3_000_000 }),
  invalid: flawed("wrong state", false),
  poisonous: flawed("crashes the verifier", false),
  inventing: (world) => ({
    isHonest: false,
    ...altering(world, (blocks) => ({
      blocks: blocks.map(({ slot }) => ({
        slot,
        root: world.newRoot(),
        parentRoot: world.newRoot(),
      })),
    })),
  }),
  disorderly: (world) => ({
    isHonest: false,
    ...altering(world, (blocks) => ({ blocks: blocks.toReversed() })),
  }),
  garbled: (world) => ({
    isHonest: false,
    ...altering(world, (blocks) => ({ blocks: blocks.slice(0, 2), end: "DECODE_ERROR" })),
  }),
} satisfies Record<string, (world: World, random: Random) => Habits>;

export type Kind = keyof typeof KINDS;
export const ALL_KINDS = Object.keys(KINDS) as Kind[];

export function peerOfKind(kind: Kind, id: string, world: World, random: Random): Peer {
  return {
    id,
    isHonest: true,
    latencyMs: pick(random, [1, 100, 100, 1500]),
    blockMs: pick(random, [0, 2, 20]),
    blockBytes: world.blockBytes,
    ...serving(world.main),
    ...KINDS[kind](world, random),
  };
}

export function withFalseStatus(peer: Peer, world: World, random: Random): Peer {
  const slot = pick(random, [random.integer(1, world.clockSlot), world.clockSlot, 50_000_000]);
  return { ...peer, head: { slot, root: world.newRoot() } };
}
