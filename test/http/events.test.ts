import { once } from "node:events";
import { get as httpGet, type IncomingMessage } from "node:http";
import { createInterface } from "node:readline";
import { expect, onTestFinished, test, vi } from "vitest";
import { deferred } from "../../src/shared/async/promises.js";
import { BitArray, SignedAggregatedAttestation, SignedAttestation } from "../../src/ssz.js";
import { generateChain } from "../../src/testing.js";
import { engineOf, importAll, open } from "../support/engine.js";
import { routesOf } from "./support.js";

const chain = generateChain({ slots: 8, validators: 4, proofBytes: 50 });
const serve = async () => routesOf(await open({ genesis: chain.genesis }));

async function subscribe(url: string, topics: string) {
  const request = httpGet(`${url}/lean/v0/events?topics=${topics}`);
  onTestFinished(() => void request.destroy());
  const response: IncomingMessage = (await once(request, "response"))[0];
  const events: { topic: string; data: any }[] = [];
  const comments: string[] = [];
  let topic = "";
  const lines = createInterface({ input: response }).on("error", () => {});
  lines.on("line", (line) => {
    if (line.startsWith("event: ")) topic = line.slice(7);
    if (line.startsWith("data: ")) events.push({ topic, data: JSON.parse(line.slice(6)) });
    if (line.startsWith(": ")) comments.push(line.slice(2));
  });
  const of = (name: string) => events.filter((each) => each.topic === name).map(({ data }) => data);
  return { response, events, comments, of };
}

const eventually = <T>(read: () => T) => expect.poll(read, { timeout: 60_000 });

test("gossip has its topics, with plain numbers and no signature", async () => {
  const { db, url } = await serve();
  const client = await subscribe(url, "block_gossip,attestation,aggregate,block");
  const { ssz, root } = [...chain.blocks()][0]!;
  for (const _ of [1, 2]) await db.receiveGossip("block", ssz);
  const data = await db.attestationData(1);
  await db.receiveGossip(
    "attestation",
    SignedAttestation.serialize({ validatorIndex: 2n, data, signature: new Uint8Array(2536) }),
  );
  const proof = {
    participants: BitArray.fromBoolArray([true, false, true]),
    proof: Uint8Array.of(1),
  };
  await db.receiveGossip("aggregate", SignedAggregatedAttestation.serialize({ data, proof }));
  const { anchor } = db.status();
  const plain = { slot: 1, head: { slot: 1, root }, target: anchor, source: anchor };
  await eventually(() => client.events).toEqual([
    { topic: "block_gossip", data: { slot: 1, block: root } },
    { topic: "block", data: { slot: 1, block: root } },
    { topic: "attestation", data: { validator_id: 2, data: plain } },
    { topic: "aggregate", data: { participants: [0, 2], data: plain } },
  ]);
});

test("each client gets the topics that it asked for", async () => {
  const { db, url } = await serve();
  const blocks = await subscribe(url, "block");
  const pointers = await subscribe(url, "head,justified_checkpoint&topics=finalized_checkpoint");
  expect(blocks.response.headers["content-type"]).toBe("text/event-stream");
  await importAll(db, chain.response());
  const expected = [...chain.blocks()].map(({ slot, root }) => ({ slot, block: root }));
  await eventually(() => blocks.events).toEqual(expected.map((data) => ({ topic: "block", data })));
  for (const [topic, id] of [
    ["head", "head"],
    ["justified_checkpoint", "justified"],
    ["finalized_checkpoint", "finalized"],
  ] as const) {
    const { slot, root, stateRoot } = (await db.getHeader(id))!;
    expect(slot).toBeGreaterThan(0);
    await eventually(() => pointers.of(topic).at(-1)).toEqual({
      slot,
      block: root,
      state: stateRoot,
    });
  }
  expect(pointers.of("block")).toEqual([]);
});

test("a missing or unknown topic is refused", async () => {
  const { get } = await serve();
  for (const query of ["", "?topics=", "?topics=head,", "?topics=head,votes"])
    expect((await get(`events${query}`)).status, query).toBe(400);
});

test("a client that lags loses the oldest events, and is told how many", async () => {
  const { db, url } = await serve();
  const client = await subscribe(url, "block");
  const { root } = db.status().head;
  for (let slot = 1; slot <= 5000; slot++)
    engineOf(db).events.emit({ name: "block", detail: { slot, root, parentRoot: root } });
  await eventually(() => client.events.at(-1)?.data.slot).toBe(5000);
  expect(client.events).toHaveLength(4096);
  expect(client.comments).toEqual(["dropped 904 events"]);
});

test("streams are bounded, and the last to leave takes the listeners along", async () => {
  const { db, url, get } = await serve();
  const left = deferred();
  const { on } = db;
  vi.spyOn(db, "on").mockImplementation((name, listener) => {
    const stop = on(name, listener);
    return () => left.resolve(stop());
  });
  const clients = await Promise.all(Array.from({ length: 64 }, () => subscribe(url, "head")));
  expect((await get("events?topics=head")).status).toBe(503);
  expect((await get("blocks/0/header")).status).toBe(200);
  for (const { response } of clients) response.destroy();
  await left.promise;
  expect((await get("events?topics=head", { method: "HEAD" })).status).toBe(200);
});
