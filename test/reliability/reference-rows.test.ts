import { expect, test } from "vitest";
import { MemoryBackend } from "../../src/main/engine/backend/memory-backend.js";
import { anchorBatch } from "../../src/main/engine/chain/writes/anchor-rows.js";
import { genesisAnchor } from "../../src/main/engine/genesis/anchor.js";
import { FAMILIES } from "../../src/main/engine/store/schema.js";
import { DEFAULT_PARAMETERS } from "../../src/shared/chain-parameters.js";
import { generateChain } from "../../src/testing.js";
import { backendOf, dumpTables, importAll, open } from "../support/engine.js";
import { RowMaker } from "./support/reference/rows.js";

test("a plain implementation writes the very rows that the engine writes", {
  tags: "long",
}, async () => {
  const chain = generateChain({
    slots: 1100,
    validators: 7,
    proofBytes: 40,
    forkRate: 0.2,
    missedSlotRate: 0.1,
    stalls: [{ from: 50, to: 120 }],
  });
  const db = await open({ genesis: chain.genesis });
  await importAll(db, chain.response());
  const anchor = genesisAnchor(chain.genesis);
  const backend = new MemoryBackend(FAMILIES);
  await backend.write(anchorBatch(anchor, DEFAULT_PARAMETERS).operations);
  const maker = new RowMaker(anchor.state);
  for (const { ssz } of chain.blocks()) {
    maker.addBlock(Buffer.from(ssz));
    await backend.write(maker.takeGroup().operations);
  }

  const [ours, theirs] = await Promise.all([dumpTables(backendOf(db)), dumpTables(backend)]);
  // Only the engine ticks.
  const interval = Buffer.from("last_processed_interval").toString("hex");
  theirs.metadata![interval] = ours.metadata![interval]!;
  expect(theirs).toEqual(ours);
});
