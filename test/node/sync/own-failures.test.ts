import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { setImmediate } from "node:timers/promises";
import { expect, test } from "vitest";
import { checkpointOf, smallChain, withoutProof } from "../../support/chains.js";
import { open, responseOf } from "../../support/engine.js";
import { scratchFolder } from "../../support/files.js";

const chain = smallChain({ slots: 30 });
const { genesis, tip } = chain;
const proofless = chain.peer("proofless", (blocks) => [responseOf(blocks.map(withoutProof))]);

function openVerifying(body: string, checkpoint?: Awaited<ReturnType<typeof checkpointOf>>) {
  const verifier = join(scratchFolder(), "verifier.mjs");
  writeFileSync(verifier, `let calls = 0; export function verify({ proof, claims }) { ${body} }`);
  return open({ genesis, verifier, checkpoint, workers: 1 });
}

test("a verifier that throws once is asked again, and no peer is blamed", async () => {
  const db = await openVerifying('if (++calls === 10) throw new Error("once"); return true;');
  const result = await db.syncFrom([chain.peer("honest")]);
  expect(result).toMatchObject({ outcome: "synced", head: tip, faults: [] });
});

test("failures on different blocks do not add up", async () => {
  const failures = "(globalThis.left ??= { 21: 1, 19: 2 })";
  const checkpoint = await checkpointOf(await chain.engine(), 20);
  const db = await openVerifying(
    `if (${failures}[claims.at(-1).slot]-- > 0) throw new Error("now"); return true;`,
    checkpoint,
  );
  const result = await db.syncFrom([chain.peer("honest")], { backfill: true });
  expect(result).toMatchObject({ outcome: "synced", servedFromSlot: 0, faults: [] });
});

test("a proof that always breaks the verifier is fetched from another peer", async () => {
  const db = await openVerifying('if (proof.length === 0) throw new Error("empty"); return true;');
  const result = await db.syncFrom([proofless, chain.peer("honest")]);
  expect(result).toMatchObject({ outcome: "synced", head: tip, faults: [] });
});

test("a peer that says it has no proof has not lied", async () => {
  const db = await openVerifying("return proof.length > 0;");
  expect(await db.syncFrom([proofless, chain.peer("honest")])).toMatchObject({
    head: tip,
    faults: [{ peer: "proofless", code: "INVALID_BLOCK_PROOF", invalid: false }],
  });
});

test("the time that our own thread is held up counts against no peer", async () => {
  const peer = chain.peer("honest", async function* (blocks) {
    await setImmediate();
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 1200);
    for (let turns = 0; turns < 3; turns++) await setImmediate();
    yield responseOf(blocks);
  });
  const result = await (await open({ genesis })).syncFrom([peer], { timeoutMs: 1000 });
  expect(result).toMatchObject({ outcome: "synced", faults: [] });
});
