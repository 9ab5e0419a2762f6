import { join } from "node:path";
import { BitArray } from "@chainsafe/ssz";
import { expect, test } from "vitest";
import { FAMILIES } from "../../../src/main/engine/store/schema.js";
import * as ssz from "../../../src/shared/ssz/containers.js";
import { clockAt, smallChain } from "../../support/chains.js";
import { backendOf, importAll, open } from "../../support/engine.js";
import { fileDigests, scratchFolder } from "../../support/files.js";
import { hex, openRocksDb, put, rowsOf } from "./support.js";

/** A change here makes every existing database unreadable. */
const SCHEMA_DIGEST = "2d8c194fe8c3ff140858a9da8d9ffe2559101d80fd120872ac78351121dd4168";

const digits = (bytes: Uint8Array) => Buffer.from(bytes).toString("hex");
const ascii = (name: string) => digits(Buffer.from(name));
const bigEndian = (value: number | bigint) => value.toString(16).padStart(16, "0");
const littleEndian = (value: number) => digits(hex(bigEndian(value)).reverse());

test("the twelve tables hold exactly the keys and values of the schema", async () => {
  const chain = smallChain({
    slots: 1030,
    missedSlotRate: 0.95,
    stalls: [{ from: 900, to: 1030 }],
  });
  const db = await open({
    datadir: scratchFolder(),
    genesis: chain.genesis,
    clock: clockAt(chain.genesis, 1030),
  });
  await importAll(db, chain.response());
  await db.signing.reserve(3, "attestation", 258);
  await db.signing.reserve(3, "proposal", 259);
  const data = await db.attestationData(1030);
  const proof = { participants: BitArray.fromSingleBit(4, 3), proof: Buffer.of(1) };
  await db.submitAggregate(ssz.SignedAggregatedAttestation.serialize({ data, proof }));

  const expected: Record<string, Record<string, string>> = {};
  const row = (table: string, key: string, value: string | Uint8Array) => {
    expected[table] = {
      ...expected[table],
      [key]: typeof value === "string" ? value : digits(value),
    };
  };
  const stateAt = async (slot: number) =>
    ssz.State.deserialize((await db.getState(slot))?.ssz ?? hex(""));
  const stateRoot = ssz.State.hashTreeRoot(await stateAt(0));
  const genesis = {
    slot: 0n,
    proposerIndex: 0n,
    parentRoot: Buffer.alloc(32),
    stateRoot,
    body: { attestations: [] },
  };
  const signedBlocks = chain.blocks.map((block) => ssz.SignedBlock.deserialize(block.ssz));
  const { head, justified, finalized, safeTarget } = db.status();
  const firstPast1024 = chain.between(1024, 1030)[0]?.slot;
  for (const { block, proof } of [{ block: genesis, proof: undefined }, ...signedBlocks]) {
    const root = digits(ssz.Block.hashTreeRoot(block));
    const slot = Number(block.slot);
    const state = await stateAt(slot);
    const bodyRoot = ssz.BlockBody.hashTreeRoot(block.body);
    expect(digits(ssz.State.hashTreeRoot(state))).toBe(digits(block.stateRoot));
    row("block_headers", root, ssz.BlockHeader.serialize({ ...block, bodyRoot }));
    row("block_bodies", root, ssz.BlockBody.serialize(block.body));
    row("canonical_blocks", bigEndian(slot), root);
    row("state_roots", digits(block.stateRoot), root);
    row("fork_choice_blocks", bigEndian(slot) + root, block.parentRoot);
    if (slot === 0 || slot === firstPast1024)
      row("state_snapshots", root, ssz.State.serialize(state));
    if (!proof) continue;
    row("block_proofs", bigEndian(slot) + root, ssz.MultiMessageAggregate.serialize(proof));
    row(
      "state_diffs",
      root,
      ssz.StateDiff.serialize({ ...state, baseBlockRoot: block.parentRoot }),
    );
    for (const { aggregationBits, data } of block.body.attestations) {
      if (data.head.slot <= finalized.slot) continue;
      for (const voter of aggregationBits.getTrueBitIndexes())
        row("known_votes", bigEndian(voter), ssz.AttestationData.serialize(data));
    }
  }
  row("pending_votes", bigEndian(3), ssz.AttestationData.serialize(data));
  row("signing_watermarks", `${bigEndian(3)}00`, "0201000000000000");
  row("signing_watermarks", `${bigEndian(3)}01`, "0301000000000000");
  for (const [name, value] of Object.entries({
    schema_version: "02000000",
    chain_fingerprint: stateRoot,
    fork_version: "0400000000000000",
    ssz_schema_digest: SCHEMA_DIGEST,
    head: head.root.slice(2),
    safe_target: safeTarget.root.slice(2),
    latest_justified: justified.root.slice(2) + littleEndian(justified.slot),
    latest_finalized: finalized.root.slice(2) + littleEndian(finalized.slot),
    served_from_slot: littleEndian(0),
    last_processed_interval: littleEndian(5 * 1030),
  })) {
    row("metadata", ascii(name), value);
  }

  expect(FAMILIES.map(({ name }) => name).sort()).toEqual(Object.keys(expected).sort());
  for (const [table, rows] of Object.entries(expected))
    expect(Object.fromEntries(await rowsOf(backendOf(db), table)), table).toEqual(rows);
});

test.each([
  ["schema_version", "03000000", "IDENTITY_MISMATCH"],
  ["schema_version", "01000000", "IDENTITY_MISMATCH"],
  ["fork_version", littleEndian(5), "IDENTITY_MISMATCH"],
  ["ssz_schema_digest", "00".repeat(32), "IDENTITY_MISMATCH"],
  ["chain_fingerprint", "00".repeat(32), "IDENTITY_MISMATCH"],
  ["schema_version", "01", "DATABASE_CORRUPT"],
  ["stray_key", "01", "DATABASE_CORRUPT"],
])("a database with %s = %s is refused untouched", async (name, value, code) => {
  const options = { datadir: scratchFolder(), genesis: smallChain({ slots: 1 }).genesis };
  await (await open(options)).close();
  const folder = join(options.datadir, "chain");
  const backend = await openRocksDb(folder, "read-write", FAMILIES);
  await backend.write([put("metadata", ascii(name), value)]);
  await backend.close();
  const before = fileDigests(folder);
  await expect(open(options)).rejects.toMatchObject({
    code,
    message: expect.stringContaining(value === "01000000" ? "ssz_schema_digest" : name),
  });
  expect(fileDigests(folder)).toEqual(before);
});
