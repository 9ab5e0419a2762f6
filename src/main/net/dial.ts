import { lookup } from "node:dns/promises";
import { abortable, ignore } from "../../shared/async.js";
import { messageOf } from "../../shared/errors.js";
import { RESTART } from "../../shared/net/limits.js";
import { pause } from "../../shared/retry.js";
import { supervise } from "../../shared/supervise.js";
import type { NetworkContext } from "./network-context.js";
import type { PeerRecord } from "./peer-record.js";

/** The delay between dials to one peer, so that both sides keep the same (later) connection. */
const STAGGER_MS = 250;
const HIGH_S_HINT =
  "; a certificate whose signature has a high S is refused, and leanSpec's node may make one";

/** Multiaddrs with an IP in place of a host name. */
async function resolved(address: string): Promise<string[]> {
  const [, family, host, rest] = /^\/dns([46]?)\/([^/]+)(.*)$/.exec(address) ?? [];
  if (!host) return [address];
  const found = await lookup(host, { all: true, family: Number(family) });
  return found.map((ip) => `/ip${ip.family}/${ip.address}${rest}`);
}

/** Tries all of a peer's addresses side by side. */
async function dial(
  { db, thread, metrics }: NetworkContext,
  peer: PeerRecord,
  signal: AbortSignal,
): Promise<void> {
  let started = 0;
  const dialOne = async (address: string): Promise<void> => {
    await pause(STAGGER_MS * started++, signal);
    if (!peer.connection && !signal.aborted) await thread.call((api) => api.dial(address));
  };
  const attempts = peer.addresses.map((address) =>
    resolved(address)
      .then((found) => Promise.any(found.map(dialOne)))
      .catch((error: unknown) => {
        const reason = messageOf(error instanceof AggregateError ? error.errors[0] : error);
        db.logger.debug(`cannot dial ${address}: ${reason}`);
        const isTimeout = /timed? ?out/i.test(reason);
        metrics.connections.inc({ direction: "outbound", result: isTimeout ? "timeout" : "error" });
        const hint = /certificate/i.test(reason) ? HIGH_S_HINT : "";
        if (!peer.connection)
          peer.lastError = `${address}: ${isTimeout ? "no answer" : reason}${hint}`;
        throw error;
      }),
  );
  await Promise.any(attempts).catch(ignore);
}

/** Dials a listed peer whenever it has no connection, until `signal` aborts. */
export function keepConnected(
  context: NetworkContext,
  peer: PeerRecord,
  signal: AbortSignal,
): Promise<void> {
  const connectOnce = async (): Promise<never> => {
    if (!peer.connection && !peer.score.isBanned) await dial(context, peer, signal);
    if (peer.connection) await abortable(peer.disconnected.promise, signal);
    throw new Error(peer.lastError);
  };
  return supervise(connectOnce, { ...RESTART, signal, shouldRetry: () => true });
}
