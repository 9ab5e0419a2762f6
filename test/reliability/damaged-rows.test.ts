import { beforeAll, describe, expect } from "vitest";
import type { Database } from "../../src/main/database/database.js";
import type { Operation } from "../../src/main/engine/backend/backend.js";
import { MemoryBackend } from "../../src/main/engine/backend/memory-backend.js";
import { FAMILIES, tables } from "../../src/main/engine/store/schema.js";
import { Random } from "../../src/main/testing/generate/random.js";
import { toHex } from "../../src/shared/bytes.js";
import { hasCode } from "../../src/shared/errors.js";
import { sha256 } from "../support/files.js";
import { check, pick, withFlip } from "./support/cases.js";
import { withDatabase } from "./support/database.js";
import { Player } from "./support/player.js";
import { Scenario } from "./support/scenario.js";

type Put = Extract<Operation, { type: "put" }>;

const corpus = new Random("damaged rows");
const scenario = new Scenario(corpus, { slots: 14, fromCheckpoint: true });
const player = new Player(scenario, corpus);
const blocks = [...scenario.reference.blocks.values()];
const ids = [
  ...blocks.flatMap(({ root, header }) => [root, toHex(header.stateRoot)]),
  ...Array(scenario.reference.head.slot + 1).keys(),
];
const rows: Put[] = [];
let intactReads: unknown[];

/** What each id reads as, or `corrupt`. */
async function readEach(db: Database): Promise<unknown[]> {
  const reads = ids.flatMap((id) => [
    db
      .getBlock(id)
      .then((block) => block && [block.root, block.canonical, block.ssz && sha256(block.ssz)]),
    db.getState(id).then((state) => state && sha256(state.ssz)),
  ]);
  const settled = await Promise.allSettled(reads);
  return settled.map((read) => {
    if (read.status === "fulfilled") return read.value;
    if (hasCode(read.reason, "DATABASE_CORRUPT")) return "corrupt";
    throw read.reason;
  });
}

beforeAll(async () => {
  const backend = new MemoryBackend(FAMILIES);
  const fill = async (db: Database) => {
    await player.play(db);
    await db.signing.reserve(0, "proposal", 1);
    await db.submitAggregate(scenario.aggregateFor(scenario.reference.head, db.currentSlot()).ssz);
    await db.verify();
    return readEach(db);
  };
  intactReads = await withDatabase(player.options, fill, { backend });
  expect(intactReads).not.toContain("corrupt");
  for (const { name: family } of FAMILIES) {
    for await (const page of backend.scan(family))
      rows.push(...page.map((row): Put => ({ type: "put", family, ...row })));
  }
});

/** Nothing else in the schema says what these should hold. */
const UNCHECKED_TABLES = [tables.knownVotes, tables.pendingVotes, tables.watermarks].map(
  ({ name }) => name,
);
const UNCHECKED_METADATA = ["last_processed_interval", "served_from_slot"];
const IDENTITY = ["schema_version", "chain_fingerprint", "fork_version", "ssz_schema_digest"];
/** Past its offset, a proof is bytes that only a verifier can judge. */
const PROOF_OFFSET_BYTES = 4;

const checkedBytes = ({ family, value }: Put) =>
  family === tables.proofs.name ? PROOF_OFFSET_BYTES : value.length;

const DAMAGES = {
  deleted: (_: Random, { family, key }: Put): Operation => ({ type: "delete", family, key }),
  truncated: (random: Random, row: Put): Operation => ({
    ...row,
    value: row.value.subarray(0, random.integer(0, checkedBytes(row) - 1)),
  }),
  altered: (random: Random, row: Put): Operation => ({
    ...row,
    value: withFlip(random, row.value, random.integer(0, checkedBytes(row) - 1)),
  }),
};

async function expectNoticed(damage: Operation, expected: string): Promise<void> {
  const backend = new MemoryBackend(FAMILIES);
  await backend.write([...rows, damage]);
  const use = async (db: Database) => {
    const reads = await readEach(db);
    expect(reads).toEqual(reads.map((read, at) => (read === "corrupt" ? read : intactReads[at])));
    await db.verify();
  };
  const outcome = await withDatabase(player.options, use, { backend }).catch(
    (error) => error.code ?? error,
  );
  expect(outcome).toBe(expected);
}

describe.each(FAMILIES)("$name", ({ name }) => {
  for (const [kind, damage] of Object.entries(DAMAGES)) {
    if (kind !== "truncated" && UNCHECKED_TABLES.includes(name)) continue;
    check(
      `a row of ${name} that is ${kind} is reported, and never misread`,
      { quick: 3, soak: 30, unit: "damaged rows" },
      (random, index) => {
        const isAmong = (names: string[], { key }: Put) =>
          kind === "altered" && names.includes(String(key));
        const candidates = rows.filter(
          (each) => each.family === name && !isAmong(UNCHECKED_METADATA, each),
        );
        // The first row is often special: genesis, or the anchor.
        const row = index === 0 ? candidates[0]! : pick(random, candidates);
        return expectNoticed(
          damage(random, row),
          isAmong(IDENTITY, row) ? "IDENTITY_MISMATCH" : "DATABASE_CORRUPT",
        );
      },
    );
  }
});
