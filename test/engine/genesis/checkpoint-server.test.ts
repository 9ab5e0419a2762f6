import type { IncomingMessage, ServerResponse } from "node:http";
import { inspect } from "node:util";
import { gzipSync } from "node:zlib";
import { expect, test } from "vitest";
import type { CheckpointUrl } from "../../../src/index.js";
import { checkpointOf, smallChain } from "../../support/chains.js";
import { open } from "../../support/engine.js";
import { listen } from "../../support/http.js";

const chain = smallChain({ slots: 30 });

type Answer = (out: ServerResponse, body: Uint8Array, request: IncomingMessage) => unknown;
const reply: Answer = (out, body) => out.end(body);

async function serverThat(answer: Answer): Promise<string> {
  const { state, block = Buffer.of() } = await checkpointOf(await chain.engine(), 20);
  return listen((request, out) =>
    answer(out, request.url?.includes("/states/") ? state : block, request),
  );
}

const anchorFrom = async (checkpoint: CheckpointUrl, signal?: AbortSignal) =>
  (await open({ genesis: chain.genesis, checkpoint, signal })).status().anchor.slot;

const withLengths =
  (...extra: number[]): Answer =>
  (out, body) => {
    const lengths = extra.map((more) => `Content-Length: ${body.length + more}\r\n`).join("");
    out.socket?.end(Buffer.concat([Buffer.from(`HTTP/1.1 200 OK\r\n${lengths}\r\n`), body]));
  };

const withLengthList =
  (more: number): Answer =>
  (out, body) =>
    out.setHeader("content-length", `${body.length}, ${body.length + more}`).end(body);

test.each<[string, Answer]>([
  ["repeats its Content-Length", withLengths(0, 0)],
  ["folds its lengths into a list", withLengthList(0)],
  ["gives no length", withLengths()],
  ["compresses", (out, body) => out.setHeader("content-encoding", "gzip").end(gzipSync(body))],
  [
    "redirects",
    (out, body, { url }) =>
      url?.startsWith("/moved")
        ? out.end(body)
        : out.writeHead(302, { location: `/moved${url}` }).end(),
  ],
  [
    "has no route for the block",
    (out, body, { url }) => (url?.includes("/blocks/") ? out.writeHead(404).end() : out.end(body)),
  ],
])("takes the checkpoint of a server that %s", async (_, answer) => {
  expect(await anchorFrom({ url: await serverThat(answer), attempts: 1 })).toBe(20);
});

test.each([withLengths(0, 1), withLengthList(1)])(
  "refuses two lengths that differ (%#)",
  async (answer) => {
    const url = await serverThat(answer);
    await expect(anchorFrom({ url, attempts: 1 })).rejects.toMatchObject({ code: "SOURCE_FAILED" });
  },
);

test.each<[string, Answer]>([
  ["is starting", (out) => out.writeHead(503).end()],
  ["drops the connection", (out) => out.destroy()],
  [
    "cuts its answer",
    (out, body) =>
      out.writeHead(200, { "content-length": body.length }).write("abc", () => out.destroy()),
  ],
])("asks again a server that %s", async (_, first) => {
  const answers = [first];
  const url = await serverThat((...given) => (answers.pop() ?? reply)(...given));
  expect(await anchorFrom({ url })).toBe(20);
});

test("goes on to the next URL, and names every failure if none serves", async () => {
  const junk = await serverThat((out) => out.end("junk"));
  const busy = await serverThat((out) => out.writeHead(429).end());
  expect(await anchorFrom({ url: [junk, busy, await serverThat(reply)] })).toBe(20);
  const failing = anchorFrom({ url: [junk, busy], attempts: 1 });
  await expect(failing).rejects.toThrow(new RegExp(`${junk}.*not an SSZ.*${busy}.*429`));
});

test("stops waiting when told to", async () => {
  const stop = new AbortController();
  const url = await serverThat((out) =>
    out.writeHead(503, { "retry-after": "3600" }).end(() => setTimeout(() => stop.abort(), 50)),
  );
  await expect(anchorFrom({ url }, stop.signal)).rejects.toMatchObject({ code: "ABORTED" });
});

test("secrets in a URL reach its own server, and neither another nor an error", async () => {
  const seen: unknown[] = [];
  const other = await serverThat((out, _, { headers }) => {
    seen.push(headers.authorization);
    out.writeHead(500).end();
  });
  const own = await serverThat((out, _, { headers, url }) => {
    seen.push(headers.authorization, url);
    out.writeHead(307, { location: other }).end();
  });
  const url = `${own.replace("//", "//me:secret%401@")}/secret2?key=secret3`;
  const error = await anchorFrom({ url, attempts: 1 }).catch((error: unknown) => error);
  expect(seen).toEqual([
    `Basic ${btoa("me:secret@1")}`,
    "/secret2/lean/v0/blocks/finalized?key=secret3",
    undefined,
  ]);
  expect(inspect(error)).toContain(own);
  expect(inspect(error)).not.toContain("secret");
});
