import { once } from "node:events";
import { createServer, get, type IncomingMessage } from "node:http";
import type { AddressInfo } from "node:net";
import { buffer } from "node:stream/consumers";
import { z } from "zod";
import { fromHex } from "../../../../shared/bytes.js";
import { firstIntervalOf } from "../../../../shared/clock.js";
import { present } from "../../../../shared/errors.js";
import { SignedBlock, State } from "../../../../shared/ssz/containers.js";
import { decodeSsz, signedBlockOf } from "../../../../shared/ssz/values.js";
import { proposerOf } from "../../../../shared/transition/apply-block.js";
import type { Database } from "../../../database/database.js";
import { createHttpHandler } from "../../../http/routes.js";
import { generateChain } from "../../generate/generate-chain.js";
import { expectEqual, type Verdict } from "../assertions.js";
import { hexBytes } from "../json-values.js";
import { VectorDatabase } from "../vector-database.js";

/** The chain below the anchor is built block by block, each with its whole state. */
const MAX_ANCHOR_SLOT = 4096;

const routeVector = z.object({ endpoint: z.string(), method: z.string().default("GET") });
const responseVector = z.object({
  genesisParams: z.object({
    numValidators: z.int(),
    genesisTime: z.int(),
    anchorSlot: z.int().min(0).max(MAX_ANCHOR_SLOT).default(0),
  }),
  expectedStatusCode: z.int(),
  expectedContentType: z.string(),
  expectedBody: z.unknown().optional(),
});
type GenesisParams = z.output<typeof responseVector>["genesisParams"];

const LOOPBACK = "127.0.0.1";
/** An anchor with an empty proof has no block to serve. */
const STAND_IN_PROOF = Uint8Array.of(0);

/** Replaces each root by the order of its first appearance, since a vector's keys are not known. */
function withNumberedRoots(json: unknown, roots = new Map<string, number>()): unknown {
  if (Array.isArray(json)) return json.map((item) => withNumberedRoots(item, roots));
  if (typeof json === "object" && json !== null) {
    const fields = Object.entries(json).sort(([a], [b]) => (a < b ? -1 : 1));
    return Object.fromEntries(fields.map(([key, value]) => [key, withNumberedRoots(value, roots)]));
  }
  if (typeof json !== "string" || !/^0x(?!0{64})[0-9a-f]{64}$/.test(json)) return json;
  if (!roots.has(json)) roots.set(json, roots.size);
  return `root ${roots.get(json)}`;
}

const asJson = (body: Buffer, expected: unknown): void =>
  expectEqual(
    "the body",
    withNumberedRoots(JSON.parse(body.toString("utf8"))),
    withNumberedRoots(expected),
  );

function asSsz(outline: (ssz: Buffer) => object): (body: Buffer, expected: unknown) => void {
  return (body, expected) =>
    expectEqual("the body", outline(body), outline(hexBytes.parse(expected)));
}

/** How each route's body is compared. Clients share only some metrics, so their names are not. */
const ROUTES = new Map<string, ((body: Buffer, expected: unknown) => void) | undefined>([
  ["/lean/v0/health", asJson],
  ["/lean/v0/checkpoints/justified", asJson],
  ["/lean/v0/fork_choice", asJson],
  [
    "/lean/v0/states/finalized",
    asSsz((ssz) => {
      const { config, slot, validators } = decodeSsz(State, ssz);
      return { config, slot, validatorCount: validators.length, sizeBytes: ssz.length };
    }),
  ],
  ["/lean/v0/blocks/finalized", asSsz((ssz) => ({ slot: decodeSsz(SignedBlock, ssz).block.slot }))],
  ["/metrics", undefined],
]);

/** A database anchored at the end of a chain of empty blocks. */
async function openAnchored({
  numValidators,
  genesisTime,
  anchorSlot,
}: GenesisParams): Promise<Database> {
  const { validators } = generateChain({ slots: 1, validators: numValidators }).genesis;
  const genesis = { genesisTime, validators };
  const source = await VectorDatabase.open({ genesis, anchorSlot: 0 });
  try {
    let state = present(await source.db.getState("genesis"), "the genesis state");
    let block: Uint8Array | undefined;
    await source.advance(firstIntervalOf(anchorSlot), false);
    for (let slot = 1; slot <= anchorSlot; slot++) {
      const trial = await source.db.tryBlock({
        slot: BigInt(slot),
        proposerIndex: BigInt(proposerOf(slot, numValidators)),
        parentRoot: fromHex(state.blockRoot),
        body: { attestations: [] },
      });
      state = trial.state;
      block = signedBlockOf(trial.block, STAND_IN_PROOF);
      await source.db.importBlock(block);
    }
    return (
      await VectorDatabase.open({ genesis, anchorSlot, checkpoint: { state: state.ssz, block } })
    ).db;
  } finally {
    await source.db.close();
  }
}

/** The handler is Node's kind, so it gets a server of its own for one request. */
async function request(
  db: Database,
  path: string,
): Promise<{ response: IncomingMessage; body: Buffer }> {
  const server = createServer(createHttpHandler(db)).listen(0, LOOPBACK);
  try {
    await once(server, "listening");
    const { port } = server.address() as AddressInfo;
    const [response] = await once(get({ host: LOOPBACK, port, path, agent: false }), "response");
    return { response, body: await buffer(response) };
  } finally {
    server.close().closeAllConnections();
  }
}

export async function checkApiEndpoint(vector: unknown): Promise<Verdict> {
  const { endpoint, method } = routeVector.parse(vector);
  if (method !== "GET" || !ROUTES.has(endpoint))
    return { skipped: "the route belongs to the node" };
  const { genesisParams, expectedStatusCode, expectedContentType, expectedBody } =
    responseVector.parse(vector);
  const db = await openAnchored(genesisParams);
  const { response, body } = await request(db, endpoint).finally(() => db.close());
  expectEqual("the status", response.statusCode, expectedStatusCode);
  expectEqual("the content type", response.headers["content-type"], expectedContentType);
  if (expectedStatusCode === 200) ROUTES.get(endpoint)?.(body, expectedBody);
  return "passed";
}
