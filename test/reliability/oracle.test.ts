import { expect } from "vitest";
import { MemoryBackend } from "../../src/main/engine/backend/memory-backend.js";
import { FAMILIES, tables } from "../../src/main/engine/store/schema.js";
import { TableReader } from "../../src/main/engine/store/tables.js";
import { asBuffer } from "../../src/shared/bytes.js";
import { sha256 } from "../support/files.js";
import { check } from "./support/cases.js";
import { withDatabase } from "./support/database.js";
import { Player } from "./support/player.js";
import type { ReferenceBlock, Votes } from "./support/reference/chain.js";
import { Scenario } from "./support/scenario.js";

const voteRows = (votes: Votes) =>
  votes.flatMap((vote, validator) => (vote ? [[validator, asBuffer(vote.ssz)]] : []));

const canonicalRows = ({ parent, slot, root }: ReferenceBlock): unknown[] => [
  ...(parent ? canonicalRows(parent) : []),
  [slot, root],
];

check(
  "random trees, votes and ticks give the heads and states of the straightforward implementation",
  { quick: 8, soak: 200, unit: "trees", tags: "long" },
  async (random, index) => {
    const scenario = new Scenario(random, { slots: 40, fromCheckpoint: index % 3 === 0 });
    const { reference } = scenario;
    const player = new Player(scenario, random);
    const backend = new MemoryBackend(FAMILIES);
    for (const steps = [...scenario.steps]; steps.length > 0; ) {
      const untilRestart = steps.splice(0, random.integer(1, 40));
      await withDatabase(player.options, (db) => player.play(db, untilRestart), { backend });
    }

    const reader = new TableReader(backend);
    expect(await reader.all(tables.knownVotes)).toEqual(voteRows(reference.known));
    expect(await reader.all(tables.pendingVotes)).toEqual(voteRows(reference.pending));
    // The reference has no states below its checkpoint.
    const isFromAnchor = (slot: number) => 5 * slot >= scenario.firstInterval;
    const parents = (await reader.all(tables.parents)).filter(([{ slot }]) => isFromAnchor(slot));
    expect(parents).toHaveLength(reference.blocks.size);
    const canonical = await reader.all(tables.canonical);
    const fromAnchor = canonical.filter(([slot]) => isFromAnchor(slot));
    expect(fromAnchor).toEqual(canonicalRows(reference.head));
    await withDatabase(
      player.options,
      async (db) => {
        await db.verify();
        for (const { root, state } of reference.blocks.values())
          expect(sha256((await db.getState(root))!.ssz)).toBe(sha256(state.serialize()));
      },
      { backend },
    );
  },
);
