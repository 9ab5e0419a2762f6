import { exponentialBackoff, onCode, retry } from "../../../shared/async/retry.js";
import { requireInteger, VerityError } from "../../../shared/errors.js";
import { readFileLimited } from "../../../shared/files/read-file.js";
import { type NamedBytes, signedBlockIn, stateIn } from "../../../shared/files/read-ssz.js";
import type { ChainConstants } from "../../../shared/merkle/roots.js";
import { countValidators } from "../../../shared/ssz/registry.js";
import { type DecodedBlock, MAX_BLOCK_BYTES } from "../../../shared/tasks/slab-block-layout.js";
import { checkSigners, invalidProof } from "../../../shared/transition/block-checks.js";
import { type Anchor, checkpointAnchor } from "./anchor.js";
import {
  BLOCK_ROUTE,
  CheckpointClient,
  MAX_STATE_BYTES,
  SILENCE_MS,
  STATE_ROUTE,
  TemporaryError,
} from "./checkpoint-client.js";

/** A finalized `State`, with or without its `SignedBlock`: SSZ bytes, or paths of files with them. */
export interface CheckpointFiles {
  /** The post-state of the block to start from. */
  readonly state: string | Uint8Array;
  /** Without it, the anchor lacks its body and proof until they are backfilled. */
  readonly block?: string | Uint8Array;
}

/** A node whose HTTP routes serve its finalized block and state. */
export interface CheckpointUrl {
  /**
   * The server's base URL, or that of its `/lean/v0/states/finalized`. A user and password are sent
   * as Basic authentication. Of a list of up to 16, the first to give a good checkpoint is used.
   */
  readonly url: string | readonly string[];
  /** How long a server may stay silent; a download may take twenty times this. Default 15 s. */
  readonly timeoutMs?: number;
  /** How often a server is tried while it is down, busy or silent. Default 5. */
  readonly attempts?: number;
}

const MAX_URLS = 16;
/** With room for the framing of a response or of gossip. */
const MAX_BLOCK_FILE_BYTES = 2 * MAX_BLOCK_BYTES;

const ATTEMPTS = 5;
const LONGEST_WAIT_MS = 30_000;
const BACKOFF = exponentialBackoff(500, LONGEST_WAIT_MS);
/** Finality moves once a slot at most, so a few tries find a pair that belongs together. */
const PAIR_ATTEMPTS = 5;

async function anchorFrom(
  server: CheckpointClient,
  chain: ChainConstants,
  signal?: AbortSignal,
): Promise<Anchor> {
  const place = server.placeOf(STATE_ROUTE);
  const download = async (): Promise<Anchor> => {
    const block = await server.download(BLOCK_ROUTE, MAX_BLOCK_BYTES, signal);
    const state = await server.download(STATE_ROUTE, MAX_STATE_BYTES, signal);
    if (!state) throw new VerityError("SOURCE_FAILED", `${place} is not served (404 or the like)`);
    try {
      return checkpointAnchor(chain, state, block);
    } catch (error) {
      if (!(error instanceof VerityError)) throw error;
      throw new VerityError(error.code, `${place}: ${error.message}`);
    }
  };
  return retry(download, { shouldRetry: onCode("ANCHOR_STATE_ROOT_MISMATCH", PAIR_ATTEMPTS) });
}

/** Tries each server in turn, and retries those whose failure is temporary. */
async function fetchAnchor(
  chain: ChainConstants,
  source: CheckpointUrl,
  signal?: AbortSignal,
): Promise<Anchor> {
  const silenceMs = requireInteger("timeoutMs", source.timeoutMs ?? SILENCE_MS, 1, 3_600_000);
  const attempts = requireInteger("attempts", source.attempts ?? ATTEMPTS, 1, 1000);
  const urls = [source.url].flat();
  requireInteger("the number of checkpoint URLs", urls.length, 1, MAX_URLS);
  const failures = new Map<CheckpointClient, VerityError>();
  let servers = urls.map((url) => new CheckpointClient(url, silenceMs));
  let retryAfterMs = 0;
  const tryEachServer = async (): Promise<Anchor> => {
    retryAfterMs = 0;
    for (const server of servers) {
      try {
        return await anchorFrom(server, chain, signal);
      } catch (error) {
        if (signal?.aborted || !(error instanceof VerityError)) throw error;
        failures.set(server, error);
        if (error instanceof TemporaryError)
          retryAfterMs = Math.max(retryAfterMs, error.retryAfterMs);
      }
    }
    servers = servers.filter((server) => failures.get(server) instanceof TemporaryError);
    throw summaryOf([...failures.values()]);
  };
  return retry(tryEachServer, {
    signal,
    backoff: (count) => Math.max(BACKOFF(count), Math.min(retryAfterMs, LONGEST_WAIT_MS)),
    shouldRetry: (error, count) =>
      error instanceof VerityError && servers.length > 0 && count < attempts,
  });
}

function summaryOf(failures: readonly VerityError[]): VerityError {
  const [code, other] = new Set(failures.map(({ code }) => code));
  const message = failures.map(({ message }) => message).join("; ");
  return new VerityError(code && !other ? code : "SOURCE_FAILED", message);
}

async function contentOf(
  source: string | Uint8Array,
  what: string,
  limitBytes: number,
): Promise<NamedBytes> {
  if (typeof source === "string")
    return {
      name: `the checkpoint ${what} ${source}`,
      bytes: await readFileLimited(source, limitBytes, "INVALID_CHECKPOINT"),
    };
  if (source.length <= limitBytes) return { name: `the checkpoint ${what}`, bytes: source };
  throw new VerityError(
    "LIMIT_EXCEEDED",
    `the checkpoint is over the limit of ${limitBytes} bytes`,
  );
}

async function readAnchor(
  chain: ChainConstants,
  source: CheckpointFiles | CheckpointUrl,
  signal?: AbortSignal,
): Promise<Anchor> {
  if ("url" in source) return fetchAnchor(chain, source, signal);
  const state = stateIn(await contentOf(source.state, "state", MAX_STATE_BYTES));
  const block =
    source.block === undefined
      ? undefined
      : signedBlockIn(await contentOf(source.block, "block", MAX_BLOCK_FILE_BYTES));
  return checkpointAnchor(chain, state, block);
}

export interface LoadOptions {
  readonly signal: AbortSignal | undefined;
  /** Absent without a verifier. */
  readonly verifyBlock: ((block: DecodedBlock) => Promise<boolean>) | undefined;
}

/** A checkpoint of this chain, whose block and state fit each other. */
export async function loadCheckpoint(
  chain: ChainConstants,
  source: CheckpointFiles | CheckpointUrl,
  { signal, verifyBlock }: LoadOptions,
): Promise<Anchor> {
  const anchor = await readAnchor(chain, source, signal);
  if (anchor.signed && verifyBlock) {
    // No root covers a proof, and this one will be served to peers.
    checkSigners(anchor.signed, countValidators(chain));
    if (!(await verifyBlock(anchor.signed))) throw invalidProof();
  }
  return anchor;
}
