import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { type Database, readValidatorNodes } from "../../src/index.js";
import { SignedBlock } from "../../src/ssz.js";
import { checkpointOf, clockAt, smallChain } from "../support/chains.js";
import { importAll, open, responseOf } from "../support/engine.js";
import { scratchFolder } from "../support/files.js";
import {
  a1,
  a2,
  a3,
  aggregate,
  child,
  g,
  genesis,
  justify,
  single,
  startNode,
  unknownBlock,
  vote,
} from "../support/test-node.js";

const column = async (db: Database, name: string) =>
  (await db.getValidators()).validators.map((validator: any) => validator[name]);

/** Each validator's highest vote slot, from the decoded blocks. */
function lastVotesIn(blocks: { ssz: Uint8Array }[], validators: number) {
  const last: (number | null)[] = Array(validators).fill(null);
  for (const { ssz } of blocks)
    for (const { aggregationBits, data } of SignedBlock.deserialize(ssz).block.body.attestations)
      for (const index of aggregationBits.getTrueBitIndexes())
        last[index] = Math.max(last[index] ?? 0, Number(data.slot));
  return last;
}

test("a stall is explained by its target's votes and by who is silent", async () => {
  const chain = smallChain({ slots: 53, validators: 6, stalls: [{ from: 15, to: 53 }] });
  const db = await chain.engine();
  const report = await db.getValidators({ nodes: { ream_0: [0, 3], zeam_0: [4, 5] } });
  expect(report.diagnosis).toBe(
    "Finality has stalled: finalized 12, 41 slots ago. Target 48 has 3 of the 4 votes needed. " +
      "Silent since slot 13: ream_0 (validator 3), zeam_0 (validators 4, 5). " +
      "This rests on blocks alone, as this node has no record of listening to those slots.",
  );
  expect(report.validators.map(({ lastVoteSlot }) => lastVoteSlot)).toEqual([
    52, 52, 52, 13, 13, 13,
  ]);
  expect(report.validators[1]).toMatchObject({
    index: 1,
    node: null,
    status: "voting",
    head: { slot: 52, root: chain.at(52).root },
    onChain: true,
    recentVotes: `${"+".repeat(31)}.`,
  });
  expect(await db.metrics()).toContain("\nverity_recent_voters 3\n");
});

test.each([1, 2, 3])(
  "latest votes and proposals match the blocks, asked as they come or at the end (seed %i)",
  async (seed) => {
    const chain = smallChain({
      slots: 400,
      validators: 40,
      seed,
      missedSlotRate: 0.1,
      forkRate: 0.1,
      stalls: [
        { from: 90, to: 130 },
        { from: 330, to: 400 },
      ],
    });
    const live = await open({ genesis: chain.genesis, clock: clockAt(chain.genesis, 401) });
    for (let from = 1; from <= 400; from += 57) {
      await importAll(live, chain.response(from, from + 56));
      expect(await column(live, "lastVoteSlot")).toEqual(
        lastVotesIn(chain.between(0, from + 56), 40),
      );
    }
    const atOnce = await chain.engine({ clock: clockAt(chain.genesis, 401) });
    expect(await atOnce.getValidators()).toEqual(await live.getValidators());

    const canonical = new Set((await live.getCanonicalBlocks(0, 400)).map(({ slot }) => slot));
    const { validators } = await live.getValidators({ windowSlots: 200 });
    for (const { index, proposed, missed, orphaned } of validators) {
      const turns = Array.from({ length: 200 }, (_, at) => 201 + at).filter(
        (slot) => slot % 40 === index,
      );
      const lost = turns.filter((slot) => !canonical.has(slot));
      const built = lost.filter((slot) => chain.between(slot, slot).length > 0);
      expect([proposed, missed, orphaned]).toEqual([5 - lost.length, lost.length, built.length]);
    }
  },
);

test("a vote that finality passed long ago is still a validator's latest, also after a restart", async () => {
  const blocks = [child(g, 1), child(child(g, 1), 2, vote([5], a1), justify(g, a1))];
  for (let slot = 3; slot <= 200; slot++)
    blocks.push(child(blocks.at(-1)!, slot, justify(blocks.at(-2)!, blocks.at(-1)!)));
  const { db, reopen } = await startNode(200, { datadir: scratchFolder() });
  await importAll(db, [responseOf(blocks)]);
  await db.close();
  const reader = await reopen({ readOnly: true });
  expect(await column(reader, "lastVoteSlot")).toEqual([199, 199, 199, 199, null, 1]);
  expect((await reader.getValidators()).diagnosis).toMatch(
    /^Finality is current.* Silent since slot 1 or earlier: validators 4, 5\./,
  );
});

test("votes from gossip count, wherever they point, and a reader beside the node sees them", async () => {
  const { db, add, reopen } = await startNode(9, { datadir: scratchFolder() });
  const [abandoned, side] = [child(g, 2), child(a2, 4)];
  const a5 = child(a3, 5, vote([0, 1, 2, 3], a3));
  await add(a1, abandoned, a2, a3, side, a5);
  const verdicts = await Promise.all([
    db.receiveGossip("attestation", single(vote([0], a5, { slot: 9, source: a2, target: a3 }))),
    db.receiveGossip("aggregate", aggregate(vote([1], a5, { slot: 8, source: a2, target: a3 }))),
    db.receiveGossip("attestation", single(vote([2], side, { slot: 9, source: a2, target: a3 }))),
    db.receiveGossip("attestation", single(vote([3], abandoned, { slot: 9 }))),
    db.receiveGossip("attestation", single(vote([4], unknownBlock, { slot: 9 }))),
    db.receiveGossip("attestation", single(vote([5], abandoned, { slot: 900 }))),
  ]);
  expect(verdicts.map(({ verdict }) => verdict)).toEqual([
    "accept",
    "accept",
    "reject",
    "ignore",
    "ignore",
    "ignore",
  ]);
  await db.receiveGossip(
    "attestation",
    single(vote([2], side, { slot: 9, source: a2, target: side })),
  );

  const report = await db.getValidators();
  expect(report.validators.map(({ lastVoteSlot }) => lastVoteSlot)).toEqual([9, 8, 9, 9, 9, null]);
  expect(report.diagnosis).toContain(
    "Silent, with no vote seen: validator 5. On another branch: validators 2, 3, 4.",
  );
  expect(report.target).toMatchObject({ slot: 3, votes: 2 });
  expect(report.validators[3]!.recentVotes).toBe("+++.....x");
  const readBeside = async () => (await reopen({ readOnly: true })).getValidators();
  await expect.poll(readBeside, { timeout: 60_000, interval: 300 }).toEqual(report);
  await db.close();
  expect(await (await reopen()).getValidators()).toEqual(report);
});

test("a vote whose signature fails is not shown", async () => {
  const verifier = join(scratchFolder(), "verifier.mjs");
  writeFileSync(
    verifier,
    'export const verify = ({ kind, proof }) => kind === "block" || proof[0] === 1;',
  );
  const { db, add } = await startNode(9, { verifier });
  const abandoned = child(g, 2);
  await add(a1, abandoned, a2, a3);
  for (const head of [a3, abandoned, unknownBlock])
    await db.receiveGossip("attestation", single(vote([4], head, { slot: 9 }), 2));
  await db.receiveGossip("attestation", single(vote([5], abandoned, { slot: 9 }), 1));
  expect((await column(db, "lastVoteSlot")).slice(4)).toEqual([null, 9]);
});

test("votes for blocks that this node lacks are not taken for another branch, or for missed slots", async () => {
  const { db, add } = await startNode(20, {});
  await add(a1, a2, a3);
  await db.receiveGossip(
    "aggregate",
    aggregate(vote([0, 1, 2, 3, 4], { ...unknownBlock, slot: 20 })),
  );
  const { diagnosis, validators } = await db.getValidators();
  expect(diagnosis).toMatch(
    /^This node's head is at slot 3, and it lacks the newer blocks .*: validators 0, 1, 2, 3, 4\.$/,
  );
  expect(validators[0]).toMatchObject({
    status: "ahead",
    onChain: false,
    recentVotes: expect.stringMatching(/\.\?$/),
  });
  expect(await column(db, "missed")).toEqual(Array(6).fill(0));
});

test("votes that the transition would skip count for no target, and the rule is named", async () => {
  const { db, add } = await startNode(20, {});
  const a4 = child(a3, 4);
  await add(a1, a2, a3, a4);
  await db.submitAggregate(aggregate(vote([0, 1, 2, 3], a4, { slot: 20, source: a3, target: a4 })));
  await db.submitAggregate(aggregate(vote([4, 5], a4, { slot: 20, source: a2, target: a4 })));
  expect((await db.getValidators()).diagnosis).toContain(
    "Blocks skip the votes of validators 0, 1, 2, 3 by the rule SOURCE_NOT_JUSTIFIED. Target 4 has 2 of the 4 votes needed.",
  );
});

test("a vote in an old side block is found during a stall", async () => {
  const { db } = await startNode(90, {});
  const abandoned = child(g, 2);
  const side = child(abandoned, 10, vote([5], abandoned, { slot: 9 }));
  await importAll(db, [responseOf([a1, abandoned, side, a2, a3, child(a3, 90)])]);
  expect((await column(db, "lastVoteSlot"))[5]).toBe(9);
});

test("nobody is called silent in the first slots", async () => {
  const { db, add } = await startNode(2, {});
  await add(a1, a2);
  expect(await column(db, "status")).toEqual([...Array(4).fill("voting"), "unknown", "unknown"]);
});

test("an old datadir is judged as of its last slot, and says so", async () => {
  const chain = smallChain({ slots: 30, validators: 6, stalls: [{ from: 15, to: 30 }] });
  const db = await chain.engine({ clock: clockAt(chain.genesis, 5000) });
  const { diagnosis, validators } = await db.getValidators();
  expect(diagnosis).toMatch(
    /^Finality has stalled as of slot 30.* nothing after slot 30.* Silent since slot 13: validators 3, 4, 5\./,
  );
  expect(validators.map(({ proposed, missed }) => [proposed, missed])).toEqual(
    Array(6).fill([5, 0]),
  );
  expect(await db.metrics()).toContain("\nverity_recent_voters 0\n");
});

test("a database at genesis or at a checkpoint has a report", async () => {
  const chain = smallChain({ slots: 40, missedSlotRate: 0.2, seed: 4 });
  const full = await chain.engine();
  const clock = clockAt(chain.genesis, 40);
  const { state } = await checkpointOf(full, 40);
  const synced = await open({ genesis: chain.genesis, checkpoint: { state }, clock });
  expect(await column(synced, "missed")).toEqual(await column(full, "missed"));
  expect(await column(await open({ genesis }), "lastVoteSlot")).toEqual(Array(6).fill(null));
});

test("a long list of silent validators is cut short and counted", async () => {
  const db = await smallChain({
    slots: 20,
    validators: 300,
    stalls: [{ from: 1, to: 20 }],
  }).engine();
  expect((await db.getValidators()).diagnosis).toContain(
    "Silent, with no vote seen: validators 150-299 (150 in all).",
  );
});

function nodesIn(text: string | Uint8Array) {
  const path = join(scratchFolder(), "validators.yaml");
  writeFileSync(path, text);
  return readValidatorNodes(path);
}

test.each([
  ["plain", "zeam_0:\n    - 0\n    - 2\nream_0:\n    - 1\nverity_0: []\n"],
  ["wrapped", "validators:\n  zeam_0: [0, 2]\n  ream_0: [1]\n  verity_0:\n"],
  ["from Windows", '\ufeffzeam_0: ["0", 2]\r\nream_0: [1] # one\r\nverity_0: ~\r\n'],
  [
    "annotated",
    "zeam_0:\n  - index: 0\n    pubkey_hex: 1e5\n  - index: 0\n    pubkey_hex: ab\n  - index: 2\nream_0:\n  - index: 1\nverity_0:\n  []\n",
  ],
])("a %s validators file names the nodes", async (_, text) => {
  expect(await nodesIn(text)).toEqual({ zeam_0: [0, 2], ream_0: [1], verity_0: [] });
});

test("a name may have a zero-width non-joiner, as Persian words do", async () => {
  expect(await nodesIn("گره\u200cها: [0]")).toEqual({ "گره\u200cها": [0] });
});

test.each([
  ["a\u202eb: [0]", "printable"],
  ["a: [0]\nb: [0]", "line 2: both a and b have validator 0"],
  ["a: [0]\na: [1]", "not valid YAML"],
  ["a: [0-3]", "line 1 is not a validator's index"],
  ['"\\e[2J": [0]', "printable"],
  ["shuffle: roundrobin\nvalidators:\n  - name: a\n", "shuffle has no list of validators"],
  ["", "expected each node's name"],
  [Buffer.from("\ufeffa: [0]", "utf16le"), "UTF-16"],
])("the validators file %j is refused with its cause", async (text, cause) => {
  await expect(nodesIn(text)).rejects.toThrow(cause);
});

test("nodes of a larger network are refused", async () => {
  await expect((await open({ genesis })).getValidators({ nodes: { a: [6] } })).rejects.toThrow(
    "node a has validator 6",
  );
});
