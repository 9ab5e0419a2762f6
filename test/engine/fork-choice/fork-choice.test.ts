import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { type BlockNode, BlockTree } from "../../../src/main/engine/fork-choice/block-tree.js";
import { chooseHead, followVotes } from "../../../src/main/engine/fork-choice/lmd-ghost.js";
import { toHex } from "../../../src/shared/bytes.js";
import { AttestationData } from "../../../src/shared/ssz/containers.js";
import { backendOf, dumpTables } from "../../support/engine.js";
import { scratchFolder, sha256 } from "../../support/files.js";
import { sampled } from "../../support/sampled.js";
import {
  a1,
  a2,
  a3,
  aggregate,
  byRoot,
  child,
  g,
  justify,
  MAJORITY,
  ref,
  single,
  startNode,
  unknownBlock,
  vote,
} from "../../support/test-node.js";

const [loser, winner] = byRoot(child(g, 1), child(g, 2));

describe.each([0, 2])("with %i workers", (workers) => {
  test("at the same slot the vote with the larger root wins, in either order", async () => {
    const votes = [loser, winner].map((head) => {
      const cast = vote([0], head, { slot: 2 });
      return { slot: 2, root: toHex(AttestationData.hashTreeRoot(cast.data)), cast, head };
    });
    const larger = votes.reduce((a, b) => byRoot(a, b)[1]);
    for (const order of [votes, votes.toReversed()]) {
      const { db, add } = await startNode(3, { workers });
      await add(loser, winner);
      for (const { cast } of order) await db.submitAggregate(aggregate(cast));
      await db.tick();
      const weighted = (await db.getForkChoiceTree(1)).filter(({ weight }) => weight > 0);
      expect(weighted.map(ref)).toEqual([ref(larger.head)]);
    }
  });

  test("a block's vote counts unless its head is not stored or its slot is above the block's", async () => {
    const { add, voters } = await startNode(2, { workers });
    const votes = [vote([0], unknownBlock), vote([1], a1, { slot: 3 }), vote([2], a1, { slot: 2 })];
    await add(a1, child(a1, 2, ...votes));
    expect(await voters("knownVotes")).toEqual([2]);
  });

  test("a block's vote may misstate its head's slot, but not as a finalized one", async () => {
    const { add, voters } = await startNode(4, { workers });
    const stating = (voter: number, slot: number) => vote([voter], { ...a3, slot }, { slot: 4 });
    await add(a1, a2, a3, child(a3, 4, stating(4, 1), stating(5, 2)));
    expect(await voters("knownVotes")).toEqual([...MAJORITY, 5]);
  });

  test("only a strictly higher slot replaces the justified checkpoint", async () => {
    const { db, add } = await startNode(5, { workers });
    const b1 = child(g, 1, vote([5], g));
    const b3 = child(b1, 3, justify(g, b1));
    await add(a1, a2, b1, b3);
    expect(b3.state.justified).toEqual(ref(b1));
    expect(db.status()).toMatchObject({ justified: ref(a1), head: ref(a2) });
    await add(child(b3, 4, justify(g, b3)));
    expect(db.status().justified).toEqual(ref(b3));
  });

  test("stale votes leave both maps and every pool when finality rises", async () => {
    const { db, add, voters } = await startNode(3, { workers });
    const aside = child(g, 2);
    await add(a1, a2, aside);
    await db.submitAggregate(aggregate(vote([4], aside)));
    await db.submitAggregate(aggregate(vote([5], a1)));
    await db.tick();
    for (const cast of [vote([0], a1), vote([1], aside), vote([2], a2)]) {
      await db.submitAggregate(aggregate(cast));
      await db.submitAttestation(single(cast));
    }
    expect(await voters("knownVotes")).toEqual([0, 1, 2, 3, 4, 5]);
    expect(db.aggregates("known")).toHaveLength(2);

    await add(a3);
    const survivor = [
      { data: AttestationData.deserialize(AttestationData.serialize(vote([2], a2).data)) },
    ];
    expect(await voters("knownVotes")).toEqual(MAJORITY);
    expect(await voters("pendingVotes")).toEqual([2]);
    expect(db.aggregates("known")).toEqual([]);
    expect(db.aggregates("pending")).toMatchObject(survivor);
    expect(db.drainSignatures()).toMatchObject(survivor);
  });

  test("finalized moves backwards in a reorg, and stays there over a restart", async () => {
    const { db, add, reopen } = await startNode(5, { workers, datadir: scratchFolder() });
    const b4 = child(g, 4);
    const b5 = child(b4, 5, justify(g, b4));
    const finalized: unknown[] = [];
    db.on("finalized", (block) => finalized.push(block));
    await add(a1, a2, a3, b4, b5);
    expect(finalized).toEqual([ref(a1), ref(g)]);
    await db.close();
    const reopened = await reopen();
    expect(reopened.status()).toMatchObject({
      head: ref(b5),
      justified: ref(b4),
      finalized: ref(g),
    });
    expect(await reopened.getCanonicalBlocks(0, 9)).toEqual([g, b4, b5].map(ref));
  });
});

describe("ticks", () => {
  async function withPendingVote(interval: number, voters = [0], datadir?: string) {
    const node = await startNode(2, { datadir });
    await node.add(loser, winner);
    node.time.interval = interval;
    await node.db.tick();
    await node.db.submitAggregate(aggregate(vote(voters, loser)));
    return node;
  }

  test.each([
    { to: 15, hasProposal: true, accepts: true },
    { to: 15, hasProposal: false, accepts: false },
    { to: 16, hasProposal: true, accepts: false },
    { to: 18, hasProposal: false, accepts: false },
    { to: 19, hasProposal: false, accepts: true },
  ])(
    "from 14 to $to, proposal $hasProposal: accepts $accepts",
    async ({ to, hasProposal, accepts }) => {
      const { db } = await withPendingVote(14);
      await db.tick({ interval: to, hasProposal });
      expect(db.status().head).toEqual(ref(accepts ? loser : winner));
    },
  );

  test.each([
    { voters: [0, 1, 2], safeTarget: g },
    { voters: MAJORITY, safeTarget: loser },
  ])("the safe target needs two thirds: $voters", async ({ voters, safeTarget }) => {
    const { db } = await withPendingVote(12, voters);
    await db.tick({ interval: 13 });
    expect(db.status().safeTarget).toEqual(ref(safeTarget));
  });

  sampled([10, 11, 12, 13, 14, 15])("a restart at interval %i changes no row", async (stop) => {
    const [restarted, steady] = [
      await withPendingVote(10, MAJORITY, scratchFolder()),
      await withPendingVote(10, MAJORITY),
    ];
    restarted.time.interval = stop;
    await restarted.db.tick();
    await restarted.db.close();
    for (const interval of [stop, stop + 1, stop + 3]) {
      restarted.time.interval = steady.time.interval = interval;
      await steady.db.tick();
      const db = await restarted.reopen();
      expect(await dumpTables(backendOf(db))).toEqual(await dumpTables(backendOf(steady.db)));
      await db.close();
    }
  });

  sampled([10, 11, 12, 13, 14])(
    "ten years from interval %i end like a minute of single ticks",
    async (from) => {
      const away = await withPendingVote(from, MAJORITY, scratchFolder());
      const steady = await withPendingVote(from, MAJORITY);
      await away.db.close();
      while (steady.time.interval++ < from + 75) await steady.db.tick();
      away.time.interval += 10 * 365 * 21_600 * 5;
      expect((await away.reopen({ readOnly: true })).status().interval).toBe(from);
      const { interval } = away.time;
      expect((await away.reopen()).status()).toEqual({ ...steady.db.status(), interval });
      expect(steady.db.status().head).toEqual(ref(loser));
    },
  );

  test("a tick never goes back, nor more than a slot past the clock", async () => {
    const { db } = await withPendingVote(12);
    await db.tick({ interval: 3 });
    await expect(db.tick({ interval: 18 })).rejects.toMatchObject({ code: "INVALID_ARGUMENT" });
    expect(db.status().interval).toBe(12);
  });
});

test("the walk that skips ends where a walk of every block does", () => {
  const picks = fc.array(fc.nat(), { maxLength: 60, size: "max" });
  const property = fc.property(
    picks,
    picks,
    fc.nat(),
    fc.integer({ min: 0, max: 9 }),
    (parents, heads, from, minWeight) => {
      const tree = new BlockTree(g);
      const nodes = [tree.anchor];
      const pick = (n: number) => nodes[n % nodes.length] as BlockNode;
      for (const [at, n] of parents.entries()) {
        const parent = pick(n % 3 === 0 ? n >> 2 : at);
        const root = `0x${sha256(Buffer.from(`${at} ${n}`))}` as const;
        nodes.push(tree.add({ slot: parent.slot + 1 + (n % 2), root }, parent));
      }
      const support = heads.slice(0, 8).map((n) => ({ head: pick(n), weight: 1 + (n % 2) }));
      const weights = new Map<BlockNode, number>(nodes.map((node) => [node, 0]));
      const weightOf = (node: BlockNode) => weights.get(node) ?? 0;
      for (const { head, weight } of support)
        for (const node of head.ancestorsAbove(-1)) weights.set(node, weightOf(node) + weight);
      const walk = (at: BlockNode): BlockNode => {
        const [best] = nodes
          .filter((node) => node.parent === at && weightOf(node) >= minWeight)
          .sort((a, b) => weightOf(b) - weightOf(a) || (a.root < b.root ? 1 : -1));
        return best ? walk(best) : at;
      };
      const start = from % 2 ? tree.anchor : pick(from >> 1);
      const end = minWeight ? followVotes(start, support, minWeight) : chooseHead(start, support);
      expect(end.root).toBe(walk(start).root);
    },
  );
  fc.assert(property, { seed: 1, numRuns: 1500 });
});
