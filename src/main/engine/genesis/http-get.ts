import { type IncomingMessage, maxHeaderSize, request } from "node:http";
import { connect, isIP, type Socket } from "node:net";
import { Duplex } from "node:stream";
import { connect as connectTls } from "node:tls";
import { urlToHttpOptions } from "node:url";

// Not `fetch`, which refuses some ports, a password in the URL, and a repeated Content-Length.

const MAX_REDIRECTS = 20;
const REDIRECTS = [301, 302, 303, 307, 308];
/** A proxy may fold a repeated field into a list. */
const LENGTH_FIELD = /\r\ncontent-length:[ \t]*(\d+)(?:[ \t]*,[ \t]*\1)*[ \t]*(?=\r|$)/gi;

export const isHttp = ({ protocol }: URL): boolean => protocol === "http:" || protocol === "https:";

/** HTTP allows the same length to be said twice, and Node's parser does not. Two lengths it still refuses. */
async function* withOneLength(socket: Socket): AsyncGenerator<Buffer> {
  let head: string | undefined = "";
  for await (const piece of socket as AsyncIterable<Buffer>) {
    if (head === undefined) {
      yield piece;
      continue;
    }
    head += piece.toString("latin1");
    const end = head.indexOf("\r\n\r\n");
    if (end < 0 && head.length <= maxHeaderSize) continue;
    const lengths = new Set<string>();
    const once = (_: string, length: string): string =>
      lengths.size < lengths.add(length).size ? `\r\ncontent-length: ${length}` : "";
    const fields = head.slice(0, end).replace(LENGTH_FIELD, once);
    yield Buffer.from(fields + head.slice(end), "latin1");
    head = undefined;
  }
}

function getOnce(url: URL, signal: AbortSignal): Promise<IncomingMessage> {
  const { hostname, path, auth } = urlToHttpOptions(url);
  const host = hostname ?? "";
  const socket =
    url.protocol === "https:"
      ? connectTls({ host, port: Number(url.port || 443), servername: isIP(host) ? "" : host })
      : connect({ host, port: Number(url.port || 80) });
  signal.addEventListener("abort", () => socket.destroy(), { once: true });
  const headers = { host: url.host, accept: "application/octet-stream", "user-agent": "verity-db" };
  const createConnection = (): Duplex =>
    Duplex.from({ writable: socket, readable: withOneLength(socket) });
  return new Promise((resolve, reject) => {
    socket.on("error", reject);
    request({ path, auth, headers, signal, createConnection }, resolve).on("error", reject).end();
  });
}

/** Follows redirects, sending credentials only to the first origin. `signal` closes the sockets. */
export async function httpGet(url: URL, signal: AbortSignal): Promise<IncomingMessage> {
  for (let next = url, redirects = 0; redirects <= MAX_REDIRECTS; redirects++) {
    signal.throwIfAborted();
    const response = await getOnce(next, signal);
    const { location } = response.headers;
    if (!location || !REDIRECTS.includes(response.statusCode ?? 0)) return response;
    response.destroy();
    next = new URL(location, next);
    if (!isHttp(next)) throw new Error("it redirects away from HTTP");
    if (next.origin === url.origin) {
      next.username = url.username;
      next.password = url.password;
    }
  }
  throw new Error(`it redirects more than ${MAX_REDIRECTS} times`);
}
