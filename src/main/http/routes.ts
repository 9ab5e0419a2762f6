import type { IncomingMessage, ServerResponse } from "node:http";
import { getRequestListener } from "@hono/node-server";
import { type Context, Hono } from "hono";
import type { ContentfulStatusCode } from "hono/utils/http-status";
import { type BlockId, type Database, parseBlockId, type WeightedBlock } from "../../index.js";
import { type ErrorCode, messageOf, VerityError } from "../../shared/errors.js";
import { plainVotesOf } from "../../shared/ssz/attestation-data.js";
import { BlockHeader, containersOf, SignedBlock } from "../../shared/ssz/containers.js";
import { signedBlockOf } from "../../shared/ssz/values.js";
import { createDiagnosticRoutes } from "./diagnostic-routes.js";
import { streamEvents } from "./event-stream.js";
import { refuseOtherHosts } from "./host-check.js";
import { createModuleRoutes } from "./module-routes.js";
import { createNodeRoutes } from "./node-routes.js";
import type { HttpOptions } from "./options.js";
import { createPageRoutes } from "./page-routes.js";
import { refuseMissing } from "./refuse-missing.js";
import { limitInFlight, type NodeEnv } from "./response-limit.js";
import { gather, sendContainer, sendJson, shareAnswer } from "./responses.js";

function* jsonOf(blocks: readonly WeightedBlock[], rest: object): Generator<string> {
  yield '{"nodes":[';
  for (const [at, { root, slot, parentRoot, proposerIndex, weight }] of blocks.entries()) {
    const node = { root, slot, parent_root: parentRoot, proposer_index: proposerIndex, weight };
    yield `${at > 0 ? "," : ""}${JSON.stringify(node)}`;
  }
  yield `],${JSON.stringify(rest).slice(1)}`;
}

async function forkChoiceJson(db: Database): Promise<Buffer[]> {
  const view = db.openView();
  const { head, justified, finalized, safeTarget } = view.status();
  const blocks = await view.getForkChoiceTree().finally(() => view.close());
  return gather(
    jsonOf(blocks, {
      head: head.root,
      justified,
      finalized,
      safe_target: safeTarget.root,
      validator_count: db.validatorCount,
    }),
  );
}

/** A state takes up to 10 MB, twice that as JSON, and a turn of a worker that ingest also needs. */
const MAX_STATE_RESPONSES = 8;
/** A block takes up to 1 MB. */
const MAX_OTHER_RESPONSES = 64;
const MAX_EVENT_STREAMS = 64;

/** The browser loads nothing from elsewhere, runs no script that a peer's text may hold, and shows no answer in a frame. */
const CONTENT_POLICY =
  "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; base-uri 'none'; frame-ancestors 'none'";

const STATUS_OF: Partial<Record<ErrorCode, ContentfulStatusCode>> = {
  INVALID_ARGUMENT: 400,
  NOT_FOUND: 404,
  READ_ONLY: 405,
  BUSY: 503,
  CLOSED: 503,
  DATABASE_CHANGED: 503,
};

function found<T>(value: T | undefined, what: string): T {
  if (value === undefined) throw new VerityError("NOT_FOUND", `no such ${what} is stored`);
  return value;
}

/** With an empty proof if none is held, since other clients' checkpoint sync fails on a 404. */
async function finalizedBlock(db: Database): Promise<Uint8Array> {
  const { ssz, headerSsz, body } = found(await db.getBlock("finalized"), "block");
  if (ssz) return ssz;
  const block = { ...BlockHeader.deserialize(headerSsz), body: found(body, "block's body") };
  return signedBlockOf(block);
}

function sendError(db: Database, c: Context, error: unknown): Response {
  const code = error instanceof VerityError ? error.code : undefined;
  const status = (code && STATUS_OF[code]) ?? 500;
  if (status === 503) c.header("Retry-After", "1");
  if (status === 405) c.header("Allow", "GET, HEAD");
  if (status !== 500) return c.json({ error: { code, message: messageOf(error) } }, status);
  // The details can name the node's files, so they go to its log alone.
  db.logger.error(`cannot answer an HTTP request: ${messageOf(error)}`);
  return c.json({ error: { code: code ?? "INTERNAL_ERROR", message: "see the node's log" } }, 500);
}

function createRoutes(db: Database, options: HttpOptions): Hono<NodeEnv> {
  const states = limitInFlight("responses with a state", MAX_STATE_RESPONSES);
  const others = limitInFlight("responses", MAX_OTHER_RESPONSES);
  const streams = limitInFlight("event streams", MAX_EVENT_STREAMS, "endless");
  const forkChoice = shareAnswer(() => forkChoiceJson(db));
  const stored = async <T>(
    c: Context,
    what: "block" | "state",
    read: (id: BlockId) => Promise<T | undefined>,
  ): Promise<T> => {
    const id = parseBlockId(c.req.param("id") ?? "");
    return (await read(id)) ?? refuseMissing(db, what, id);
  };
  return new Hono<NodeEnv>()
    .use(refuseOtherHosts(options.allowedHosts ?? []))
    .on("GET", ["/lean/v0/health", "/v0/health"], (c) => {
      db.checkHealth();
      return c.json({ status: "healthy", service: "lean-rpc-api", warning: db.chainEndNotice() });
    })
    .get("/lean/v0/checkpoints/justified", (c) => c.json(db.status().justified))
    .get("/lean/v0/fork_choice", others, async (c) => sendJson(c, await forkChoice()))
    .get("/lean/v0/events", streams, streamEvents(db))
    .get("/lean/v0/blocks/finalized", others, async (c) =>
      sendContainer(c, SignedBlock, await finalizedBlock(db)),
    )
    .get("/lean/v0/blocks/:id", others, async (c) => {
      const block = await stored(c, "block", (id) => db.getBlock(id));
      if (block.ssz) return sendContainer(c, SignedBlock, block.ssz);
      throw new VerityError("NOT_FOUND", "this block's proof is not held; its /header is");
    })
    .get("/lean/v0/blocks/:id/header", others, async (c) => {
      const header = await stored(c, "block", (id) => db.getHeader(id));
      return sendContainer(c, BlockHeader, header.headerSsz);
    })
    .get("/lean/v0/blocks/:id/votes", others, async (c) => {
      const { body } = await stored(c, "block", (id) => db.getBlock(id));
      return c.json({ votes: plainVotesOf(found(body, "block's body")) });
    })
    .get("/lean/v0/states/:id", states, async (c) => {
      const state = await stored(c, "state", (id) => db.getState(id));
      return sendContainer(c, containersOf(db.scheme).State, state.ssz);
    })
    .route("/lean/v0/modules", createModuleRoutes(db.modules))
    .route("/lean/v0", createDiagnosticRoutes(db, options, others))
    .route("/", createNodeRoutes(db, options))
    .route("/", createPageRoutes(db, options, others))
    .notFound((c) =>
      sendError(
        db,
        c,
        ["GET", "HEAD"].includes(c.req.method)
          ? new VerityError("NOT_FOUND", "there is no such route")
          : new VerityError("READ_ONLY", "the routes only read"),
      ),
    )
    .onError((error, c) => sendError(db, c, error));
}

/** A request listener. It answers every request, failures included, and never rejects. */
export type HttpHandler = (request: IncomingMessage, response: ServerResponse) => Promise<void>;

/** The routes under `/lean/v0/`, `/metrics`, and the page at `/`. They only read; any other path is a 404. */
export function createHttpHandler(db: Database, options: HttpOptions = {}): HttpHandler {
  const listener = getRequestListener(createRoutes(db, options).fetch, {
    overrideGlobalObjects: false,
    // For a request without a Host header, as in HTTP/1.0.
    hostname: "localhost",
  });
  return (request, response) => {
    response.setHeader("X-Content-Type-Options", "nosniff");
    response.setHeader("Content-Security-Policy", CONTENT_POLICY);
    return listener(request, response);
  };
}
