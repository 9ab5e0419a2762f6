import { describe, expect, test } from "vitest";
import { fromHex, toHex } from "../../../src/shared/bytes.js";
import { Block, SignedBlock, State } from "../../../src/shared/ssz/containers.js";
import { backendOf, dumpTables } from "../../support/engine.js";
import {
  a1,
  a2,
  a3,
  aggregate,
  byRoot,
  child,
  g,
  MAJORITY,
  ref,
  rejectedAs,
  startNode,
  unknownBlock,
  vote,
} from "../../support/test-node.js";

describe.each([0, 2])("with %i workers", (workers) => {
  test("at genesis a validator attests to genesis, not to the zero root", async () => {
    const { db } = await startNode(0, { workers });
    const { head, target, source } = await db.attestationData(0);
    expect([head, target, source].map(({ root }) => toHex(root))).toEqual([g.root, g.root, g.root]);
  });

  test("the target is three blocks back or the safe target, then justifiable", async () => {
    const { db, add } = await startNode(12, { workers });
    const targets: number[] = [];
    let head: Parameters<typeof child>[0] & typeof unknownBlock = g;
    for (let slot = 1; slot <= 12; slot++) {
      const block = child(head, slot);
      await add(block);
      head = block;
      targets.push(Number((await db.attestationData(slot)).target.slot));
    }
    expect(targets).toEqual([0, 0, 0, 1, 2, 3, 4, 5, 6, 6, 6, 9]);
    await db.tick();
    await db.submitAggregate(aggregate(vote(MAJORITY, head)));
    await db.tick({ interval: 63 });
    expect((await db.attestationData(12)).target.slot).toBe(12n);
  });

  test("a proposer builds on the pending votes, even once its slot has begun", async () => {
    const { db, add } = await startNode(3, { workers });
    const [loser, winner] = byRoot(a1, child(g, 2));
    await add(loser, winner);
    await db.tick();
    await db.submitAggregate(aggregate(vote([0], loser)));
    expect(db.status().head).toEqual(ref(winner));
    expect(await db.proposalHead(3)).toEqual(ref(loser));
    expect(db.aggregates("known")).toHaveLength(1);
    await db.proposalHead(4);
    expect(db.status()).toMatchObject({ head: ref(loser), interval: 20 });
    await expect(db.proposalHead(5)).rejects.toMatchObject(rejectedAs("INVALID_ARGUMENT"));
  });

  test("a trial gives the state that an import would, and writes nothing", async () => {
    const { db, add } = await startNode(3, { workers, tuning: { stateCacheBytes: 1 } });
    await add(a1, a2);
    const before = await dumpTables(backendOf(db));
    const { stateRoot: _, ...draft } = SignedBlock.deserialize(a3.ssz).block;
    const { block, state } = await db.tryBlock(draft);
    expect(toHex(Block.hashTreeRoot(block))).toBe(a3.root);
    expect(toHex(State.hashTreeRoot(State.deserialize(state.ssz)))).toBe(a3.stateRoot);
    await expect(db.tryBlock({ ...draft, proposerIndex: 0n })).rejects.toMatchObject(
      rejectedAs("WRONG_PROPOSER"),
    );
    await expect(
      db.tryBlock({ ...draft, parentRoot: fromHex(unknownBlock.root) }),
    ).rejects.toMatchObject(rejectedAs("UNKNOWN_PARENT_BLOCK"));
    await db.flush();
    expect(await dumpTables(backendOf(db))).toEqual(before);
    await add(a3);
    const stored = await db.getState(a3.root);
    expect({ ...stored, ssz: stored && toHex(stored.ssz) }).toEqual({
      ...state,
      ssz: toHex(state.ssz),
    });
  });
});
