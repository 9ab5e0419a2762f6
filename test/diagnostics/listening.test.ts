import { readdirSync } from "node:fs";
import { expect, test } from "vitest";
import { scratchFolder } from "../support/files.js";
import {
  a1,
  a2,
  aggregate,
  altered,
  child,
  g,
  single,
  startNode,
  vote,
} from "../support/test-node.js";

test.each([true, false])("with diagnostics %s, gossip is judged the same", async (diagnostics) => {
  const [datadir, warnings] = [scratchFolder(), [] as string[]];
  const logger = { warn: (text: string) => warnings.push(text), error() {} };
  const { db, add } = await startNode(3, { datadir, diagnostics, logger });
  await add(a1);
  const invalid = altered(a2, { stateRoot: Buffer.alloc(32, 1) });
  expect((await db.receiveGossip("block", invalid)).verdict).toBe("reject");
  expect((await db.receiveGossip("attestation", single(vote([4], a1)))).verdict).toBe("accept");
  await db.submitAggregate(aggregate(vote([5], a1)));

  const { validators } = await db.getValidators();
  expect(validators.slice(4).map(({ lastVoteSlot }) => lastVoteSlot)).toEqual([
    diagnostics ? 1 : null,
    1,
  ]);
  expect((await db.metrics()).includes("verity_rejected_blocks_total")).toBe(diagnostics);
  await db.close();
  const recorded = readdirSync(datadir).filter((name) => /diagnostics|rejected/.test(name));
  expect(recorded.sort()).toEqual(diagnostics ? ["diagnostics", "rejected"] : []);
  expect(warnings).toHaveLength(diagnostics ? 1 : 0);
});

test("the option is no text", async () => {
  await expect(startNode(3, { diagnostics: "false" as never })).rejects.toThrow("true or false");
});

test("without diagnostics, a key that another node uses is still refused", async () => {
  const options = { diagnostics: false, trustWatermarks: false, allowVolatileSigning: true };
  const { db, add } = await startNode(3, options);
  await add(a1);
  await db.submitAttestation(single(vote([4], a1)));
  for (const validator of [a1.slot, 4])
    await expect(db.signing.reserve(validator, "attestation", 3)).rejects.toMatchObject({
      code: "KEY_IN_USE",
    });
  await db.signing.reserve(5, "attestation", 3);
});

test.each([2, 3, 4, 5, 6, 7])(
  "of two votes in slot %i, the report names the one that fork choice counts",
  async (slot) => {
    const { db, add } = await startNode(slot, {});
    const rival = child(g, 2);
    await add(a1, rival);
    for (const head of [a1, rival]) await db.submitAggregate(aggregate(vote([0], head, { slot })));
    await db.proposalHead(slot);
    const counted = (await db.getForkChoiceTree()).find(({ weight }) => weight > 0)!;
    expect((await db.getValidators()).validators[0]!.head!.root).toBe(counted.root);
  },
);
