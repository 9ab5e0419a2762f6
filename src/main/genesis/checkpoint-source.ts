import { follow } from "../../shared/async.js";
import { MIB } from "../../shared/constants.js";
import { causeOf, hasCode, messageOf, requireInteger, VerityError } from "../../shared/errors.js";
import type { ChainConstants } from "../../shared/merkle/roots.js";
import { MAX_BLOCK_BYTES } from "../../shared/tasks/block-record.js";
import { readFileLimited, readLimited } from "../files/read-limited.js";
import { type Anchor, checkpointAnchor } from "./anchor.js";

/** A finalized `State`, with or without its `SignedBlock`: SSZ bytes, or paths of files with them. */
export interface CheckpointFiles {
  /** The post-state of the block to start from. */
  readonly state: string | Uint8Array;
  /** Without it, the anchor lacks its body and proof until they are backfilled. */
  readonly block?: string | Uint8Array;
}

/** A node whose HTTP routes serve its finalized block and state. */
export interface CheckpointUrl {
  /** The server's base URL, or that of its `/lean/v0/states/finalized`. */
  readonly url: string;
  /** How long the server may stay silent; a download may take twenty times this. Default 15 s. */
  readonly timeoutMs?: number;
}

/** A state with a full history, registry and tallies takes under 10 MiB. */
const MAX_STATE_BYTES = 16 * MIB;
const SILENCE_MS = 15_000;
const DOWNLOAD_TO_SILENCE_RATIO = 20;
/** Finality moves every four seconds at most, so a few tries find a pair that belongs together. */
const PAIR_ATTEMPTS = 5;

const STATE_ROUTE = "/lean/v0/states/finalized";
const BLOCK_ROUTE = "/lean/v0/blocks/finalized";

function routeUrl(base: string, route: string): URL {
  const url = URL.canParse(base) ? new URL(base) : undefined;
  if (url?.protocol !== "http:" && url?.protocol !== "https:") {
    throw new VerityError(
      "INVALID_ARGUMENT",
      `the checkpoint URL must start with http:// or https://`,
    );
  }
  url.pathname =
    url.pathname.replace(/\/+$/, "").replace(/\/lean\/v0\/states\/finalized$/, "") + route;
  return url;
}

/** Returns `undefined` for a 404. */
async function download(
  url: URL,
  limitBytes: number,
  silenceMs: number,
  signal?: AbortSignal,
): Promise<Buffer | undefined> {
  const place = url.origin + url.pathname;
  const stop = new AbortController();
  const unfollow = follow(stop, signal);
  const giveUp = (problem: string) => (): void =>
    stop.abort(new VerityError("TIMEOUT", `${place} ${problem}`));
  const silence = setTimeout(giveUp(`sent nothing for ${silenceMs} ms`), silenceMs);
  const deadline = setTimeout(giveUp("is too slow"), silenceMs * DOWNLOAD_TO_SILENCE_RATIO);
  async function* watched(body: AsyncIterable<Uint8Array>): AsyncGenerator<Uint8Array> {
    for await (const piece of body) {
      silence.refresh();
      yield piece;
    }
  }
  try {
    const response = await fetch(url, {
      signal: stop.signal,
      headers: { accept: "application/octet-stream" },
    });
    if (response.status === 404) return undefined;
    if (!response.ok || !response.body)
      throw new VerityError("SOURCE_FAILED", `${place} answered ${response.status}`);
    const type = response.headers.get("content-type") ?? "";
    if (/json|html/i.test(type))
      throw new VerityError("INVALID_CHECKPOINT", `${place} answered with ${type}, not SSZ`);
    return await readLimited(watched(response.body), limitBytes, `the answer of ${place}`);
  } catch (error) {
    if (error instanceof VerityError) throw error;
    const cause = causeOf(error);
    throw new VerityError("SOURCE_FAILED", `cannot fetch ${place}: ${messageOf(cause)}`, { cause });
  } finally {
    clearTimeout(silence);
    clearTimeout(deadline);
    unfollow();
    stop.abort();
  }
}

async function fetchAnchor(
  chain: ChainConstants,
  source: CheckpointUrl,
  signal?: AbortSignal,
): Promise<Anchor> {
  const silenceMs = requireInteger("timeoutMs", source.timeoutMs ?? SILENCE_MS, 1, 3_600_000);
  const stateUrl = routeUrl(source.url, STATE_ROUTE);
  for (let attempt = 1; ; attempt++) {
    const block = await download(
      routeUrl(source.url, BLOCK_ROUTE),
      MAX_BLOCK_BYTES,
      silenceMs,
      signal,
    );
    const state = await download(stateUrl, MAX_STATE_BYTES, silenceMs, signal);
    if (!state)
      throw new VerityError("SOURCE_FAILED", `${stateUrl.origin + stateUrl.pathname} answered 404`);
    try {
      return checkpointAnchor(chain, state, block);
    } catch (error) {
      if (!hasCode(error, "ANCHOR_STATE_ROOT_MISMATCH") || attempt === PAIR_ATTEMPTS) throw error;
    }
  }
}

async function bytesOf(source: string | Uint8Array, limitBytes: number): Promise<Uint8Array> {
  if (typeof source === "string") return readFileLimited(source, limitBytes, "INVALID_CHECKPOINT");
  if (source.length <= limitBytes) return source;
  throw new VerityError(
    "LIMIT_EXCEEDED",
    `the checkpoint is over the limit of ${limitBytes} bytes`,
  );
}

export async function loadCheckpoint(
  chain: ChainConstants,
  source: CheckpointFiles | CheckpointUrl,
  signal?: AbortSignal,
): Promise<Anchor> {
  if ("url" in source) return fetchAnchor(chain, source, signal);
  const state = await bytesOf(source.state, MAX_STATE_BYTES);
  const block =
    source.block === undefined ? undefined : await bytesOf(source.block, MAX_BLOCK_BYTES);
  return checkpointAnchor(chain, state, block);
}
