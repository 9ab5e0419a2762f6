import type { IncomingMessage } from "node:http";
import { pipeline } from "node:stream";
import { createBrotliDecompress, createUnzip } from "node:zlib";
import { abortError, ignore, linkAbort } from "../../../shared/async/promises.js";
import { MIB } from "../../../shared/constants.js";
import { messageOf, VerityError } from "../../../shared/errors.js";
import { readLimited } from "../../../shared/files/read-file.js";
import { httpGet, isHttp } from "./http-get.js";

export const STATE_ROUTE = "/lean/v0/states/finalized";
export const BLOCK_ROUTE = "/lean/v0/blocks/finalized";

/** A state with a full history, registry and tallies takes under 10 MiB. */
export const MAX_STATE_BYTES = 16 * MIB;
/** How long a server may send nothing, by default. */
export const SILENCE_MS = 15_000;

const DOWNLOAD_TO_SILENCE_RATIO = 20;
const NO_SUCH_ROUTE = [404, 405, 501];
const TRY_AGAIN = [408, 425, 429];

/** A failure after which the server is tried again. */
export class TemporaryError extends VerityError {
  /** From the server's `Retry-After` header. */
  retryAfterMs = 0;
}

function retryAfterMs({ headers }: IncomingMessage): number {
  const text = headers["retry-after"] ?? "";
  return (/^\d+$/.test(text) ? 1000 * Number(text) : Date.parse(text) - Date.now()) || 0;
}

function bodyOf(response: IncomingMessage): AsyncIterable<Uint8Array> {
  const encoding = response.headers["content-encoding"] ?? "";
  if (!/gzip|deflate|br/.test(encoding)) return response;
  return pipeline(response, encoding === "br" ? createBrotliDecompress() : createUnzip(), ignore);
}

/** One node that serves checkpoints. Its URL may hold a secret anywhere, so only its origin is ever shown. */
export class CheckpointClient {
  readonly #base: URL;
  readonly #silenceMs: number;

  constructor(url: string, silenceMs: number) {
    const base = URL.canParse(url) ? new URL(url) : undefined;
    if (!base || !isHttp(base)) {
      const message =
        "a checkpoint URL must start with http:// or https://, with any / ? # or % in its password percent-encoded";
      throw new VerityError("INVALID_ARGUMENT", message);
    }
    this.#base = base;
    this.#silenceMs = silenceMs;
  }

  placeOf(route: string): string {
    return this.#base.origin + (this.#prefix && "/…") + route;
  }

  /** Returns `undefined` if the server has no such route. */
  async download(
    route: string,
    limitBytes: number,
    signal?: AbortSignal,
  ): Promise<Buffer | undefined> {
    const url = new URL(this.#base);
    const place = this.placeOf(route);
    const silenceMs = this.#silenceMs;
    url.pathname = this.#prefix + route;
    const stop = new AbortController();
    const unlinkAbort = linkAbort(stop, signal);
    const giveUp = (problem: string) => (): void =>
      stop.abort(new TemporaryError("TIMEOUT", `${place} ${problem}`));
    const silence = setTimeout(giveUp(`sent nothing for ${silenceMs} ms`), silenceMs);
    const deadline = setTimeout(giveUp("is too slow"), silenceMs * DOWNLOAD_TO_SILENCE_RATIO);
    async function* watched(body: AsyncIterable<Uint8Array>): AsyncGenerator<Uint8Array> {
      for await (const piece of body) {
        silence.refresh();
        yield piece;
      }
    }
    try {
      const response = await httpGet(url, stop.signal);
      if (NO_SUCH_ROUTE.includes(response.statusCode ?? 0)) return undefined;
      checkResponse(response, place);
      return await readLimited(watched(bodyOf(response)), limitBytes, `the answer of ${place}`);
    } catch (cause) {
      if (stop.signal.aborted) throw abortError(stop.signal);
      if (cause instanceof VerityError) throw cause;
      // With several addresses to a name, the error that holds their failures has no text.
      const reason = messageOf(cause instanceof AggregateError ? cause.errors[0] : cause);
      throw new TemporaryError("SOURCE_FAILED", `cannot fetch ${place}: ${reason}`);
    } finally {
      clearTimeout(silence);
      clearTimeout(deadline);
      unlinkAbort();
      stop.abort();
    }
  }

  get #prefix(): string {
    const path = this.#base.pathname.replace(/\/+$/, "");
    return path.endsWith(STATE_ROUTE) ? path.slice(0, -STATE_ROUTE.length) : path;
  }
}

function checkResponse(response: IncomingMessage, place: string): void {
  const { statusCode = 0, headers } = response;
  const answered = `${place} answered ${statusCode}`;
  if (statusCode >= 500 || TRY_AGAIN.includes(statusCode)) {
    const outage = new TemporaryError("SOURCE_FAILED", answered);
    outage.retryAfterMs = retryAfterMs(response);
    throw outage;
  }
  if (statusCode >= 300) throw new VerityError("SOURCE_FAILED", answered);
  const type = headers["content-type"] ?? "";
  if (/json|html/i.test(type))
    throw new VerityError("INVALID_CHECKPOINT", `${place} answered with ${type}, not SSZ`);
}
