import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { checkpointOf, peerOf, smallChain, withWrongStateRoot } from "../../support/chains.js";
import { engineOf, open, responseOf } from "../../support/engine.js";
import { scratchFolder } from "../../support/files.js";

const chain = smallChain({ slots: 20 });
const { genesis } = chain;

/** A verifier that runs `statement` for the block of slot 10, and accepts every other. */
function verifierThat(statement: string): string {
  const path = join(scratchFolder(), "verifier.mjs");
  const body = `if (claims.at(-1).slot === 10n) ${statement}; return true;`;
  writeFileSync(path, `export function verify({ claims }) { ${body} }`);
  return path;
}

test("a bad proof is reported before a wrong state root", async () => {
  const db = await open({ genesis, verifier: verifierThat("return false"), workers: 2 });
  const blocks = [...chain.between(1, 9), withWrongStateRoot(chain.at(10))];
  expect(await db.importResponse([responseOf(blocks)])).toMatchObject({
    imported: 9,
    failure: { code: "INVALID_BLOCK_PROOF", slot: 10 },
  });
  expect(engineOf(db).slabs.inUse).toBe(0);
});

test("the proofs of an anchor and of backfilled blocks are verified too", async () => {
  const server = await chain.engine();
  const options = { genesis, verifier: verifierThat("return false"), workers: 1 };
  const refused = open({ ...options, checkpoint: await checkpointOf(server, 10) });
  await expect(refused).rejects.toMatchObject({ code: "INVALID_BLOCK_PROOF" });
  const db = await open({ ...options, checkpoint: await checkpointOf(server, 20) });
  expect(await db.syncFrom([peerOf(server)], { backfill: true })).toMatchObject({
    backfilled: 9,
    servedFromSlot: 20,
    faults: [{ code: "INVALID_BLOCK_PROOF", slot: 10, invalid: true }],
  });
});

test("a verifier that breaks ends the sync, and no peer is blamed", async () => {
  const db = await open({ genesis, verifier: verifierThat("throw new Error()"), workers: 1 });
  const syncing = db.syncFrom([peerOf(await chain.engine())]);
  await expect(syncing).rejects.toMatchObject({ code: "VERIFIER_FAILED" });
  expect(db.status().head.slot).toBe(9);
});
