import type { Type } from "@chainsafe/ssz";
import { expect, test, vi } from "vitest";
import { gather } from "../../src/main/http/responses.js";
import { deferred } from "../../src/shared/async/promises.js";
import { BitArray, BlockHeader, SignedBlock, State } from "../../src/ssz.js";
import { generateChain } from "../../src/testing.js";
import { importAll, open } from "../support/engine.js";
import { asJson, routesOf } from "./support.js";

const chain = generateChain({
  slots: 20,
  validators: 9,
  proofBytes: 70_000,
  forkRate: 0.2,
  stalls: [{ from: 10, to: 20 }],
});

async function serve() {
  const db = await open({ genesis: chain.genesis });
  await importAll(db, chain.response());
  return routesOf(db);
}

const libraryJson = (type: Type<unknown>, ssz: Uint8Array) =>
  JSON.stringify(type.toJson(type.deserialize(ssz))).replace(
    /[A-Z]/g,
    (letter) => `_${letter.toLowerCase()}`,
  );

test("JSON is the SSZ library's, to the byte", async () => {
  const { db, get } = await serve();
  const stored = (await db.getBlock("head"))!;
  const block = SignedBlock.deserialize(stored.ssz!);
  const { attestations } = block.block.body;
  attestations.push({ ...attestations[0]!, aggregationBits: BitArray.fromSingleBit(17, 3) });
  const ssz = SignedBlock.serialize(block);
  vi.spyOn(db, "getBlock").mockResolvedValue({ ...stored, ssz });
  for (const [path, expected] of [
    ["blocks/head", libraryJson(SignedBlock, ssz)],
    ["blocks/head/header", libraryJson(BlockHeader, stored.headerSsz)],
    ["states/head", libraryJson(State, (await db.getState("head"))!.ssz)],
    ["states/genesis", libraryJson(State, (await db.getState(0))!.ssz)],
  ] as const) {
    const response = await get(path, asJson);
    expect(response.headers.get("content-length"), path).toBe(String(expected.length));
    expect(await response.text(), path).toBe(expected);
  }
});

test("other work has its turns while a long text is made", async () => {
  let made = 0;
  function* texts() {
    for (; made < 10_000; made++) yield "x".repeat(100);
  }
  const madeAtNextTurn = new Promise((resolve) => setImmediate(() => resolve(made)));
  expect(Buffer.concat(await gather(texts()))).toHaveLength(1_000_000);
  expect(await madeAtNextTurn).toBeLessThan(1000);
});

test("fork-choice requests that wait together share one reading of the tree", async () => {
  const { db, get } = await serve();
  const gate = deferred();
  const { openView } = db;
  const views = vi.spyOn(db, "openView").mockImplementation(() => {
    const view = openView();
    return { ...view, getForkChoiceTree: () => gate.promise.then(() => view.getForkChoiceTree()) };
  });
  const requests = Array.from({ length: 65 }, () => get("fork_choice"));
  // The one that is refused shows that all the others have arrived.
  expect((await Promise.race(requests)).status).toBe(503);
  gate.resolve();
  const answers = (await Promise.all(requests)).filter(({ ok }) => ok);
  const bodies = new Set(await Promise.all(answers.map((answer) => answer.text())));
  expect([answers.length, bodies.size]).toEqual([64, 1]);
  expect(views.mock.calls.length).toBeLessThanOrEqual(2);
  expect(JSON.parse([...bodies][0]!).nodes).toHaveLength((await db.getForkChoiceTree()).length);
});
