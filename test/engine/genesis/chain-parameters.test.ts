import { createHash } from "node:crypto";
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import {
  type Database,
  decodeAny,
  diffStates,
  encodeGossip,
  formatGenesis,
  type OpenOptions,
  readGenesis,
  readResponseFile,
  toHex,
  traceTransition,
} from "../../../src/index.js";
import { containersOf } from "../../../src/ssz.js";
import { type GenerateOptions, generateChain } from "../../../src/testing.js";
import { routesOf } from "../../http/support.js";
import { importAll, open } from "../../support/engine.js";
import { scratchFolder, sharedPath } from "../../support/files.js";
import { needsSharedData } from "../../support/needs.js";

const chainOf = (options: Partial<GenerateOptions>) =>
  generateChain({ slots: 12, validators: 4, proofBytes: 32, ...options });
const MISMATCH = { code: "IDENTITY_MISMATCH" };

function fileWith(content: string | Uint8Array): string {
  const path = join(scratchFolder(), "file");
  writeFileSync(path, content);
  return path;
}

describe("a chain with 32-byte keys that another client built", needsSharedData, () => {
  const path = (...parts: string[]) => sharedPath("chains", "short-keys", ...parts);
  const expected = () => JSON.parse(readFileSync(path("expected.json"), "utf8"));

  async function importAndCheck(options: Partial<OpenOptions>): Promise<Database> {
    const { head, justified, finalized, stateSszSha256, genesisStateRoot } = expected();
    const given = { datadir: scratchFolder(), inMemory: false };
    const first = await open({ ...given, genesis: path("config.yaml"), ...options });
    for (const name of readdirSync(path("ranges")))
      expect(
        (await first.importResponse(readResponseFile(path("ranges", name)))).failure,
      ).toBeUndefined();
    await first.close();
    const db = await open(given);
    expect(db.status()).toMatchObject({ head, justified, finalized });
    expect([db.scheme.name, db.identity.chainFingerprint]).toEqual(["leanvm", genesisStateRoot]);
    const states = Object.entries(stateSszSha256).filter(
      ([slot]) => +slot >= db.status().anchor.slot,
    );
    expect(states.length).toBeGreaterThan(8);
    for (const [slot, digest] of states)
      expect(
        createHash("sha256")
          .update((await db.getState(+slot))!.ssz)
          .digest("hex"),
      ).toBe(digest);
    await db.verify();
    return db;
  }

  test("gives its answers from genesis, and takes its gossip", async () => {
    const db = await importAndCheck({});
    const votes: unknown[] = [];
    db.on("vote", ({ kind, voters }) => votes.push([kind, voters]));
    await db.submitAttestation(readFileSync(path("gossip", "attestation.ssz")));
    await db.submitAggregate(readFileSync(path("gossip", "aggregation.ssz")));
    const { validator, participants } = expected().gossip;
    expect(votes).toEqual([
      ["attestation", [validator]],
      ["aggregate", participants],
    ]);
  });

  test("gives them from its checkpoint", async () => {
    const checkpoint = {
      state: path("checkpoint", "state.ssz"),
      block: path("checkpoint", "block.ssz"),
    };
    expect((await importAndCheck({ checkpoint })).status().checkpoint).toEqual(
      expected().checkpoint,
    );
  });
});

test.each([
  ["MILLISECONDS_PER_SLOT: 8_000", 8000],
  ["SECONDS_PER_SLOT: 1", 1000],
  ["seconds_per_slot: '1.005'", 1005],
  ["SECONDS_PER_SLOT: 2\nMILLISECONDS_PER_SLOT: 2000", 2000],
])("config.yaml with %j has slots of %i ms", async (line, slotMs) => {
  const file = fileWith(`${line}\n${formatGenesis(chainOf({}).genesis)}`);
  expect((await readGenesis(file)).slotMs).toBe(slotMs);
});

test("the parameters are stored, and only the subnets may change", async () => {
  const genesis = {
    ...chainOf({ scheme: "leanvm", slotMs: 1000 }).genesis,
    attestationCommitteeCount: 4,
  };
  const place = { datadir: scratchFolder(), inMemory: false };
  const reopen = async (options: Partial<OpenOptions>) => {
    const db = await open({ ...place, ...options });
    await db.close();
    return db;
  };
  await reopen({ genesis });
  const db = await reopen({});
  expect(db).toMatchObject({
    scheme: { name: "leanvm" },
    slotMs: 1000,
    attestationCommitteeCount: 4,
  });
  expect(await readGenesis(fileWith(formatGenesis(db.getGenesis())))).toMatchObject({
    slotMs: 1000,
    attestationCommitteeCount: 4,
  });

  await expect(reopen({ genesis: { ...genesis, slotMs: undefined } })).rejects.toMatchObject({
    ...MISMATCH,
    message: expect.stringContaining("1000 ms, not 4000 ms"),
  });
  await expect(reopen({ genesis: chainOf({ slotMs: 1000 }).genesis })).rejects.toMatchObject({
    ...MISMATCH,
    message: expect.stringContaining("32-byte keys"),
  });
  await reopen({ genesis: { ...genesis, attestationCommitteeCount: 3 }, readOnly: true });
  expect((await reopen({})).attestationCommitteeCount).toBe(4);
  await reopen({ genesis: { ...genesis, attestationCommitteeCount: 2 } });
  expect((await reopen({})).attestationCommitteeCount).toBe(2);
});

test("one process holds two kinds of chain, each with its own clock, states and routes", async () => {
  // Nine validators of one scheme take as many bytes as fourteen of the other.
  const kinds = [
    { scheme: "leansig", validators: 9, slotMs: 8000 },
    { scheme: "leanvm", validators: 14, slotMs: 1000 },
  ] as const;
  const states: Uint8Array[] = [];
  for (const kind of kinds) {
    const chain = chainOf(kind);
    const clock = () => (chain.genesis.genesisTime + 100) * 1000;
    const db = await open({ genesis: chain.genesis, clock });
    await importAll(db, chain.response());
    expect(db.currentSlot()).toBe(Math.floor(100_000 / kind.slotMs));
    const { ssz, root, validatorCount } = (await db.getState(11))!;
    const { State } = containersOf(db.scheme);
    expect([validatorCount, toHex(State.hashTreeRoot(State.deserialize(ssz)))]).toEqual([
      kind.validators,
      root,
    ]);
    expect(decodeAny(ssz).values).toMatchObject([{ type: "State", scheme: kind.scheme }]);
    expect(traceTransition(ssz, (await db.getBlock(12))!.ssz!).error).toBeUndefined();
    const { claims } = await db.buildBlock(13);
    expect(claims.at(-1)!.publicKeys.map(toHex)).toEqual([
      toHex(chain.genesis.validators[13 % kind.validators]!.proposalPublicKey),
    ]);

    const { url } = await routesOf(db);
    const get = async (route: string): Promise<any> =>
      (await fetch(`${url}/lean/v0/${route}`, { headers: { accept: "application/json" } })).json();
    expect((await get("config/spec")).MILLISECONDS_PER_INTERVAL).toBe(kind.slotMs / 5);
    expect((await get("states/head")).validators).toHaveLength(kind.validators);
    states.push(ssz);
  }
  expect(diffStates(states[0]!, states[1]!).differences).toMatchObject([{ path: "scheme" }]);
});

test("a checkpoint, a vote and a watermark of the other scheme are named as such", async () => {
  const [long, short] = [chainOf({}), chainOf({ scheme: "leanvm" })];
  const signing = { allowVolatileSigning: true, trustWatermarks: true };
  const [db, other] = [
    await open({ genesis: long.genesis, ...signing }),
    await open({ genesis: short.genesis, ...signing }),
  ];
  const checkpoint = { state: (await other.getState("genesis"))!.ssz };
  await expect(open({ genesis: long.genesis, checkpoint })).rejects.toThrow(
    "it has the leanvm scheme",
  );
  expect(await db.receiveGossip("attestation", new Uint8Array(1344))).toMatchObject({
    verdict: "reject",
    message: expect.stringContaining("signed in the leanvm scheme"),
  });

  await other.signing.reserve(1, "proposal", 5);
  await expect(db.signing.import(other.signing.export())).rejects.toThrow("has 32 bytes");
  const place = { datadir: scratchFolder(), inMemory: false };
  const unrelated = await open({
    ...place,
    genesis: chainOf({ scheme: "leanvm", seed: 2 }).genesis,
  });
  expect(await unrelated.signing.import(other.signing.export())).toBe(1);
  await unrelated.close();
  expect((await open(place)).signing.export().otherKeys).toEqual([
    { publicKey: toHex(short.genesis.validators[1]!.proposalPublicKey), slot: 5 },
  ]);
});

test("checkpoint files are read in any form that decode reads, and a wrong one is named", async () => {
  const chain = chainOf({});
  const { genesis } = chain;
  const source = await open({ genesis });
  await importAll(source, chain.response());
  const [state, block] = [(await source.getState(8))!.ssz, (await source.getBlock(8))!.ssz!];
  const checkpoint = {
    state: fileWith(encodeGossip(state)),
    block: fileWith([...chain.response()][7]!),
  };
  expect((await open({ genesis, checkpoint })).status()).toMatchObject({
    anchor: { slot: 8 },
    servedFromSlot: 8,
  });
  await expect(open({ genesis, checkpoint: { state: fileWith(block) } })).rejects.toThrow(
    "holds a SignedBlock, and not one State",
  );
  await expect(open({ genesis, checkpoint: { state: fileWith('{"slot": 8}') } })).rejects.toThrow(
    "It is text",
  );
  await expect(open({ genesis: fileWith(state) })).rejects.toThrow("holds a State in SSZ");
});

test("a function as the verifier, and a misspelt option of a sync, are named", async () => {
  const { genesis } = chainOf({});
  await expect(open({ genesis, verifier: (() => true) as any })).rejects.toThrow(
    "path or URL of a module",
  );
  const db = await open({ genesis });
  await expect(db.syncFrom([], { backFill: true } as any)).rejects.toThrow("named backFill");
});
